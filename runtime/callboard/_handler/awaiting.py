"""Catching a forgotten `await`, since `if task.ask("Pay?", bool):` would otherwise always pay."""

import functools
import inspect
import sys
import threading
from collections.abc import Callable, Coroutine, Generator
from typing import Any, NoReturn, TypeVar, cast

from .._errors import InvalidInput
from .journal.calls import Caller, caller, calls_of, inside

Call = TypeVar("Call", bound=Callable[..., Any])


class _Unawaited(Coroutine[Any, Any, Any]):
    """A coroutine that refuses to be a condition, or to run off its task's event loop."""

    __slots__ = ("_coroutine", "_name", "_thread")

    def __init__(self, name: str, task: Any, coroutine: Coroutine[Any, Any, Any]) -> None:
        self._thread = task._attempt.host.thread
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
        if threading.get_ident() != self._thread:
            self._refuse_loop()
        return self._coroutine.__await__()

    def send(self, value: Any, /) -> Any:
        if threading.get_ident() != self._thread:
            self._refuse_loop()
        return self._coroutine.send(value)

    def _refuse_loop(self) -> NoReturn:
        self.close()
        raise InvalidInput(
            f"task.{self._name}() was awaited on another event loop than its task's, such as"
            f" asyncio.run starts. In a thread, use task.blocking.{self._name}()."
        )

    def throw(self, *error: Any) -> Any:
        return self._coroutine.throw(*error)

    def close(self) -> None:
        self._coroutine.close()


async def _while_handling(error: BaseException, call: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The call may run in a task of its own, as under `gather`, which handles no exception."""
    before = caller.get()
    caller.set(Caller(before and before.branch, error))
    try:
        return await call(*args, **kwargs)
    finally:
        caller.set(before)


def must_be_awaited(call: Call) -> Call:
    """For the async methods of `TaskContext`."""
    name = call.__name__

    @functools.wraps(call)
    def guarded(task: Any, /, *args: Any, **kwargs: Any) -> _Unawaited:
        attempt = task._attempt
        if threading.get_ident() != attempt.host.thread:
            # A step may be a lambda that returns the coroutine, and is awaited on the loop.
            if inside.get() is None:
                raise InvalidInput(
                    f"task.{name}() is async. In a thread, use task.blocking.{name}()."
                )
        elif id(branch := attempt.host.current_task()) != attempt.task:
            # The call may be run as a task of its own, which must know who started it.
            calls_of(attempt).choices.branch_of(id(branch))
        if (handling := sys.exception()) is None:
            return _Unawaited(name, task, call(task, *args, **kwargs))
        return _Unawaited(name, task, _while_handling(handling, call, task, *args, **kwargs))

    if sys.version_info >= (3, 12):
        inspect.markcoroutinefunction(guarded)
    return cast(Call, guarded)
