"""A handler as the runtime sees it, and how a plain function becomes one."""

from __future__ import annotations

import contextvars
import functools
import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import attrs
import msgspec

from callboard_statemachine.events import Json

from .config import Limits, TaskConfig
from .context import TaskContext
from .errors import InvalidInput, failure
from .values import Converter, converter, hint_of, is_async, mentions, to_json

if TYPE_CHECKING:
    from .attempt import Attempt

Body: TypeAlias = Callable[["Attempt"], Awaitable[object]]


@attrs.frozen
class Handler:
    name: str
    config: TaskConfig
    check: Callable[[Mapping[str, Any], Limits], tuple[Json, dict[str, Any]]]
    """Returns the arguments as they are stored, and as the function gets them."""
    body: Body
    threaded: bool


class Launch(msgspec.Struct, frozen=True):
    """What the starter of a task gives its handler besides arguments. A restart loses it."""

    context: contextvars.Context
    state: Any = None
    body: Body | None = None
    close: Callable[[], None] | None = None  # called when the board is done with the task


_split = msgspec.json.Decoder(dict[str, Json]).decode


class _Function:
    """A function whose parameters are the task's arguments, and perhaps its context."""

    def __init__(self, name: str, fn: Callable[..., Any]) -> None:
        self._name = name
        self._fn = fn
        self.threaded = not is_async(fn)
        if inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn):
            raise InvalidInput(
                f"The handler {name!r} is a generator. Report progress with task.working(), and"
                " return the result."
            )
        self._parameters = dict(inspect.signature(fn).parameters)
        for parameter in self._parameters.values():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise InvalidInput(
                    f"The handler {name!r} has the parameter `{parameter}`. Arguments are passed"
                    " by name, so each needs a named parameter."
                )

    @functools.cached_property
    def _converters(self) -> dict[str, Converter]:
        """Made on first use, since annotations may name classes from further down the module."""
        try:
            hints = {name: hint_of(self._fn, name) or Any for name in self._parameters}
            return {
                name: converter(hint)
                for name, hint in hints.items()
                if not mentions(hint, TaskContext)
            }
        except (NameError, TypeError) as error:
            raise InvalidInput(f"The annotations of {self._name!r} are unusable: {error}") from None

    def check(self, arguments: Mapping[str, Any], limits: Limits) -> tuple[Json, dict[str, Any]]:
        if not isinstance(arguments, Mapping):
            raise InvalidInput("Arguments are a mapping from parameter name to value.")
        complete = dict(arguments)
        for name in self._converters:
            if (default := self._parameters[name].default) is not inspect.Parameter.empty:
                complete.setdefault(name, default)
        stored = to_json(complete, f"The input of {self._name!r}", limits, to_rebuild=True)
        return stored, self._convert(stored)

    def _convert(self, stored: Json) -> dict[str, Any]:
        converted = {}
        for name, value in _split(stored).items():
            if name not in self._converters:
                raise InvalidInput(f"{self._name!r} takes no argument {name!r}.")
            try:
                converted[name] = self._converters[name](value)
            except ValueError as error:
                raise InvalidInput(f"The argument {name!r} of {self._name!r}: {error}.") from None
        for name in self._converters:
            if name not in converted and self._parameters[name].default is inspect.Parameter.empty:
                hint = " To get its context, annotate it: `task: TaskContext`." * (name == "task")
                raise InvalidInput(f"{self._name!r} needs the argument {name!r}.{hint}")
        return converted

    async def body(self, attempt: Attempt) -> object:
        try:
            arguments = self._convert(attempt.state.spec.arguments)
        except InvalidInput as error:
            raise misfit(error) from error
        for name in self._parameters:
            if name not in self._converters:
                arguments[name] = attempt.context
        if not self.threaded:
            return await self._fn(**arguments)
        value = await attempt.in_thread(functools.partial(self._fn, **arguments))
        # A plain decorator around an async function looks sync, and returns its coroutine.
        return await value if inspect.isawaitable(value) else value


def misfit(cause: object) -> Exception:
    return failure("changed", f"The recorded arguments no longer fit the handler. {cause}")


def function_handler(name: str, fn: Callable[..., Any], config: TaskConfig) -> Handler:
    function = _Function(name, fn)
    return Handler(name, config, function.check, function.body, function.threaded)
