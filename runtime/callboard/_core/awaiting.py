"""Catching a forgotten `await`, since `if task.ask("Pay?", bool):` would otherwise always pay."""

import functools
import inspect
import sys
import threading
from collections.abc import Callable, Coroutine, Generator
from typing import Any, NoReturn, TypeVar, cast

from . import steps
from .errors import InvalidInput

Call = TypeVar("Call", bound=Callable[..., Any])


class _Unawaited(Coroutine[Any, Any, Any]):
    """A coroutine that refuses to be a condition."""

    __slots__ = ("_coroutine", "_name")

    def __init__(self, name: str, coroutine: Coroutine[Any, Any, Any]) -> None:
        self._name = name
        self._coroutine = coroutine

    def __bool__(self) -> NoReturn:
        self.close()
        raise InvalidInput(f"task.{self._name}() was not awaited. Write `await task.{self._name}`.")

    # Some libraries take only native coroutines, and ask `isinstance` and `cr_frame` about it.

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._coroutine)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._coroutine, name)

    def __await__(self) -> Generator[Any, None, Any]:
        return self._coroutine.__await__()

    def send(self, value: Any, /) -> Any:
        return self._coroutine.send(value)

    def throw(self, *error: Any) -> Any:
        return self._coroutine.throw(*error)

    def close(self) -> None:
        self._coroutine.close()


def must_be_awaited(call: Call) -> Call:
    """For the async methods of `TaskContext`."""
    name = call.__name__

    @functools.wraps(call)
    def guarded(task: Any, /, *args: Any, **kwargs: Any) -> _Unawaited:
        # A step may be a lambda that returns the coroutine, and is awaited on the loop.
        if threading.get_ident() != task._attempt.engine.thread and steps.inside.get() is None:
            raise InvalidInput(f"task.{name}() is async. In a thread, use task.blocking.{name}().")
        return _Unawaited(name, call(task, *args, **kwargs))

    if sys.version_info >= (3, 12):
        inspect.markcoroutinefunction(guarded)
    return cast(Call, guarded)
