"""The real task context, noting each step, question and sleep that the handler comes to."""

import contextvars
from collections.abc import Callable
from typing import Any

import attrs

from callboard_statemachine.events import Json

from ..._core.config import Duration, seconds
from ..._core.execution.attempt import Attempt
from ..._core.handler.context import TaskContext
from ..._core.handler.questions import PendingInput
from .script import Call, Kind, Mark, Place


@attrs.frozen(eq=False)
class Visit:
    kind: Kind
    name: str
    mark: Mark | None  # None if it is not on record
    after: "Visit | None" = attrs.field(repr=False)  # the last one in the same line of execution
    held: bool = False  # a step that was not run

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
    closed: bool = False  # the handler is being unwound, and what it does now says nothing

    def missed(self) -> list[Mark]:
        """What is on record and has not been reached, earliest first."""
        marks = (mark for place, mark in self.call.expected.items() if place not in self.visits)
        return sorted(marks, key=lambda mark: mark.began_at)

    def unrecorded(self) -> list[Visit]:
        return [visit for visit in self.visits.values() if visit.mark is None]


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
            if key in trail.call.answered or ("question", key) in trail.visits
        }

    def _pending(self, requests: dict[str, Json], *options: Any) -> PendingInput:
        for key in requests:
            self._visit("question", key)
        return super()._pending(requests, *options)

    async def sleep(self, name: str, duration: Duration) -> None:
        self._visit("sleep", name)
        # A recorded sleep has its deadline already, and a new one is not worth waiting for.
        await super().sleep(name, min(seconds(duration), 0))

    async def _step(self, name: str, fn: Callable[..., Any], *options: Any) -> Any:
        state = self._attempt.state
        in_doubt = options[1][0] and name in state.steps  # it raises, and does not run
        on_record = f"step:{name}" in state.ended or f"step:{name}" in state.cut_short
        held = not (on_record or in_doubt or self._trail.run_steps)
        self._visit("step", name, held)
        if held:
            await self._attempt.park(self._attempt.raise_stop())
        return await super()._step(name, fn, *options)

    def _visit(self, kind: Kind, name: str, held: bool = False) -> None:
        trail = self._trail
        if trail.closed or (kind, name) in trail.visits:
            return
        after = _previous.get()
        if self._attempt.threaded:  # each of its calls gets a context of its own
            after = next(reversed(trail.visits.values()), None)
        visit = Visit(kind, name, trail.call.known.get((kind, name)), after, held)
        trail.visits[kind, name] = visit
        _previous.set(visit)
        trail.on_visit(visit)
