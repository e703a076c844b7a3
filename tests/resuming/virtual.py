"""A real board on a real file, under each event loop, on a clock that jumps whenever all wait."""

import asyncio
import contextvars
import heapq
import itertools
import selectors

import pytest
import trio
import trio.testing
import uvloop

from callboard._engine.loops.hosts import Host

LOOPS = ["asyncio", "uvloop", "trio"]


class _Selector(selectors.DefaultSelector):
    time = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "everything waits for ever"
        self.time += timeout
        return []


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        super().__init__(selector := _Selector())
        self.time = lambda: selector.time


class _Uvloop(uvloop.Loop):
    """Its own timers run on libuv's clock, so these take their place."""

    def __init__(self):
        super().__init__()
        self._time, self._timers, self._numbers, self._busy = 0.0, [], itertools.count(), True
        super().call_soon(self._jump_if_idle)

    def time(self):
        return self._time

    def call_soon(self, *call, context=None):
        self._busy = True
        return super().call_soon(*call, context=context)

    def call_later(self, delay, *call, context=None):
        return self.call_at(self._time + delay, *call, context=context)

    def call_at(self, when, *call, context=None):
        timer = _Timer(when, call, context or contextvars.copy_context())
        heapq.heappush(self._timers, (when, next(self._numbers), timer))
        return timer

    def _jump_if_idle(self):
        busy, self._busy = self._busy, False
        if not busy and self._timers:
            self._time = max(self._time, self._timers[0][0])
            while self._timers and self._timers[0][0] <= self._time:
                timer = heapq.heappop(self._timers)[2]
                self.call_soon(timer.ring, context=timer.context)
        super().call_soon(self._jump_if_idle)


class _Timer:
    def __init__(self, when, call, context):
        self.when, self._call, self.context = lambda: when, call, context

    def cancel(self):
        self._call = None

    def ring(self):
        if self._call is not None:
            self._call[0](*self._call[1:])


class _GuestClock(trio.abc.Clock):
    def start_clock(self):
        self.current_time = asyncio.get_running_loop().time

    def current_time(self): ...

    def deadline_to_sleep_time(self, deadline):
        return 0


async def _inline(host, fn):
    await host.checkpoint()
    return fn()


def run(backend, main):
    """No clock can jump while a thread works, so what threads would do is done on the loop."""
    start = trio.lowlevel.start_guest_run

    def start_guest(*args, **options):
        start(*args, **options | {"clock": _GuestClock()})

    with pytest.MonkeyPatch.context() as patch:
        for name in "in_thread", "commit":
            patch.setattr(Host, name, _inline)
        if backend == "trio":
            return trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0))
        patch.setattr(trio.lowlevel, "start_guest_run", start_guest)
        with asyncio.Runner(loop_factory=_Uvloop if backend == "uvloop" else _Loop) as runner:
            return runner.run(main())
