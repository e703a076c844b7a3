"""One trio timer for all the actors of a board.

Nearly every task has a timeout, and nearly none reaches it. A cancel scope around each wait of an
actor would be a tenth of all that a short task costs.
"""

import heapq
import math

import trio
from msgspec import Struct

from .hosts import Bell, Host

FEW = 32  # cancelled timers; fewer are not worth clearing out


class Timer(Struct):
    at: float  # on trio's clock
    bell: Bell | None  # None once it has rung, or was cancelled


class Timers:
    def __init__(self, host: Host) -> None:
        self._bell = Bell(host)
        self._heap: list[tuple[float, int, Timer]] = []
        self._made = 0
        self._cancelled = 0
        self._closed = False

    def ring_at(self, at: float, bell: Bell) -> Timer:
        timer = Timer(at, bell)
        self._made += 1
        heapq.heappush(self._heap, (at, self._made, timer))
        if self._heap[0][2] is timer:
            self._bell.ring()
        return timer

    def cancel(self, timer: Timer) -> None:
        if timer.bell is not None:
            timer.bell = None
            self._cancelled += 1
            if self._cancelled > FEW + len(self._heap) // 2:
                self._heap = [entry for entry in self._heap if entry[2].bell is not None]
                heapq.heapify(self._heap)
                self._cancelled = 0

    def close(self) -> None:
        self._closed = True
        self._bell.ring()

    async def run(self) -> None:
        while not self._closed:
            while self._heap and self._heap[0][0] <= trio.current_time():
                timer = heapq.heappop(self._heap)[2]
                bell, timer.bell = timer.bell, None
                if bell is None:
                    self._cancelled -= 1
                else:
                    bell.ring()
            await self._bell.wait(self._heap[0][0] if self._heap else math.inf)
