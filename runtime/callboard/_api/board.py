"""The board, where handlers are registered and tasks started, and its twin for sync code."""

from __future__ import annotations

import builtins
import contextlib
import functools
import os
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Iterable,
    Mapping,
)
from datetime import datetime
from typing import Any, Self, TypeVar, Unpack, overload

from callboard_statemachine.state import Status
from callboard_storage.errors import LogError
from callboard_storage.locations import locate
from callboard_storage.store import Selection

from .._checks import Duration, check_text, flag, optional_seconds, seconds, start_time, whole
from .._config import Limits, Queue, TaskConfig
from .._engine.actor import Handler
from .._engine.dispatch.cron import Cron
from .._engine.dispatch.schedules import Schedule
from .._engine.outcomes import Continue, InputRequired, Result
from .._errors import InvalidInput, UnknownTask, quoted
from .._handler.context import Around
from .._snapshots import (
    Chunk,
    Event,
    Statistics,
    Task,
    event_of,
    result_of,
    status_named,
    task_of,
    without_secrets,
)
from .._values import is_async, to_name
from .answers import whole_responses
from .blocking import Blocking, call_of, iterator_of
from .callers import caller_name
from .lifecycle import ErrorPolicy, OpenBoard, Setup
from .opening import Opening
from .registry import check_queue, handler_of, resolve
from .starting import IfExists, StartOptions
from .tasks import Owner, StartRequest, Tasks
from .transactions import unwrapped

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
_Again = InputRequired | Continue  # what a handler returns to be called again

LONGEST_PAGE = 1000


class Board:
    """Runs tasks, and keeps them in the log at `path`. Open it with `async with`.

    It may be entered many times at once, from any task of one event loop, and closes when the
    last one leaves. Each call on tasks takes `owner` to act as that owner, where `None` is the
    anonymous one. Left out, the caller is the operator, who sees every task.

    Args:
        path: The log: a file, or a `postgresql://` URL. It is created if it is missing.
        limits: The board's bounds.
        on_error: Called with an unexpected exception and its task, or with a `LogError` and
            `None`. It may return the `TaskFailed` to show in place of the default.
        run: If false, the board never runs a handler, which suits scripts.
        shutdown_grace: How long working handlers may go on once the board is closing.
        around: Given the `TaskContext`, it returns a context manager. That is entered around each
            attempt and each sync step, in the thread that runs it. An async one serves async
            handlers only, and is not entered again for their steps.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        limits: Limits | None = None,
        on_error: ErrorPolicy | None = None,
        run: bool = True,
        shutdown_grace: Duration = 5.0,
        around: Around | None = None,
    ) -> None:
        try:
            path = locate(path)
        except LogError as error:
            raise InvalidInput(str(error)) from None
        if on_error is not None and (not callable(on_error) or is_async(on_error)):
            raise InvalidInput(f"on_error is a plain function, not {quoted(on_error)}.")
        if around is not None and (not callable(around) or is_async(around)):
            raise InvalidInput("around is a plain function that returns a context manager.")
        if not isinstance(limits, Limits | None):
            raise InvalidInput(f"limits is a Limits, not {quoted(limits)}.")
        self._setup = Setup(
            path, limits or Limits(), on_error, flag(run, "run"), seconds(shutdown_grace), around
        )
        self._opening = Opening(self._setup)

    def __repr__(self) -> str:
        return repr(self._opening)

    @overload
    def task(self, fn: F, /) -> F: ...

    @overload
    def task(
        self, /, *, name: str | None = ..., config: TaskConfig | None = ...
    ) -> Callable[[F], F]: ...

    def task(
        self, fn: F | None = None, /, *, name: str | None = None, config: TaskConfig | None = None
    ) -> F | Callable[[F], F]:
        """Register a function, async or sync, as a handler. It is returned unchanged.

        A method must be static or bound, as in `board.task(mailer.send)`.
        """
        check_text(name=name)
        if not isinstance(config, TaskConfig | None):
            raise InvalidInput(f"config is a TaskConfig, not {quoted(config)}.")

        def register(fn: F) -> F:
            add_handler(self, handler_of(fn, name, config or TaskConfig()))
            return fn

        return register if fn is None else register(fn)

    def schedule(
        self,
        handler: str | Callable[..., Any],
        cron: str,
        arguments: Mapping[str, Any] | None = None,
        timezone: str = "UTC",
        name: str | None = None,
    ) -> None:
        """Start a task at each tick of a cron expression, once however many processes declare it.

        A tick is skipped while the last one's task is live. After downtime, the latest missed tick
        runs once. `name` tells apart two schedules of one handler.
        """
        setup = self._setup
        found, arguments = resolve(setup.handlers, handler, arguments)
        found.check(arguments, setup.limits)
        name = to_name(found.name if name is None else name, "A schedule's name", setup.limits)
        if name in setup.schedules:
            raise InvalidInput(
                f"{self!r} has a schedule named {quoted(name)}. Give this one a name=."
            )
        setup.schedules[name] = Schedule(name, found.name, dict(arguments), Cron.of(cron, timezone))
        if (parts := self._opening.open) is not None:
            parts.host.call_from_thread(parts.schedules.look_soon)

    async def __aenter__(self) -> Self:
        await self._opening.enter()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._opening.leave(raising=any(exc_info))

    @property
    def blocking(self) -> BlockingBoard:
        """The calls on tasks for sync code, from any thread but that of the board's own loop.

        They go to the loop that has the board open. If none has, it opens on a thread of its own
        until the process exits, or until the end of `with board.blocking:`.
        """
        return BlockingBoard(self, self._opening)

    @overload
    async def start(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = ...,
        *,
        owner: Owner = ...,
        ttl: Duration | None = ...,
        key: str | None = ...,
        meta: Mapping[str, Any] | None = ...,
        at: datetime | Duration | None = ...,
        priority: int = ...,
        detached: bool = ...,
        connection: object = ...,
        if_exists: IfExists = ...,
    ) -> Task: ...

    @overload
    async def start(
        self,
        name: Callable[..., Awaitable[Result[T] | _Again]],
        arguments: Mapping[str, Any] | None = ...,
        **options: Unpack[StartOptions],
    ) -> Task[T]: ...

    @overload
    async def start(
        self,
        name: Callable[..., Awaitable[T | _Again]],
        arguments: Mapping[str, Any] | None = ...,
        **options: Unpack[StartOptions],
    ) -> Task[T]: ...

    @overload
    async def start(
        self,
        name: Callable[..., Result[T] | _Again],
        arguments: Mapping[str, Any] | None = ...,
        **options: Unpack[StartOptions],
    ) -> Task[T]: ...

    @overload
    async def start(
        self,
        name: Callable[..., T | _Again],
        arguments: Mapping[str, Any] | None = ...,
        **options: Unpack[StartOptions],
    ) -> Task[T]: ...

    async def start(
        self,
        name: str | Callable[..., Any],
        arguments: Mapping[str, Any] | None = None,
        *,
        owner: Owner = ...,
        ttl: Duration | None = None,
        key: str | None = None,
        meta: Mapping[str, Any] | None = None,
        at: datetime | Duration | None = None,
        priority: int = 0,
        detached: bool = False,
        connection: object = None,
        if_exists: IfExists = "join",
    ) -> Task:
        """Check the arguments, commit a new task, and return it.

        `name` is the handler's name, its function, or a `functools.partial` of that. A `key` that
        the same owner, handler and parent have used returns the first task instead, or raises
        `InvalidInput` if the arguments differ. A task that a handler starts inherits its owner, and
        is its child unless `detached`. `at` is an aware time, a Unix timestamp or a delay. A higher
        `priority` goes first wherever tasks queue.

        With `if_exists="join_live"`, a key whose task has ended starts a new one. `"replace"` also
        cancels a live one, and the new task waits for its end. These two compare no arguments.

        With `connection`, the task is written in that one's open transaction, and exists once that
        commits. It is psycopg's, SQLAlchemy's or Django's, to the log's PostgreSQL database.

        Defaults are stored with the arguments, so for a `key` leaving one out is the same as
        passing it, unless it comes from a `default_factory` or would change on its way to JSON.
        """
        tasks = self._tasks(owner)
        handler, arguments = resolve(tasks.handlers, name, arguments)
        (stored, types), checked = handler.check(arguments, tasks.limits)
        request = StartRequest(
            handler=handler,
            arguments=stored,
            types=types,
            checked=checked,
            owner=owner,
            ttl=optional_seconds(ttl),
            key=key,
            if_exists=if_exists,
            meta=meta,
            at=None if at is None else start_time(at, tasks.now()),
            priority=whole(priority, "priority", 1 - 2**31, 2**31 - 1),
            detached=flag(detached, "detached"),
            connection=connection,
        )
        with tasks:
            return task_of(await tasks.start(request))

    async def get(self, id: str, *, owner: Owner = ...) -> Task:
        """The task as it is now. Raises `UnknownTask`."""
        tasks = self._tasks(owner)
        await tasks.host.checkpoint()
        with tasks:
            return await tasks.shown(await tasks.read(id, owner))

    async def wait(self, id: str, *, until: str | Collection[str] = (), owner: Owner = ...) -> Task:
        """Wait until the task has ended, or has a status in `until`. A failure is not raised."""
        tasks, statuses = self._tasks(owner), () if until == () else _statuses(until)
        with tasks:
            state = await (tasks.read if statuses else tasks.read_to_join)(id, owner)
            if not statuses:
                state = await tasks.join(state)
            elif state.live and state.status not in statuses:
                with tasks.watch([state]) as watch:
                    while (state := await watch.next()).live and state.status not in statuses:
                        pass
        if not state.seq:
            raise UnknownTask
        return await tasks.shown(state) if statuses else task_of(state)

    @overload
    async def result(self, task: Task[T], *, owner: Owner = ...) -> T: ...

    @overload
    async def result(self, task: str, *, owner: Owner = ...) -> Any: ...

    async def result(self, task: Task[Any] | str, *, owner: Owner = ...) -> Any:
        """Wait for the task's value, as its handler's annotation has it.

        Raises `TaskFailed` or `TaskCancelled`. In a handler, a cancelled task raises `TaskFailed`
        too, so that it is not taken for the handler's own cancel.
        """
        tasks = self._tasks(owner)
        with tasks:
            state = await tasks.read_to_join(task.id if isinstance(task, Task) else task, owner)
            state = await tasks.join(state)
        handler = tasks.handlers.get(state.spec.name)
        returns = None if handler is None else handler.returns
        return result_of(state, returns, in_handler=tasks.caller is not None)

    async def watch(self, id: str, *, owner: Owner = ...) -> AsyncIterator[Task]:
        """Yield the task now and after each change until it ends. A slow reader skips ahead."""
        tasks = self._tasks(owner)
        with tasks:
            if (state := await tasks.read(id, owner)).live:
                with tasks.watch([state]) as watch:
                    while (state := await watch.next()).live:
                        yield task_of(state)
        if not state.seq:
            raise UnknownTask
        yield await tasks.shown(state)

    async def stream(self, id: str, *, after: int = 0, owner: Owner = ...) -> AsyncIterator[Chunk]:
        """Yield each value that the task emits, past the position `after`, until the task ends."""
        tasks = self._tasks(owner)
        whole(after, "after, a chunk's position,", 0)
        with tasks:
            async with contextlib.aclosing(
                tasks.stream(await tasks.read(id, owner), after)
            ) as chunks:
                async for chunk in chunks:
                    yield chunk

    async def answer(
        self, id: str, responses: Mapping[str, Any], *, by: str | None = None, owner: Owner = ...
    ) -> builtins.list[str]:
        """Answer some or all open questions, and return the keys that were accepted.

        For a form, a plain value or a model stands for an accepted form. A late answer is ignored.
        If a response does not fit its question, or a plain value has a key that was never asked,
        the call raises `InvalidInput` and accepts none. `by` names the person in the log.
        """
        tasks = self._tasks(owner)
        if not isinstance(responses, Mapping):
            raise InvalidInput("Answers are a mapping from key to response.")
        with tasks:
            return await tasks.answer(id, functools.partial(whole_responses, responses), owner, by)

    async def send(
        self,
        id: str,
        name: str,
        value: Any,
        *,
        key: str | None = None,
        by: str | None = None,
        owner: Owner = ...,
    ) -> Task:
        """Commit a message for `task.receive`, and return the task.

        The same `key` is delivered once. A task that has ended raises `InvalidInput`, unless it
        has had that key.
        """
        tasks = self._tasks(owner)
        with tasks:
            return task_of(await tasks.send(id, name, value, key, owner, by))

    async def cancel(
        self, id: str, *, grace: Duration | None = None, by: str | None = None, owner: Owner = ...
    ) -> Task:
        """Ask the task to stop, and return it. With `grace=0` it has ended on return."""
        tasks = self._tasks(owner)
        with tasks:
            state = (await tasks.cancel(id, optional_seconds(grace), owner, by)).state
            if not state.seq:
                raise UnknownTask
            return task_of(await tasks.recovered(state))

    async def retry(
        self, id: str, *, from_step: str | None = None, by: str | None = None, owner: Owner = ...
    ) -> Task:
        """Start a task that carries on from a failed or cancelled one, and takes over its key.

        It has the old one's successful steps, answers, messages and completed children. `from_step`
        drops that step and all after it. Asking twice gives the same task.
        """
        tasks = self._tasks(owner)
        check_text(from_step=from_step)
        with tasks:
            return task_of(await tasks.retry(id, from_step, owner, by))

    async def pause(
        self,
        *,
        queue: str | Queue | None = None,
        schedule: str | None = None,
        by: str | None = None,
    ) -> None:
        """Pause a queue or a schedule, in every process and through restarts, until `resume`.

        A paused queue takes tasks and starts none, nor an attempt after a failure. Ticks that pass
        during a pause never run.
        """
        await self._set_paused(queue, schedule, True, by)

    async def resume(
        self,
        *,
        queue: str | Queue | None = None,
        schedule: str | None = None,
        by: str | None = None,
    ) -> None:
        """End a pause, if there is one."""
        await self._set_paused(queue, schedule, False, by)

    async def _set_paused(
        self, queue: object, schedule: object, paused: bool, by: str | None
    ) -> None:
        if (queue is None) == (schedule is None):
            raise InvalidInput("Give either queue= or schedule=.")
        parts, limits = parts_of(self), self._setup.limits
        by = caller_name(parts.tasks.caller, ..., by, limits)
        with parts.tasks:
            if queue is None:
                name = to_name(schedule, "A schedule's name", limits)
                await parts.schedules.set_paused(name, paused, by)
            else:
                queue = queue.name if isinstance(queue, Queue) else queue
                await parts.queues.set_paused(to_name(queue, "A queue's name", limits), paused, by)

    async def trigger(self, schedule: str, *, by: str | None = None) -> Task:
        """Start the named schedule's task now, paused or not, or return its live one."""
        parts, name = parts_of(self), to_name(schedule, "A schedule's name", self._setup.limits)
        by = caller_name(parts.tasks.caller, ..., by, self._setup.limits)
        with parts.tasks:
            return task_of(await parts.schedules.trigger(name, by))

    async def list(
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
        """A page of tasks, oldest first. For the next page, pass the last one's id as `after`."""
        tasks = self._tasks(owner)
        whole(limit, "limit", 1, LONGEST_PAGE)
        check_text(name=name, after=after, key=key, parent=parent)
        which = Selection(owner, None if status is None else _statuses(status), name, key, parent)
        with tasks:
            return [task_of(state) for state in await tasks.page(which, after, limit)]

    async def history(self, id: str, *, owner: Owner = ...) -> builtins.list[Event]:
        """The task's events, oldest first. Only the operator gets tracebacks and exceptions."""
        tasks = self._tasks(owner)
        with tasks:
            await tasks.read(id, owner)
            events = [event_of(record) for record in without_secrets(await tasks.records(id))]
        if owner is not ...:
            for event in events:
                event.data.pop("error" if event.kind == "step_failed" else "traceback", None)
                for earlier in event.data["events"] if event.kind == "inherited" else ():
                    earlier["event"].pop("error", None)
        return events

    def statistics(self) -> Statistics:
        """The board's load now, and its writes since it opened."""
        return parts_of(self).statistics()

    def _tasks(self, owner: Owner) -> Tasks:
        if owner is not ...:
            check_text(owner=owner)
        return tasks_of(self)


class BlockingBoard(Blocking):
    """The calls of `Board`, blocking the caller's thread. Get it as `board.blocking`."""

    _board: Board

    get = call_of(Board.get)
    wait = call_of(Board.wait)
    answer = call_of(Board.answer)
    send = call_of(Board.send)
    cancel = call_of(Board.cancel)
    retry = call_of(Board.retry)
    pause = call_of(Board.pause)
    resume = call_of(Board.resume)
    trigger = call_of(Board.trigger)
    list = call_of(Board.list)
    history = call_of(Board.history)
    watch = iterator_of(Board.watch)
    stream = iterator_of(Board.stream)

    def statistics(self) -> Statistics:
        async def read() -> Statistics:
            return self._board.statistics()

        return self._call(read)

    # Type checkers cannot carry overloads through `call_of`, so these two are written out.

    @overload
    def start(
        self, name: str, arguments: Mapping[str, Any] | None = ..., **options: Unpack[StartOptions]
    ) -> Task: ...

    @overload
    def start(
        self,
        name: Callable[..., Awaitable[Result[T] | _Again]],
        arguments: Mapping[str, Any] | None = ...,
        **options: Unpack[StartOptions],
    ) -> Task[T]: ...

    @overload
    def start(
        self,
        name: Callable[..., Awaitable[T | _Again]],
        arguments: Mapping[str, Any] | None = ...,
        **options: Unpack[StartOptions],
    ) -> Task[T]: ...

    @overload
    def start(
        self,
        name: Callable[..., Result[T] | _Again],
        arguments: Mapping[str, Any] | None = ...,
        **options: Unpack[StartOptions],
    ) -> Task[T]: ...

    @overload
    def start(
        self,
        name: Callable[..., T | _Again],
        arguments: Mapping[str, Any] | None = ...,
        **options: Unpack[StartOptions],
    ) -> Task[T]: ...

    def start(
        self,
        name: str | Callable[..., Any],
        arguments: Mapping[str, Any] | None = None,
        **options: Unpack[StartOptions],
    ) -> Task:
        options["connection"] = unwrapped(options.get("connection"))
        return self._call(self._board.start, name, arguments, **options)

    @overload
    def result(self, task: Task[T], *, owner: Owner = ...) -> T: ...

    @overload
    def result(self, task: str, *, owner: Owner = ...) -> Any: ...

    def result(self, task: Task[Any] | str, *, owner: Owner = ...) -> Any:
        return self._call(self._board.result, task, owner=owner)


def _statuses(given: str | Collection[str]) -> set[Status]:
    several = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    return {status_named(each) for each in (given if several else [given])}


# The rest of Callboard reaches into a board through these.


def setup_of(board: Board) -> Setup:
    return board._setup


def users_of(board: Board) -> int:
    return board._opening.users


def parts_of(board: Board) -> OpenBoard:
    return board._opening.parts


def tasks_of(board: Board) -> Tasks:
    return board._opening.parts.tasks


def add_handler(board: Board, handler: Handler) -> None:
    setup = board._setup
    if to_name(handler.name, "A handler's name", setup.limits) in setup.handlers:
        raise InvalidInput(f"{board!r} has a handler named {quoted(handler.name)} already.")
    check_queue(setup.handlers, handler)
    setup.handlers[handler.name] = handler
