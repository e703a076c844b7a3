"""Raising a task's cancel in its handler's calls, under `on_cancel="unwind"`."""

import weakref
from collections.abc import Iterable
from typing import Any, Protocol

from callboard_statemachine import commands as c
from callboard_statemachine.calls import CallId

from ..._engine.attempt import Attempt
from ..._errors import TaskCancelled, held_by
from .choices import Place
from .replay import Replay


class UnderWay(Protocol):
    """A call, as far as a cancel concerns it."""

    id: CallId
    branch: Any
    place: Place
    done: bool
    cancel_due: bool

    @property
    def works(self) -> bool: ...


class Unwinding:
    """Each branch meets the cancel once. One that begins after it was raised is cleaning up."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._unaware = weakref.WeakSet[Any]()  # branches that have yet to meet it
        self._due: list[tuple[UnderWay, Replay]] = []
        self.begun = False
        self.raised = False

    def note(self, branch: object) -> None:
        if not self.raised:
            self._unaware.add(branch)

    def met(self, branch: object) -> None:
        self.raised = True
        self._unaware.discard(branch)

    def consider(self, call: UnderWay, replay: Replay, *, has_begun: bool) -> None:
        """For a call that has no outcome, once the task is stopping."""
        if self._reaches(call, has_begun):
            call.cancel_due = True
            self._due.append((call, replay))
            self.look()

    def _reaches(self, call: UnderWay, has_begun: bool) -> bool:
        kind, handling = call.id.kind, call.place.handling
        if kind == "question":  # the cancel has closed it
            return True
        if kind == "child":  # the cancel is passed on to that
            return False
        if handling is not None and any(isinstance(e, TaskCancelled) for e in held_by(handling)):
            self._unaware.discard(call.branch)
            return False
        if kind == "step" and (handling is not None or has_begun):
            return False  # it is likely a refund, or may have had its effect
        return not self.raised or call.branch in self._unaware

    def look(self) -> None:
        """Have `raise_if_idle` called, once the handler's branches have blocked."""
        if self._due:
            self._due[0][1].wake()

    def raise_if_idle(self, under_way: Iterable[UnderWay]) -> None:
        """Not while a step is at work: a task group would cut it short for its sibling's sake."""
        steps = (call for call in under_way if call.id.kind == "step")
        if self._due and not any(step.works and not step.cancel_due for step in steps):
            due, self._due = self._due, []
            if calls := tuple(call.id for call, _ in due if not call.done):
                self._attempt.submit(c.Unwind(self._attempt.number, calls))
