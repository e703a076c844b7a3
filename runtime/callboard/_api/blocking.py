"""Calling a board from sync code."""

import contextvars
import functools
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Awaitable,
    Callable,
    Iterator,
)
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, cast

import outcome

from .._engine.attempt import current
from .._engine.loops.signals import wait_if_dying
from .._errors import BoardClosed, ShuttingDown
from .._handler.blocking import Mailbox, call_from_thread
from .opening import Opening

P = ParamSpec("P")
T = TypeVar("T")


class Blocking:
    """Makes a board's calls from another thread, and opens the board if no event loop has."""

    def __init__(self, board: object, opening: Opening) -> None:
        self._board = board
        self._opening = opening

    def __enter__(self) -> Self:
        self._opening.hold()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._opening.release()

    def _call(self, fn: Callable[..., Awaitable[T]], /, *args: Any, **kwargs: Any) -> T:
        mailbox = Mailbox()
        try:
            with self._opening.calling(lambda: mailbox.put(outcome.Error(ShuttingDown()))) as host:
                return call_from_thread(host, functools.partial(fn, *args, **kwargs), mailbox)
        except ShuttingDown:
            if current.get() is not None:  # in a handler's thread, this is what stops it
                raise
            wait_if_dying()
            raise self._closed() from None
        except BoardClosed:
            wait_if_dying()
            raise

    def _closed(self) -> BoardClosed:
        return BoardClosed(f"{self._board!r} has closed.")

    def _iterate(self, source: AsyncIterator[T]) -> Iterator[T]:
        items, parts = cast(AsyncGenerator[T, None], source), None

        async def advance() -> T:
            nonlocal parts
            parts = parts or self._opening.parts
            return await anext(items)

        while True:
            try:
                item = self._call(advance)
            except StopAsyncIteration:
                return
            assert parts is not None
            try:
                yield item
                if self._opening.open is not parts:  # closed, even if it has been opened again
                    raise self._closed()
            except BaseException:  # the garbage collector may close it on any thread: never wait
                close = functools.partial(parts.host.spawn, items.aclose, contextvars.Context())
                parts.host.call_from_thread(close)
                raise


def call_of(
    method: Callable[Concatenate[Any, P], Awaitable[T]],
) -> Callable[Concatenate[Blocking, P], T]:
    """An async method of `Board`, as a method of `Blocking` with the same parameters."""

    def call(self: Blocking, /, *args: P.args, **kwargs: P.kwargs) -> T:
        bound: Callable[P, Awaitable[T]] = getattr(self._board, method.__name__)
        return self._call(bound, *args, **kwargs)

    return functools.wraps(method)(call)


def iterator_of(
    method: Callable[Concatenate[Any, P], AsyncIterator[T]],
) -> Callable[Concatenate[Blocking, P], Iterator[T]]:
    """The same for an async generator."""

    def iterate(self: Blocking, /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        return self._iterate(getattr(self._board, method.__name__)(*args, **kwargs))

    return functools.wraps(method)(iterate)
