"""A board's handlers: adding one, and finding the one that a caller means."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import attrs

from .._config import Queue, TaskConfig
from .._engine.actor import Handler
from .._errors import InvalidInput, quoted
from .._handler.function import function_handler


def handler_of(fn: Any, name: str | None, config: TaskConfig) -> Handler:
    if isinstance(fn, staticmethod):  # which callers will know as the function inside
        fn = fn.__func__
    if isinstance(fn, classmethod) or _is_unbound_method(fn):
        raise InvalidInput(
            f"{quoted(fn)} is a method, and a stored task has no instance or class to call it on."
            f" Register it once it is bound, as in board.task(instance.{fn.__name__}), or make it"
            " a staticmethod."
        )
    if not callable(fn):
        raise InvalidInput(f"{quoted(fn)} is no function. Write @board.task(name=...).")
    if name is None and not hasattr(fn, "__name__"):
        raise InvalidInput(f"{quoted(fn)} has no name. Give it one: board.task(name=...).")
    return function_handler(name or fn.__name__, fn, config)


def _is_unbound_method(fn: object) -> bool:
    """An annotated `self` does not count: it is stored and rebuilt like any other argument."""
    if not inspect.isfunction(fn):
        return False
    scope = fn.__qualname__.rpartition(".")[0]
    if not scope or scope.endswith("<locals>"):
        return False
    first = next(iter(inspect.signature(fn).parameters.values()), None)
    return first is not None and first.name in ("self", "cls") and first.annotation is first.empty


def check_queue(handlers: Mapping[str, Handler], new: Handler) -> None:
    """A queue has one set of limits, however many handlers share it."""
    if (queue := new.config.queue) is None:
        return
    for other in handlers.values():
        if (its := other.config.queue) and its.name == queue.name and not _agree(its, queue):
            raise InvalidInput(
                f"{new.name!r} and {other.name!r} give the queue {queue.name!r} different"
                " limits. Let them share one Queue."
            )


def _agree(one: Queue, other: Queue) -> bool:
    return attrs.evolve(one, group=None) == attrs.evolve(other, group=None)


def resolve(
    handlers: Mapping[str, Handler],
    given: str | Callable[..., Any],
    arguments: Mapping[str, Any] | None,
) -> tuple[Handler, Mapping[str, Any]]:
    """The handler that a name, a function or a partial stands for, and all its arguments."""
    arguments = {} if arguments is None else arguments
    if isinstance(given, str):
        if given in handlers:
            return handlers[given], arguments
        known = ", ".join(sorted(handlers)) or "none"
        raise InvalidInput(f"There is no handler named {quoted(given)}. This board has: {known}.")
    if not callable(given):
        raise InvalidInput(
            f"Give a handler's name, its function, or partial(function, ...), not {quoted(given)}."
        )
    bound = functools.partial(given)
    for fn in given, bound.func:
        match [handler for handler in handlers.values() if handler.fn == fn]:
            case [handler] if fn is given or not isinstance(arguments, Mapping):
                return handler, arguments
            case [Handler(parameters=None) as handler] if not bound.args:
                return handler, {**bound.keywords, **arguments}
            case [Handler(parameters=parameters) as handler] if parameters is not None:
                return handler, parameters.named(bound.args, {**bound.keywords, **arguments})
            case [_]:
                raise InvalidInput(f"Give the arguments of {quoted(fn)} by name.")
            case [_, _, *_]:
                raise InvalidInput(f"{quoted(fn)} is several handlers. Start one by its name.")
    raise InvalidInput(f"{quoted(bound.func)} {_why_no_handler(handlers, bound.func)}")


def _why_no_handler(handlers: Mapping[str, Handler], fn: Callable[..., Any]) -> str:
    for handler in handlers.values():
        if handler.fn is _code_of(fn):
            return (
                f"is bound to an instance, but the handler {quoted(handler.name)} is the method"
                " without one. Register the bound method, or pass the instance as an argument."
            )
        if _code_of(handler.fn) is _code_of(fn):
            return (
                f"is not of the instance that was registered as {quoted(handler.name)}. Start it"
                " through that instance, or by that name."
            )
    return "is no handler of this board. Register it with @board.task."


def _code_of(fn: object) -> object:
    """What the methods or the callable objects of one class have in common."""
    if inspect.ismethod(fn):
        return fn.__func__
    return type(fn) if inspect.isfunction(type(fn).__call__) else fn
