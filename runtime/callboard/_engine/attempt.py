"""One run of a handler: its job on the host, its permit, its commands, and its end."""

import contextvars
import functools
import logging
import math
import sys
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Literal, NoReturn, Protocol, TypeAlias, TypeVar

import attrs
from msgspec import Struct
from msgspec.structs import replace

from callboard_statemachine import commands as c
from callboard_statemachine.calls import CallId
from callboard_statemachine.events import Asked, OfHandler, Record
from callboard_statemachine.maps import EMPTY
from callboard_statemachine.state import HANDLED, State
from callboard_statemachine.table import Decision
from callboard_storage.store import Store, Waiter

from .._config import Limits, TaskConfig
from .._errors import (
    BoardClosed,
    Crash,
    ShuttingDown,
    TaskCancelled,
    TaskFailed,
    as_failure,
    sole_cause,
)
from . import around, django_orm, outcomes, telemetry
from .lingering import Lingering
from .loops.deadlines import Deadlines, Timer
from .loops.hosts import Host, Job
from .permits import Permit, Permits, Pool, Pools
from .router import Envelope, Outcome, Reply, Router
from .shutdown import Shutdown

T = TypeVar("T")

StopReason: TypeAlias = Literal["stop", "shutdown"]  # a cancel, a timeout or a fault is a "stop"

ALLOWANCE = 50_000  # at least this many events may be recorded that the handler did not ask for
SUSPECTS = (
    "suspects"  # the pool for tasks that resume in groups, as one of them may kill the process
)
_A_THREAD = (Pool("threads at work", 2**31),)

current: contextvars.ContextVar["Attempt | None"] = contextvars.ContextVar("attempt", default=None)


@attrs.frozen
class Services:
    """What it takes to run a handler."""

    host: Host
    deadlines: Deadlines
    store: Store
    router: Router
    permits: Permits
    shutdown: Shutdown
    lingering: Lingering
    limits: Limits
    on_error: outcomes.OnError
    around: Callable[["Attempt"], object] | None  # makes the context manager for user code


class HandlerCalls(Protocol):
    """The handler's calls, as far as its attempt needs to know them."""

    def continuing(self, command: c.Continue) -> c.Continue:
        """The same, with what the handler has and has not seen of its calls."""

    def changed(self, records: Sequence[Record]) -> None:
        """The task has these new events, or the handler has been told to stop."""

    def close(self) -> None: ...

    def conclude(self, error: BaseException | None) -> str | None:
        """Given the ending exception: what the handler went on to from it, if anything."""


@attrs.define(eq=False)
class Leftovers:
    """What one attempt passes to the next in the same process."""

    step_threads: dict[CallId, Waiter] = attrs.Factory(dict)  # that run on after a timeout
    paced: tuple[CallId, ...] = ()  # give-ups that a replay comes to at the recorded pace


def _nothing() -> None:
    pass


class Attempt(Struct, eq=False):
    """Its coroutines run on the host. `_wake_actor` is called when the actor has more to decide."""

    services: Services
    host: Host
    limits: Limits
    state: State
    number: int
    threaded: bool
    prepared: Any
    leftovers: Leftovers | None
    _holder: str | None
    _permit: Permit
    _pools: Pools
    _wake_actor: Callable[["Attempt"], None]

    # The handler's side sets these when it first needs them.
    context: Any = None
    calls: HandlerCalls | None = None
    flush_output: Callable[[], None] = _nothing

    # How it ends
    is_current: bool = True  # it may still change the task
    stop_reason: StopReason | None = None
    interrupted: bool = False
    fault: TaskFailed | None = None  # fails the task, even if the handler catches it
    outcome: c.Command | None = None  # set when the handler has stopped
    unexpected: BaseException | None = None  # what it raised, until that is logged
    over: bool = False  # the task has moved on, so nothing that this run does counts
    _replays: bool = False  # it is stopped only so that the next can replay at another pace

    # What it is doing
    parked: int = 0  # how many waits are under way
    working: int = 0  # how many calls are that do not wait
    once_steps: int = 0  # how many of those are under way, even if all their calls wait
    woke_at: float = 0.0  # when a wait last ended
    task: int = 0  # the id of the loop's task that runs the handler
    ambient: BaseException | None = None  # what the event loop itself is handling
    _is_suspect: bool = False  # it began with a place in a group
    _back_at_a_wait: bool = False  # which clears it of blame for a crash, once the log says so
    _unsaved: int = 0  # events on their way that count against the task's limit
    _waits: dict[Waiter, Callable[[], bool]] = {}
    _timers: list[Timer] = []
    _job: Job | None = None
    _let_holder_go: Callable[[], None] | None = None
    _stop_lingering: Callable[[], None] | None = None

    @property
    def paced(self) -> tuple[CallId, ...]:
        return self.leftovers.paced if self.leftovers else ()

    def leave_over(self) -> Leftovers:
        self.leftovers = self.leftovers or Leftovers()
        return self.leftovers

    @property
    def only_waits(self) -> bool:
        """Whether it can be interrupted with nothing lost."""
        return self.parked > 0 and not (self.working or self.once_steps)

    # For the actor

    def start(
        self,
        body: Callable[["Attempt"], Awaitable[object]],
        handler: outcomes.Kind,
        context: contextvars.Context,
    ) -> None:
        if self._permit.held != self._pools:
            self._seize_permit()
            self._is_suspect = bool(self._suspects_place)
        for key, deadline in () if self.state.open is EMPTY else self.state.open.in_order():
            self._time_out([key], deadline)
        self._job = self.host.spawn(functools.partial(self._run, body, handler), context)

    def advance(self, state: State, records: Sequence[Record]) -> None:
        if state.round.attempt < self.number:  # what it left running must not see the next round
            self.state = state
            if state.attempt != self.number or state.phase not in HANDLED:
                self.is_current = False
        if not (self.outcome or self._stop_lingering) and (state.stop_by or state.end):
            self._stop_lingering = self.services.lingering.add(state)  # it may be abandoned
        if self.is_current:
            for record in records:
                if type(record.event) is Asked and record.event.deadline is not None:
                    self._time_out(list(record.event.requests), record.event.deadline)
            if self.calls is not None:
                self.calls.changed(records)
            self.activity_changed()
        if self._waits:
            self.wake()

    def _time_out(self, keys: list[str], deadline: float) -> None:
        def withdraw() -> None:
            if late := tuple(key for key in keys if key in self.state.open):
                self.submit(c.Withdraw(self.number, late, "timeout"), by="board")

        if deadline != math.inf:
            self._timers.append(self.services.deadlines.at(deadline, withdraw))

    def ask_to_stop(self, why: StopReason, *, interrupt: bool) -> None:
        """Let the handler know that it must stop. A thread cannot be interrupted."""
        self.stop_reason, self.interrupted = why, interrupt
        if interrupt and self._job is not None and not self.threaded:
            self._job.cancel()
        if self.calls is not None:
            self.calls.changed(())
        self.wake()

    def end(self, why: StopReason = "stop") -> None:
        """The task has moved on. A handler that still runs keeps its permit until it stops."""
        self.over, self.is_current = True, False
        for timer in self._timers:
            self.services.deadlines.cancel(timer)
        if self.outcome is None:
            telemetry.log(logging.INFO, self.state, "has moved on while its handler still runs.")
            self._let_holder_go = self.services.store.retain()  # no one may run it again meanwhile
            self.services.permits.leave_line(self._permit)
            self.ask_to_stop(self.stop_reason or why, interrupt=True)
        else:
            self._log_unexpected()
            if self._permit.held:
                self.services.permits.release(self._permit)
            if self.calls is not None:
                self.calls.close()
            self.calls = None
            self.wake()

    def wake(self) -> None:
        """End the waits in `until` whose time has come."""
        for waiter, ready in self._waits.items():
            if self.over or ready():
                waiter.set()

    async def _run(
        self, body: Callable[["Attempt"], Awaitable[object]], handler: outcomes.Kind
    ) -> None:
        current.set(self)
        django_orm.leave_request()
        self.ambient = sys.exception()
        outcome: c.Command
        try:
            with telemetry.attempt_span(self.state):
                value = await body(self)
                if self.fault is not None:
                    raise self.fault
                outcome = outcomes.returned(value, self.state, self.limits, handler)
                if self.calls is not None and isinstance(outcome, c.Suspend):
                    self.calls.conclude(None)
                if self.calls is not None and isinstance(outcome, c.Continue):
                    outcome = self.calls.continuing(outcome)
                if outcome.attempt != self.number:
                    outcome = replace(outcome, attempt=self.number)
        except BaseException as error:  # SystemExit too: it would stop an asyncio loop
            outcome = self._outcome_of(error, handler.config)
        self.flush_output()
        self.outcome, self.is_current = outcome, False
        self._job, self.context, self.flush_output = None, None, _nothing
        if self._stop_lingering is not None:
            self._stop_lingering()
        if self._let_holder_go is not None:
            self._let_holder_go()
            self._log_unexpected()
        suspect = self.state.crashes and not self.over
        # The log takes a suspect to be at work until its outcome is there, so it keeps its place.
        self.services.permits.release(self._permit, keep=self._suspects_place if suspect else ())
        self._wake_actor(self)

    def _outcome_of(self, error: BaseException, config: TaskConfig) -> c.Command:
        host, services = self.host, self.services
        # A coroutine that is closed, since its loop is gone, meets GeneratorExit in its own frame.
        from_handler = error.__traceback__ is not None and error.__traceback__.tb_next is not None
        if self.stop_reason == "shutdown" or (
            isinstance(error, GeneratorExit) and not from_handler
        ):
            return c.Interrupt(self.number, "replay" if self._replays else "shutdown")
        cancelled = isinstance(error, host.Cancelled)
        if isinstance(error, BaseExceptionGroup):
            others = error.split(host.Cancelled)[1]
            cancelled, error = others is None, others or error
        if cancelled and self.stop_reason and self.fault is None:
            if self.calls is not None:
                self.calls.conclude(None)
            return c.Stop(self.number)
        if cancelled and not self.stop_reason and host.is_cancelling():  # by the end of the loop
            return c.Interrupt(self.number, "crash")
        error = self.fault or error
        cause = error.cause if isinstance(error, Crash) else error
        sole = sole_cause(cause)
        closed = isinstance(sole, BoardClosed) and not isinstance(sole, TaskCancelled)
        if closed and services.shutdown.begun:  # another board, by the same signal
            return c.Interrupt(self.number, "shutdown")
        cleanup = None if self.calls is None else self.calls.conclude(cause)
        outcome = outcomes.raised(error, self.state, self.number, self.limits, self._on_error)
        if cleanup is not None:
            return outcomes.with_cleanup(outcome, cleanup, self.state)
        if isinstance(outcome, c.Fail):
            return outcomes.with_backoff(outcome, sole, self.state, config)
        return outcome

    def _on_error(self, error: BaseException, state: State | None) -> TaskFailed | None:
        self.unexpected = error
        return self.services.on_error(error, state)

    def _log_unexpected(self) -> None:
        """Unless it failed the task, and so was logged with that commit."""
        error, self.unexpected = self.unexpected, None
        if error is not None:
            telemetry.log(logging.ERROR, self.state, "raised an unexpected exception.", error=error)

    # For the handler: its commands

    def fail(self, fault: TaskFailed) -> TaskFailed:
        """Doom the task, and return the exception to raise."""
        self.fault = self.fault or fault
        return self.fault

    def replay_paced(self, given_up: CallId) -> None:
        """End this attempt, so that the next can come to that call at the recorded pace."""
        self.leave_over().paced, self._replays = (*self.paced, given_up), True
        self.ask_to_stop("shutdown", interrupt=True)

    def is_own_cancellation(self, error: BaseException) -> bool:
        """Whether the handler is cancelling part of itself, as by a timeout or in a race."""
        if self.stop_reason is not None or not self.is_current:
            return False
        if isinstance(error, BaseExceptionGroup):
            return error.subgroup(self.host.Cancelled) is not None
        return isinstance(error, self.host.Cancelled)

    def check_current(self) -> None:
        """Raise if this run may no longer change the task."""
        if self.fault is not None:
            raise self.fault
        if not self.is_current:
            raise ShuttingDown if self.stop_reason == "shutdown" else TaskCancelled()

    def check_room(self, *, asked: bool = True) -> None:
        """Raise if the task has as many events as it may, those on their way included."""
        state, limit = self.state, self.limits.events_per_task
        if asked:
            full = state.seq - state.unasked + self._unsaved >= limit
        else:
            full = state.allowed >= max(limit, ALLOWANCE)
        if full:
            raise self.fail(as_failure(outcomes.too_many_events(self.limits)))

    async def raise_stop(self) -> NoReturn:
        """Raise what a handler gets from a wait once its task is stopping."""
        if not (self.state.unwinds and self.state.stop_by is not None and self.stop_reason is None):
            await self.until(
                lambda: self.stop_reason is not None
            )  # an interruption arrives in here
        raise ShuttingDown if self.stop_reason == "shutdown" else TaskCancelled()

    def submit(self, command: c.Command, reply: Reply | None = None, by: str = "handler") -> None:
        """Commit a command in the background, after those before it, however long that takes."""
        self.services.router.submit(Envelope(self.state.id, command, by, reply, self._holder))

    def record(self, event: OfHandler, reply: Reply | None = None, by: str = "handler") -> None:
        self.submit(c.RecordCall(self.number, event), reply, by)

    def commit(self, event: OfHandler, *, asked: bool = True) -> Awaitable[Decision]:
        return self.send(c.RecordCall(self.number, event), asked=asked)

    async def send(self, command: c.Command, *, asked: bool = True) -> Decision:
        """Commit a command, and wait for that. `asked` says that it counts against the limit."""
        self.check_current()
        self.check_room(asked=asked)
        self._unsaved += asked

        def saved(outcome: Outcome) -> None:
            self._unsaved -= asked

        try:
            order = Envelope(self.state.id, command, "handler", saved, self._holder)
            decision = await self.services.router.send(order)
        except BoardClosed:
            raise ShuttingDown from None
        if not decision.records:
            await self.until(lambda: True, later=True)  # let the actor act on what the router read
            self.check_current()
        return decision

    # For the handler: its waits

    async def until(
        self,
        ready: Callable[[], bool],
        *,
        shielded: bool = False,
        later: bool = False,
        waiter: Waiter | None = None,
    ) -> None:
        """Wait until `ready()`, which is looked at after each change, or until the run is over.

        With `later`, the actor has its look first. Whoever has `waiter` can end the wait too.
        """
        if self.over or (not later and ready()):
            return None if shielded else await self.host.checkpoint()
        waiter = self.host.waiter() if waiter is None else waiter
        self._waits[waiter] = ready
        if later:
            self._wake_actor(self)
        try:
            return await (self.host.wait_shielded(waiter) if shielded else waiter.wait())
        finally:
            del self._waits[waiter]

    async def park(self, wait: Awaitable[T], *, left_off: bool = True) -> T:
        """Await something without holding a permit, and queue for one afterwards.

        `left_off` is false if a later attempt would not find this wait, but do its work again.
        """
        if not self._runs:
            return await wait
        self.parked += 1
        # A sync handler keeps its thread as it waits. A suspect keeps its place in its group until
        # all its calls wait, since another branch could still be what kills the process.
        thread = self._pools[-1:] if self.threaded else ()
        self.services.permits.release(self._permit, keep=thread + self._suspects_place)
        self._back_at_a_wait |= left_off and (self.state.crashes > 0 or not self.state.caught_up)
        self.activity_changed()
        try:
            result = await wait
            if self._must_queue():
                await self.until(self.has_permit)
            return result
        except self.host.Cancelled:
            if (
                self.stop_reason is None and self._must_queue()
            ):  # its own timeout, so it will work on
                await self.until(self.has_permit, shielded=True)
            raise
        finally:
            self.parked -= 1
            self.woke_at = self.services.deadlines.now()
            if not self.parked and self._runs:
                self._back_at_a_wait = False
                self._seize_permit()  # a handler that is unwinding must not have to queue
                self.activity_changed()

    def activity_changed(self) -> None:
        """Call it when the handler may have begun or ceased to work."""
        if self._back_at_a_wait or self.state.stop_by is not None or self.services.shutdown.begun:
            self._wake_actor(self)
        place = self._is_suspect and self._suspects_place
        if place and (self.idle or not self.state.resumes_in_groups):
            self.services.permits.give_back(self._permit, place)

    @property
    def idle(self) -> bool:
        """Whether all its calls wait."""
        return self.parked > 0 and not self.working

    def catch_up(self) -> None:
        """For the actor, which looks once the handler's branches have had their turn."""
        if self._back_at_a_wait and self.idle:
            self._back_at_a_wait = False
            self.submit(c.CatchUp(self.number))

    @property
    def _runs(self) -> bool:
        return not self.over and self.outcome is None

    @property
    def _suspects_place(self) -> Pools:
        held = self._permit.held
        return () if held == self._pools else tuple(p for p in held if p.name == SUSPECTS)

    def _missing(self) -> Pools:
        return tuple(pool for pool in self._pools if pool not in self._permit.held)

    def _must_queue(self) -> bool:
        """After a wait: take the permit back, or else join its line."""
        if self.parked > 1 or not self._runs:
            return False
        permit, permits = self._permit, self.services.permits
        return bool(permit.wanted) or not permits.take_or_queue(permit, self._missing(), self.wake)

    def has_permit(self) -> bool:
        return self.stop_reason is not None or not self._permit.wanted

    def _seize_permit(self) -> None:
        """Take it whether or not there is room."""
        if self._permit.held != self._pools:
            self.services.permits.leave_line(self._permit)
            self.services.permits.take(self._permit, self._missing())

    def call_on_loop(self, fn: Callable[[], Awaitable[T]]) -> Awaitable[T]:
        """Call an async handler, inside the board's `around`."""
        make, self.task = self.services.around, id(self.host.current_task())
        django_orm.check_for_async()
        return fn() if make is None else around.on_loop(make(self), fn)

    def surrounded(self, fn: Callable[[], T], *, is_step: bool = False) -> Callable[[], T]:
        """User code for a thread of its own, inside the board's `around`."""
        if (make := self.services.around) is not None:
            fn = functools.partial(around.in_thread, lambda: make(self), fn, is_step=is_step)
        return django_orm.checked(fn, closes=True)

    async def in_thread(self, fn: Callable[[], T]) -> T:
        """Run user code in a thread. The holder looks alive until it returns, open board or not."""
        permits, counted = self.services.permits, Permit()
        let_go, began = self.services.store.retain(), []

        def run() -> T:
            began.append(True)
            try:
                return fn()
            finally:
                let_go()

        permits.take(counted, _A_THREAD)
        try:
            return await self.host.in_thread(run)
        except RuntimeError:
            if not began:  # no thread could be started
                let_go()
            raise
        finally:
            permits.release(counted)


def running_on(router: Router) -> Attempt | None:
    """The attempt that this code is part of, if it is one of that board's and still runs."""
    attempt = current.get()
    if attempt is not None and attempt.services.router is router and attempt.outcome is None:
        return attempt
    return None
