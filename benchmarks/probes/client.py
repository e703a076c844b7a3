"""The load over HTTP: MCP 2026-07-28 on bare keep-alive sockets, the same for every server.

The SDK's client costs about as much as its server, so on a small machine it would be measured too.
"""

import asyncio
import contextlib
import functools
import re
from collections.abc import AsyncIterator
from typing import Any

import msgspec

from .kernel import resident_bytes
from .load import Spans, all_on_tasks, expect, now

REVISION = "2026-07-28"
META = {
    "io.modelcontextprotocol/protocolVersion": REVISION,
    "io.modelcontextprotocol/clientInfo": {"name": "bench", "version": "1"},
    "io.modelcontextprotocol/clientCapabilities": {
        "elicitation": {"form": {}},
        "extensions": {"io.modelcontextprotocol/tasks": {}},
    },
}
FIRST_PAUSE, LONGEST_PAUSE = 0.001, 0.1  # between two polls of one task
_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)


class Refused(Exception):
    """The server is at one of its limits."""


class Client:
    """Keeps as many connections open as it has had requests at once."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []
        self._sent = 0

    async def post(self, path: str, body: bytes, headers: str = "") -> bytes:
        head = (
            f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1:{self._port}\r\n{headers}"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        reader, writer = self._idle.pop() if self._idle else await self._connect()
        writer.write(head.encode() + body)
        reply_head = await reader.readuntil(b"\r\n\r\n")
        if (length := _LENGTH.search(reply_head)) is None:
            raise AssertionError(f"the reply to {body!r} has no length: {reply_head!r}")
        reply = await reader.readexactly(int(length[1]))
        self._idle.append((reader, writer))
        if not reply_head.startswith(b"HTTP/1.1 20"):
            raise AssertionError(f"{body!r} was refused: {reply_head + reply!r}")
        return reply

    async def request(self, method: str, name: str, params: dict[str, Any]) -> Any:
        self._sent += 1
        params = {**params, "_meta": META}
        body = msgspec.json.encode(
            {"jsonrpc": "2.0", "id": self._sent, "method": method, "params": params}
        )
        headers = (
            "Accept: application/json, text/event-stream\r\n"
            f"MCP-Protocol-Version: {REVISION}\r\nMcp-Method: {method}\r\nMcp-Name: {name}\r\n"
        )
        message = msgspec.json.decode(await self.post("/mcp", body, headers))
        if (message.get("error", {}).get("data") or {}).get("reason") == "limit":
            raise Refused(message["error"]["message"])
        expect(message.get("error"), None)
        return message["result"]

    async def start(self, tool: str, **arguments: Any) -> str:
        task = await self.request("tools/call", tool, {"name": tool, "arguments": arguments})
        expect(task["resultType"], "task")
        return task["taskId"]

    async def poll(self, id: str, *, until: str) -> Any:
        pause = FIRST_PAUSE
        while True:
            task = await self.request("tasks/get", id, {"taskId": id})
            if task["status"] != "working":
                expect(task["status"], until)
                return task
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE)

    def close(self) -> None:
        for _, writer in self._idle:
            writer.close()

    async def _connect(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        return await asyncio.open_connection("127.0.0.1", self._port)


@contextlib.asynccontextmanager
async def connected(port: int, work: str = "run") -> AsyncIterator[Client]:
    """A client of a server that has started and has done this kind of work once."""
    with contextlib.closing(Client(port)) as client:
        await WORKS[work](client, 0, now())
        yield client


def text_of(task: Any) -> str:
    return task["result"]["content"][0]["text"]


async def run(client: Client, n: int, due: float) -> Spans:
    id = await client.start("noop", n=n)
    started = now()
    expect(text_of(await client.poll(id, until="completed")), str(n))
    return {"start": started - due, "result": now() - due}


async def call(client: Client, n: int, due: float) -> Spans:
    """A tool that answers in the call itself. A task that took too long for that is polled."""
    result = await client.request("tools/call", "quick", {"name": "quick", "arguments": {"n": n}})
    if result["resultType"] == "task":
        result = (await client.poll(result["taskId"], until="completed"))["result"]
    expect(result["content"][0]["text"], str(n))
    return {"result": now() - due}


WORKS = {"run": run, "call": call}


def loads(port: int, loads: list[dict[str, Any]]) -> Any:
    async def main() -> Any:
        async with connected(port, loads[0]["work"]) as client:
            works = {name: functools.partial(work, client) for name, work in WORKS.items()}
            return await all_on_tasks(works, loads)

    return asyncio.run(main())


def parked(port: int, pid: int, count: int) -> Any:
    """The server's memory for each tool that waits for an answer."""

    async def one_caller(client: Client, tasks: int) -> None:
        ids = [await client.start("ask") for _ in range(tasks)]
        await client.poll(ids[-1], until="input_required")

    async def main() -> Any:
        callers, each = 20, count // 20
        async with connected(port) as client:
            await asyncio.gather(*(one_caller(client, 1) for _ in range(callers)))
            before = resident_bytes(pid)
            await asyncio.gather(*(one_caller(client, each) for _ in range(callers)))
            grown = resident_bytes(pid) - before
        return {"count": callers * each, "bytes": grown / (callers * each)}

    return asyncio.run(main())
