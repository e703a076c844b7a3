"""A tool, prompt or resource with `task=`, and the function that the SDK gets in its place."""

import base64
import contextlib
import contextvars
import copy
import functools
import inspect
import operator
import types
import typing
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar, cast

import anyio.to_thread
import attrs
import mcp.types
from mcp import MCPError
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import (
    ResourceError,
    ResourceNotFoundError,
    ToolError,
    UnexpectedResourceError,
    UnexpectedToolError,
)
from mcp.server.mcpserver.tools import Tool
from mcp.server.subscriptions import SubscriptionBus
from mcp.types import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    CallToolResult,
    InputRequiredResult,
    InputResponseRequestParams,
    TextContent,
)
from pydantic import TypeAdapter, ValidationError

from .... import Continue, InputRequired, InvalidInput, Limits, Result, TaskConfig, TaskContext
from ...._api.protocol import (
    Attempt,
    Stored,
    arguments_changed,
    calling_attempt,
    context_of,
    from_json,
    is_async,
    mentions,
    to_json,
)
from ..._protocol.callers import Request
from ..._protocol.components import PROMPT, RESOURCE, TOOL, Component
from ..._protocol.runs import ChainRun, Inputs, Invocation, current_run, recorded_arguments
from ..._protocol.tasks import ServedTasks
from ..._protocol.wire import JsonObject
from ..lifespans import Lifespans
from ..threads import in_worker

T = TypeVar("T")


@attrs.frozen
class ServerParts:
    """What a function uses of its server."""

    server: MCPServer[Any]
    tasks: ServedTasks
    lifespans: Lifespans
    bus: SubscriptionBus

    def context(self, request: Request, inputs: Inputs) -> Context[Any, Any]:
        return Context(
            request_context=request,
            mcp_server=self.server,
            input_params=InputResponseRequestParams.model_validate(inputs.params()),
            subscriptions=self.bus,
        )


@attrs.frozen
class _Unchecked:
    """A run's call as it left the middleware, before the SDK checks and resolves its arguments."""

    run: ChainRun
    arguments: JsonObject
    context: Context[Any, Any] | None


_unchecked: contextvars.ContextVar[_Unchecked | None] = contextvars.ContextVar("sent", default=None)
# Where a `Result`'s metadata waits while the SDK converts its value.
_meta: contextvars.ContextVar[JsonObject | None] = contextvars.ContextVar("meta", default=None)


class Function(Component):
    def __init__(
        self,
        parts: ServerParts,
        method: str,
        name: str,
        fn: Callable[..., Any],
        config: TaskConfig,
    ) -> None:
        super().__init__(method, name, config)
        self.parts = parts
        self.fn = fn
        self.threaded = not is_async(fn)
        signature = inspect.signature(fn, eval_str=True)
        parameters = signature.parameters.values()
        self.task_parameters = [p.name for p in parameters if mentions(p.annotation, TaskContext)]
        self.needs_task = bool(self.task_parameters)
        self.stand_in = self._stand_in(
            signature.replace(
                parameters=[p for p in parameters if p.name not in self.task_parameters],
                return_annotation=_as_the_sdk_sees(signature.return_annotation),
            )
        )
        self._names = set(signature.parameters)
        self.tool: Tool | None = None

    def awaiting_run(self) -> ChainRun | None:
        """The run that a call of this function is for, unless it is made from within that call."""
        run, within = current_run.get(), _unchecked.get()
        if run is None or run.component is not self or run.entered:
            return None
        return None if within is not None and within.run is run else run

    async def around(
        self,
        call: Callable[[], Awaitable[T]],
        arguments: JsonObject,
        context: Context[Any, Any] | None,
    ) -> T:
        """Make the SDK's call, and let the run that it is part of see what goes in and out."""
        run = self.awaiting_run()
        meta: JsonObject = {}
        sending = _unchecked.set(
            _unchecked.get() if run is None else _Unchecked(run, arguments, context)
        )
        token = _meta.set(meta)
        try:
            result = await call()
        except UnexpectedToolError as error:
            if run is not None and run.entered and run.raised is None:
                run.raised = error  # the function's value did not fit its output schema
            raise
        except ToolError as error:
            if not isinstance(error.__cause__, ValidationError) or (run and run.entered):
                raise
            if run and run.has_request and "'writeOnly'" not in str(self._checker.parameters):
                raise  # with no secret to quote, a client gets what the plain call gives it
            raise ToolError(self.wrong_arguments(error.__cause__)) from None
        finally:
            _meta.reset(token)
            _unchecked.reset(sending)
        if meta and isinstance(result, mcp.types.Result):
            return result.model_copy(update={"meta": {**(result.meta or {}), **meta}})
        if meta and isinstance(result, list):  # a resource's metadata goes with its contents
            items = [replace(item, meta={**(item.meta or {}), **meta}) for item in result]
            return cast(T, items)
        return result

    def _stand_in(self, signature: inspect.Signature) -> Callable[..., Any]:
        """The SDK checks arguments, resolves parameters and converts results around this."""

        @functools.wraps(self.fn, assigned=("__module__", "__name__", "__qualname__", "__doc__"))
        async def stand_in(**arguments: Any) -> Any:
            arguments = self._by_parameter_name(arguments)
            call = _unchecked.get()
            if call is not None and call.run.component is self and not call.run.entered:
                return await self._enter(call, arguments)
            return await self._inline(arguments)

        annotations = {name: p.annotation for name, p in signature.parameters.items()}
        annotations["return"] = signature.return_annotation
        stand_in.__annotations__ = {
            k: v for k, v in annotations.items() if v is not signature.empty
        }
        stand_in.__signature__ = signature  # type: ignore[attr-defined]
        return stand_in

    def _by_parameter_name(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The SDK passes a parameter by its alias to a function that takes any keyword."""
        if self.tool is None or arguments.keys() <= self._names:
            return arguments
        fields = self.tool.fn_metadata.arg_model.model_fields
        names = {field.alias: name for name, field in fields.items() if name in self._names}
        return {names.get(key, key): value for key, value in arguments.items()}

    async def _enter(self, call: _Unchecked, arguments: dict[str, Any]) -> Any:
        _unchecked.set(None)  # it has arrived, and in the task's context it would close a cycle
        context, used = call.context, False
        first = Inputs.of(context.input_responses, context.request_state) if context else Inputs()

        async def once(attempt: Attempt, inputs: Inputs) -> Any:
            nonlocal used
            given = arguments | (self._as_sent(attempt) if used else {})
            given |= dict.fromkeys(self.task_parameters, context_of(attempt))
            used = True
            if context is not None and inputs is not first:
                later = self.parts.context(context.request_context, inputs)
                given |= dict.fromkeys(self.context_parameters, later)
            if self.threaded:
                return _without_meta(await in_worker(attempt, functools.partial(self.fn, **given)))
            return _without_meta(await self.fn(**given))

        checked = {k: v for k, v in arguments.items() if k not in self.context_parameters}
        return await call.run.enter(Invocation(call.arguments, checked, first, once))

    def _as_sent(self, attempt: Attempt) -> dict[str, Any]:
        """The arguments afresh from the log, since an earlier attempt may have changed its own."""
        if self.method == RESOURCE:
            return {}
        recorded = recorded_arguments(attempt)
        return self._by_parameter_name(self._checker.fn_metadata.validate_arguments(recorded))

    async def resume(self, run: ChainRun, arguments: dict[str, Any]) -> Any:
        lifespan, release = await self.parts.lifespans.lease(with_variables=True)
        try:
            return await self.call_directly(run, lifespan, arguments)
        except (ToolError, ValueError) as error:
            if run.entered:
                raise
            raise arguments_changed(error) from error
        finally:
            release()

    async def call_directly(
        self, run: ChainRun, lifespan: Any, arguments: Mapping[str, Any]
    ) -> Any:
        """What the SDK does with a request once it has passed all middleware and interceptors.

        A tool's error from before its function was reached is raised, rather than made a result.
        """
        server = self.parts.server
        context = self.parts.context(run.request_from_log(lifespan), run.inputs)
        if self.method == TOOL:
            try:
                return await server.call_tool(self.name, dict(arguments), context)
            except ToolError as error:
                if not run.entered:
                    raise
                return CallToolResult(content=[TextContent(text=str(error))], is_error=True)
        if self.method == PROMPT:
            return await server.get_prompt(self.name, dict(arguments), context)
        uri = arguments["uri"]
        try:
            contents = await server.read_resource(uri, context)
        except ResourceError as error:
            code = INVALID_PARAMS if isinstance(error, ResourceNotFoundError) else INTERNAL_ERROR
            raise MCPError(code, str(error), {"uri": uri}) from error
        if isinstance(contents, InputRequiredResult):
            return contents
        return {"contents": [_resource_contents(uri, item) for item in contents]}

    def is_unexpected(self, cause: BaseException) -> bool:
        if isinstance(cause, ToolError | ResourceError):
            return isinstance(cause, UnexpectedToolError | UnexpectedResourceError)
        return super().is_unexpected(cause)

    async def is_enabled(self, *, live: bool) -> bool:
        return self.handler_name in self.parts.tasks.components

    async def _inline(self, arguments: dict[str, Any]) -> Any:
        """A call that is no task of its own. Within a task, it is part of that task."""
        if self.task_parameters:
            attempt = calling_attempt()
            if attempt is None:
                raise InvalidInput(f"{self.name!r} takes a TaskContext, so it runs only in a task.")
            arguments |= dict.fromkeys(self.task_parameters, context_of(attempt))
        if self.threaded:
            value = await anyio.to_thread.run_sync(functools.partial(self.fn, **arguments))
        else:
            value = await self.fn(**arguments)
        if isinstance(value, Continue):
            raise InvalidInput(f"{self.name!r} returns Continue, so it runs only in a task.")
        if isinstance(value, InputRequired):
            return InputRequiredResult.model_validate({"inputRequests": value.requests})
        return _without_meta(value)

    @functools.cached_property
    def context_parameters(self) -> list[str]:
        return [
            name
            for name, annotation in self.stand_in.__annotations__.items()
            for each in (annotation, *typing.get_args(annotation))
            if name != "return" and inspect.isclass(each) and issubclass(each, Context)
        ]

    @property
    def wrapped(self) -> bool:
        schema = None if self.tool is None else self.tool.output_schema
        return schema is not None and schema.get("type") != "object"

    @functools.cached_property
    def _checker(self) -> Tool:
        return self.tool or Tool.from_function(self.stand_in, "prompt", structured_output=False)

    @functools.cached_property
    def _defaults(self) -> dict[str, Any]:
        """As JSON, those defaults that give the function the same value when they are passed."""
        if self.method == RESOURCE:
            return {}
        tool, defaults = self._checker, {}
        for name, field in tool.fn_metadata.arg_model.model_fields.items():
            if field.is_required() or field.default_factory is not None:
                continue
            key = field.alias or name
            with contextlib.suppress(Exception):  # from the user's serializers and validators
                value = from_json(to_json(field.default, "The default", Limits()))
                passed = tool.fn_metadata.pre_parse_json({key: value})[key]
                checker: TypeAdapter[Any] = TypeAdapter(field.rebuild_annotation())
                if checker.validate_python(passed) == field.default:
                    defaults[key] = value
        return defaults

    def with_defaults(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """So that a key finds its task whether a default is spelt out or left out."""
        if not isinstance(arguments, Mapping):
            raise InvalidInput("Arguments are a mapping from parameter name to value.")
        return copy.deepcopy(self._defaults) | dict(arguments)

    def check(self, arguments: Mapping[str, Any], limits: Limits) -> tuple[Stored, dict[str, Any]]:
        return super().check(self.with_defaults(arguments), limits)

    def checked(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return (
            arguments if self.tool is None else self.tool.fn_metadata.validate_arguments(arguments)
        )


def _resource_contents(uri: str, item: Any) -> JsonObject:
    if isinstance(item.content, bytes):
        body = {
            "mimeType": "application/octet-stream",
            "blob": base64.b64encode(item.content).decode(),
        }
    else:
        body = {"mimeType": "text/plain", "text": item.content}
    extras = {"mimeType": item.mime_type, "_meta": item.meta}
    return {"uri": uri, **body, **{key: value for key, value in extras.items() if value}}


def _without_meta(value: Any) -> Any:
    if not isinstance(value, Result):
        return value
    if (meta := _meta.get()) is not None:
        meta.update(value.meta or {})
    return value.value


def _as_the_sdk_sees(returns: Any) -> Any:
    """A return annotation with Callboard's wrappers taken off."""
    origin = typing.get_origin(returns)
    if origin in (typing.Union, types.UnionType):
        arms = [_as_the_sdk_sees(arm) for arm in typing.get_args(returns) if arm is not Continue]
        if inspect.Signature.empty in arms:
            return inspect.Signature.empty
        return functools.reduce(operator.or_, arms)
    if origin is Result:
        return typing.get_args(returns)[0]
    if returns is Result or returns is Continue:
        return inspect.Signature.empty
    return InputRequiredResult if returns is InputRequired else returns
