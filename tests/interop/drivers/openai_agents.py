"""The OpenAI Agents SDK's client, with no model. It has no tasks, questions or progress."""

import asyncio
import contextlib
from functools import partial

from agents.mcp import MCPServerStdio, MCPServerStreamableHttp
from scenario import TARGET, URL, outcome, report, run


async def cancel_call(server):
    baking = asyncio.ensure_future(server.call_tool("bake", {}))
    await server.call_tool("heated", {})
    baking.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await baking


async def main():
    patience = {"client_session_timeout_seconds": 60}
    if URL:
        server = MCPServerStreamableHttp({"url": URL}, **patience)
    else:
        server = MCPServerStdio({"command": TARGET[0], "args": TARGET[1:]}, **patience)
    async with server:
        await server.list_tools()
        await run(server.call_tool, partial(cancel_call, server))
        report(oven=await outcome(server.call_tool("oven", {})))


asyncio.run(main())
