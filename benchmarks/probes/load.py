"""Closed and open loops, the same for every system, with callers as tasks or as threads.

In a closed loop each caller begins its next piece of work when its last is done. In an open loop
the pieces are due at a fixed rate, and each is timed from when it was due, so that the time it
spent waiting for a stalled system, or for a free caller, counts.
"""

import collections
import itertools
import math
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

import anyio

from .kernel import busy_seconds

now = time.monotonic  # one clock for all processes of the machine

Spans: TypeAlias = Mapping[str, float]
Work: TypeAlias = Callable[[int, float], Awaitable[Spans]]
"""Takes the piece's number and the time it was due, and returns how long its stages took."""

STEPS = 10  # in a task that has steps
KEEPING_UP = 0.9  # of the offered rate
LEAD_IN = 0.1  # seconds for all callers to get ready before an open loop's first piece is due
WARM_UP = 0.15  # of a load's length


def percentiles(samples: Sequence[float]) -> dict[str, float]:
    """By nearest rank, so each is a time that was seen."""
    ordered = sorted(samples)
    ranks = {"p50": 0.5, "p99": 0.99, "p99.9": 0.999, "max": 1}
    return {name: ordered[math.ceil(rank * len(ordered)) - 1] for name, rank in ranks.items()}


def expect(actual: object, expected: object) -> None:
    if actual != expected:
        raise AssertionError(f"expected {expected!r}, and got {actual!r}")


class Run:
    """One load's schedule, and what was seen of it."""

    def __init__(self, seconds: float, rate: float | None) -> None:
        self._seconds = seconds
        self._rate = rate
        self._numbers = itertools.count()
        self._seen: list[Spans] = []
        self._began = now() + (0 if rate is None else LEAD_IN)
        self._busy = busy_seconds()

    def pieces(self) -> Iterator[tuple[int, float]]:
        """One caller's share of the work: each piece's number, and when it is due."""
        for n in self._numbers:
            due = now() if self._rate is None else self._began + n / self._rate
            if n and due >= self._began + self._seconds:
                return
            yield n, due

    def record(self, spans: Spans) -> None:
        self._seen.append(spans)

    def summary(self) -> dict[str, Any]:
        elapsed = max(now() - self._began, self._seconds)
        samples = collections.defaultdict(list)
        for spans in self._seen:
            for name, seconds in spans.items():
                samples[name].append(seconds)
        throughput = len(self._seen) / elapsed
        return {
            "count": len(self._seen),
            "throughput": throughput,
            "cpu": (busy_seconds() - self._busy) / len(self._seen),
            "kept_up": self._rate is None or throughput >= KEEPING_UP * self._rate,
            "spans": {name: percentiles(each) for name, each in samples.items()},
        }


async def on_tasks(
    work: Work, callers: int, seconds: float, rate: float | None = None
) -> dict[str, Any]:
    async def caller() -> None:
        for n, due in run.pieces():
            if rate and (early := due - now()) > 0:
                await anyio.sleep(early)
            run.record(await work(n, due))

    run = Run(seconds, rate)
    async with anyio.create_task_group() as group:
        for _ in range(callers):
            group.start_soon(caller)
    return run.summary()


def on_threads(
    work: Callable[[int, float], Spans], callers: int, seconds: float, rate: float | None = None
) -> dict[str, Any]:
    def caller() -> None:
        for n, due in run.pieces():
            if rate and (early := due - now()) > 0:
                time.sleep(early)
            run.record(work(n, due))

    run = Run(seconds, rate)
    with ThreadPoolExecutor(callers) as pool:
        for future in [pool.submit(caller) for _ in range(callers)]:
            future.result()
    return run.summary()


async def all_on_tasks(
    works: Mapping[str, Work], loads: Sequence[dict[str, Any]]
) -> list[dict[str, Any]]:
    """Run the loads in order, as far as the first rate that the system falls behind."""
    results: list[dict[str, Any]] = []
    for load in loads:
        work = works[load["work"]]
        if not results or results[-1]["work"] != load["work"]:
            await on_tasks(work, 8, WARM_UP * load["seconds"])
        results.append(load | await on_tasks(work, *_shape(load)))
        if not results[-1]["kept_up"]:
            break
    return results


def all_on_threads(
    work: Callable[[int, float], Spans], loads: Sequence[dict[str, Any]]
) -> list[dict[str, Any]]:
    """The same for a library that blocks."""
    on_threads(work, 8, WARM_UP * loads[0]["seconds"])
    results = []
    for load in loads:
        results.append(load | on_threads(work, *_shape(load)))
        if not results[-1]["kept_up"]:
            break
    return results


def _shape(load: Mapping[str, Any]) -> tuple[int, float, float | None]:
    return load["callers"], load["seconds"], load.get("rate")
