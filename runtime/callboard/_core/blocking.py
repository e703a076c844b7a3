"""A board's calls for sync code."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Mapping
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack, cast, overload

import outcome

from .board import Board, StartOptions
from .errors import BoardClosed, ShuttingDown
from .execution.attempt import current
from .execution.outcomes import InputRequired, Result
from .handler.blocking import Mailbox, call_from_thread
from .opening import Opening
from .snapshots import Statistics, Task
from .tasks import Owner

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    method: Callable[Concatenate[Board, P], Awaitable[T]],
) -> Callable[Concatenate[BlockingBoard, P], T]:
    def call(self: BlockingBoard, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._call(lambda: method(self._board, *args, **kwargs))

    functools.update_wrapper(call, method)
    return call


def _iterating(
    method: Callable[Concatenate[Board, P], AsyncIterator[T]],
) -> Callable[Concatenate[BlockingBoard, P], Generator[T, None, None]]:
    def call(self: BlockingBoard, /, *args: P.args, **kwargs: P.kwargs) -> Generator[T, None, None]:
        return self._iterate(cast(AsyncGenerator[T, None], method(self._board, *args, **kwargs)))

    functools.update_wrapper(call, method)
    return call


class BlockingBoard:
    """The calls of `Board`, blocking the caller's thread. Get it as `board.blocking`."""

    def __init__(self, board: Board, opening: Opening) -> None:
        self._board = board
        self._opening = opening

    def __enter__(self) -> Self:
        self._opening.hold()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._opening.release()

    get = _blocking(Board.get)
    wait = _blocking(Board.wait)
    watch = _iterating(Board.watch)
    stream = _iterating(Board.stream)
    answer = _blocking(Board.answer)
    send = _blocking(Board.send)
    cancel = _blocking(Board.cancel)
    retry = _blocking(Board.retry)
    list = _blocking(Board.list)
    history = _blocking(Board.history)

    # A decorator keeps only the first of a function's overloads, so these two are spelled out.

    @overload
    def start(
        self, name: str, arguments: Mapping[str, Any] | None = ..., **options: Unpack[StartOptions]
    ) -> Task: ...

    @overload
    def start(
        self,
        name: Callable[..., Awaitable[Result[T] | InputRequired]],
        arguments: Mapping[str, Any] | None = ...,
        **options: Unpack[StartOptions],
    ) -> Task[T]: ...

    @overload
    def start(
        self,
        name: Callable[..., Awaitable[T | InputRequired]],
        arguments: Mapping[str, Any] | None = ...,
        **options: Unpack[StartOptions],
    ) -> Task[T]: ...

    @overload
    def start(
        self,
        name: Callable[..., Result[T] | InputRequired],
        arguments: Mapping[str, Any] | None = ...,
        **options: Unpack[StartOptions],
    ) -> Task[T]: ...

    @overload
    def start(
        self,
        name: Callable[..., T | InputRequired],
        arguments: Mapping[str, Any] | None = ...,
        **options: Unpack[StartOptions],
    ) -> Task[T]: ...

    def start(
        self,
        name: str | Callable[..., Any],
        arguments: Mapping[str, Any] | None = None,
        **options: Unpack[StartOptions],
    ) -> Task:
        """Check the arguments, commit a new task, and return it."""
        return self._call(lambda: self._board.start(name, arguments, **options))

    @overload
    def result(self, task: Task[T], *, owner: Owner = ...) -> T: ...

    @overload
    def result(self, task: str, *, owner: Owner = ...) -> Any: ...

    def result(self, task: Task[Any] | str, *, owner: Owner = ...) -> Any:
        """Wait for the task's value, as its handler's annotation has it."""
        return self._call(lambda: self._board.result(task, owner=owner))

    def statistics(self) -> Statistics:
        """The board's load now, and its writes since it opened."""

        async def read() -> Statistics:
            return self._board.statistics()

        return self._call(read)

    def _call(self, fn: Callable[[], Awaitable[T]]) -> T:
        mailbox = Mailbox()
        try:
            with self._opening.calling(lambda: mailbox.put(outcome.Error(ShuttingDown()))) as host:
                return call_from_thread(host, fn, mailbox)
        except ShuttingDown:
            if current.get() is not None:  # it unwinds a handler
                raise
        raise self._closed()

    def _closed(self) -> BoardClosed:
        return BoardClosed(f"{self._board!r} has closed.")

    def _iterate(self, items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
        parts = None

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
                if self._opening.open is not parts:  # and `items` is of no use on another loop
                    raise self._closed()
            except BaseException:  # the collector may do this on any thread, so it must not wait
                close = functools.partial(parts.host.spawn, items.aclose, contextvars.Context())
                parts.host.call_from_thread(close)
                raise
