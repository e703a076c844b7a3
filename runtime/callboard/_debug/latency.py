"""Counts and latencies for each handler, with the time that people took to answer set apart."""

import collections
import math
from collections.abc import Iterable

import attrs

from callboard_statemachine.events import Record
from callboard_statemachine.state import Status
from callboard_storage.browsing.listing import lifetimes

from .sources import Filter, Source
from .timeline import unfold


@attrs.frozen
class Percentiles:
    """Seconds, by nearest rank, so each figure is one that some task really took."""

    count: int
    p50: float
    p90: float
    p99: float
    max: float


@attrs.frozen
class HandlerFigures:
    """`latency` is over finished tasks, without `waiting`, which is over those that asked."""

    name: str
    counts: dict[str, int]
    latency: Percentiles | None
    waiting: Percentiles | None


def figures(source: Source, which: Filter) -> list[HandlerFigures]:
    counts = collections.defaultdict[str, collections.Counter[str]](collections.Counter)
    latencies = collections.defaultdict[str, list[float]](list)
    waits = collections.defaultdict[str, list[float]](list)
    for task, name, status, seconds, asked in lifetimes(source.reader, which):
        counts[name][status] += 1
        if status in (Status.WORKING, Status.INPUT_REQUIRED):
            continue
        if asked:
            waits[name].append(_waiting(source.reader.records(task)))
            seconds -= waits[name][-1]
        latencies[name].append(max(seconds, 0.0))
    return [
        HandlerFigures(
            name,
            {str(status): counts[name][status] for status in Status},
            percentiles(latencies[name]),
            percentiles(waits[name]),
        )
        for name in sorted(counts)
    ]


def _waiting(records: Iterable[Record]) -> float:
    """How long at least one question was open."""
    return sum(entry.gap for entry in unfold(records) if entry.before.open)


def percentiles(seconds: list[float]) -> Percentiles | None:
    if not seconds:
        return None
    seconds.sort()
    ranks = [math.ceil(len(seconds) * percent / 100) for percent in (50, 90, 99, 100)]
    return Percentiles(len(seconds), *(round(seconds[rank - 1], 6) for rank in ranks))
