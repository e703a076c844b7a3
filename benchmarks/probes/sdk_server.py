"""The floor over HTTP: the SDK answers the same two requests, with no runtime behind them."""

from collections.abc import Sequence
from typing import Any

from mcp.server.mcpserver import Extension, MCPServer, MethodBinding
from mcp_types import RequestParams

from . import serving

STAMP = "2026-01-01T00:00:00Z"
TASK = {"createdAt": STAMP, "lastUpdatedAt": STAMP, "ttlMs": None}


class GetTask(RequestParams):
    task_id: str


class InstantTasks(Extension):
    """Calls no tool and stores nothing: a task's id is its result."""

    identifier = "io.modelcontextprotocol/tasks"

    def methods(self) -> Sequence[MethodBinding]:
        return [MethodBinding("tasks/get", GetTask, self.get)]

    async def intercept_tool_call(self, params: Any, ctx: Any, call_next: Any) -> dict[str, Any]:
        id = str(params.arguments["n"])
        return {**TASK, "resultType": "task", "taskId": id, "status": "working"}

    async def get(self, ctx: Any, params: GetTask) -> dict[str, Any]:
        id = params.task_id
        result = {"content": [{"type": "text", "text": id}], "resultType": "complete"}
        return {**TASK, "taskId": id, "status": "completed", "result": result}


def serve(folder: str, listener: int) -> None:
    server = MCPServer("bench", extensions=[InstantTasks()], log_level="WARNING")

    @server.tool()
    async def noop(n: int) -> int:
        return n

    app = server.streamable_http_app(json_response=True, stateless_http=True)
    serving.on_asyncio(app, listener)


def serve_plain(folder: str, listener: int) -> None:
    """A tool with no task at all."""
    server = MCPServer("bench", log_level="WARNING")

    @server.tool()
    async def quick(n: int) -> int:
        return n

    app = server.streamable_http_app(json_response=True, stateless_http=True)
    serving.on_asyncio(app, listener)
