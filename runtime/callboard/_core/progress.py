"""Status messages, thinned out so that a tight loop cannot bloat the log."""

from __future__ import annotations

from typing import TYPE_CHECKING

from callboard_statemachine.commands import SetStatus
from callboard_statemachine.events import StatusSet

if TYPE_CHECKING:
    from .attempt import Attempt

BURST = 20
SHORTEST_GAP = 0.25
GAP_PER_AGE = 1 / 1000  # so a week of unbroken chatter makes under 10,000 events


class Progress:
    """The first messages are committed one by one. After that, only the newest of each gap is."""

    def __init__(self) -> None:
        self._burst = BURST
        self._next_at = 0.0
        self._held: StatusSet | None = None

    async def say(self, attempt: Attempt, said: StatusSet) -> None:
        attempt.check_current()
        # Messages never use up the events that the task needs for its work.
        if attempt.state.seq < attempt.engine.limits.events_per_task // 2:
            was_held, self._held = self._held, said
            self._burst -= 1
            if self._burst >= 0 or attempt.engine.now() >= self._next_at:
                await attempt.send(self._release(attempt, said))
                return
            if was_held is None:
                attempt.actor.bell.ring()
        await attempt.engine.host.checkpoint()

    def drop(self) -> None:
        """Forget the held message, since a question is about to replace it."""
        self._held = None

    def due(self, attempt: Attempt) -> SetStatus | None:
        """For the actor: the held message, once its gap has passed."""
        if self._held is not None and attempt.actor.alarms.passed(self._next_at):
            return SetStatus(attempt.number, self._held)
        return None

    def committed(self, attempt: Attempt, said: StatusSet) -> None:
        """For the actor. Until now the message stayed due, in case the log failed."""
        newer = None if self._held is said else self._held
        self._release(attempt, said)
        self._held = newer

    def _release(self, attempt: Attempt, said: StatusSet) -> SetStatus:
        now = attempt.engine.now()
        age = now - attempt.state.created_at
        self._held, self._next_at = None, now + max(SHORTEST_GAP, age * GAP_PER_AGE)
        return SetStatus(attempt.number, said)
