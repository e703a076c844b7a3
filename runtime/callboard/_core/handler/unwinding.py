"""In which of a handler's calls its task's cancel is raised, under `on_cancel="unwind"`."""

import weakref
from typing import Any

from callboard_statemachine.state import State

from ..errors import TaskCancelled, held_by


class Unwinding:
    """Each branch meets the cancel once. One that begins after it was raised is cleaning up."""

    def __init__(self) -> None:
        self.begun = False
        self.raised = False
        self._unaware = weakref.WeakSet[Any]()

    def note(self, branch: object) -> None:
        if not self.raised:
            self._unaware.add(branch)

    def met(self, branch: object) -> None:
        self.raised = True
        self._unaware.discard(branch)

    def reaches(
        self, call: str, branch: object, handling: BaseException | None, runs: bool, state: State
    ) -> bool:
        """For a call that has no outcome, once the task is stopping."""
        kind, _, name = call.partition(":")
        if kind == "question":  # the cancel has closed it
            return True
        if handling is not None and any(isinstance(e, TaskCancelled) for e in held_by(handling)):
            self._unaware.discard(branch)
            return False
        if kind == "step" and (handling is not None or runs or state.tries_of(name).under_way):
            return False  # it is likely a refund, or may have had its effect
        return not self.raised or branch in self._unaware
