"""A tool, prompt or resource with `task=`, and the function that the SDK gets in its place."""

from __future__ import annotations

import contextlib
import contextvars
import copy
import functools
import inspect
import operator
import types
import typing
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import anyio.to_thread
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.tools import Tool
from mcp.types import InputRequiredResult
from pydantic import TypeAdapter, ValidationError

from callboard_statemachine.events import Json

from .._core import attempt as attempts
from .._core.config import Limits, TaskConfig
from .._core.context import TaskContext
from .._core.errors import InvalidInput
from .._core.outcomes import InputRequired, Result
from .._core.values import from_json, is_async, mentions, to_json

if TYPE_CHECKING:
    from ._runs import Run

TOOL, PROMPT, RESOURCE = "tools/call", "prompts/get", "resources/read"
_PREFIX = {TOOL: "", PROMPT: "prompt:", RESOURCE: "resource:"}

# The run that the SDK is working through, which the stand-in function reports to.
current_run: contextvars.ContextVar[Run | None] = contextvars.ContextVar("run", default=None)


def calling_attempt() -> attempts.Attempt | None:
    """The attempt that this code is part of, on any board. What outlasts one is part of none."""
    attempt = attempts.current.get()
    return None if attempt is None else attempts.running_on(attempt.engine)


def takes_task_context(fn: Callable[..., Any]) -> bool:
    try:
        parameters = inspect.signature(fn, eval_str=True).parameters.values()
    except Exception:  # from an annotation, which is for the SDK to report
        return False
    return any(mentions(parameter.annotation, TaskContext) for parameter in parameters)


class Offer:
    """`name` is the tool's or the prompt's name, or the resource's URI template."""

    def __init__(self, method: str, name: str, fn: Callable[..., Any], config: TaskConfig) -> None:
        self.method = method
        self.name = name
        self.handler_name = _PREFIX[method] + name
        self.fn = fn
        self.config = config
        self.threaded = not is_async(fn)
        signature = inspect.signature(fn, eval_str=True)
        parameters = signature.parameters.values()
        self.task_parameters = [p.name for p in parameters if mentions(p.annotation, TaskContext)]
        self.stand_in = self._stand_in(
            signature.replace(
                parameters=[p for p in parameters if p.name not in self.task_parameters],
                return_annotation=_as_the_sdk_sees(signature.return_annotation),
            )
        )
        self._names = set(signature.parameters)
        self.tool: Tool | None = None

    def _stand_in(self, signature: inspect.Signature) -> Callable[..., Any]:
        """The SDK checks arguments, resolves parameters and converts results around this."""

        @functools.wraps(self.fn, assigned=("__module__", "__name__", "__qualname__", "__doc__"))
        async def stand_in(**arguments: Any) -> Any:
            arguments = self._by_parameter_name(arguments)
            run = current_run.get()
            if run is not None and run.awaits(self):
                return await run.enter(arguments)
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

    async def _inline(self, arguments: dict[str, Any]) -> Any:
        """A call that is no task of its own. Within a task, it is part of that task."""
        if self.task_parameters:
            attempt = calling_attempt()
            if attempt is None:
                raise InvalidInput(f"{self.name!r} takes a TaskContext, so it runs only in a task.")
            arguments |= dict.fromkeys(self.task_parameters, attempt.context)
        if self.threaded:
            value = await anyio.to_thread.run_sync(functools.partial(self.fn, **arguments))
        else:
            value = await self.fn(**arguments)
        if isinstance(value, InputRequired):
            return InputRequiredResult.model_validate({"inputRequests": value.requests})
        return without_meta(value)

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
    def _defaults(self) -> dict[str, Any]:
        """As JSON, those defaults that give the function the same value when they are passed."""
        if self.method == RESOURCE:
            return {}
        tool = self.tool or Tool.from_function(self.stand_in, "prompt", structured_output=False)
        defaults = {}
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

    def check(self, arguments: Mapping[str, Any], limits: Limits) -> tuple[Json, dict[str, Any]]:
        """For a task that is started on the board, where the SDK has not checked its arguments."""
        complete = self.with_defaults(arguments)
        stored = to_json(complete, f"The input of {self.name!r}", limits)
        if self.tool is None:
            return stored, complete
        try:
            return stored, self.tool.fn_metadata.validate_arguments(complete)
        except ValidationError as error:
            raise InvalidInput(f"The arguments of {self.name!r} are wrong: {error}") from None


# Where a `Result`'s metadata waits while the SDK converts its value.
result_meta: contextvars.ContextVar[dict[str, Any] | None]
result_meta = contextvars.ContextVar("result_meta", default=None)


def without_meta(value: Any) -> Any:
    if not isinstance(value, Result):
        return value
    if (meta := result_meta.get()) is not None:
        meta.update(value.meta or {})
    return value.value


def _as_the_sdk_sees(returns: Any) -> Any:
    """A return annotation with Callboard's wrappers taken off."""
    origin = typing.get_origin(returns)
    if origin in (typing.Union, types.UnionType):
        arms = [_as_the_sdk_sees(arm) for arm in typing.get_args(returns)]
        if inspect.Signature.empty in arms:
            return inspect.Signature.empty
        return functools.reduce(operator.or_, arms)
    if origin is Result:
        return typing.get_args(returns)[0]
    if returns is Result:
        return inspect.Signature.empty
    return InputRequiredResult if returns is InputRequired else returns
