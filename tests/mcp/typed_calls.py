"""Never run: `make lint` has mypy check it. An ignore here pins a call that must be refused."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import assert_type

from mcp.server.mcpserver import Context, MCPServer
from mcp.types import CallToolResult, InputRequiredResult

from callboard import Task, TaskConfig
from callboard.mcp import TaskOptions, TaskServer

Reply = CallToolResult | InputRequiredResult

server: TaskServer = TaskServer("typed", board="tasks.db")
TaskServer("typed", board="tasks.db", log_levle="DEBUG")  # type: ignore[call-arg]
server.tool(descripton="x")  # type: ignore[call-arg]
server.prompt(descripton="x")  # type: ignore[call-arg]
server.resource("a://b", descripton="x")  # type: ignore[call-arg]


@asynccontextmanager
async def lifespan(server: MCPServer[int]) -> AsyncIterator[int]:
    yield 1


assert_type(TaskServer(board="tasks.db", lifespan=lifespan), TaskServer[int])


@server.tool(task=TaskConfig(ttl=timedelta(hours=1)))
async def double(n: int) -> int:
    return n * 2


async def calls(context: Context, either: bool) -> None:
    assert_type(await double(1), int)
    assert_type(await server.call_tool("double", {}), Reply)
    assert_type(await server.call_tool("double", {}, context, task=False), Reply)
    assert_type(await server.call_tool("double", {}, task=True), Task)
    options = TaskOptions(ttl=timedelta(days=1), key="k", meta={"a": 1})
    assert_type(await server.call_tool("double", {}, context, task=options), Task)
    assert_type(await server.call_tool("double", {}, task=either), Reply | Task)
    await server.call_tool("double", {}, task=TaskConfig())  # type: ignore[call-overload]
