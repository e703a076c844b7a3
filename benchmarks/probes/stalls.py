"""How late a 1 ms timer fires on the host's loop, and how much of that is Callboard's doing."""

import contextlib
import functools
import gc
import os
import time
from collections.abc import Awaitable, Callable
from typing import Any

import anyio

from callboard import Board

from .board import new_board, run
from .kernel import CoreWait
from .load import WARM_UP, now, on_tasks, percentiles

BEAT = 0.001
LONG = 0.015  # a stall that has a slow fsync in it


class Collections:
    """The processor time that the garbage collector has taken, in any thread."""

    seconds = _began = 0.0

    def __call__(self, phase: str, info: object) -> None:
        if phase == "start":
            self._began = time.thread_time()
        else:
            self.seconds += time.thread_time() - self._began


async def lateness_during(activity: Callable[[], Awaitable[object]]) -> dict[str, Any]:
    """`raw` is all of it. `held` leaves out waiting for a core, and `own` the collector too."""
    late: dict[str, list[float]] = {"raw": [], "held": [], "own": []}
    done = False

    def clocks() -> tuple[float, float, float]:
        # A wait for a core between the two readings would count in one clock and not the other.
        while True:
            waited, wall = core_wait.seconds(), now()
            if waited == core_wait.seconds():
                return wall, wall - waited, wall - waited - collections.seconds

    async def beat() -> None:
        # One reading ends a beat and begins the next, so no stall can fall between two.
        before = clocks()
        while not done:
            await anyio.sleep(BEAT)
            after = clocks()
            for samples, began, ended in zip(late.values(), before, after, strict=True):
                samples.append(max(ended - began - BEAT, 0))
            before = after

    gc.callbacks.append(collections := Collections())
    with contextlib.closing(CoreWait()) as core_wait:
        async with anyio.create_task_group() as group:
            group.start_soon(beat)
            await activity()
            done = True
    gc.callbacks.remove(collections)
    long = sum(each > LONG for each in late["own"])
    return {"long": long} | {kind: percentiles(samples) for kind, samples in late.items()}


def measure(folder: str, host: str, callers: int, seconds: float) -> Any:
    async def under_load(board: Board) -> dict[str, Any]:
        work = functools.partial(run, board)
        await on_tasks(work, callers, WARM_UP * seconds)
        loaded = await lateness_during(lambda: on_tasks(work, callers, seconds))
        statistics = board.statistics()
        return {"loaded": loaded, "commit": statistics.commit_seconds / statistics.commits}

    async def main() -> Any:
        control = await lateness_during(lambda: anyio.sleep(seconds))
        async with new_board(folder) as board:
            return {"control": control, **await under_load(board)}

    return anyio.run(main, backend=host)


def turning_slow(folder: str, seconds: float) -> Any:
    """A lone caller, whose disk turns slow after a third of the time."""

    async def main() -> Any:
        async with new_board(folder) as board:
            work = functools.partial(run, board)

            async def load() -> None:
                await on_tasks(work, 1, seconds)
                del os.environ["DISK_IS_QUICK"]
                await on_tasks(work, 1, 2 * seconds)

            await on_tasks(work, 1, WARM_UP * seconds)
            return await lateness_during(load)

    return anyio.run(main)
