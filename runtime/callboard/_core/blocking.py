"""A board's calls for sync code."""

from __future__ import annotations

import builtins
import contextvars
import functools
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Iterator,
    Mapping,
)
from typing import Any, Protocol, Self, TypeVar, Unpack, cast, overload

import outcome

from .config import Duration
from .door.starting import StartOptions
from .errors import BoardClosed, ShuttingDown
from .execution.attempt import current
from .execution.outcomes import InputRequired, Result
from .handler.blocking import Mailbox, call_from_thread
from .loops.signals import wait_if_dying
from .opening import Opening
from .snapshots import Chunk, Event, Statistics, Task
from .tasks import Owner

T = TypeVar("T")


class _Board(Protocol):
    """`Board`, which is built on this module."""

    async def start(self, *args: Any, **kwargs: Any) -> Task: ...
    async def get(self, *args: Any, **kwargs: Any) -> Task: ...
    async def wait(self, *args: Any, **kwargs: Any) -> Task: ...
    async def result(self, *args: Any, **kwargs: Any) -> Any: ...
    async def answer(self, *args: Any, **kwargs: Any) -> builtins.list[str]: ...
    async def send(self, *args: Any, **kwargs: Any) -> Task: ...
    async def cancel(self, *args: Any, **kwargs: Any) -> Task: ...
    async def retry(self, *args: Any, **kwargs: Any) -> Task: ...
    async def list(self, *args: Any, **kwargs: Any) -> builtins.list[Task]: ...
    async def history(self, *args: Any, **kwargs: Any) -> builtins.list[Event]: ...
    def watch(self, *args: Any, **kwargs: Any) -> AsyncIterator[Task]: ...
    def stream(self, *args: Any, **kwargs: Any) -> AsyncIterator[Chunk]: ...
    def statistics(self) -> Statistics: ...


class BlockingBoard:
    """The calls of `Board`, blocking the caller's thread. Get it as `board.blocking`."""

    def __init__(self, board: _Board, opening: Opening) -> None:
        self._board = board
        self._opening = opening

    def __enter__(self) -> Self:
        self._opening.hold()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._opening.release()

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
        return self._call(self._board.start, name, arguments, **options)

    def get(self, id: str, *, owner: Owner = ...) -> Task:
        return self._call(self._board.get, id, owner=owner)

    def wait(self, id: str, *, until: str | Collection[str] = (), owner: Owner = ...) -> Task:
        return self._call(self._board.wait, id, until=until, owner=owner)

    @overload
    def result(self, task: Task[T], *, owner: Owner = ...) -> T: ...

    @overload
    def result(self, task: str, *, owner: Owner = ...) -> Any: ...

    def result(self, task: Task[Any] | str, *, owner: Owner = ...) -> Any:
        return self._call(self._board.result, task, owner=owner)

    def watch(self, id: str, *, owner: Owner = ...) -> Iterator[Task]:
        return self._iterate(self._board.watch(id, owner=owner))

    def stream(self, id: str, *, after: int = 0, owner: Owner = ...) -> Iterator[Chunk]:
        return self._iterate(self._board.stream(id, after=after, owner=owner))

    def answer(
        self, id: str, responses: Mapping[str, Any], *, by: str | None = None, owner: Owner = ...
    ) -> builtins.list[str]:
        return self._call(self._board.answer, id, responses, by=by, owner=owner)

    def send(
        self,
        id: str,
        name: str,
        value: Any,
        *,
        key: str | None = None,
        by: str | None = None,
        owner: Owner = ...,
    ) -> Task:
        return self._call(self._board.send, id, name, value, key=key, by=by, owner=owner)

    def cancel(
        self, id: str, *, grace: Duration | None = None, by: str | None = None, owner: Owner = ...
    ) -> Task:
        return self._call(self._board.cancel, id, grace=grace, by=by, owner=owner)

    def retry(
        self, id: str, *, from_step: str | None = None, by: str | None = None, owner: Owner = ...
    ) -> Task:
        return self._call(self._board.retry, id, from_step=from_step, by=by, owner=owner)

    def list(
        self,
        *,
        status: str | Collection[str] | None = None,
        name: str | None = None,
        after: str | None = None,
        limit: int = 100,
        owner: Owner = ...,
        key: str | None = None,
        parent: str | None = None,
    ) -> builtins.list[Task]:
        which = {"status": status, "name": name, "owner": owner, "key": key, "parent": parent}
        return self._call(self._board.list, after=after, limit=limit, **which)

    def history(self, id: str, *, owner: Owner = ...) -> builtins.list[Event]:
        return self._call(self._board.history, id, owner=owner)

    def statistics(self) -> Statistics:
        async def read() -> Statistics:
            return self._board.statistics()

        return self._call(read)

    def _call(self, fn: Callable[..., Awaitable[T]], /, *args: Any, **kwargs: Any) -> T:
        mailbox = Mailbox()
        try:
            with self._opening.calling(lambda: mailbox.put(outcome.Error(ShuttingDown()))) as host:
                return call_from_thread(host, functools.partial(fn, *args, **kwargs), mailbox)
        except ShuttingDown:
            if current.get() is not None:  # it unwinds a handler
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
                if self._opening.open is not parts:  # and `items` is of no use on another loop
                    raise self._closed()
            except BaseException:  # the collector may do this on any thread, so it must not wait
                close = functools.partial(parts.host.spawn, items.aclose, contextvars.Context())
                parts.host.call_from_thread(close)
                raise
