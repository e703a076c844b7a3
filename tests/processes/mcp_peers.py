"""The test's side of `mcp_server`: bare JSON-RPC, over stdio and over HTTP."""

import concurrent.futures
import contextlib
import itertools
import json
import threading

import httpx2

from .process import PATIENCE, Gone, Process, Refused, eventually, free_port, listening

MODERN, LEGACY = "2026-07-28", "2025-11-25"
CLIENT = {"name": "test", "version": "1"}
HELLO = {"protocolVersion": LEGACY, "capabilities": {"elicitation": {}}, "clientInfo": CLIENT}


def envelope(*, tasks=True):
    """The `_meta` of a request under 2026-07-28, from a client with or without Tasks support."""
    extensions = {"extensions": {"io.modelcontextprotocol/tasks": {}}} if tasks else {}
    return {
        "io.modelcontextprotocol/protocolVersion": MODERN,
        "io.modelcontextprotocol/clientInfo": CLIENT,
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}, **extensions},
    }


class McpServer(Process):
    def tool(self, name, **params):
        return self.call("tools/call", name=name, _meta=envelope(), **params)

    def reach(self, id, status):
        """The task, once it has this status."""

        def look():
            task = self.call("tasks/get", taskId=id, _meta=envelope())
            assert task["status"] in (status, "working", "input_required"), task
            return task["status"] == status and task

        return eventually(look)

    def answer(self, id, **content):
        [key] = self.reach(id, "input_required")["inputRequests"]
        responses = {key: {"action": "accept", "content": content}}
        self.call("tasks/update", taskId=id, inputResponses=responses, _meta=envelope())

    def listen(self, *ids):
        """Open a stream, and return the future of its end."""
        before = len(self.notifications)
        wanted = {"taskIds": ids} if ids else {"toolsListChanged": True}
        stream = self.send("subscriptions/listen", notifications=wanted, _meta=envelope())
        eventually(lambda: len(self.notifications) > before)
        return stream


class OverStdio(McpServer):
    def __init__(self, log, host="asyncio", grace=0.1):
        super().__init__(
            "-m", "tests.processes.mcp_server", log, host, grace, preload="callboard.mcp"
        )

    def initialize(self):
        self.call("initialize", **HELLO)
        self.write({"method": "notifications/initialized"})


class OverHttp(McpServer):
    def __init__(self, log, how="streamable-http", grace=0.1, *, adapter=None):
        self.port = free_port()
        preload, server, *arguments = (
            ("callboard.mcp", "mcp_server", log, how, grace)
            if adapter is None
            else ("tests.mcp.adapters", "mcp_adapter_server", log, adapter)
        )
        super().__init__("-m", f"tests.processes.{server}", *arguments, self.port, preload=preload)
        self._numbers = itertools.count(1)
        self._session = {}

    def initialize(self):
        self.call("initialize", **HELLO)
        with self.stream("POST", json={"jsonrpc": "2.0", "method": "notifications/initialized"}):
            pass

    @contextlib.contextmanager
    def stream(self, method, path="/mcp", headers=None, **options):
        eventually(lambda: listening(self.port) or not self.running)
        url = f"http://127.0.0.1:{self.port}{path}"
        headers = {"accept": "application/json, text/event-stream", **(headers or self._session)}
        options |= {"timeout": PATIENCE, "trust_env": False, "verify": False}
        with httpx2.stream(method, url, headers=headers, **options) as response:
            yield response

    def send(self, method, /, **params):
        reply = concurrent.futures.Future()

        def exchange():
            try:
                reply.set_result(self._exchange(method, params))
            except Exception as error:
                reply.set_exception(Gone() if isinstance(error, httpx2.TransportError) else error)

        threading.Thread(target=exchange, daemon=True).start()
        return reply

    def _exchange(self, method, params):
        request = {"jsonrpc": "2.0", "id": next(self._numbers), "method": method, "params": params}
        headers = None
        if "_meta" in params:
            headers = {"mcp-protocol-version": MODERN, "mcp-method": method}
            if name := params.get("name") or params.get("taskId"):
                headers["mcp-name"] = name
        with self.stream("POST", headers=headers, json=request) as response:
            if session := response.headers.get("mcp-session-id"):
                self._session = {"mcp-session-id": session, "mcp-protocol-version": LEGACY}
            for line in response.iter_lines():
                if (text := line.removeprefix("data: ")).startswith("{"):
                    message = json.loads(text)
                    if "method" in message:
                        self.notifications.append(message)
                    elif "error" in message:
                        raise Refused(message["error"])
                    else:
                        return message["result"]
        raise Gone
