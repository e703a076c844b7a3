"""Status messages, thinned out so that a tight loop cannot bloat the log."""

from callboard_statemachine.events import StatusSet

from .._engine.attempt import Attempt
from .._engine.loops.deadlines import Timer
from .journal.calls import Scope

BURST = 20
SHORTEST_GAP = 0.25
GAP_PER_AGE = 1 / 1000  # so a week of unbroken chatter makes under 10,000 events


class StatusMessages:
    """The first messages are committed one by one. After that, only the newest of each gap is."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._burst = BURST
        self._next_at = 0.0
        self._held: StatusSet | None = None
        self._timer: Timer | None = None

    async def say(self, said: StatusSet, scope: Scope) -> None:
        attempt, deadlines = self._attempt, self._attempt.services.deadlines
        attempt.check_current()
        # Messages never use up the events that the task needs for its work.
        has_room = attempt.state.seq - attempt.state.unasked < attempt.limits.events_per_task // 2
        if has_room and not scope.replay.behind:  # or readers would see it go back
            self._burst -= 1
            if self._burst >= 0 or deadlines.now() >= self._next_at:
                with scope.replay.at_store(always=True):
                    await attempt.commit(self._release(said))
                return
            self._held = said
            self._timer = self._timer or deadlines.at(self._next_at, self._send_held)
        await attempt.host.checkpoint()

    def drop(self) -> None:
        """Forget the held message, since something is about to replace it."""
        self._attempt.services.deadlines.cancel(self._timer)
        self._held = self._timer = None

    def _send_held(self) -> None:
        if self._held is not None and self._attempt.is_current:
            self._attempt.record(self._release(self._held), by="board")

    def _release(self, said: StatusSet) -> StatusSet:
        attempt, now = self._attempt, self._attempt.services.deadlines.now()
        self.drop()
        self._next_at = now + max(SHORTEST_GAP, (now - attempt.state.created_at) * GAP_PER_AGE)
        return said
