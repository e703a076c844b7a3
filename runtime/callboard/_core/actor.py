"""The actor: the one trio task that takes a live task from admission to its end."""

from __future__ import annotations

import contextlib
import logging
import math
from typing import TYPE_CHECKING

import trio

from callboard_statemachine import commands as c
from callboard_statemachine.effects import stated_error
from callboard_statemachine.events import Created
from callboard_statemachine.state import HANDLED, Phase, State
from callboard_statemachine.table import Decision
from callboard_storage.errors import LogDamaged, LogError

from . import telemetry
from .alarms import Alarms
from .attempt import Attempt
from .errors import BoardClosed
from .hosts import Bell
from .places import Gates, Ticket
from .router import RETRY_AFTER

if TYPE_CHECKING:
    from .engine import Engine
    from .handlers import Handler, Launch

# After a crash, the tasks that were working resume one at a time. The first time, each has the
# stage to itself for this long; the second time, until it makes progress.
FIRST_PROBATION = 1.0
_PROBATION = ("probation", 1)


class Actor:
    """Looks at the committed state whenever it is woken, and does the one thing that is due.

    It keeps no picture of its own of where the task stands, so a wake-up can be early, late or
    doubled, but not lost.
    """

    def __init__(
        self, engine: Engine, handler: Handler, state: State, spec: Created, launch: Launch | None
    ) -> None:
        self.engine = engine
        self.handler = handler
        self.state = state
        self.owner = spec.owner  # `state` is blank until the task's first commit
        parent = self._parent = engine.actors.get(spec.parent or "")  # kept until the first commit
        self.generation: int = parent.generation + 1 if parent else int(spec.parent is not None)
        self.gates = engine.gates(handler, self.generation)
        self.launch = launch
        self.bell = Bell(engine.host)
        self.alarms = Alarms(engine.now, engine.timers)
        self.ticket = Ticket()
        self.attempt: Attempt | None = None
        self._probation_ends: float | None = None
        self._spawned = False
        engine.router.observe(state, self._changed)

    def _changed(self, state: State) -> None:
        self.state = state
        self.bell.ring()
        self.spawn()

    def spawn(self) -> None:
        if not self._spawned:
            self._spawned = True
            parent, self._parent = self._parent, None
            if parent is not None and parent.state.cancelling:
                # It was cancelled during our commit, and may be pruned before the patrol looks.
                with contextlib.suppress(BoardClosed):
                    self.engine.router.submit(self.state.id, c.Cancel(), "parent")
            if self.state.phase is Phase.QUEUED:
                self._admitted()  # now, in the order of commits: trio starts tasks in any order
            self.engine.host.spawn_on_trio(self._live)

    def stillborn(self) -> None:
        """The task was not created after all."""
        if not self._spawned:
            self._leave()

    async def _live(self) -> None:
        try:
            try:
                while self.state.live and not self._done_for_now():
                    self.alarms.next = math.inf
                    if command := self._next_command():
                        await self._send(command)
                    else:
                        self.alarms.wind(self.bell)
                        await self.bell.wait()
            except (BoardClosed, LogDamaged):
                raise
            except Exception as error:
                await self._fail_for(error)
        except Exception as error:
            telemetry.log(logging.ERROR, self.state, "is left as it is: %s", error)
        finally:
            self._leave()

    def _done_for_now(self) -> bool:
        """At shutdown, a task with no handler running is left for the next holder."""
        return self.engine.shutdown is not None and self.state.phase not in HANDLED

    def _next_command(self) -> c.Command | None:
        state, attempt = self.state, self.attempt
        if attempt is not None and (state.phase not in HANDLED or state.attempt != attempt.number):
            self._end_attempt()
            attempt = None
        if attempt is not None and attempt.outcome is not None:
            return attempt.outcome
        if self.alarms.passed(state.due_at):
            return c.Abandon() if state.phase is Phase.STOPPING else c.Expire()
        if state.phase is Phase.QUEUED:
            return c.Start(self.engine.holder) if self._admitted() else None
        if state.phase is Phase.SUSPENDED:
            return None
        if attempt is None:
            if state.phase is Phase.STOPPING:
                return c.Stop(state.attempt)
            attempt = self._start_attempt()
        return self._supervise(attempt)

    def _supervise(self, attempt: Attempt) -> c.Command | None:
        state, shutdown = self.state, self.engine.shutdown
        if state.phase is Phase.STOPPING and attempt.told is None:
            attempt.tell("stop", interrupt=self.handler.config.on_cancel == "interrupt")
        if shutdown is not None:
            if not attempt.interrupted and (
                (attempt.only_waits and attempt.told is None)
                or self.alarms.passed(shutdown.interrupt_at)
            ):
                attempt.tell(attempt.told or "shutdown", interrupt=True)
            if self.alarms.passed(shutdown.abandon_at):
                return c.Interrupt(attempt.number, "shutdown")
        self._review_suspicion(attempt)
        attempt.wake()
        if late := [key for key in state.open if self.alarms.passed(state.questions[key].deadline)]:
            return c.Withdraw(attempt.number, tuple(late), "timeout")
        return attempt.progress.due(attempt)

    def _review_suspicion(self, attempt: Attempt) -> None:
        if attempt.back_at_a_wait and attempt.only_waits:
            attempt.back_at_a_wait = False
            self.engine.router.submit(self.state.id, c.CatchUp(attempt.number), "handler")
        if _PROBATION in self.ticket.held and (
            not self.state.crashes or self.alarms.passed(self._probation_ends)
        ):
            self.engine.places.give_back(self.ticket, _PROBATION)

    async def _send(self, command: c.Command) -> None:
        """Send a command once. If the log fails, it is still due afterwards and is sent again."""
        replies: list[Decision | Exception] = []

        def reply(outcome: Decision | Exception) -> None:
            replies.append(outcome)
            self.bell.ring()

        is_outcome = self.attempt and command is self.attempt.outcome
        by = "handler" if is_outcome and type(command) is not c.Interrupt else "board"
        before = self.state
        self.engine.router.submit(before.id, command, by, reply)
        while not replies:
            await self.bell.wait()
        match replies[0]:
            case LogError() as error if not isinstance(error, LogDamaged):
                shutdown = self.engine.shutdown
                if shutdown is not None and self.alarms.passed(shutdown.abandon_at):
                    raise BoardClosed(str(error))
                await trio.sleep(RETRY_AFTER)
            case Exception() as error:
                raise error
            case Decision(row=row) if self.state is before:  # to send it again would be to spin
                raise RuntimeError(f"{type(command).__name__} in {before.phase}: {row.then}")
            case _ if isinstance(command, c.SetStatus) and self.attempt is not None:
                self.attempt.progress.committed(self.attempt, command.said)

    async def _fail_for(self, error: Exception) -> None:
        """A fault in the machinery ends this task, and touches no other."""
        telemetry.log(logging.ERROR, self.state, "met a fault in Callboard.", error=error)
        why = stated_error("internal", f"Callboard failed while running this task: {error!a}")
        self._end_attempt()
        while self.state.live:
            # Only an attempt can fail, so a task that has none is brought to one.
            if self.state.phase is Phase.QUEUED:
                await self._send(c.Start(self.engine.holder))
            elif self.state.phase is Phase.SUSPENDED:
                await self._send(c.Cancel())
            else:
                await self._send(c.Fail(self.state.attempt, why))

    # The handler

    def _start_attempt(self) -> Attempt:
        launch = self.launch
        self.seize_place()
        first_time = self.state.crashes == 1
        self._probation_ends = self.engine.now() + FIRST_PROBATION if first_time else None
        if self.state.attempt > 1:
            telemetry.log(logging.INFO, self.state, "begins attempt %d.", self.state.attempt)
        self.attempt = Attempt(self)
        body = launch.body if launch and launch.body else self.handler.body
        self.attempt.start(body, (launch.context if launch else self.engine.context).copy())
        return self.attempt

    def _end_attempt(self) -> None:
        attempt, self.attempt = self.attempt, None
        if attempt is None:
            return
        attempt.over = True
        if attempt.outcome is None:
            telemetry.log(logging.INFO, self.state, "has moved on while its handler still runs.")
            self.engine.log.holder.retain()  # no one may run it again while it lasts
            self.engine.places.leave_queue(self.ticket)
            attempt.kept, self.ticket = self.ticket, Ticket()
            attempt.tell(attempt.told or "stop", interrupt=True)
        else:
            attempt.wake()

    def handler_stopped(self, attempt: Attempt) -> None:
        if attempt.kept is not None:
            self.engine.log.holder.release()
        self.engine.places.release(attempt.kept or self.ticket)
        self.bell.ring()

    def _leave(self) -> None:
        self._end_attempt()
        self.alarms.stop()
        self.engine.places.release(self.ticket)
        self.engine.router.forget(self.state.id, self._changed)
        self.engine.actor_left(self)
        if self.launch is not None and self.launch.close is not None:
            self.launch.close()
        self.launch = None  # it leads back here, and would leave a cycle for the collector

    # Its place

    def _missing_gates(self) -> Gates:
        return tuple(gate for gate in self.gates if gate not in self.ticket.held)

    def _admitted(self) -> bool:
        if self.ticket.held or self.ticket.wanted:
            return not self.ticket.wanted
        if self.state.not_before and not self.alarms.passed(self.state.not_before):
            return False
        return self._take_or_queue(self.gates + ((_PROBATION,) if self.state.crashes else ()))

    def _take_or_queue(self, gates: Gates) -> bool:
        if self.engine.places.try_take(self.ticket, gates):
            return True
        self.engine.places.queue(self.ticket, gates, self.bell.ring)
        return False

    def give_up_place(self) -> None:
        """A handler that waits holds no place. It is still a thread or a suspect, though."""
        thread = self.gates[-1:] if self.handler.threaded else ()
        self.engine.places.release(self.ticket, keep=(*thread, _PROBATION))
        if self.engine.shutdown is not None:
            self.bell.ring()

    def ask_for_place(self) -> bool:
        return not self.ticket.wanted and self._take_or_queue(self._missing_gates())

    def seize_place(self) -> None:
        if self.ticket.held != self.gates:
            self.engine.places.leave_queue(self.ticket)
            self.engine.places.take(self.ticket, self._missing_gates())
