"""A server on loopback that speaks OpenAI's Chat Completions and Responses, from a script.

    with Provider(lambda results: "Done." if results else [Call("search", {"q": "x"})]) as provider:
        provider.faults += [429, "broken"]
        client = AsyncOpenAI(base_url=provider.url, api_key=KEY, max_retries=0)

The script gets the tools' results so far, by call id, and returns text or calls. Each fault spoils
one request: a status, or "broken" for a reply that stops half-way.
"""

import json
import re
import threading
import time
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

KEY = "sk-kept-out-of-the-log"
COOKIE = "cookie-kept-out-of-the-log"  # in a header of every reply
INPUT_TOKENS, OUTPUT_TOKENS = 10, 5  # of every reply


class Call(NamedTuple):
    name: str
    arguments: dict
    id: str = "call_1"


class Request(NamedTuple):
    body: dict
    headers: Message
    at: float


class Provider(ThreadingHTTPServer):
    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script = script
        self.faults = []
        self.retry_after = "0"
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        provider = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        provider.requests.append(Request(body, self.headers, time.time()))
        fault = provider.faults.pop(0) if provider.faults else None
        if isinstance(fault, int):
            error = {"error": {"message": f"Status {fault}.", "type": "error", "code": None}}
            return self.reply(fault, "application/json", [json.dumps(error)])
        speak = chat if self.path.endswith("/chat/completions") else responses
        whole, events = speak(body, provider.script, len(provider.requests))
        if body.get("stream"):
            return self.reply(200, "text/event-stream", events, broken=bool(fault))
        return self.reply(200, "application/json", json.dumps(whole), broken=bool(fault))

    def reply(self, status, kind, parts, broken=False):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len("".join(parts))))
        self.send_header("Set-Cookie", f"session={COOKIE}")
        if status != 200:
            self.send_header("Retry-After", self.server.retry_after)
        self.end_headers()
        self.wfile.write("".join(parts[: len(parts) // 2] if broken else parts).encode())

    def log_message(self, *message):
        pass


def words(text):
    return re.findall(r"\S+\s*", text)


def chat(body, script, number):
    said = script(
        {m["tool_call_id"]: m["content"] for m in body["messages"] if m["role"] == "tool"}
    )
    if isinstance(said, str):
        message, finish = {"content": said}, "stop"
        deltas = [{"content": word} for word in words(said)]
    else:
        calls = [
            {
                "index": index,
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": json.dumps(call.arguments)},
            }
            for index, call in enumerate(said)
        ]
        message, finish = {"content": None, "tool_calls": calls}, "tool_calls"
        deltas = [{"tool_calls": [call]} for call in calls]
    head = {"id": f"chat_{number}", "created": 1, "model": body["model"]}
    usage = {
        "prompt_tokens": INPUT_TOKENS,
        "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
    chunks = [
        *({"choices": [{"index": 0, "delta": {"role": "assistant", **each}}]} for each in deltas),
        {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
        {"choices": [], "usage": usage},
    ]
    lines = [json.dumps({**head, "object": "chat.completion.chunk", **each}) for each in chunks]
    whole = {**head, "object": "chat.completion", "choices": [choice], "usage": usage}
    return whole, [f"data: {line}\n\n" for line in [*lines, "[DONE]"]]


def responses(body, script, number):
    given = [] if isinstance(body["input"], str) else body["input"]
    outputs = [each for each in given if each.get("type") == "function_call_output"]
    said = script({each["call_id"]: each["output"] for each in outputs})
    if isinstance(said, str):
        text = {"type": "output_text", "text": said, "annotations": []}
        items = [{"type": "message", "id": f"msg_{number}", "role": "assistant", "content": [text]}]
    else:
        items = [
            {
                "type": "function_call",
                "id": f"fc_{number}_{index}",
                "call_id": call.id,
                "name": call.name,
                "arguments": json.dumps(call.arguments),
            }
            for index, call in enumerate(said)
        ]
    items = [{**item, "status": "completed"} for item in items]
    head = {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": 1,
        "model": body["model"],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
    }
    usage = {
        "input_tokens": INPUT_TOKENS,
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    whole = {**head, "status": "completed", "output": items, "usage": usage}
    events = [("created", {"response": {**head, "status": "in_progress", "output": []}})]
    for index, item in enumerate(items):
        at = {"output_index": index, "item_id": item["id"]}
        if item["type"] == "message":
            events.append(("output_item.added", {**at, "item": {**item, "content": []}}))
            part = {**at, "content_index": 0, "logprobs": []}
            events += [("output_text.delta", {**part, "delta": word}) for word in words(said)]
        else:
            events.append(("output_item.added", {**at, "item": {**item, "arguments": ""}}))
            events.append(("function_call_arguments.delta", {**at, "delta": item["arguments"]}))
        events.append(("output_item.done", {**at, "item": item}))
    events.append(("completed", {"response": whole}))
    return whole, [
        f"event: response.{kind}\ndata: "
        + json.dumps({"type": f"response.{kind}", "sequence_number": n, **fields})
        + "\n\n"
        for n, (kind, fields) in enumerate(events)
    ]
