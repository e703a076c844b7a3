"""A board's handlers: adding one, and finding the one that a caller means."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import attrs

from .config import Queue
from .errors import InvalidInput, quoted
from .execution.actor import Handler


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
    raise InvalidInput(
        f"{quoted(bound.func)} is no handler of this board. Register it with @board.task."
    )
