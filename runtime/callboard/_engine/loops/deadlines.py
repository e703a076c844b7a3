"""The one way to wait for a deadline. A board's timers share one of trio's, to save time."""

import heapq
import math
from collections.abc import Callable

import trio
from msgspec import Struct

from .hosts import Host, Wakeup

FEW = 32  # cancelled timers; fewer are not worth clearing out
A_TURN = 128  # timers that ring in one turn of the loop, so that a crowd does not hold it
JUMP = 0.5  # the clocks differ by less than this unless one has been set


class Timer(Struct):
    at: float  # on the wall clock
    fn: Callable[[], object] | None  # None once it has been called, or was cancelled
    passed: bool = False


class Deadlines:
    """A deadline has passed once the wall clock or the monotonic clock says so.

    So setting the wall clock back delays nothing, and time that the machine spent asleep counts.
    """

    def __init__(self, host: Host, now: Callable[[], float]) -> None:
        self.now = now
        self._wakeup = Wakeup(host)
        self._heap: list[tuple[float, int, Timer]] = []
        self._offset = now() - trio.current_time()
        self._made = 0
        self._cancelled = 0
        self._closed = False

    def at(self, moment: float, fn: Callable[[], object]) -> Timer:
        """Call `fn`, which must not raise, at a time on the wall clock; never before returning."""
        return self._add(moment - self.now(), Timer(moment, fn))

    def after(self, duration: float, fn: Callable[[], object]) -> Timer:
        """The same after a span of real time, whatever is done to the wall clock."""
        return self._add(duration, Timer(math.inf, fn))

    def soon(self, fn: Callable[[], object]) -> None:
        """Call `fn` behind all that is due, when the loop has time."""
        self.after(0, fn)

    def _add(self, left: float, timer: Timer) -> Timer:
        timer.passed = left <= 0
        self._made += 1
        heapq.heappush(self._heap, (trio.current_time() + left, self._made, timer))
        if self._heap[0][2] is timer:
            self._wakeup.set()
        return timer

    def cancel(self, timer: Timer | None) -> None:
        if timer is not None and timer.fn is not None:
            timer.fn = None
            self._cancelled += 1
            if self._cancelled > FEW + len(self._heap) // 2:
                self._rebuild(math.inf)

    @property
    def next(self) -> float:
        """The nearest deadline on the wall clock that has not passed."""
        return min((t.at for _, _, t in self._heap if t.fn and not t.passed), default=math.inf)

    def follow_clock(self, tolerance: float = JUMP) -> None:
        """Bring the timers forward if the wall clock has jumped ahead."""
        before, self._offset = self._offset, self.now() - trio.current_time()
        if self._offset - before > tolerance:
            self._rebuild(-self._offset)
            self._wakeup.set()

    def _rebuild(self, shift: float) -> None:
        self._heap = [(min(due, t.at + shift), n, t) for due, n, t in self._heap if t.fn]
        heapq.heapify(self._heap)
        self._cancelled = 0

    def close(self) -> None:
        self._closed = True
        self._wakeup.set()

    async def run(self) -> None:
        while not self._closed:
            for _ in range(A_TURN):
                if not self._heap or self._heap[0][0] > trio.current_time():
                    await self._wakeup.wait(self._heap[0][0] if self._heap else math.inf)
                    break
                timer = heapq.heappop(self._heap)[2]
                fn, timer.fn = timer.fn, None
                if fn is None:
                    self._cancelled -= 1
                else:
                    timer.passed = True
                    fn()
            else:
                await trio.lowlevel.checkpoint()
