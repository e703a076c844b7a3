"""Tasks for FastMCP 4 servers. It needs the extra `callboard[fastmcp]`."""

from __future__ import annotations

import contextlib
import contextvars
import os
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from datetime import timedelta
from typing import Any

import attrs

import callboard

from ._requirements import require

require("callboard.fastmcp", "fastmcp", "4.2.6", "4.3", install="callboard[fastmcp]")

from fastmcp import Context, FastMCP, exceptions
from fastmcp.dependencies import Depends
from fastmcp.server.auth import AccessToken
from fastmcp.server.dependencies import bind_request_context, extract_version_spec
from fastmcp.server.extensions import MethodBinding, ServerExtension, ToolCallContinuation
from fastmcp.server.providers import LocalProvider
from fastmcp.utilities import tasks as declared
from fastmcp.utilities.versions import VersionSpec
from mcp import MCPError, types
from mcp.server.context import CallNext, HandlerResult
from mcp.shared.inbound import MCP_NAME_HEADER, decode_header_value

from ._api.protocol import Duration, go_first, seconds, setup_of
from .mcp._protocol import fallback
from .mcp._protocol.callers import Request
from .mcp._protocol.components import TOOL, Component
from .mcp._protocol.delivery import Delivery, current_delivery, delivery_for
from .mcp._protocol.methods import Binding, bindings
from .mcp._protocol.middleware import TaskMiddleware
from .mcp._protocol.resumed import register
from .mcp._protocol.runs import current_run
from .mcp._protocol.tasks import ServedTasks
from .mcp._protocol.wire import EXTENSION, REVISION_2025, JsonObject, is_modern
from .mcp._servers.fastmcp.routes import Hook, servers_of, trace
from .mcp._servers.fastmcp.tools import TaskTool, delivered, fallback_tool, on_lookup

__all__ = ["CurrentTask", "TaskConfig", "TasksExtension"]


def _interval(given: float | timedelta | None) -> timedelta:
    if given is None or given is declared.DEFAULT_POLL_INTERVAL:
        return declared.DEFAULT_POLL_INTERVAL
    return timedelta(seconds=seconds(given))


@attrs.frozen(kw_only=True)
class TaskConfig(callboard.TaskConfig, declared.TaskConfig):
    """`callboard.TaskConfig` with all its fields, in the form that FastMCP's `task=` takes."""

    poll_interval: timedelta = attrs.field(default=None, converter=_interval)  # type: ignore[assignment]

    def supports_tasks(self) -> bool:
        """For FastMCP. With `mode="forbidden"` a call waits, and still has a task in the log."""
        return True

    def validate_function(self, fn: Callable[..., Any], name: str) -> None:
        """For FastMCP, whose own tasks refuse a sync function."""


def CurrentTask() -> callboard.TaskContext:
    """The default for a parameter of a tool or a dependency that gets the `TaskContext`."""
    return Depends(callboard.current_task)


class TasksExtension(ServerExtension):
    """Runs a server's tools that have `task=`, and those of its mounted servers, as durable tasks.

    Pass it to `add_extension` on the server that you run. The board opens inside all lifespans.

    Args:
        board: The path of the log, or a `Board`.
        owner: Names the owner of a caller's tasks, as for `TaskServer`.
        fallback_after: For clients with no Tasks support, as for `TaskServer`.
    """

    identifier = EXTENSION

    def __init__(
        self,
        board: callboard.Board | str | os.PathLike[str],
        *,
        owner: Callable[[AccessToken], str] | None = None,
        fallback_after: Duration | None = None,
    ) -> None:
        self._tasks = ServedTasks.of(board, owner, fallback_after)  # type: ignore[arg-type]
        self._tools: dict[tuple[str, str | None], TaskTool] = {}
        self._serving = False  # never, on a mounted server
        self._opens_board = True
        _extensions.add(self)

    def methods(self) -> Sequence[MethodBinding]:
        """For FastMCP."""
        return [_method(binding) for binding in bindings(self._tasks)]

    @contextlib.asynccontextmanager
    async def lifespan(self) -> AsyncIterator[None]:
        """For FastMCP."""
        server = self.server
        # FastMCP's own hooks see neither the `task` of a request nor the form of its reply.
        layers = server._mcp_server.middleware
        self._tasks.identify(server._mcp_server.server_info)
        outermost = _Middleware(server, self._tasks, self._find, self._register_all)
        # Extensions start before mounted servers and stop after them. The last provider does not.
        last = _Lifespan(self._open)
        for name in fallback.DESCRIPTIONS if self._tasks.fallback_after is not None else ():
            last.add_tool(fallback_tool(self._tasks, name))
        outermost.install(layers)
        server.providers.append(last)
        try:
            yield
        finally:
            server.providers.remove(last)
            layers.remove(outermost)

    async def intercept_tool_call(
        self, params: types.CallToolRequestParams, context: Context, call_next: ToolCallContinuation
    ) -> Any:
        """For FastMCP."""
        if (delivery := delivery_for(self._tasks, TOOL)) and delivery.is_for(params.name):
            return await self._deliver(delivery, call_next)
        if not self._serving or all(name != params.name for name, _ in self._tools):
            return await call_next()
        run = current_run.get()
        # Middleware and tools call other tools too. Those calls are part of their caller's work.
        starts = run and run.tasks is self._tasks and not run.entered
        if (tool := await self._tool(params.name, params.meta)) is None:
            return await call_next()
        if run and starts and run.component.name == tool.name:
            run.component = tool  # middleware may have chosen another version
            if tool.injected:
                return await tool.enter_injected(run, params.arguments or {})
        elif tool.config.mode == "required":
            raise exceptions.ToolError(
                f"{tool.name!r} only runs as a background task, which a client starts."
            )
        return await call_next()

    async def _deliver(self, delivery: Delivery, call_next: ToolCallContinuation) -> Any:
        await self._register_all()  # or a tool that has taken this one's place might be run
        tool = delivery.component
        if isinstance(tool, TaskTool):
            tool = delivery.component = self._tools[tool.name, tool.version]
            if not (tool.removed or tool.injected):
                return await call_next()
        # The tool is gone. If it was a mounted server's, so is the way through that middleware.
        servers = tool.route if isinstance(tool, TaskTool) else list(servers_of(self.server))
        if len(servers) > 1:
            raise delivery.withheld()
        return delivered(delivery)

    @contextlib.asynccontextmanager
    async def _open(self) -> AsyncIterator[None]:
        await self._register_all()
        over_stdio = Context(self.server).transport == "stdio"
        for variable, value in contextvars.copy_context().items():  # all lifespans are open here
            setup_of(self._tasks.board).context.run(variable.set, value)
        board = self._tasks.board if self._opens_board else contextlib.nullcontext()
        async with self._tasks.serving(board, lambda: over_stdio):
            self._serving = True
            try:
                yield
            finally:
                self._serving = False

    @contextlib.asynccontextmanager
    async def _around_board(self) -> AsyncIterator[None]:
        """All the server's lifespans, for a caller who opens and closes the board inside them."""
        self._opens_board = False
        try:
            async with self.server.lifespan_context():
                yield
        finally:
            self._opens_board = True

    async def _register_all(self) -> None:
        traced = reversed(await trace(self.server, on_lookup))  # of two namesakes, the first counts
        found = {(tool.name, tool.version): (tool, route) for tool, route in traced}
        for key, known in self._tools.items():
            known.removed = key not in found
        for key, (tool, route) in found.items():
            if (same := self._tools.get(key)) is not None:
                if same.has_config_of(route[0].tool if route else tool):
                    same.route = route or same.route
                    continue
                self._tasks.unregister(same.handler_name)
            new = self._tools[key] = TaskTool(self.server, tool, route, self._register_all)
            register(self._tasks, new, new.resume)

    async def _tool(self, name: str, meta: Any) -> TaskTool | None:
        """The tool that this caller gets by that name, if it runs as a task."""
        version = extract_version_spec(meta if isinstance(meta, dict) else None)
        tool = await self.server.get_tool(name, VersionSpec(eq=version) if version else None)
        if tool is None or not tool.task_config.supports_tasks():
            return None
        known = self._tools.get((tool.name, tool.version))
        if known is None or known.removed or not known.has_config_of(tool):  # it came later
            await self._register_all()
        return self._tools.get((tool.name, tool.version))

    async def _find(self, request: Request, method: str, name: str) -> Component | None:
        listing = request.method != method  # which must not cost a look-up for every plain tool
        if listing and all(name != known for known, _ in self._tools):
            return None
        with bind_request_context(request):
            async with Context(self.server):
                return await self._tool(name, (request.params or {}).get("_meta"))


# FastMCP has no public way from a server to its extensions.
_extensions: weakref.WeakSet[TasksExtension] = weakref.WeakSet()


def _extension_of(server: object) -> TasksExtension | None:
    for extension in _extensions:
        with contextlib.suppress(RuntimeError):  # it was added to no server
            if extension.server is server:
                return extension
    return None


class _Middleware(TaskMiddleware):
    def __init__(
        self,
        server: FastMCP[Any],
        tasks: ServedTasks,
        find: Any,
        refresh: Callable[[], Awaitable[None]],
    ) -> None:
        super().__init__(tasks, find)
        self._server = server
        self._refresh = refresh

    async def __call__(self, ctx: Request, call_next: CallNext) -> HandlerResult:
        go_first()  # `run` opens the board before uvicorn takes the signals
        if ctx.method == "tools/list" and ctx.protocol_version == REVISION_2025:
            await self._refresh()
        elif ctx.method.startswith("resources/"):
            Hook.put_last(self._server, on_lookup)
        return await super().__call__(ctx, call_next)


class _Lifespan(LocalProvider):
    """It is entered where providers are, and has no tools but those of `fallback_after`."""

    def __init__(self, enter: Callable[[], contextlib.AbstractAsyncContextManager[None]]) -> None:
        super().__init__()
        self._enter = enter

    @contextlib.asynccontextmanager
    async def lifespan(self) -> AsyncIterator[None]:
        async with self._enter():
            yield


def _method(binding: Binding) -> MethodBinding:
    method = binding.method

    async def serve(request: Request, params: Any) -> JsonObject:
        # The SDK checks this header only for methods that it has been told about.
        http = None if current_delivery.get() else request.request
        if method.name_param and http and is_modern(request.protocol_version):
            named = decode_header_value(http.headers.get(MCP_NAME_HEADER))
            if named != params.task_id:
                message = f"{MCP_NAME_HEADER} header does not match the request body's 'taskId'"
                raise MCPError(types.HEADER_MISMATCH, message)
        return await binding.serve(request, params)

    return MethodBinding(method.name, method.params_type, serve, binding.versions)
