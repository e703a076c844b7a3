"""A small MCP server of 2025-11-25, with no library, so that it starts at once.

Each call adds a line to the file `effects`. `hold` and `look` then wait for the file `go`.
"""

import itertools
import json
import os
import queue
import sys
import threading
import time
from pathlib import Path

SECRET = {"type": "object", "properties": {"pin": {"type": "string", "writeOnly": True}}}
TOOLS = [
    {"name": name, "inputSchema": SECRET, "annotations": {"idempotentHint": name == "look"}}
    for name in ["echo", "ask", "hold", "look", "die", "grow", "roots", "fail"]
]
FORM = {"type": "object", "properties": {"value": {"type": "string"}}}
ids, replies, lock, client = itertools.count(), {}, threading.Lock(), {}


def send(**message):
    with lock:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def note(line):
    with open("effects", "a") as effects:
        effects.write(f"{line}\n")


def ask(method, **params):
    reply = replies[id := f"q{next(ids)}"] = queue.Queue()
    send(id=id, method=method, params=params)
    return reply.get()


def call(name, arguments, meta):
    note(name)
    match name:
        case "echo":
            progress = {"progressToken": meta["progressToken"], "progress": 1, "total": 2}
            send(method="notifications/progress", params=progress)
            send(method="notifications/message", params={"level": "info", "data": "echoing"})
            time.sleep(arguments.get("seconds", 0))
        case "ask":
            while arguments.get("after") and not Path(arguments["after"]).exists():
                time.sleep(0.01)
            return ask("elicitation/create", message=arguments["what"], requestedSchema=FORM)
        case "hold" | "look":
            while not Path("go").exists():
                time.sleep(0.01)
        case "die":
            print(os.environ, file=sys.stderr, flush=True)
            os._exit(3)
        case "grow":
            TOOLS.append({"name": "grown", "inputSchema": {"type": "object"}})
            send(method="notifications/tools/list_changed")
            for uri in client.get("subscribed", ()):
                send(method="notifications/resources/updated", params={"uri": uri})
        case "roots":
            return client["roots"].get()
    return arguments


def result(method, params):
    match method:
        case "initialize":
            client.update(params["capabilities"])
            offers = {
                "tools": {"listChanged": True},
                "resources": {"subscribe": True},
                "logging": {},
            }
            return {
                "protocolVersion": "2025-11-25",
                "capabilities": offers,
                "serverInfo": {"name": "small", "version": "7"},
                "instructions": "Be brief.",
            }
        case "tools/list":
            tools = [each for each in TOOLS if each["name"] != "ask" or "elicitation" in client]
            return (
                {"tools": tools[3:]}
                if params.get("cursor")
                else {"tools": tools[:3], "nextCursor": "2"}
            )
        case "tools/call" if params["name"] != "fail":
            value = call(params["name"], params.get("arguments", {}), params.get("_meta"))
            return {"content": [{"type": "text", "text": json.dumps(value)}]}
        case "resources/read":
            return {"contents": [{"uri": params["uri"], "text": "read"}]}
        case "resources/subscribe":
            client.setdefault("subscribed", []).append(params["uri"])
            note("subscribed")
            return {}
        case "small/custom":
            return {"said": params["say"]}


def handle(message):
    method = message.get("method")
    if method is None:
        replies[message["id"]].put(message.get("result", message.get("error")))
    elif method == "notifications/initialized" and "roots" in client:
        client["roots"] = queue.Queue()
        client["roots"].put(ask("roots/list"))
    elif method == "notifications/cancelled":
        note("cancelled")
    elif "id" in message and (found := result(method, message.get("params", {}))) is not None:
        send(id=message["id"], result=found)
    elif "id" in message:
        send(id=message["id"], error={"code": -32601, "message": "Not here", "data": method})


print("A banner, which is not MCP", flush=True)
with open("pids", "a") as pids:
    pids.write(f"{os.getpid()} {os.getppid()}\n")
for line in sys.stdin:
    threading.Thread(target=handle, args=[json.loads(line)], daemon=True).start()
if "--stubborn" in sys.argv:
    time.sleep(60)
