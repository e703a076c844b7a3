"""A real board on a real file, under asyncio or trio, on a clock that jumps whenever all wait."""

import asyncio
import selectors

import pytest
import trio
import trio.testing

from callboard._core.loops.hosts import Host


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
        with asyncio.Runner(loop_factory=_Loop) as runner:
            return runner.run(main())
