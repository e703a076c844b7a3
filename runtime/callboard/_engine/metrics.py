"""OpenTelemetry metrics. Until the application sets a provider, nothing is made or counted."""

import collections
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import trio

from callboard_statemachine import events as e
from callboard_statemachine.state import Phase, State
from callboard_storage.errors import LogError
from callboard_storage.store import Append, Store

from .actors import Actors
from .loops.hosts import Host, Wakeup
from .telemetry import reason_of

COUNT_EVERY = 10.0  # the log's backlog, which takes a query
TASK_BUCKETS = (0.005, 0.025, 0.1, 0.5, 1, 5, 15, 60, 300, 900, 3600, 21_600, 86_400, 604_800)
COMMIT_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
NAME = "callboard.task.name"

_open: dict["Metrics", None] = {}  # the boards that are observed


class Metrics:
    """One board's. It counts only the events that it commits, so processes' figures add up."""

    def __init__(self, store: Store, host: Host, actors: Actors) -> None:
        self._store = store
        self._wakeup = Wakeup(host)
        self.actors = actors
        self.backlog: dict[str, int] = {}  # by the log's name, once it has been counted
        self._closed = False

    def committed(self, seconds: float) -> None:
        if (instruments := _instruments()) is not None:
            instruments.commits.record(seconds)

    def appended(self, appends: list[Append]) -> None:
        if (instruments := _instruments()) is not None:
            for append in appends:
                instruments.count(append)

    def close(self) -> None:
        self._closed = True
        self._wakeup.set()

    async def run(self) -> None:
        while not self._closed:
            if _instruments() is not None:
                _open[self] = None
                try:
                    self.backlog = {self._store.name: (await self._store.count(None)).waiting}
                except LogError:
                    self.backlog = {}
            await self._wakeup.wait(trio.current_time() + COUNT_EVERY)
        _open.pop(self, None)


def _instruments() -> "_Instruments | None":
    """Whoever set a provider has imported the API."""
    get_provider = getattr(sys.modules.get("opentelemetry.metrics"), "get_meter_provider", None)
    return None if get_provider is None else _instruments_of(get_provider())


@functools.lru_cache(maxsize=1)
def _instruments_of(provider: Any) -> "_Instruments | None":
    if type(provider).__module__.startswith("opentelemetry.metrics"):
        return None  # the API's own providers only stand in for one
    return _Instruments(provider.get_meter("callboard"))


class _Instruments:
    def __init__(self, meter: Any) -> None:
        def histogram(name: str, text: str, buckets: tuple[float, ...]) -> Any:
            return meter.create_histogram(
                name, "s", text, explicit_bucket_boundaries_advisory=list(buckets)
            )

        self.created = meter.create_counter("callboard.task.created", "{task}", "Tasks created.")
        self.ended = meter.create_counter("callboard.task.ended", "{task}", "Tasks that ended.")
        self.durations = histogram(
            "callboard.task.duration", "Time from when a task was due to its end.", TASK_BUCKETS
        )
        self.waits = histogram(
            "callboard.task.wait.duration",
            "Time from when a task was due to its first attempt.",
            TASK_BUCKETS,
        )
        self.commits = histogram(
            "callboard.commit.duration", "Time that a commit took.", COMMIT_BUCKETS
        )
        meter.create_observable_up_down_counter(
            "callboard.task.queued",
            [_by_handler(lambda state: state.phase is Phase.QUEUED)],
            "{task}",
            "Tasks of this process that wait for their next attempt.",
        )
        meter.create_observable_up_down_counter(
            "callboard.question.open",
            [_by_handler(lambda state: len(state.open))],
            "{question}",
            "Open questions of this process's tasks.",
        )
        meter.create_observable_gauge(
            "callboard.log.backlog",
            [_backlogs],
            "{task}",
            "Tasks in the whole log that wait for their turn in a queue, or their time.",
        )

    def count(self, append: Append) -> None:
        state = append.state
        name, due = {NAME: state.spec.name}, max(state.created_at, state.spec.at or 0)
        for record in append.records:
            match record.event:
                case e.Created():
                    self.created.add(1, name)
                case e.Started(attempt=1):
                    self.waits.record(max(record.at - due, 0), name)
                case e.Completed() | e.Failed() | e.Cancelled() as end:
                    outcome = {**name, "callboard.task.outcome": state.status.value}
                    if isinstance(end, e.Failed):
                        outcome["error.type"] = reason_of(end.error) or "_OTHER"
                    self.ended.add(1, outcome)
                    self.durations.record(max(record.at - due, 0), outcome)


def _by_handler(count: Callable[[State], int]) -> Callable[[object], Iterator[Any]]:
    def observe(options: object) -> Iterator[Any]:
        # This is the exporter's thread, so each collection is copied in one step.
        totals = collections.Counter[str]()
        for board in list(_open):
            totals.update(dict.fromkeys(list(board.actors.handler_names), 0))
            for actor in list(board.actors):
                totals[actor.spec.name] += count(actor.state)
        return _observations(NAME, totals)

    return observe


def _backlogs(options: object) -> Iterator[Any]:
    counts = {log: count for board in list(_open) for log, count in board.backlog.items()}
    return _observations("callboard.log.name", counts)


def _observations(attribute: str, values: dict[str, int]) -> Iterator[Any]:
    from opentelemetry.metrics import Observation

    return (Observation(value, {attribute: key}) for key, value in values.items())
