"""The board: where handlers are registered, and tasks are started and followed."""

from __future__ import annotations

import builtins
import os
import threading
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from typing import Any, Self, TypeVar, overload

from callboard_statemachine.state import Status

from . import requests
from .config import Duration, Limits, TaskConfig, optional_seconds, seconds
from .engine import Engine, ErrorPolicy, Owner, Setup
from .errors import BoardClosed, InvalidInput, UnknownTask
from .handlers import Handler, function_handler
from .hosts import Waiter
from .snapshots import Event, Statistics, Task, event_of, task_of
from .values import is_async, to_name
from .watching import Watch

F = TypeVar("F", bound=Callable[..., Any])

LONGEST_PAGE = 1000


class Board:
    """Runs tasks, and keeps them in the log at `path`. Open it with `async with`.

    It may be entered many times at once, from any task of one event loop, and closes when the
    last one leaves. Each call on tasks takes `owner` to act as that owner, where `None` is the
    anonymous one. Left out, the caller is the operator, who sees every task.

    Args:
        path: The log. It is created if it is missing.
        limits: The board's bounds.
        on_error: Called with an unexpected exception and its task, or with a `LogError` and
            `None`. It may return the `TaskFailed` to show in place of the default.
        run: If false, the board never runs a handler, which suits scripts.
        shutdown_grace: How long working handlers may go on once the board is closing.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        limits: Limits | None = None,
        on_error: ErrorPolicy | None = None,
        run: bool = True,
        shutdown_grace: Duration = 5.0,
    ) -> None:
        if os.fspath(path) in ("", ":memory:"):
            raise InvalidInput(f"A board needs the path of a file, not {path!r}.")
        if on_error is not None and (not callable(on_error) or is_async(on_error)):
            raise InvalidInput(f"on_error is a plain function, not {on_error!r}.")
        if not isinstance(limits, Limits | None):
            raise InvalidInput(f"limits is a Limits, not {limits!r}.")
        self._setup = Setup(path, limits or Limits(), on_error, run, seconds(shutdown_grace))
        self._engine: Engine | None = None
        self._users = 0
        self._changing: Waiter | None = None  # while it is opening or closing

    def __repr__(self) -> str:
        return f"Board({os.fspath(self._setup.path)!r})"

    @overload
    def task(self, fn: F, /) -> F: ...

    @overload
    def task(
        self, /, *, name: str | None = ..., config: TaskConfig | None = ...
    ) -> Callable[[F], F]: ...

    def task(
        self, fn: F | None = None, /, *, name: str | None = None, config: TaskConfig | None = None
    ) -> F | Callable[[F], F]:
        """Register a function, async or sync, as a handler. It is returned unchanged."""
        if not isinstance(config, TaskConfig | None):
            raise InvalidInput(f"config is a TaskConfig, not {config!r}.")

        def register(fn: F) -> F:
            if not callable(fn):
                raise InvalidInput(f"{fn!r} is no function. Write @board.task(name=...).")
            if name is None and not hasattr(fn, "__name__"):
                raise InvalidInput(f"{fn!r} has no name. Give it one: board.task(name=...).")
            add_handler(self, function_handler(name or fn.__name__, fn, config or TaskConfig()))
            return fn

        return register if fn is None else register(fn)

    async def __aenter__(self) -> Self:
        if self._engine is not None:
            _check_thread(self, self._engine)
        while self._changing is not None:
            await self._changing.wait()
        if self._engine is None:
            self._changing = changing = self._setup.world.host().waiter()
            try:
                self._engine = await Engine.open(self._setup)
            finally:
                self._changing = None
                changing.set()
        self._users += 1
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._users -= 1
        if self._users == 0 and self._engine is not None:
            host = self._engine.host
            self._changing = changing = host.waiter()
            try:
                await self._engine.close()
            finally:
                self._engine = self._changing = None
                changing.set()
            if not any(exc_info):
                await host.checkpoint()  # for a cancel that the closing outlasted

    async def start(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        owner: Owner = ...,
        ttl: Duration | None = None,
        key: str | None = None,
        meta: Mapping[str, Any] | None = None,
    ) -> Task:
        """Check the arguments, commit a new task, and return it.

        A `key` that the same owner, handler and parent have used returns the first task instead,
        or raises `InvalidInput` if the arguments differ. A task that a handler starts is the
        child of that handler's task, and inherits its owner.
        """
        engine = engine_of(self)
        if not isinstance(name, str):
            raise InvalidInput(f"start takes a handler's name, as a string, not {name!r}.")
        handler = engine.handlers.get(name)
        if handler is None:
            known = ", ".join(sorted(engine.handlers)) or "none"
            raise InvalidInput(f"There is no handler named {name!r}. This board has: {known}.")
        stored, checked = handler.check({} if arguments is None else arguments, engine.limits)
        request = requests.Start(
            handler=handler,
            arguments=stored,
            checked=checked,
            owner=owner,
            ttl=optional_seconds(ttl),
            key=key,
            meta=meta,
        )
        with requests.error_policy(engine):
            return task_of(await requests.start(engine, request))

    async def get(self, id: str, *, owner: Owner = ...) -> Task:
        """The task as it is now. Raises `UnknownTask`."""
        engine = engine_of(self)
        await engine.host.checkpoint()
        with requests.error_policy(engine):
            return task_of(await engine.read(id, owner))

    async def wait(self, id: str, *, until: str | Collection[str] = (), owner: Owner = ...) -> Task:
        """Wait until the task has ended, or has a status in `until`."""
        engine, statuses = engine_of(self), _statuses(until)
        with requests.error_policy(engine):
            state = await engine.read(id, owner)
            if state.live and state.status not in statuses:  # or it needs no subscription
                with Watch(engine, [state]) as watch:
                    while (state := await watch.next()).live and state.status not in statuses:
                        pass
        if not state.seq:
            raise UnknownTask
        return task_of(state)

    async def watch(self, id: str, *, owner: Owner = ...) -> AsyncIterator[Task]:
        """Yield the task now and after each change until it ends. A slow reader skips ahead."""
        engine = engine_of(self)
        with requests.error_policy(engine):
            if (state := await engine.read(id, owner)).live:
                with Watch(engine, [state]) as watch:
                    while (state := await watch.next()).live:
                        yield task_of(state)
        if not state.seq:
            raise UnknownTask
        yield task_of(state)

    async def answer(
        self, id: str, responses: Mapping[str, Any], *, by: str | None = None, owner: Owner = ...
    ) -> builtins.list[str]:
        """Answer some or all open questions, and return the keys that were accepted.

        Keys that are not open are ignored. If a response does not fit its question, the call
        raises `InvalidInput` and accepts none. `by` names the person in the log.
        """
        engine = engine_of(self)
        if isinstance(responses, Mapping):
            _check_shape(responses)
        with requests.error_policy(engine):
            return await requests.answer(engine, id, responses, owner, by)

    async def cancel(
        self, id: str, *, grace: Duration | None = None, by: str | None = None, owner: Owner = ...
    ) -> Task:
        """Ask the task to stop, and return it. With `grace=0` it has ended on return."""
        engine = engine_of(self)
        with requests.error_policy(engine):
            state = (await requests.cancel(engine, id, optional_seconds(grace), owner, by)).state
            if not state.seq or engine.patrol.chore(state) is not None:
                state = await engine.read(id, owner)
        return task_of(state)

    async def list(
        self,
        *,
        status: str | Collection[str] | None = None,
        name: str | None = None,
        after: str | None = None,
        limit: int = 100,
        owner: Owner = ...,
    ) -> builtins.list[Task]:
        """A page of tasks, oldest first. For the next page, pass the last one's id as `after`."""
        engine = engine_of(self)
        if not isinstance(limit, int) or not 1 <= limit <= LONGEST_PAGE:
            raise InvalidInput(f"limit is a number from 1 to {LONGEST_PAGE}, not {limit!r}.")
        if not (isinstance(name, str | None) and isinstance(after, str | None)):
            raise InvalidInput("name is a handler's name and after is a task's id: both strings.")
        statuses = None if status is None else _statuses(status)
        with requests.error_policy(engine):
            states = await requests.page(engine, owner, statuses, name, after, limit)
        return [task_of(state) for state in states]

    async def history(self, id: str, *, owner: Owner = ...) -> builtins.list[Event]:
        """The task's events, oldest first. Only the operator gets tracebacks."""
        engine = engine_of(self)
        with requests.error_policy(engine):
            await engine.read(id, owner)
            events = [event_of(record) for record in engine.log.reader.records(id)]
        if owner is not ...:
            for event in events:
                event.data.pop("traceback", None)
        return events

    def statistics(self) -> Statistics:
        """The board's load now, and its writes since it opened."""
        engine = engine_of(self)
        return Statistics(
            held=len(engine.actors),
            running=engine.places.used["running"],
            queued=engine.places.queued,
            threads=engine.threads,
            subscriptions=engine.subscriptions,
            commits=engine.router.writer.commits,
            events=engine.router.events,
            commit_seconds=engine.router.writer.commit_seconds,
        )


def _check_shape(responses: Mapping[str, object]) -> None:
    """Otherwise a response that lacks its key would pass for answers to questions not open."""
    for key, response in responses.items():
        if isinstance(response, str | int | float | None):
            raise InvalidInput(
                f"The answer to {key!r} does not fit: it is no object. Answers look like"
                ' {"q1": {"action": "accept", "content": {"value": True}}}.'
            )


def _statuses(statuses: str | Collection[str]) -> set[Status]:
    try:
        return {Status(each) for each in ([statuses] if isinstance(statuses, str) else statuses)}
    except ValueError as error:
        raise InvalidInput(f"{error}. The statuses are {', '.join(Status)}.") from None


def _check_thread(board: Board, engine: Engine) -> None:
    if engine.thread != threading.get_ident():
        raise BoardClosed(
            f"{board!r} is open on the event loop of another thread. Give this thread a Board of"
            " its own on the same path."
        )


# The rest of Callboard reaches into a board through these.


def setup_of(board: Board) -> Setup:
    return board._setup


def users_of(board: Board) -> int:
    return board._users


def engine_of(board: Board) -> Engine:
    if board._engine is None or board._engine.router.stopped.is_set():
        raise BoardClosed(f"{board!r} is not open. Use it inside `async with board:`.")
    _check_thread(board, board._engine)
    return board._engine


def add_handler(board: Board, handler: Handler) -> None:
    setup = board._setup
    if to_name(handler.name, "A handler's name", setup.limits) in setup.handlers:
        raise InvalidInput(f"{board!r} has a handler named {handler.name!r} already.")
    setup.handlers[handler.name] = handler
