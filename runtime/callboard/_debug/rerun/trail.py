"""A handler's real calls and context, noting each step and wait that it comes to."""

import contextvars
from collections.abc import Callable
from datetime import datetime
from typing import Any

import attrs

from callboard_statemachine.calls import CallId
from callboard_statemachine.state import CENTURY

from ..._checks import wake_time
from ..._config import Duration
from ..._engine.attempt import Attempt
from ..._handler.context import TaskContext
from ..._handler.journal.calls import Call, Calls
from ..timeline import call_text
from .marks import Mark, first_spelling
from .script import Take


@attrs.frozen(eq=False)
class Visit:
    call: CallId
    mark: Mark | None  # None if it is not on record
    after: "Visit | None" = attrs.field(repr=False)  # the last one in the same line of execution

    def __str__(self) -> str:
        return call_text(self.call)


# Concurrent branches of a handler may interleave differently each time, so order is kept by branch.
_previous: contextvars.ContextVar[Visit | None] = contextvars.ContextVar("visit", default=None)


@attrs.define
class Trail:
    call: Take
    run_steps: bool = False
    on_visit: Callable[[Visit], None] = lambda visit: None
    visits: dict[CallId, Visit] = attrs.Factory(dict)
    held: list[Visit] = attrs.Factory(list)  # steps that would have run
    closed: bool = False  # the handler is being cut off, and what it does now says nothing

    def missed(self) -> list[Mark]:
        """What is on record and has not been reached, earliest first."""
        marks = (mark for place, mark in self.call.expected.items() if place not in self.visits)
        return sorted(marks, key=lambda mark: mark.began_at)

    def unrecorded(self) -> list[Visit]:
        return [visit for visit in self.visits.values() if visit.mark is None]

    def has_answer_by_now(self, key: str) -> bool:
        asked = first_spelling(CallId("question", (key,)), self.visits) in self.visits
        return asked or key in self.call.answered

    def visit(self, call: CallId, threaded: bool) -> None:
        visit = self.coming_to(call, threaded)
        # Before format 3, most starts of tasks and waits for them were not on record.
        untold = visit.mark is None and call.kind in ("child", "task")
        if not (self.closed or untold or visit.call in self.visits):
            self.visits[visit.call] = visit
            _previous.set(visit)
            self.on_visit(visit)

    def coming_to(self, call: CallId, threaded: bool) -> Visit:
        """The visit that the calling code would make."""
        call = first_spelling(first_spelling(call, self.visits), self.call.known)
        # Each call of a sync handler gets a context of its own.
        after = next(reversed(self.visits.values()), None) if threaded else _previous.get()
        return Visit(call, self.call.known.get(call), after)


class TrailedCalls(Calls):
    def __init__(self, attempt: Attempt, trail: Trail) -> None:
        super().__init__(attempt)
        self._trail = trail

    def come_to(self, call: CallId) -> None:
        self._trail.visit(call, self.attempt.threaded)
        super().come_to(call)

    async def may_run(self, step: Call) -> bool:
        """A step with no outcome on record waits in place of running."""
        attempt, trail = self.attempt, self._trail
        if trail.run_steps:
            return True
        if not trail.closed:
            trail.held.append(trail.visits[step.id])
        await step.pause(attempt.services.deadlines.now() + CENTURY)
        if step.open:
            await attempt.raise_stop()
        return False

    def giving_up(self) -> Call | None:
        """A call that the handler gave up on record, and has yet to give up again."""
        return next((call for call in self.under_way.values() if call.time_to_give_up), None)


class TrailedContext(TaskContext):
    def __init__(self, attempt: Attempt, trail: Trail) -> None:
        super().__init__(attempt)
        self._trail = trail

    @property
    def answers(self) -> dict[str, Any]:
        # The log holds this attempt's answers from the start, ahead of its questions.
        trail, answers = self._trail, super().answers
        logged = self._attempt.state.in_round
        return {k: answers[k] for k in answers if trail.has_answer_by_now(logged(k))}

    @property
    def is_cancelled(self) -> bool:
        # Likewise a cancel that unwinds.
        call = self._trail.call
        if call.unwinds and call.stop is not None:
            return all(mark.began_at > call.stop.at for mark in self._trail.missed())
        return super().is_cancelled

    async def sleep(self, name: str, duration: Duration | datetime) -> None:
        # A recorded sleep has its deadline already, and a new one is not worth waiting for.
        scope, until = self._scope, wake_time(duration, self.now().timestamp())
        is_new = CallId("sleep", (*scope.path, name)) not in self._trail.call.known
        await super().sleep(name, duration if self._trail.call.live else 0)
        if is_new:
            scope.saw(until)
