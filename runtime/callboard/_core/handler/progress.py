"""Status messages, thinned out so that a tight loop cannot bloat the log."""

from callboard_statemachine.commands import SetStatus
from callboard_statemachine.events import StatusSet

from ..execution.attempt import Attempt
from ..loops.deadlines import Timer

BURST = 20
SHORTEST_GAP = 0.25
GAP_PER_AGE = 1 / 1000  # so a week of unbroken chatter makes under 10,000 events


class Progress:
    """The first messages are committed one by one. After that, only the newest of each gap is."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._burst = BURST
        self._next_at = 0.0
        self._held: StatusSet | None = None
        self._timer: Timer | None = None

    async def say(self, said: StatusSet) -> None:
        attempt, deadlines = self._attempt, self._attempt.services.deadlines
        attempt.check_current()
        # Messages never use up the events that the task needs for its work.
        if attempt.state.seq - attempt.state.unasked < attempt.limits.events_per_task // 2:
            self._burst -= 1
            if self._burst >= 0 or deadlines.now() >= self._next_at:
                await attempt.send(self._release(said))
                return
            self._held = said
            self._timer = self._timer or deadlines.at(self._next_at, self._send_held)
        await attempt.host.checkpoint()

    def drop(self) -> None:
        """Forget the held message, since something is about to replace it."""
        self._attempt.services.deadlines.cancel(self._timer)
        self._held = self._timer = None

    def _send_held(self) -> None:
        if self._held is not None and self._attempt.counts:
            self._attempt.submit(self._release(self._held), by="board")

    def _release(self, said: StatusSet) -> SetStatus:
        attempt, now = self._attempt, self._attempt.services.deadlines.now()
        self.drop()
        self._next_at = now + max(SHORTEST_GAP, (now - attempt.state.created_at) * GAP_PER_AGE)
        return SetStatus(attempt.number, said)
