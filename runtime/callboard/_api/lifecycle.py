"""A board from opening to closing: its parts are put together here, and stopped in order."""

import contextvars
import functools
import logging
import os
import traceback
from collections.abc import Awaitable, Callable
from typing import Self, TypeAlias

import attrs

from callboard_statemachine.events import Failed
from callboard_statemachine.state import State
from callboard_storage.store import Append, Store, Waiter

from .._config import Limits
from .._engine import telemetry
from .._engine.actor import Handler
from .._engine.actors import Actors
from .._engine.attempt import Services
from .._engine.dispatch.queues import Queues
from .._engine.dispatch.recovery import Recovery
from .._engine.dispatch.schedules import Schedule, Schedules
from .._engine.lingering import Lingering
from .._engine.loops import signals
from .._engine.loops.deadlines import Deadlines
from .._engine.loops.hosts import Host
from .._engine.metrics import Metrics
from .._engine.outcomes import GENERIC
from .._engine.permits import Permits
from .._engine.router import Router
from .._engine.shutdown import Shutdown
from .._engine.states import States, tell
from .._engine.world import World, new_task_id
from .._errors import TaskFailed
from .._handler.context import Around, manager_for
from .._snapshots import Statistics, Task, task_of
from .starting import Starter
from .tasks import Tasks
from .ticking import Ticker
from .watching import Watches

ErrorPolicy: TypeAlias = Callable[[BaseException, Task | None], TaskFailed | None]


@attrs.define
class Setup:
    """All that a board knows before it is opened."""

    path: str | os.PathLike[str]
    limits: Limits
    on_error: ErrorPolicy | None
    run: bool
    shutdown_grace: float
    around: Around | None = None
    context: contextvars.Context = attrs.Factory(contextvars.Context)  # for runs with no starter
    handlers: dict[str, Handler] = attrs.Factory(dict)
    schedules: dict[str, Schedule] = attrs.Factory(dict)
    world: World = attrs.Factory(World)

    def is_scheduled(self, handler: str) -> bool:
        return any(each.handler == handler for each in self.schedules.values())

    def replacement_for(self, error: BaseException, state: State | None) -> TaskFailed | None:
        """What the application wants shown in place of an error, if anything."""
        if self.on_error is not None:
            try:
                replacement = self.on_error(error, None if state is None else task_of(state))
            except Exception:
                telemetry.logger.exception("on_error raised, so the default error stands.")
            else:
                return replacement if isinstance(replacement, TaskFailed) else None
        return None


class OpenBoard:
    """All the parts of an open board. Each part is handed only the others that it uses."""

    def __init__(self, setup: Setup, host: Host, store: Store) -> None:
        now, limits, handlers = setup.world.now or store.now, setup.limits, setup.handlers
        self.host, self.store, timing = host, store, setup.world.timing
        self.deadlines = deadlines = Deadlines(host, now)
        self.shutdown = shutdown = Shutdown(host, deadlines, setup.shutdown_grace, timing.cleanup)
        self.states = states = States(store, host, timing)
        self.router = router = Router(store, states, host, now, timing)
        self.permits = permits = Permits(host)
        on_error = setup.replacement_for
        around = None if setup.around is None else functools.partial(manager_for, setup.around)
        lingering = Lingering(store, states, router, setup.is_scheduled)
        services = Services(
            host, deadlines, store, router, permits, shutdown, lingering, limits, on_error, around
        )
        self.actors = actors = Actors(services, states, handlers, setup.run, setup.context)
        watches = Watches(states, host, shutdown, limits)
        self.recovery = recovery = Recovery(
            store, states, router, actors, deadlines, shutdown, host, timing, watches.tasks
        )
        self.queues = queues = Queues(
            store, states, router, actors, deadlines, host, timing, lingering, handlers
        )

        async def read(task: str) -> State:
            state = await states.read(task)
            return (await recovery.recover([state])).get(task, state)

        new_id = setup.world.new_id or functools.partial(new_task_id, store.now)
        starter = Starter(store, router, actors, shutdown, limits, read, now, new_id)
        self.tasks: Tasks = Tasks(
            *(store, states, router, actors, recovery, queues, starter, watches, on_error),
            *(handlers, limits, host, shutdown, now),
        )
        ticker = Ticker(starter, handlers)
        self.schedules = Schedules(
            store, read, router, deadlines, host, lingering, ticker, setup.schedules, setup.run
        )
        self._stopped: dict[object, Waiter] = {}  # by part, set when its `run` returns
        self._closing = False
        self._closed = host.waiter()
        self.metrics = metrics = Metrics(store, host, actors)
        router.on_commit.append(metrics.committed)
        router.on_appends += [metrics.appended, functools.partial(_log_ends, actors)]
        shutdown.on_stage.append(self._follow_shutdown)

    @classmethod
    async def open(cls, setup: Setup) -> Self:
        host, opened = setup.world.host(), list[OpenBoard]()

        def hint() -> None:
            for board in opened:
                board._hint()

        await host.open()
        try:
            location = os.fspath(setup.path)
            store = await setup.world.open_store(location, host, hint)
            try:
                await host.checkpoint()  # for a cancel that the opening outlasted
            except BaseException:
                await _on_trio(host, store.close)
                raise
        except BaseException:
            await host.close()
            raise
        opened.append(board := cls(setup, host, store))
        parts = board.router, board.states, board.recovery, board.queues, board.metrics
        for part in *parts, board.deadlines:
            board._stopped[part] = _spawn(host, part.run)
        host.spawn(board.schedules.run, board.actors.context.copy())
        if setup.run and setup.world.handle_signals:
            signals.register(board)
        return board

    def _hint(self) -> None:
        """Another process has written, or has died."""
        self.actors.check_lease()
        self.states.wakeup.set()
        self.recovery.hint()
        self.queues.hint()

    def look_soon(self) -> None:
        """The wall clock has been moved: spare the second that it would take to notice."""
        self.recovery.look_soon()
        self.queues.hint()
        self.schedules.look_soon()

    def statistics(self) -> Statistics:
        return Statistics(
            held=len(self.actors),
            running=self.permits.used["running"],
            queued=self.permits.queued,
            threads=self.permits.used["threads at work"],
            subscriptions=self.tasks.subscriptions,
            commits=self.router.commits,
            events=self.router.events,
            commit_seconds=self.router.commit_seconds,
        )

    # Closing

    def begin_shutdown(self) -> None:
        self.shutdown.begin()

    def _follow_shutdown(self) -> None:
        self.schedules.close()
        if self.shutdown.abandoning:
            self.router.give_up()
        if self.shutdown.drained.is_set():
            signals.drained(self)

    def close_in_background(self) -> None:
        if not self._closing:
            self._closing = True
            self.host.spawn(self._close, self.actors.context.copy())

    async def close(self) -> None:
        """Shut down, even if the caller is cancelled."""
        self.close_in_background()
        await self.host.wait_shielded(self._closed)
        await self.host.close()

    async def _close(self) -> None:
        try:
            self.shutdown.begin()
            await self.host.wait_shielded(self.shutdown.drained)
            self.router.give_up()
            for part in self.recovery, self.queues, self.metrics:
                part.close()
            await self.host.wait_shielded(
                self._stopped[self.recovery]
            )  # it may have children to cancel
            self.router.close()
            await self.host.wait_shielded(self._stopped[self.router])  # it still needs `states`
            self.states.close()
            self.deadlines.close()
            for stopped in self._stopped.values():
                await self.host.wait_shielded(stopped)
            await _on_trio(self.host, self.store.close)
            for finish in self.shutdown.after_close:
                await finish()
        except Exception:
            telemetry.logger.exception("%s did not close cleanly.", self.store.name)
        finally:
            signals.unregister(self)
            self._closed.set()


def _spawn(host: Host, fn: Callable[[], Awaitable[None]]) -> Waiter:
    """Run it on trio, where nothing cancels it. Returns what is set when it has stopped."""
    stopped = host.waiter()

    async def run() -> None:
        try:
            await fn()
        except Exception:
            telemetry.logger.exception("A part of the board has failed.")
        finally:
            stopped.set()

    host.spawn_on_trio(run)
    return stopped


async def _on_trio(host: Host, fn: Callable[[], Awaitable[None]]) -> None:
    await host.wait_shielded(_spawn(host, fn))


def _log_ends(actors: Actors, appends: list[Append]) -> None:
    """Only the process that commits a task's end logs it."""
    verbose = telemetry.logger.isEnabledFor(logging.DEBUG)
    for append in appends:
        state = append.state
        if state.end is not None and state.inbox.unread:
            telemetry.log(logging.WARNING, state, "is %s. %s", state.phase, state.inbox.left_unread)
        if type(state.end) is Failed:
            tell(_log_failure, actors, state, state.end)
        elif verbose and state.end is not None:
            telemetry.log(logging.DEBUG, state, "is %s.", state.phase)


def _log_failure(actors: Actors, state: State, end: Failed) -> None:
    actor, unexpected = actors.get(state.id), None
    if actor is not None and (attempt := actor.attempt) is not None:
        unexpected, attempt.unexpected = attempt.unexpected, None
    cause = end.error.message
    if unexpected is not None and end.error.message.startswith(GENERIC.message):
        cause = "".join(traceback.format_exception_only(unexpected)).strip()
    telemetry.log_failure(state, cause, unexpected)
