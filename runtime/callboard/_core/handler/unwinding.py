"""In which of a handler's calls its task's cancel is raised, under `on_cancel="unwind"`."""

import weakref
from typing import Any

from callboard_statemachine.calls import CallId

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
        self, call: CallId, branch: object, handling: BaseException | None, begun: bool
    ) -> bool:
        """For a call that has no outcome, once the task is stopping."""
        if call.kind in (
            "question",
            "child",
        ):  # the cancel has closed the one, and reaches the other
            return call.kind == "question"
        if handling is not None and any(isinstance(e, TaskCancelled) for e in held_by(handling)):
            self._unaware.discard(branch)
            return False
        if call.kind == "step" and (handling is not None or begun or call.inside):
            return False  # it is likely a refund, or its step may have had an effect
        return not self.raised or branch in self._unaware
