"""Tasks for FastMCP 4 servers. It needs the extra `callboard[fastmcp]`."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any, cast

import attrs
import pydantic
import pydantic_core

import callboard

from ._requirements import require

require("callboard.fastmcp", "fastmcp", "4.2.6", "4.3", install="callboard[fastmcp]")

from fastmcp import Context, FastMCP, exceptions
from fastmcp.dependencies import Depends, Progress
from fastmcp.server.dependencies import (
    InMemoryProgress,
    bind_request_context,
    extract_version_spec,
    without_injected_parameters,
)
from fastmcp.server.extensions import MethodBinding, ServerExtension, ToolCallContinuation
from fastmcp.server.middleware.dereference import DereferenceRefsMiddleware
from fastmcp.server.providers import Provider
from fastmcp.tools import FunctionTool, Tool
from fastmcp.tools.base import InputRequiredToolResult, ToolResult
from fastmcp.tools.tool_transform import TransformedTool
from fastmcp.utilities import tasks as declared
from fastmcp.utilities.types import get_function_type_hints
from fastmcp.utilities.versions import VersionSpec
from mcp import MCPError, types
from mcp.server.context import CallNext, HandlerResult
from mcp.shared.inbound import MCP_NAME_HEADER, decode_header_value
from uncalled_for import get_dependency_parameters

from ._core.config import seconds
from ._core.errors import misfit
from ._core.protocol import go_first, logger
from .mcp._protocol.callers import Request
from .mcp._protocol.channel import Channel
from .mcp._protocol.components import TOOL, Component
from .mcp._protocol.methods import Binding, bindings
from .mcp._protocol.middleware import TaskMiddleware
from .mcp._protocol.resumed import outlives, register
from .mcp._protocol.runs import (
    Attempt,
    Call,
    Inputs,
    Run,
    current_run,
    recorded_arguments,
)
from .mcp._protocol.tasks import Tasks
from .mcp._protocol.wire import EXTENSION, REVISION_2025, JsonObject, is_modern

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


def CurrentTask() -> callboard.TaskContext:
    """The default for a parameter of a tool or a dependency that gets the `TaskContext`."""
    return Depends(callboard.current_task)


class TasksExtension(ServerExtension):
    """Runs a server's tools that have `task=`, and those of its mounted servers, as durable tasks.

    Pass it to `add_extension` on the server that you run. The board opens inside all lifespans.

    Args:
        board: The path of the log, or a `Board`.
    """

    identifier = EXTENSION

    def __init__(self, board: callboard.Board | str | os.PathLike[str]) -> None:
        self._tasks = Tasks.of(board)
        self._tasks.owner_by_token = True  # as in FastMCP's own tasks and sessions
        self._tools: dict[tuple[str, str | None], _Tool] = {}
        self._serving = False  # never, on a mounted server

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
        outermost = _Middleware(self._tasks, self._find, self._register_all)
        # Extensions start before mounted servers and stop after them. The last provider does not.
        last = _Lifespan(self._open)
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
        if not self._serving or all(name != params.name for name, _ in self._tools):
            return await call_next()
        tool, run = await self._tool(params.name, params.meta), current_run.get()
        if tool is None:
            return await call_next()
        # Middleware and tools call other tools too. Those calls are part of their caller's work.
        if run and run.tasks is self._tasks and run.component.name == tool.name and not run.entered:
            return await tool.enter(run, params, context, call_next)
        if tool.config.mode == "required":
            raise exceptions.ToolError(
                f"{tool.name!r} only runs as a background task, which a client starts."
            )
        return await call_next()

    @contextlib.asynccontextmanager
    async def _open(self) -> AsyncIterator[None]:
        await self._register_all()
        over_stdio = Context(self.server).transport == "stdio"
        for tool in () if over_stdio else self._tools.values():  # stdio has no auth
            if outlives(tool.config) and await tool.needs_token():
                logger.warning(
                    "After a restart or from a queue, %r will fail: it has auth= on a mounted"
                    " server, which runs it only with its caller's token. Add it to the server"
                    " that you run.",
                    tool.name,
                )
        async with self._tasks.serving(self._tasks.board, lambda: over_stdio):
            self._serving = True
            try:
                yield
            finally:
                self._serving = False

    async def _register_all(self) -> None:
        """Unlike `get_tool`, this gives a mounted server's tools with their own functions."""
        tools = [each for each in await self.server.get_tasks() if isinstance(each, Tool)]
        for tool in {(each.name, each.version): each for each in reversed(tools)}.values():
            self._register(tool)  # of two with one name, FastMCP calls the first

    def _register(self, tool: Tool) -> _Tool:
        known = self._tools.get((tool.name, tool.version))
        if known is not None and known.stands_for(tool):
            return known
        if known is not None:
            self._tasks.unregister(known.handler_name)
        new = self._tools[tool.name, tool.version] = _Tool(self.server, tool)
        register(self._tasks, new, new.resume)
        return new

    async def _tool(self, name: str, meta: Any) -> _Tool | None:
        """The tool that this caller gets by that name, if it runs as a task."""
        version = extract_version_spec(meta if isinstance(meta, dict) else None)
        tool = await self.server.get_tool(name, VersionSpec(eq=version) if version else None)
        if tool is None or not tool.task_config.supports_tasks():
            return None
        known = self._tools.get((tool.name, tool.version))
        if known is None or not known.stands_for(tool):  # it came after the server had started
            await self._register_all()
        return self._register(tool)

    async def _find(self, request: Request, method: str, name: str) -> Component | None:
        listing = request.method != method  # which must not cost a look-up for every plain tool
        if listing and all(name != known for known, _ in self._tools):
            return None
        with bind_request_context(request):
            async with Context(self.server):
                return await self._tool(name, (request.params or {}).get("_meta"))


class _Middleware(TaskMiddleware):
    def __init__(self, tasks: Tasks, find: Any, refresh: Callable[[], Awaitable[None]]) -> None:
        super().__init__(tasks, find)
        self._refresh = refresh

    async def __call__(self, ctx: Request, call_next: CallNext) -> HandlerResult:
        go_first()  # `run` opens the board before uvicorn takes the signals
        if ctx.method == "tools/list" and ctx.protocol_version == REVISION_2025:
            await self._refresh()
        return await super().__call__(ctx, call_next)


class _Lifespan(Provider):
    """Provides nothing, and is entered where providers are."""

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
        if method.name_param and request.request and is_modern(request.protocol_version):
            named = decode_header_value(request.request.headers.get(MCP_NAME_HEADER))
            if named != params.task_id:
                message = f"{MCP_NAME_HEADER} header does not match the request body's 'taskId'"
                raise MCPError(types.HEADER_MISMATCH, message)
        return await binding.serve(request, params)

    return MethodBinding(method.name, method.params_type, serve, binding.versions)


class _Tool(Component):
    def __init__(self, server: FastMCP[Any], tool: Tool) -> None:
        super().__init__(TOOL, tool.name, _config_of(tool.task_config))
        if tool.version is not None:
            self.handler_name += f"@{tool.version}"
        self._server = server
        self._tool = tool
        self._signature: pydantic.TypeAdapter[dict[str, Any]] | None = None
        if isinstance(tool, FunctionTool):
            self.fn, self._signature = tool.fn, _signature_of(tool.fn)
        while isinstance(tool, TransformedTool):
            tool = tool.parent_tool
        if isinstance(tool, FunctionTool):
            _TaskProgress.adopt(tool.fn)

    def stands_for(self, tool: Tool) -> bool:
        """Mounts and transforms copy a tool, but hand on its configuration."""
        return tool.task_config is self._tool.task_config

    @property
    def has_middleware(self) -> bool:
        layers = self._server.middleware
        return any(not isinstance(each, DereferenceRefsMiddleware) for each in layers)

    async def inner_request(self, channel: Channel, request: Request) -> Request:
        return request  # FastMCP keeps a session's state on its connection

    def checked(self, arguments: JsonObject) -> dict[str, Any]:
        if self._signature is None:
            return arguments
        if self._server.strict_input_validation:
            return self._signature.validate_json(pydantic_core.to_json(arguments), strict=True)
        return self._signature.validate_python(arguments)

    async def enter(
        self,
        run: Run,
        params: types.CallToolRequestParams,
        context: Context,
        call_next: ToolCallContinuation,
    ) -> Any:
        async def call(arguments: JsonObject) -> Any:
            params.arguments = arguments  # where `call_next` takes them from
            return await call_next()

        arguments = params.arguments or {}
        try:
            checked = self.checked(arguments)  # FastMCP would only once the task exists
        except pydantic.ValidationError as error:
            raise exceptions.ValidationError(str(error)) from error
        run.component = self  # middleware may have chosen another version
        assert run.channel.request is not None
        request = replace(run.channel.request, session=run.channel.session(context.session_id))
        once = functools.partial(self._attempt, run, request, call)
        inputs = Inputs.of(params.input_responses, params.request_state)
        return await run.enter(Call(arguments, checked, inputs, once))

    async def resume(self, run: Run, arguments: dict[str, Any]) -> Any:
        async def call(arguments: JsonObject) -> ToolResult:
            version = self._tool.version and VersionSpec(eq=self._tool.version)
            return await self._server.call_tool(
                self.name, arguments, version=version or None, run_middleware=False
            )

        try:
            checked = self.checked(arguments)
        except pydantic.ValidationError as error:
            raise misfit(error) from error
        request = run.request_from_log({}, {"name": self.name})
        once = functools.partial(self._attempt, run, request, call)
        try:
            result = await run.enter(Call(arguments, checked, run.inputs, once))
        except exceptions.FastMCPError as error:
            result = ToolResult(str(error), is_error=True)
        return types.CallToolResult(
            content=result.content,
            structured_content=result.structured_content,
            is_error=result.is_error,
            _meta=result.meta,
        )

    async def _attempt(
        self,
        run: Run,
        request: Request,
        call: Callable[[JsonObject], Awaitable[Any]],
        attempt: Attempt,
        inputs: Inputs,
    ) -> Any:
        # `ctx.elicit` refuses under 2026-07-28, and progress needs a token. A task can do both.
        request = replace(
            request,
            protocol_version=min(request.protocol_version, REVISION_2025),
            meta={**(request.meta or {}), "progress_token": run.channel.progress_token},
            params={**(request.params or {}), **inputs.params()},
        )
        with bind_request_context(request):
            try:
                result = await call(recorded_arguments(attempt))
            except exceptions.NotFoundError:
                if not await self._is_local():  # a mounted server's middleware must have its say
                    raise callboard.TaskFailed(
                        f"{self.name!r} cannot go on without its caller's token."
                    ) from None
                result = await self._run_unlisted(recorded_arguments(attempt))
            except exceptions.ToolError as error:
                # FastMCP's own tasks fail with a protocol error, which its plain calls wrap.
                if run.channel.as_task and isinstance(cause := self.cause(error), MCPError):
                    raise cause from None
                raise
        return result.input_required if isinstance(result, InputRequiredToolResult) else result

    async def needs_token(self) -> bool:
        return self._tool.auth is not None and not await self._is_local()

    async def _is_local(self) -> bool:
        local = await self._server.local_provider.get_tasks()
        return any(isinstance(each, Tool) and self.stands_for(each) for each in local)

    async def _run_unlisted(self, arguments: JsonObject) -> ToolResult:
        """The caller was allowed the tool, by a token or a session that is no longer at hand."""
        async with Context(self._server):
            try:
                return await self._tool.run(arguments)
            except exceptions.FastMCPError:
                raise
            except Exception as error:
                raise exceptions.ToolError(f"Error calling tool {self.name!r}") from error

    def cause(self, error: BaseException) -> BaseException:
        """Only where it was raised tells a wrapper from a tool's own `ToolError(…) from error`."""
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        wrapped = frame.f_code in (FastMCP.call_tool.__code__, _Tool._run_unlisted.__code__)
        return error.__cause__ if wrapped and error.__cause__ else error

    def is_unexpected(self, cause: BaseException) -> bool:
        return not isinstance(cause, exceptions.FastMCPError) and super().is_unexpected(cause)


def _config_of(config: declared.TaskConfig) -> callboard.TaskConfig:
    options = attrs.asdict(config, recurse=False) if isinstance(config, TaskConfig) else {}
    chosen = config.poll_interval is not declared.DEFAULT_POLL_INTERVAL
    options |= {"mode": config.mode, "poll_interval": config.poll_interval if chosen else None}
    return callboard.TaskConfig(**options)


def _signature_of(fn: Callable[..., Any]) -> pydantic.TypeAdapter[dict[str, Any]]:
    """Checks arguments as a call of `fn` would, and returns them."""
    exposed = without_injected_parameters(fn)

    def arguments(**given: Any) -> dict[str, Any]:
        return given

    hints = get_function_type_hints(exposed)
    arguments.__annotations__ = {name: hint for name, hint in hints.items() if name != "return"}
    arguments.__signature__ = inspect.signature(exposed)  # type: ignore[attr-defined]
    arguments.__name__ = arguments.__qualname__ = getattr(fn, "__name__", "tool")
    return pydantic.TypeAdapter(cast(Any, arguments))


class _TaskProgress(Progress):
    """FastMCP's `Progress()` reports only to Docket, and offers no way to send it elsewhere."""

    @classmethod
    def adopt(cls, fn: Callable[..., Any]) -> None:
        for dependency in get_dependency_parameters(fn).values():
            if type(dependency) is Progress:
                dependency.__class__ = cls
            elif callable(factory := getattr(dependency, "factory", None)):
                cls.adopt(factory)

    async def __aenter__(self) -> Progress:
        run = current_run.get()
        if run is None or not run.entered:
            return await super().__aenter__()
        return cast(Progress, _StatusProgress(run))


class _StatusProgress(InMemoryProgress):
    """Makes each change the task's status message."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self._channel = run.channel

    async def set_total(self, total: int) -> None:
        await super().set_total(total)
        await self._report()

    async def increment(self, amount: int = 1) -> None:
        await super().increment(amount)
        await self._report()

    async def set_message(self, message: str | None) -> None:
        await super().set_message(message)
        await self._report()

    async def _report(self) -> None:
        await self._channel.progress(self.current or 0, self.total, self.message)
