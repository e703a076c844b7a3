"""One actor's deadlines. They are stored as wall-clock times, and that clock can jump."""

import math
from collections.abc import Callable

import trio

from .hosts import Bell
from .timers import Timer, Timers

JITTER = 0.0001  # the two clocks are never read in the same instant


class Alarms:
    """A deadline has passed once the wall clock or the monotonic clock says so.

    So setting the wall clock back delays nothing, and time that the machine spent asleep counts.
    """

    __slots__ = ("_armed", "_now", "_timer", "_timers", "next")

    def __init__(self, now: Callable[[], float], timers: Timers) -> None:
        self._now = now
        self._timers = timers
        self._timer: Timer | None = None
        self._armed: dict[float, float] = {}
        self.next = math.inf  # on trio's clock: the nearest deadline asked about, and not passed

    def passed(self, deadline: float | None) -> bool:
        if deadline is None:
            return False
        monotonic = trio.current_time()
        due = self._armed.get(deadline, math.inf)
        if (by_wall := monotonic + (deadline - self._now())) < due - JITTER:
            due = self._armed[deadline] = by_wall
        if due <= monotonic:
            return True
        self.next = min(self.next, due)
        return False

    def wind(self, bell: Bell) -> None:
        """Have `bell` ring at `next`, unless it is set to ring sooner."""
        timer = self._timer
        if self.next < (math.inf if timer is None or timer.bell is None else timer.at):
            self.stop()
            self._timer = self._timers.ring_at(self.next, bell)

    def stop(self) -> None:
        if self._timer is not None:
            self._timers.cancel(self._timer)
