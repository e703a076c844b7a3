"""The real task context, noting each step and wait that the handler comes to."""

import contextvars
from collections.abc import Callable
from typing import Any

import attrs

from callboard_statemachine.events import Json
from callboard_statemachine.state import CENTURY

from ..._core.config import Duration, seconds
from ..._core.execution.attempt import Attempt
from ..._core.handler import calls
from ..._core.handler.context import TaskContext
from ..._core.handler.questions import PendingInput
from ..._core.handler.steps import Policy, Runner, Step
from ..._core.values import to_name
from .marks import Mark, Place, place_of, question_place
from .script import Call


@attrs.frozen(eq=False)
class Visit:
    kind: str
    name: str
    mark: Mark | None  # None if it is not on record
    after: "Visit | None" = attrs.field(repr=False)  # the last one in the same line of execution

    def __str__(self) -> str:
        return f"the {self.kind} {self.name!r}"


# Concurrent branches of a handler may interleave differently each time, so order is kept by branch.
_previous: contextvars.ContextVar[Visit | None] = contextvars.ContextVar("visit", default=None)


@attrs.define
class Trail:
    call: Call
    run_steps: bool
    on_visit: Callable[[Visit], None]
    visits: dict[Place, Visit] = attrs.Factory(dict)
    held: list[Visit] = attrs.Factory(list)  # steps that would have run
    closed: bool = False  # the handler is being cut off, and what it does now says nothing

    def missed(self) -> list[Mark]:
        """What is on record and has not been reached, earliest first."""
        marks = (mark for place, mark in self.call.expected.items() if place not in self.visits)
        return sorted(marks, key=lambda mark: mark.began_at)

    def unrecorded(self) -> list[Visit]:
        return [visit for visit in self.visits.values() if visit.mark is None]

    def visit(self, place: Place, threaded: bool) -> None:
        mark = self.call.known.get(place)
        # A wait for a task that has nothing to race against is never on record.
        if self.closed or place in self.visits or (mark is None and place[0] == "task"):
            return
        # Each call of a sync handler gets a context of its own.
        after = next(reversed(self.visits.values()), None) if threaded else _previous.get()
        self.visits[place] = visit = Visit(*place, mark, after)
        _previous.set(visit)
        self.on_visit(visit)


class TrailedCalls(calls.Calls):
    def __init__(self, attempt: Attempt, trail: Trail) -> None:
        super().__init__(attempt)
        self.trail = trail

    def make(self, *names: str, **options: bool) -> calls.Call:
        if (place := place_of(names[0]))[0] != "question":  # which is noted when it is opened
            self.trail.visit(place, self.attempt.threaded)
        return super().make(*names, **options)

    def giving_up(self) -> calls.Call | None:
        """A call that the handler gave up on record, and has yet to give up again."""
        return next((call for call in self.under_way.values() if call.awaits_giving_up), None)


class _HeldStep(Step):
    """Has whatever outcome is on record. With none, it waits in place of running."""

    async def _may_begin(self, call: calls.Call) -> bool:
        assert isinstance(call.calls, TrailedCalls)
        attempt, trail = self._attempt, call.calls.trail
        if await super()._may_begin(call):
            if not trail.closed:
                trail.held.append(trail.visits["step", self.name])
            await call.pause(attempt.services.deadlines.now() + CENTURY)
            if call.open:
                await attempt.raise_stop()
        return False


class TrailedContext(TaskContext):
    def __init__(self, attempt: Attempt, trail: Trail) -> None:
        super().__init__(attempt)
        self._trail = trail

    @property
    def answers(self) -> dict[str, Any]:
        # The log holds this attempt's answers from the start, ahead of its questions.
        trail = self._trail
        return {
            key: response
            for key, response in super().answers.items()
            if key in trail.call.answered or question_place(key, trail.visits) in trail.visits
        }

    @property
    def is_cancelled(self) -> bool:
        # Likewise a cancel that unwinds.
        call = self._trail.call
        if call.unwinds and call.stop is not None:
            return all(mark.began_at > call.stop.at for mark in self._trail.missed())
        return super().is_cancelled

    def _pending(self, requests: dict[str, Json], *options: Any) -> PendingInput:
        for key in requests:
            self._trail.visit(question_place(key, self._trail.visits), self._attempt.threaded)
        return super()._pending(requests, *options)

    async def sleep(self, name: str, duration: Duration) -> None:
        # A recorded sleep has its deadline already, and a new one is not worth waiting for.
        await super().sleep(name, min(seconds(duration), 0))

    async def _step(
        self,
        name: str,
        fn: Callable[..., Any],
        args: tuple[Any, ...],
        options: Any,
        runner: Runner | None = None,
    ) -> Any:
        if self._trail.run_steps or self._attempt.fault or not self._attempt.counts:  # it refuses
            return await super()._step(name, fn, args, options, runner)
        self._use("step name", to_name(name, "A step's name", self._attempt.limits))
        policy = Policy.of(*options)
        return await _HeldStep(self._calls, name, fn, args, policy, self._flush, runner).run()
