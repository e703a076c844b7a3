"""The figures that say whether anything is wrong."""

import bisect
import collections
import math
from collections.abc import Collection

import attrs

from callboard_storage.browsing import totals
from callboard_storage.browsing.totals import Holding

from ..failures import Failure
from ..latency import Percentiles, percentiles
from ..queues import QueueFigures, ScheduleFigures, queues_of, schedules_of
from ..sources import Listed, Source
from ..summaries import Summary

FAILURES_READ = 2000  # shared among the handlers
TASKS_PLOTTED = 200_000
QUESTIONS_SHOWN = 8
MOST_PERIODS = 60

_LENGTHS = (1, 5, 15, 60, 300, 900, 1800, 3600, 3 * 3600, 12 * 3600)


@attrs.frozen
class FailureGroup:
    """A handler's failures with one cause. With no `failure`, its earlier ones, left unread."""

    name: str
    count: int
    latest: Listed | None = None
    failure: Failure | None = None


@attrs.frozen
class Period:
    """The tasks that ended in a stretch of time."""

    start: int
    end: int
    counts: collections.Counter[str]
    latency: Percentiles | None


@attrs.frozen
class Overview:
    since: int
    failures: list[FailureGroup]
    questions: list[Summary]
    processes: list[tuple[Holding, bool | None]]  # and whether each is alive; the gone come first
    live: list[Holding]
    queues: list[QueueFigures]
    schedules: dict[str, ScheduleFigures]
    periods: list[Period]
    plotted: int | None  # how many of the newest tasks, if not all

    @property
    def failed(self) -> int:
        return sum(group.count for group in self.failures)

    @property
    def gone(self) -> list[Holding]:
        return [each for each, alive in self.processes if alive is False]


def overview_of(source: Source, window: int) -> Overview:
    """How the last `window` seconds went, and what is live now."""
    now = source.now()
    since = max(math.floor(now - window), 0)
    live = source.holdings()
    processes = [(each, source.holder_is_alive(each.holder)) for each in live if each.is_process]
    processes.sort(key=lambda each: (each[1] is not False, each[0].holder))
    periods, plotted = _periods(source, since, now)
    return Overview(
        since=since,
        failures=_failures(source, since),
        questions=_questions(source),
        processes=processes,
        live=live,
        queues=queues_of(source),
        schedules=schedules_of(source),
        periods=periods,
        plotted=plotted,
    )


def _failures(source: Source, since: float) -> list[FailureGroup]:
    unread = collections.Counter(totals.failure_counts(source.reader, since))
    groups: dict[tuple[str, str], FailureGroup] = {}
    for task in totals.latest_failures(source.reader, since, _share(unread.values())):
        failure = source.failure(task)
        key = (task.name, failure.cause)
        group = groups.get(key) or FailureGroup(task.name, 0, task, failure)
        groups[key] = attrs.evolve(group, count=group.count + 1)
        unread[task.name] -= 1
    read = sorted(groups.values(), key=lambda group: -group.count)
    return [*read, *(FailureGroup(name, count) for name, count in (+unread).most_common())]


def _share(counts: Collection[int]) -> int:
    """How many failures of each handler to read. What one leaves of its share goes to the rest."""
    shares = range(2, FAILURES_READ + 1)
    return 1 + bisect.bisect(shares, FAILURES_READ, key=lambda n: sum(min(n, c) for c in counts))


def _questions(source: Source) -> list[Summary]:
    asking = totals.asking(source.reader, QUESTIONS_SHOWN)
    tasks = [task for task in map(source.summary, asking) if task.questions]
    return sorted(tasks, key=lambda task: task.questions[0].asked_at)[:QUESTIONS_SHOWN]


def _periods(source: Source, since: int, now: float) -> tuple[list[Period], int | None]:
    rows, whole_from = totals.endings(source.reader, since, TASKS_PLOTTED)
    plotted = None if whole_from is None else TASKS_PLOTTED
    if whole_from is not None and since < whole_from < now:
        since = math.ceil(whole_from)
    # On round times, so that the bars keep their heights from one refresh to the next.
    length = next((each for each in _LENGTHS if each * MOST_PERIODS >= now - since - 1), 86400)
    edges = range(since // length * length, math.floor(now) + 1, length)
    counts = [collections.Counter[str]() for _ in edges]
    took = [list[float]() for _ in edges]
    for ended_at, seconds, status in rows:
        if ended_at >= since and (index := int(ended_at - edges.start) // length) < len(edges):
            counts[index][status] += 1
            took[index].append(seconds)
    periods = [
        Period(max(edge, since), edge + length, counted, percentiles(seconds))
        for edge, counted, seconds in zip(edges, counts, took, strict=True)
    ]
    return periods, plotted
