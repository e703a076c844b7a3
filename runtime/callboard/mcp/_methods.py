"""The `tasks/*` methods: declared once for the server and the client, and bound by revision."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from mcp import MCPError, Method, types
from mcp.server.mcpserver import Extension, MethodBinding
from pydantic import ConfigDict

from . import _revision_2025 as v2025
from . import _revision_2026 as v2026
from ._callers import Request
from ._desk import Desk
from ._wire import EXTENSION, REVISION_2025, JsonObject, is_modern


class TaskParams(types.RequestParams):
    task_id: str


class UpdateParams(TaskParams):
    input_responses: Any = None


class Anything(types.Result):
    model_config = ConfigDict(extra="allow")


GET = Method("tasks/get", TaskParams, Anything, name_param="taskId")
UPDATE = Method("tasks/update", UpdateParams, Anything, name_param="taskId")
CANCEL = Method("tasks/cancel", TaskParams, Anything, name_param="taskId")
RESULT = Method("tasks/result", TaskParams, Anything)
LIST = Method("tasks/list", types.PaginatedRequestParams, Anything)

Serve = Callable[[Desk, Request, Any], Awaitable[JsonObject]]


class TasksExtension(Extension):
    identifier = EXTENSION

    def __init__(self, desk: Desk) -> None:
        self._desk = desk

    def methods(self) -> Sequence[MethodBinding]:
        return [
            self._bind(GET, v2025.get, v2026.get),
            self._bind(UPDATE, None, v2026.update),
            self._bind(CANCEL, v2025.cancel, v2026.cancel),
            self._bind(RESULT, v2025.result, None),
            self._bind(LIST, v2025.list_tasks, None),
        ]

    def _bind(
        self, method: Method[Any, Any], old: Serve | None, new: Serve | None
    ) -> MethodBinding:
        async def serve(request: Request, params: Any) -> JsonObject:
            version = request.protocol_version
            chosen = new if is_modern(version) else old if version == REVISION_2025 else None
            if chosen is None:
                raise MCPError(types.METHOD_NOT_FOUND, "Method not found", method.name)
            with self._desk.errors():
                subject = params.cursor if method is LIST else params.task_id
                return await chosen(self._desk, request, subject)

        if new is None:  # so that a modern request is refused before its params are looked at
            return method.server_binding(serve, protocol_versions=frozenset([REVISION_2025]))
        return method.server_binding(serve)
