"""Times one caller's calls of a tool that does nothing, directly and through `callboard proxy`."""

import contextlib
import sys
import time
from typing import Any

import anyio
from mcp import Client, StdioServerParameters
from mcp.server.mcpserver import MCPServer

from .load import expect, percentiles

WARM_UP = 20


def calls(folder: str, seconds: float) -> dict[str, Any]:
    return anyio.run(_in_turns, folder, seconds)


async def _in_turns(folder: str, seconds: float) -> dict[str, Any]:
    """Call by call, so that a drift hits both alike. The client is of 2025-11-25, on stdio."""
    server = ["-m", __name__]
    proxy = ["-m", "callboard", "proxy", f"{folder}/tasks.db", "--", sys.executable, *server]
    clients, times = {}, dict[str, list[float]]()
    async with contextlib.AsyncExitStack() as stack:
        for way, args in ("direct", server), ("proxied", proxy):
            client = Client(StdioServerParameters(command=sys.executable, args=args), mode="legacy")
            clients[way], times[way] = await stack.enter_async_context(client), []
        until = time.perf_counter() + seconds
        while time.perf_counter() < until or len(times["direct"]) <= WARM_UP:
            for way, client in clients.items():
                began = time.perf_counter()
                result = await client.call_tool("echo", {"n": 1})
                times[way].append(time.perf_counter() - began)
                expect(result.structured_content, {"result": 1})
    return {way: percentiles(each[WARM_UP:]) for way, each in times.items()}


async def echo(n: int) -> int:
    return n


if __name__ == "__main__":
    upstream = MCPServer[None]("echo", log_level="ERROR")
    upstream.add_tool(echo)
    upstream.run()
