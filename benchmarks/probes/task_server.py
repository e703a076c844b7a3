"""Callboard's MCP server, with its default settings."""

from pathlib import Path

from callboard import Board, Limits, TaskConfig, TaskContext
from callboard.mcp import TaskServer

from . import serving
from .load import now
from .questions import QUESTIONS


def serve(folder: str, listener: int, host: str, **limits: int) -> None:
    board = Board(Path(folder, "tasks.db"), limits=Limits(**limits))
    server = TaskServer("bench", board=board, log_level="ERROR")

    @server.tool(task=True)
    async def noop(n: int) -> int:
        return n

    @server.tool(task=TaskConfig(inline_within=1))
    async def quick(n: int) -> int:
        return n

    @server.tool(task=True)
    async def ask(task: TaskContext) -> float:
        await task.require_input(QUESTIONS)
        return now()

    app = server.streamable_http_app(json_response=True, stateless_http=True)
    (serving.on_trio if host == "trio" else serving.on_asyncio)(app, listener)
