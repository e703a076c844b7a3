"""The `tasks/*` methods: declared once for the server and the client, and bound by revision."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from mcp import MCPError, Method, types
from pydantic import ConfigDict

from . import revision_2025 as v2025
from . import revision_2026 as v2026
from .callers import Request
from .delivery import delivery_for
from .tasks import ServedTasks
from .wire import REVISION_2025, JsonObject, is_modern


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

Serve = Callable[[ServedTasks, Request, Any], Awaitable[JsonObject]]


_SERVED: list[tuple[Method[Any, Any], Serve | None, Serve | None]] = [
    (GET, v2025.get, v2026.get),
    (UPDATE, None, v2026.update),
    (CANCEL, v2025.cancel, v2026.cancel),
    (RESULT, v2025.result, None),
    (LIST, v2025.list_tasks, None),
]


class Binding(NamedTuple):
    method: Method[Any, Any]
    serve: Callable[[Request, Any], Awaitable[JsonObject]]
    versions: frozenset[str] | None  # a request of another is refused before its params are read


def bindings(tasks: ServedTasks) -> list[Binding]:
    """The methods for an adapter to add to its server."""

    def bind(method: Method[Any, Any], old: Serve | None, new: Serve | None) -> Binding:
        async def serve(request: Request, params: Any) -> JsonObject:
            if delivery := delivery_for(tasks, method.name):
                return delivery.arrive()
            version = request.protocol_version
            chosen = new if is_modern(version) else old if version == REVISION_2025 else None
            if chosen is None:
                raise MCPError(types.METHOD_NOT_FOUND, "Method not found", method.name)
            with tasks.errors():
                subject = params.cursor if method is LIST else params.task_id
                return await chosen(tasks, request, subject)

        return Binding(method, serve, frozenset([REVISION_2025]) if new is None else None)

    return [bind(*row) for row in _SERVED]
