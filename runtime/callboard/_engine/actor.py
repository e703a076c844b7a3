"""The actor: the one trio task that takes a live task from its permit to its end."""

import contextvars
import logging
import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeAlias

import attrs
from msgspec import Struct

from callboard_statemachine import commands as c
from callboard_statemachine.effects import stated_error
from callboard_statemachine.events import Created, Record
from callboard_statemachine.state import HANDLED, State
from callboard_statemachine.table import QUEUED, RUNNING, STOPPING, SUSPENDED, Decision
from callboard_storage.errors import LogDamaged
from callboard_storage.store import Cursor

from .._config import Limits, TaskConfig
from .._errors import BoardClosed
from .._values import Parameters, Returns, Stored
from . import telemetry
from .attempt import SUSPECTS, Attempt, Leftovers, Services
from .loops.deadlines import Timer
from .loops.hosts import Wakeup
from .permits import Permit, Pool, Pools
from .router import Envelope, LostRace, Outcome

Body: TypeAlias = Callable[[Attempt], Awaitable[object]]

SOON = 3600.0
_WHOLE = 2**20  # the pool of suspects, of which each takes a share by the size of its group


@attrs.frozen
class Handler:
    name: str
    config: TaskConfig
    check: Callable[[Mapping[str, Any], Limits], tuple[Stored, dict[str, Any]]]
    """Returns the arguments as they are stored, and as the function gets them."""
    body: Body
    threaded: bool
    fn: object = None  # by which `start` may name it
    parameters: Parameters | None = None  # these two, if it is a plain function
    returns: Returns | None = None


class Launch(Struct, frozen=True):
    """What the starter of a task gives its handler besides arguments. A restart loses it."""

    context: contextvars.Context
    state: Any = None
    body: Body | None = None
    close: Callable[[], None] | None = None  # called when the board is done with the task


class Actor:
    """Looks at the committed state whenever it is woken, and does the one thing that is due.

    It keeps no picture of its own of where the task stands, so a wake-up can be early, late or
    doubled, but not lost.
    """

    def __init__(
        self,
        services: Services,
        handler: Handler,
        state: State,
        spec: Created,
        pools: Pools,
        launch: Launch,
    ) -> None:
        self.handler = handler
        self.state = state  # blank until the task's first commit
        self.spec = spec
        self.pools = pools
        self.launch = launch
        self.generation = 0
        self.join_line: Callable[[Actor], None] | None = None  # if its handler has a queue
        self.in_line = False  # for its queue's leave to try again
        self.permit = Permit(spec.priority)
        self.attempt: Attempt | None = None
        self.wakeup = Wakeup(services.host)
        self._services = services
        self._holder = services.store.holder
        self._sent: tuple[c.Command, State] | None = None  # it has one on its way at most
        self._reply: Outcome | None = None
        self._due: Timer | None = None
        self._backoff: Timer | None = None
        self._grace: Timer | None = None
        self._idle: Timer | None = None
        self._worked = self._allowed = 0.0  # of the grace of an attempt that unwinds
        self._leftovers: Leftovers | None = None

    def changed(self, state: State, records: Sequence[Record]) -> None:
        before, self.state = self.state, state
        if (attempt := self.attempt) is not None and state.seq:
            attempt.advance(state, records)
            works_on = attempt.is_current and before.phase is state.phase is RUNNING
            if works_on and before.waits_until == state.waits_until:  # so no deadline has moved
                return
        self.wakeup.set()

    @property
    def holds(self) -> bool:
        state = self.state
        return state.end is None and state.holder == self._holder == self._services.store.holder

    @property
    def is_fenced(self) -> bool:
        """Whether its board was taken for dead, and has gone on as another holder."""
        return self._holder != self._services.store.holder

    def begin(self) -> None:
        """Called with the commit that gave this board the task, ahead of the actor's first turn."""
        if (self.spec.timeout or math.inf) < SOON:  # most tasks end before a later one is set
            self._due = self._timer(None, self.state.due_at)
        if self.state.phase is QUEUED:
            self.may_start()  # in the order of commits: trio starts tasks in any order
        elif self.state.phase is RUNNING and self._services.host.in_order:
            self._start_attempt()  # on this host its starter still gets its reply first

    async def live(self) -> None:
        try:
            try:
                while self._sent or (self.holds and not self._done_for_now()):
                    if self._sent and self._reply is not None:
                        self._take_reply(*self._sent)
                    elif not self._sent and (command := self._next_command()):
                        self._submit(command)
                    else:
                        await self.wakeup.wait()
            except (BoardClosed, LogDamaged):
                raise
            except Exception as error:
                await self._fail_for(error)
        except Exception as error:
            telemetry.log(logging.ERROR, self.state, "is left as it is: %s", error)

    def leave(self) -> None:
        self._end_attempt()
        if self._due or self._backoff or self._idle:
            for timer in self._due, self._backoff, self._idle:
                self._services.deadlines.cancel(timer)
        if self.permit.held or self.permit.wanted:
            self._services.permits.release(self.permit)
        if self.launch.close is not None:
            self.launch.close()
            self.launch = Launch(self.launch.context)  # it leads back here, which makes a cycle

    def _done_for_now(self) -> bool:
        """At shutdown, a task with no handler running is left for the next holder."""
        return self._services.shutdown.begun and self.state.phase not in HANDLED

    def _next_command(self) -> c.Command | None:
        state, attempt = self.state, self.attempt
        if attempt is not None and (state.phase not in HANDLED or state.attempt != attempt.number):
            self._end_attempt()
            attempt = None
        if attempt is not None and attempt.outcome is not None:
            return attempt.outcome
        self._due = self._timer(self._due, state.due_at)
        if self._due is not None and self._due.passed:
            return c.Expire() if state.stop_by is None else c.Abandon()
        if state.phase is QUEUED:
            return c.Start(self._holder) if self.may_start() else None
        if state.phase is SUSPENDED:
            return None
        if attempt is None:
            if state.phase is STOPPING and not state.unwinds:
                return c.Stop(state.attempt)
            attempt = self._start_attempt()
        return c.Expire() if self._has_hung(attempt) else self._supervise(attempt)

    def _has_hung(self, attempt: Attempt) -> bool:
        """Whether the handler has worked for all its default timeout, and recorded nothing."""
        state, deadlines = self.state, self._services.deadlines
        if state.spec.timeout is not None or state.spec.idle is None or state.stop_by is not None:
            return False
        if self._idle is None or self._idle.passed:  # not at every event, which would be dear
            now = deadlines.now()
            times = state.updated_at, attempt.woke_at, state.waits_until
            since = now if attempt.idle else max((at for at in times if at <= now), default=now)
            self._idle = deadlines.at(since + state.spec.idle, self.wakeup.set)
        return self._idle.passed

    def _timer(self, timer: Timer | None, at: float | None) -> Timer | None:
        if timer is not None and timer.at == at:
            return timer
        self._services.deadlines.cancel(timer)
        return None if at is None else self._services.deadlines.at(at, self.wakeup.set)

    def may_start(self) -> bool:
        """For a queued task: whether it has its permit. If not, it is woken when it does."""
        state, permit = self.state, self.permit
        self._backoff = self._timer(self._backoff, state.not_before or None)
        if self._backoff is not None and not self._backoff.passed:
            return False
        if self.join_line is not None and state.retrying and state.stop_by is None:
            if not self.in_line:
                self.in_line = True
                self.join_line(self)
            return False
        self.in_line = False
        if not (permit.held or permit.wanted):
            self._services.permits.take_or_queue(permit, self._pools_to_start(), self.wakeup.set)
        return not permit.wanted and self._services.store.leased

    def _pools_to_start(self) -> Pools:
        return self.pools + ((_group_of(self.state),) if self.state.resumes_in_groups else ())

    def try_again(self, moves: Callable[[float], Cursor]) -> Envelope | None:
        """Its queue has room in its rate. Returns the start to send, if it gets a permit."""
        if self._sent or not self._services.permits.try_take(self.permit, self._pools_to_start()):
            return None
        start, self.in_line = c.Start(self._holder), False
        self._sent, self._reply = (start, self.state), None
        return Envelope(self.state.id, start, "board", self._replied, self._holder, moves)

    def _supervise(self, attempt: Attempt) -> c.Command | None:
        state, shutdown = self.state, self._services.shutdown
        if state.phase is STOPPING and state.unwinds:
            if self._grace_is_spent(attempt):
                return c.Abandon()
        elif state.phase is STOPPING and attempt.stop_reason is None:
            attempt.ask_to_stop("stop", interrupt=self.handler.config.on_cancel != "notify")
        if shutdown.begun:
            if not attempt.interrupted and (
                (attempt.only_waits and attempt.stop_reason is None) or shutdown.interrupting
            ):
                attempt.ask_to_stop(attempt.stop_reason or "shutdown", interrupt=True)
            if shutdown.abandoning:
                return c.Interrupt(attempt.number, "shutdown")
        attempt.catch_up()
        attempt.wake()
        return None

    def _grace_is_spent(self, attempt: Attempt) -> bool:
        """The grace of a handler that unwinds runs only while it works."""
        grace = self.state.spec.grace if self.state.grace is None else self.state.grace
        deadlines, timer = self._services.deadlines, self._grace
        if timer is not None and timer.passed:
            return True
        now = deadlines.now()
        if timer is not None:
            self._worked = self._allowed - (timer.at - now)
        self._allowed = grace
        self._grace = self._timer(timer, None if attempt.idle else now + grace - self._worked)
        return False

    def _submit(self, command: c.Command) -> None:
        is_outcome = self.attempt and command is self.attempt.outcome
        by = "handler" if is_outcome and type(command) is not c.Interrupt else "board"
        self._sent, self._reply = (command, self.state), None
        self._services.router.submit(
            Envelope(self.state.id, command, by, self._replied, self._holder)
        )

    def _replied(self, outcome: Outcome) -> None:
        self._reply = outcome
        self.wakeup.set()

    def _take_reply(self, command: c.Command, before: State) -> None:
        reply, self._sent, self._reply = self._reply, None, None
        if isinstance(reply, LostRace):  # for its queue's cursor, so it goes back in line
            if self.state.phase is QUEUED:
                self._services.permits.release(self.permit)
        elif isinstance(reply, Exception):
            raise reply
        if isinstance(reply, Decision) and self.state is before:  # to send it again would spin
            raise RuntimeError(f"{type(command).__name__} in {before.phase}: {reply.row.then}")

    async def _send(self, command: c.Command) -> None:
        before = self.state
        self._submit(command)
        while self._reply is None:
            await self.wakeup.wait()
        self._take_reply(command, before)

    def _attempt_changed(self, attempt: Attempt) -> None:
        """An outcome goes to the router at once, which saves the actor a turn."""
        if attempt is self.attempt and attempt.outcome and self._sent is None and self.holds:
            self._submit(attempt.outcome)
        else:
            self.wakeup.set()

    async def _fail_for(self, error: Exception) -> None:
        """A fault in the machinery ends this task, and touches no other."""
        telemetry.log(logging.ERROR, self.state, "met a fault in Callboard.", error=error)
        why = stated_error("internal", f"Callboard failed while running this task: {error!a}")
        self._end_attempt()
        while self.holds:
            # Only an attempt can fail, so a task that has none is brought to one.
            if self.state.phase is QUEUED:
                await self._send(c.Start(self._holder))
            elif self.state.phase is SUSPENDED:
                await self._send(c.Cancel(0))
            else:
                await self._send(c.Fail(self.state.attempt, why))

    def _start_attempt(self) -> Attempt:
        launch, handler = self.launch, self.handler
        if self.state.attempt > self.state.round.attempt + 1:
            telemetry.log(logging.INFO, self.state, "begins attempt %d.", self.state.attempt)
        services, state = self._services, self.state
        attempt = self.attempt = Attempt(
            services=services,
            host=services.host,
            limits=services.limits,
            state=state,
            number=state.attempt,
            threaded=handler.threaded,
            prepared=launch.state,
            leftovers=self._leftovers,
            _holder=state.holder,
            _permit=self.permit,
            _pools=self.pools,
            _wake_actor=self._attempt_changed,
        )
        attempt.start(launch.body or handler.body, handler, launch.context.copy())
        return attempt

    def _end_attempt(self) -> None:
        attempt, self.attempt = self.attempt, None
        if attempt is not None:
            self.permit, self._leftovers = Permit(self.permit.priority), attempt.leftovers
            self._grace, self._worked = self._grace and self._timer(self._grace, None), 0.0
            if self.state.round.attempt >= attempt.number:
                self._leftovers = None
            attempt.end("shutdown" if self.state.live and not self.holds else "stop")


def _group_of(state: State) -> Pool:
    """A suspect resumes in a group of at most a quarter of those that shared its last crash."""
    group = 1 << max(state.suspects // 4, 1).bit_length() - 1
    return Pool(SUSPECTS, _WHOLE, max(_WHOLE // group, 1))
