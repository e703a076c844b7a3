"""One run of a handler: its job on the host, its commands, and its waits."""

from __future__ import annotations

import contextlib
import contextvars
import functools
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Literal, TypeVar

from callboard_statemachine import commands as c
from callboard_statemachine.state import HANDLED, State
from callboard_statemachine.table import Decision
from callboard_storage.errors import LogDamaged, LogError

from . import outcomes, telemetry
from .context import TaskContext
from .errors import BoardClosed, ShuttingDown, TaskCancelled, TaskFailed
from .hosts import Job, Waiter
from .places import Ticket
from .progress import Progress
from .router import RETRY_AFTER

if TYPE_CHECKING:
    from .actor import Actor
    from .engine import Engine
    from .handlers import Body
    from .watching import Watch

T = TypeVar("T")

current: contextvars.ContextVar[Attempt | None] = contextvars.ContextVar("attempt", default=None)


def running_on(engine: Engine) -> Attempt | None:
    """The attempt that this code is part of, if it is one of this board's and still runs."""
    attempt = current.get()
    if attempt is not None and attempt.engine is engine and attempt.outcome is None:
        return attempt
    return None


class Attempt:
    """The handler's side of an actor. Its coroutines run on the host; the actor calls the rest."""

    def __init__(self, actor: Actor) -> None:
        self.actor = actor
        self.engine = actor.engine
        self.number = actor.state.attempt
        self._context: TaskContext | None = None
        self.outcome: c.Command | None = None  # set when the handler has stopped
        self.fault: TaskFailed | None = None  # fails the task, even if the handler catches it
        self.told: Literal["stop", "shutdown"] | None = None
        self.interrupted = False
        self.over = False  # the task has moved on, so nothing that this run does counts
        self.parked = 0  # how many waits for an answer, a sleep or a child are under way
        self.stepping = 0  # how many steps are
        self.back_at_a_wait = False  # one that shows it innocent of a crash, once the log says so
        self.unkeyed_children: dict[str, None] = {}  # kept only while it is a suspect
        self.progress = Progress()
        self.kept: Ticket | None = None  # the place of a handler that was abandoned
        self.watches: list[Watch] = []
        self._waits: list[tuple[Callable[[], bool], Waiter]] = []
        self._job: Job | None = None

    @property
    def state(self) -> State:
        return self.actor.state

    @property
    def only_waits(self) -> bool:
        return self.parked > 0 and not self.stepping

    @property
    def context(self) -> TaskContext:
        if self._context is None:
            self._context = TaskContext(self)
        return self._context

    @context.setter
    def context(self, context: TaskContext) -> None:
        self._context = context

    # For the actor

    def start(self, body: Body, context: contextvars.Context) -> None:
        self._body = body
        self._job = self.engine.host.spawn(self._run, context)

    def tell(self, why: Literal["stop", "shutdown"], *, interrupt: bool) -> None:
        """Let the handler know that it must stop. A thread cannot be interrupted."""
        self.told, self.interrupted = why, interrupt
        if interrupt and self._job is not None and not self.actor.handler.threaded:
            self._job.cancel()
        self.wake()
        for watch in self.watches:
            watch.wake()

    def wake(self) -> None:
        """End the waits whose time has come."""
        for ready, waiter in self._waits:
            if self.over or ready():
                waiter.set()

    async def _run(self) -> None:
        current.set(self)
        try:
            with telemetry.attempt_span(self.state):
                value = await self._body(self)
                if self.fault is not None:
                    raise self.fault
                self.outcome = outcomes.returned(value, self.state, self.number, self.engine.limits)
        except BaseException as error:  # SystemExit too: it would stop an asyncio loop
            self.outcome = self._outcome_of(error)
        finally:
            self._job = self._context = None  # so that no cycle is left for the collector
            del self._body
            self.actor.handler_stopped(self)

    def _outcome_of(self, error: BaseException) -> c.Command:
        host = self.engine.host
        # A coroutine that is closed, since its loop is gone, meets GeneratorExit in its own frame.
        from_handler = error.__traceback__ is not None and error.__traceback__.tb_next is not None
        if self.told == "shutdown" or (isinstance(error, GeneratorExit) and not from_handler):
            return c.Interrupt(self.number, "shutdown")
        cancelled = isinstance(error, host.Cancelled)
        if isinstance(error, BaseExceptionGroup):
            others = error.split(host.Cancelled)[1]
            cancelled, error = others is None, others or error
        if cancelled and self.told:
            return c.Stop(self.number)
        if cancelled and host.is_cancelling():  # not by us: the loop is being torn down
            return c.Interrupt(self.number, "crash")
        return outcomes.raised(self.fault or error, self.state, self.number, self.engine)

    # For the handler

    def fail(self, fault: TaskFailed) -> TaskFailed:
        """Doom the task, and return the exception to raise."""
        self.fault = self.fault or fault
        return self.fault

    def check_current(self) -> None:
        """Raise if this run may no longer change the task."""
        if self.fault is not None:
            raise self.fault
        state = self.state
        if self.over or self.outcome or state.attempt != self.number or state.phase not in HANDLED:
            raise ShuttingDown if self.told == "shutdown" else TaskCancelled()

    async def raise_stop(self) -> None:
        """Raise what a handler gets from a wait once its task is stopping."""
        await self.until(lambda: self.told is not None)  # an interruption arrives in here
        raise ShuttingDown if self.told == "shutdown" else TaskCancelled()

    async def send(self, command: c.Command) -> Decision:
        """Commit a command, however long the log takes to accept it."""
        limits = self.engine.limits
        while True:
            self.check_current()
            if self.state.seq >= limits.events_per_task:
                raise self.fail(outcomes.as_failure(outcomes.too_many_events(limits)))
            try:
                decision = await self.engine.router.send(self.state.id, command, "handler")
            except BoardClosed:
                raise ShuttingDown from None
            except LogDamaged:
                raise
            except LogError:
                retry_at = self.engine.now() + RETRY_AFTER
                await self.until(functools.partial(self.actor.alarms.passed, retry_at))
                continue
            if not decision.records:
                await self.until(lambda: True)  # let the actor act on what the router has read
                self.check_current()
            return decision

    async def until(self, ready: Callable[[], bool], *, shielded: bool = False) -> None:
        """Wait until the actor finds `ready()` true. It looks after each change and each alarm."""
        if self.over:
            return await self.engine.host.checkpoint()
        wait = ready, self.engine.host.waiter()
        self._waits.append(wait)
        self.actor.bell.ring()
        try:
            return await (self.engine.host.outwait(wait[1]) if shielded else wait[1].wait())
        finally:
            self._waits.remove(wait)

    async def park(self, wait: Awaitable[T], *, left_off: bool = True) -> T:
        """Await something without holding a place, and queue for one afterwards.

        `left_off` is false if a later attempt would not find this wait, but do its work again.
        """
        if not self._owns_ticket():
            return await wait
        self.parked += 1
        self.actor.give_up_place()
        if left_off and (self.state.crashes or not self.state.caught_up):
            self.back_at_a_wait = True
            self.actor.bell.ring()
        try:
            result = await wait
            if self._must_queue():
                await self.until(self._has_place)
            return result
        except self.engine.host.Cancelled:
            if self.told is None and self._must_queue():  # its own timeout, so it will work on
                await self.until(self._has_place, shielded=True)
            raise
        finally:
            self.parked -= 1
            if not self.parked and self._owns_ticket():
                self.back_at_a_wait = False
                self.actor.seize_place()  # a handler that is unwinding must not have to queue

    def _must_queue(self) -> bool:
        return self.parked == 1 and self._owns_ticket() and not self.actor.ask_for_place()

    def _has_place(self) -> bool:
        return self.told is not None or not self.actor.ticket.wanted

    @contextlib.contextmanager
    def in_step(self) -> Iterator[None]:
        self.stepping += 1
        try:
            yield
        finally:
            self.stepping -= 1
            if self.only_waits:
                self.actor.bell.ring()

    def _owns_ticket(self) -> bool:
        """Whether the actor's ticket is still this run's."""
        return not self.over and self.outcome is None

    async def in_thread(self, fn: Callable[[], T]) -> T:
        """Run user code in a thread. The holder looks alive until it returns, open board or not."""
        holder = self.engine.log.holder

        def run() -> T:
            try:
                return fn()
            finally:
                holder.release()

        holder.retain()
        self.engine.threads += 1
        try:
            return await self.engine.host.in_thread(run)
        finally:
            self.engine.threads -= 1
