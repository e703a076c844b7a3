"""The figures that say whether anything is wrong."""

import bisect
import collections
import math
from collections.abc import Collection, Iterable

import attrs

from callboard_storage.browsing import listing, totals
from callboard_storage.browsing.totals import Holding

from .. import holdups
from ..failures import TOOL_ERROR, Failure
from ..holdups import Holdup
from ..latency import Percentiles, percentiles
from ..queues import QueueFigures, ScheduleFigures, queues_of, schedules_of
from ..search import last_event
from ..sources import Filter, Listed, Source
from ..summaries import Summary

FAILURES_READ = 2000  # shared among the handlers
RESULTS_READ = 5000  # in search of tools' errors
MOST_MESSAGES = 8  # of one handler and class of exception that came once, and get a row each
TASKS_PLOTTED = 100_000
QUESTIONS_SHOWN = 8
MOST_PERIODS = 60

_LENGTHS = (1, 5, 15, 60, 300, 900, 1800, 3600, 3 * 3600, 12 * 3600)


@attrs.define
class FailureGroup:
    """A handler's failures with one cause. With no `failure`, its earlier ones, left unread.

    `count` leaves out those that have been retried.
    """

    name: str
    count: int = 0
    retried: int = 0
    latest: Listed | None = None
    failure: Failure | None = None
    messages: int = 1  # above that, it has the rest of a class whose messages all differ

    @property
    def cause(self) -> str | None:
        if self.failure is None:
            return None
        return self.failure.group if self.messages == 1 else self.failure.cause

    @property
    def is_of_tools(self) -> bool:
        return self.failure is not None and self.failure.cause == TOOL_ERROR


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
    not_begun: int
    queues: list[tuple[QueueFigures, Holdup | None]]  # the longest wait first
    schedules: list[tuple[str, ScheduleFigures, Holdup | None]]  # the troubled first
    results_read: int | None  # how many of the newest, if not all
    periods: list[Period]
    plotted: int | None  # how many of the newest tasks, if not all

    @property
    def failed(self) -> int:
        return sum(group.count for group in self.failures if not group.is_of_tools)

    @property
    def tool_errors(self) -> int:
        return sum(group.count for group in self.failures if group.is_of_tools)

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
    queues = sorted(queues_of(source), key=lambda each: -(each.oldest_wait or 0))
    schedules = [(n, s, holdups.of_schedule(source, s)) for n, s in schedules_of(source).items()]
    schedules.sort(key=lambda s: not (s[1].is_overdue(now) or (s[2] and s[2].is_fault)))
    errors, results_read = _tool_errors(source, since)
    return Overview(
        since=since,
        failures=_failures(source, since, errors),
        questions=_questions(source),
        processes=processes,
        live=live,
        not_begun=source.counts(Filter(begun=False)).get("working", 0),
        queues=[(each, holdups.of_queue(source, each)) for each in queues],
        schedules=schedules,
        results_read=results_read,
        periods=periods,
        plotted=plotted,
    )


def _tool_errors(source: Source, since: float) -> tuple[list[tuple[Listed, Failure]], int | None]:
    """They count as completed, so no index has them."""
    event = last_event(source, of_tools=True)
    rows = listing.scan(source.reader, Filter(), None, RESULTS_READ + 1, event)
    errors = (
        (task, source.failure(task, data))
        for task, _, data in rows[:RESULTS_READ]
        if data != b"" and task.status == "completed" and task.updated_at >= since
    )
    found = [(task, failure) for task, failure in errors if failure.cause == TOOL_ERROR]
    found.sort(key=lambda each: -each[0].updated_at)
    return found, RESULTS_READ if rows[RESULTS_READ:] and rows[-1][0].updated_at >= since else None


def _failures(
    source: Source, since: float, errors: Iterable[tuple[Listed, Failure]]
) -> list[FailureGroup]:
    unread = collections.Counter[tuple[str, bool]]()
    by_name = collections.Counter[str]()
    for name, stands, count in totals.failure_counts(source.reader, since):
        unread[name, stands] = count
        by_name[name] += count
    groups: dict[tuple[str, str], FailureGroup] = {}

    def add(task: Listed, failure: Failure, stands: bool) -> None:
        first = FailureGroup(task.name, latest=task, failure=failure)
        group = groups.setdefault((task.name, failure.group), first)
        group.count += stands
        group.retried += not stands

    for task, stands, data in totals.latest_failures(
        source.reader, since, _share(by_name.values())
    ):
        add(task, source.failure(task, data), stands)
        unread[task.name, stands] -= 1
    for task, failure in errors:
        add(task, failure, stands=True)
    read = _without_floods(sorted(groups.values(), key=lambda group: -group.count))
    rest = [
        FailureGroup(name, max(unread[name, True], 0), max(unread[name, False], 0))
        for name, _ in by_name.most_common()
    ]
    read = sorted(read, key=lambda group: -group.count)
    return [*read, *(group for group in rest if group.count or group.retried)]


def _without_floods(groups: Iterable[FailureGroup]) -> Iterable[FailureGroup]:
    """Messages that differ in a word, such as a customer's name, would each get a row."""
    by_class = collections.defaultdict(list)
    for group in groups:
        by_class[group.name, group.failure and group.failure.cause].append(group)
    for alike in by_class.values():
        rare = [each for each in alike if each.count + each.retried == 1]
        if len(rare) <= MOST_MESSAGES:
            yield from alike
            continue
        yield from (each for each in alike if each.count + each.retried > 1)
        count = sum(each.count for each in rare)
        yield attrs.evolve(rare[0], count=count, retried=len(rare) - count, messages=len(rare))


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
