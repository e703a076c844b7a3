"""A FastMCP tool with `task=`, and what its servers find in its place."""

import functools
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, cast

import attrs
import pydantic
import pydantic_core
from fastmcp import Context, FastMCP, exceptions
from fastmcp.server.auth import AuthContext, run_auth_checks
from fastmcp.server.dependencies import (
    bind_request_context,
    get_access_token,
    get_context,
    without_injected_parameters,
)
from fastmcp.server.providers.fastmcp_provider import FastMCPProviderTool
from fastmcp.server.transforms import Visibility, is_enabled
from fastmcp.tools import FunctionTool, Tool
from fastmcp.tools.base import InputRequiredToolResult, RawStructuredToolResult, ToolResult
from fastmcp.tools.tool_transform import TransformedTool
from fastmcp.utilities import tasks as declared
from fastmcp.utilities.types import get_function_type_hints
from fastmcp.utilities.versions import VersionSpec
from mcp import MCPError, types

from .... import Continue, TaskConfig
from ...._api.protocol import Attempt, arguments_changed, calling_attempt, failure, is_async
from ..._protocol import fallback
from ..._protocol.callers import Request
from ..._protocol.channel import Channel
from ..._protocol.components import TOOL, Component
from ..._protocol.delivery import Delivery, current_delivery, current_request
from ..._protocol.runs import ChainRun, Inputs, Invocation, current_run, recorded_arguments
from ..._protocol.tasks import ServedTasks
from ..._protocol.wire import REVISION_2025, JsonObject, text_of
from ..schemas import with_secrets
from ..threads import in_worker
from .progress import TaskProgress
from .routes import Hook, Hop, Route


class _Unmasked(MCPError, exceptions.ToolError):
    """A protocol error whose text is meant for the client. FastMCP masks all but its own errors."""

    def __init__(self, error: MCPError) -> None:
        exceptions.ToolError.__init__(self, error.message)
        self.error = error.error


class TaskTool(Component):
    """`refresh` brings the `route` of every tool up to date."""

    def __init__(
        self, root: FastMCP[Any], tool: Tool, route: Route, refresh: Callable[[], Awaitable[None]]
    ) -> None:
        self.injected = not route  # by middleware, and so no hook sees it
        self.route = route or (Hop(root, tool),)
        self.removed = False
        own = self.route[0].tool
        super().__init__(TOOL, tool.name, _config_of(own.task_config))
        self.version = tool.version
        if tool.version is not None:
            self.handler_name += f"@{tool.version}"
        self.fn = tool.fn if isinstance(tool, FunctionTool) else None
        self.threaded = _is_threaded(own)
        self._root = root
        self._refresh = refresh
        while isinstance(own, TransformedTool):
            own = own.parent_tool
            # A transform holds its parent in a closure, so a copy would not be the one that runs.
            vars(own)["convert_result"] = functools.partial(_result_under_transform, own)
        if isinstance(own, FunctionTool):
            TaskProgress.adopt(own.fn)

    def has_config_of(self, tool: Tool) -> bool:
        return tool.task_config is self.route[0].tool.task_config

    def params(self, arguments: JsonObject) -> JsonObject:
        meta = {} if self.version is None else {"fastmcp": {"version": self.version}}
        return {"name": self.name, "arguments": arguments, "_meta": meta}

    async def inner_request(self, channel: Channel, request: Request) -> Request:
        self._put_hooks_last()
        return request  # FastMCP keeps a session's state on its connection

    def _put_hooks_last(self) -> None:
        for server, _ in self.route:
            Hook.put_last(server, on_lookup)

    def checked(self, arguments: JsonObject) -> dict[str, Any]:
        return _checked(self.route[-1], arguments)

    def to_raise(self, error: MCPError) -> Exception:
        return _Unmasked(error)

    def is_unexpected(self, cause: BaseException) -> bool:
        return not isinstance(cause, exceptions.FastMCPError) and super().is_unexpected(cause)

    # Guards

    async def allows(self, request: Request) -> bool:
        self._put_hooks_last()
        if Context(self._root).transport == "stdio":  # where FastMCP asks no tool's `auth`
            return True
        with bind_request_context(request):
            try:
                for _, tool in self.route:
                    asking = AuthContext(token=get_access_token(), component=tool)
                    if tool.auth is not None and not await run_auth_checks(tool.auth, asking):
                        return False
            except exceptions.AuthorizationError:
                return False
        return True

    async def is_enabled(self, *, live: bool) -> bool:
        if live:
            async with Context(self._root):
                return await self._root.get_tool(self.name, self._version_spec) is not None
        return not self.removed and all(is_enabled(tool) for _, tool in self.route)

    @property
    def _version_spec(self) -> VersionSpec | None:
        return None if self.version is None else VersionSpec(eq=self.version)

    # Running

    async def enter(self, run: ChainRun, hop: Hop, arguments: JsonObject) -> ToolResult:
        """In place of the tool's own `run`."""
        if run.entered:  # middleware calls it a second time
            return await hop.tool.run(arguments)
        request, context = run.channel.request, get_context()
        try:
            checked = _checked(hop, arguments)  # FastMCP would only once the task exists
        except pydantic.ValidationError as error:
            checked, wrong = None, self.wrong_arguments(error)
        if checked is None:  # outside `except`, or a traceback would show pydantic's error too
            if request is None:
                run.raise_in_chain(arguments_changed(wrong))
            raise exceptions.ValidationError(wrong)
        if request is None:
            request, inputs = run.request_from_log({}, {"name": self.name}), run.inputs
        else:
            request = replace(request, session=run.channel.session(context.session_id))
            inputs = Inputs.of(context.input_responses, context.request_state)
        # A live run may call the function again, and an attempt may change its arguments.
        given = None if run.has_request else arguments
        once = functools.partial(self._attempt, run, request, hop.tool, given)
        result: ToolResult = await run.enter(Invocation(arguments, checked, inputs, once))
        return result

    async def _attempt(
        self,
        run: ChainRun,
        request: Request,
        tool: Tool,
        given: JsonObject | None,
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
        if self.threaded and isinstance(tool, FunctionTool):
            tool = tool.model_copy(update={"fn": _in_tasks_thread(tool.fn)})
        # FastMCP would make text of a `Continue`, and has no hook between a function and that.
        tool = _with_methods(tool, convert_result=functools.partial(_result_or_continue, tool))
        with bind_request_context(request):
            result = await tool.run(recorded_arguments(attempt) if given is None else given)
        return result.input_required if isinstance(result, InputRequiredToolResult) else result

    def has_passed(self, run: ChainRun) -> bool:
        """Whether a run with no request may begin at the tool's own server.

        A task that the board or an earlier release started has yet to pass the mounted servers.
        """
        return run.origin.protocol is not None or len(self.route) == 1

    async def resume(self, run: ChainRun, arguments: dict[str, Any]) -> Any:
        await self._refresh()
        server, tool = self.route[0 if self.has_passed(run) else -1]
        try:
            with bind_request_context(run.request_from_log({}, {"name": self.name})):
                if self.injected:
                    result = await self.enter_injected(run, arguments)
                else:
                    result = await server.call_tool(
                        tool.name, arguments, version=self._version_spec, run_middleware=False
                    )
        except exceptions.NotFoundError:
            why = "has been disabled, or cannot go on without its caller's token"
            raise failure("disabled", f"{self.name!r} {why}.") from None
        except exceptions.FastMCPError as error:
            result = ToolResult(str(error), is_error=True)
        return types.CallToolResult(
            content=result.content,
            structured_content=result.structured_content,
            is_error=result.is_error,
            _meta=result.meta,
        )

    async def enter_injected(self, run: ChainRun, arguments: JsonObject) -> ToolResult:
        async with Context(self._root):
            try:
                return await self.enter(run, self.route[0], arguments)
            except exceptions.FastMCPError:
                raise
            except Exception as error:
                raise exceptions.ToolError(f"Error calling tool {self.name!r}") from error


async def on_lookup(server: FastMCP[Any], name: str, found: Tool | None) -> Tool | None:
    """What a server finds by that name, during a call that starts, resumes or delivers a task."""
    delivery, run = current_delivery.get(), current_run.get()
    if delivery is not None and delivery.method == TOOL:
        return found and await _for_delivery(delivery, server, found)
    if run is None or run.entered or not isinstance(component := run.component, TaskTool):
        return found
    if (index := _place(component.route, server, name)) is None:
        return found
    if not run.has_request and component.has_passed(run):
        # Its caller was allowed the tool, by a token or a session that is no longer at hand.
        found = await _enabled(component.route[0].tool.model_copy(update={"auth": None}))
    elif found is not None and not is_enabled(found):
        run.origin.unlocked = run.has_request  # or else the call ends here, with no task
    if found is None or index > 0 or found.version != component.version:
        return found
    stand_in = _bare(found) if isinstance(found, FastMCPProviderTool) else found
    enter = functools.partial(component.enter, run, Hop(server, found))
    return _with_methods(stand_in, run=enter)


async def _for_delivery(delivery: Delivery, server: FastMCP[Any], found: Tool) -> Tool:
    async def arrive(arguments: JsonObject) -> ToolResult:
        if index is None:
            raise _Unmasked(delivery.withheld())
        return delivered(delivery)

    component = delivery.component
    index = _place(component.route if isinstance(component, TaskTool) else (), server, found.name)
    if index is None and not found.task_config.supports_tasks():
        return found  # middleware may call plain tools of its own
    if index is not None:  # the owner of a disabled tool's task may still read it
        found = await _enabled(found)
    return found if index else _with_methods(_bare(found), run=arrive)


def delivered(delivery: Delivery) -> ToolResult:
    """The stored ending, returned or raised as the tool did."""
    try:
        stored = delivery.arrive()
    except MCPError as error:
        raise _Unmasked(error) from None
    if stored.get("isError") and delivery.ending and not delivery.ending.returned:
        raise exceptions.ToolError(text_of(stored))
    return _tool_result(stored)


def fallback_tool(tasks: ServedTasks, name: str) -> Tool:
    async def tool(task_id: str) -> Any:
        try:
            reply = await fallback.call(tasks, current_request(), name, task_id)
        except MCPError as error:
            raise _Unmasked(error) from None
        if reply.get("resultType") == "input_required":
            return types.InputRequiredResult.model_validate(reply)
        return _tool_result(reply)

    description = fallback.DESCRIPTIONS[name]
    return Tool.from_function(tool, name=name, description=description, output_schema=None)


def _tool_result(stored: JsonObject) -> ToolResult:
    result = types.CallToolResult.model_validate(stored)
    if isinstance(result.structured_content, dict | None):
        return ToolResult.from_mcp_result(result)
    parts = result.content, result.structured_content, result.meta, result.is_error
    return RawStructuredToolResult(*parts)


def _place(route: Route, server: FastMCP[Any], name: str) -> int | None:
    places = (i for i, hop in enumerate(route) if hop.server is server and hop.tool.name == name)
    return next(places, None)


def _with_methods(tool: Tool, **methods: Callable[..., Any]) -> Tool:
    """`model_copy(update=)` would leave a transformed tool its own, and keep these as extras."""
    vars(copy := tool.model_copy()).update(methods)
    return copy


def _bare(tool: Tool) -> Tool:
    """Its name, tags and schemas, with nothing that runs or changes a result."""
    return Tool.model_construct(**{name: getattr(tool, name) for name in Tool.model_fields})


async def _enabled(tool: Tool) -> Tool:
    return (await Visibility(True, match_all=True).list_tools([tool]))[0]


def _config_of(config: declared.TaskConfig) -> TaskConfig:
    names = attrs.fields_dict(TaskConfig)  # of which FastMCP's own configuration has two
    options = {name: getattr(config, name) for name in names if hasattr(config, name)}
    chosen = config.poll_interval is not declared.DEFAULT_POLL_INTERVAL
    options["poll_interval"] = config.poll_interval if chosen else None
    return TaskConfig(**options)


def _checked(hop: Hop, arguments: JsonObject) -> dict[str, Any]:
    if not isinstance(hop.tool, FunctionTool):
        return with_secrets(arguments, hop.tool.parameters)
    signature = _signature_of(hop.tool.fn)
    if hop.server.strict_input_validation:
        return signature.validate_json(pydantic_core.to_json(arguments), strict=True)
    return signature.validate_python(arguments)


@functools.lru_cache(maxsize=5000)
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


def _is_threaded(tool: Tool) -> bool:
    if not (isinstance(tool, FunctionTool) and tool.run_in_thread):
        return False
    return not (is_async(tool.fn) or inspect.isasyncgenfunction(tool.fn))


def _result_or_continue(tool: Tool, value: Any) -> ToolResult | Continue:
    return value if isinstance(value, Continue) else tool.convert_result(value)


def _result_under_transform(tool: Tool, value: Any) -> ToolResult:
    """The next round would enter through the transform, whose arguments are not the function's."""
    if isinstance(value, Continue):
        raise failure(
            "invalid",
            f"{tool.name!r} cannot return Continue from under a transform. Mount its server and"
            " transform it on the outer one, or return Continue from the transform_fn.",
        )
    return type(tool).convert_result(tool, value)


@functools.lru_cache(maxsize=5000)
def _in_tasks_thread(fn: Callable[..., Any]) -> Callable[..., Any]:
    """In one of FastMCP's threads, a function would work on unseen after its task had ended."""

    def call(*args: Any, **kwargs: Any) -> Any:
        value = fn(*args, **kwargs)
        return list(value) if inspect.isgenerator(value) else value

    @functools.wraps(fn)
    async def in_thread(*args: Any, **kwargs: Any) -> Any:
        attempt = calling_attempt()
        assert attempt is not None
        value = await in_worker(attempt, functools.partial(call, *args, **kwargs))
        return await value if inspect.isawaitable(value) else value

    in_thread.__annotations__ = get_function_type_hints(fn)
    return in_thread
