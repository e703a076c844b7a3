"""Where tasks are read from: a log, or a file that `callboard export` wrote."""

import contextlib
import functools
import os
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import Self

import attrs
import msgspec

from callboard_statemachine.events import (
    Answered,
    Asked,
    Continued,
    Created,
    Inherited,
    Received,
    Record,
    Sent,
    Waiting,
    decode,
)
from callboard_statemachine.fold import fold
from callboard_statemachine.state import State, Status
from callboard_storage.browsing import listing, totals
from callboard_storage.browsing.browser import Browser
from callboard_storage.browsing.listing import Filter as Filter
from callboard_storage.browsing.listing import Listed as Listed
from callboard_storage.errors import LogDamaged, LogError, NoLog, damaged
from callboard_storage.locations import Location, Url, locate
from callboard_storage.opening import open_browser
from callboard_storage.sqlite.readonly import NotSQLite, ReadOnlyReader, reader_of

from .._errors import InvalidInput, UnknownTask, quoted
from .._snapshots import Secrets, without_secrets
from .exports import read_export
from .failures import Failure, failure_of
from .summaries import Summary, summary_of

ALL = 2**62
LIVE = Filter(statuses=(Status.WORKING, Status.INPUT_REQUIRED))
_LAST_SEQ = 2**31 - 1
_INPUT = Sent | Answered | Inherited | Continued  # only other events say what is secret in these


@attrs.frozen
class Source:
    """Reads tasks, and never writes. Any thread may use it, and it sees commits as they land.

    Only `records` and `round` give events as they are stored. All else has secrets masked.
    """

    path: Location
    reader: Browser
    is_export: bool
    masked: dict[str, set[int]] = attrs.field(factory=dict, eq=False)  # an export's events, by task

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def close(self) -> None:
        self.reader.close()

    def resolve(self, prefix: str | None = None) -> str:
        """The one id that starts with `prefix`. With no prefix, the only task that is there."""
        if not isinstance(prefix, str | None):
            raise InvalidInput(f"A task's id is a string, not {quoted(prefix)}.")
        text = (prefix or "").strip().lower().encode(errors="replace").decode()
        if prefix is not None and not text:  # an unset shell variable must not pick a task
            raise InvalidInput("The task's id is empty. Give an id, or the start of one.")
        match listing.starting_with(self.reader, text, 2):
            case [task]:
                return task
            case [] if text:
                raise self._unknown(prefix)
            case []:
                raise UnknownTask(f"{self.path} has no tasks.")
            case [first, second] if text:
                raise InvalidInput(
                    f"{prefix!r} starts several ids, such as {first} and {second}. Give more of it."
                )
        raise InvalidInput(f"{self.path} has several tasks. Name one; `callboard list` shows them.")

    def records(self, task: str) -> list[Record]:
        """All the events of the task with this whole id. Raises `UnknownTask`."""
        if records := self.reader.records(task):
            return records
        raise self._unknown(task)

    def shown(self, task: str, at: int | None = None) -> list[Record]:
        """The events of its newest round, or that of event `at`, with their secrets masked."""
        if not (records := self.round(task)):
            raise self._unknown(task)
        secrets = Secrets(records)  # a later round may be the first to say what is secret
        if at is not None and not records[0].seq <= at <= records[-1].seq:
            first, last = self.extent(task)
            if not (first <= at <= last and (records := self._round_of(task, at))):
                text = f"The task has events {first} to {last}; there is no event {at}."
                raise InvalidInput(text + " Earlier rounds have been pruned." * (0 < at < first))
            for record in records:
                secrets.learn(record.event)
        return list(map(secrets.masked, records))

    def round(self, task: str, *, outlined: bool = False) -> list[Record]:
        """The events from its newest `Continued` on, if there is such a task."""
        start = listing.round_start(self.reader, task, _LAST_SEQ)
        records = self.reader.records(task, start - 1, outlined=outlined)
        starts = (n for n, each in enumerate(records) if isinstance(each.event, Continued))
        return records[max(starts, default=0) :]  # it may have continued meanwhile

    def spec(self, task: str) -> Created | None:
        """The terms of its newest round, from one event. None if that is missing or damaged."""
        start = listing.round_start(self.reader, task, _LAST_SEQ)
        with contextlib.suppress(LogDamaged):
            for record in self.reader.records(task, start - 1, 1):
                match Secrets().masked(record).event:
                    case (Created() as spec) | Continued(spec):
                        return spec
        return None

    def _round_of(self, task: str, at: int) -> list[Record]:
        start = listing.round_start(self.reader, task, at)
        end = listing.next_round_start(self.reader, task, at)
        records = self.reader.records(task, start - 1, end and end - start)
        return records if records and records[0].seq <= at else []

    def extent(self, task: str) -> tuple[int, int]:
        """The numbers of its oldest and newest events."""
        return listing.extent(self.reader, task)

    def state(self, task: str) -> State:
        """The state of the task with this whole id. Raises `UnknownTask` and `LogDamaged`."""
        return self._fold(task, self.shown(task))

    def tasks(
        self, which: Filter | None = None, *, before: str | None = None, limit: int = 50
    ) -> list[Summary]:
        """A page of tasks, newest first. For the next page, pass the last id as `before`."""
        return self.summaries(self.listed(which or Filter(), before, limit))

    def summaries(self, tasks: Sequence[Listed]) -> list[Summary]:
        """Those that failed come with their retries."""
        failed = [task.id for task in tasks if task.status == Status.FAILED]
        later: dict[str, Listed] = {}
        for start in range(0, len(failed), 500):
            later |= listing.successors(self.reader, failed[start : start + 500])
        return [attrs.evolve(self.summary(task), later=later.get(task.id)) for task in tasks]

    def listed(self, which: Filter, before: str | None, limit: int) -> list[Listed]:
        """The same page from the index alone, which reads no event."""
        return listing.newest(self.reader, which, before, limit)

    def summary(self, task: Listed) -> Summary:
        try:
            if not (records := without_secrets(self.round(task.id, outlined=True))):
                return Summary(*task)  # it has just been pruned
            return summary_of(task, self._fold(task.id, records), records)
        except LogDamaged as error:
            return Summary(*task, message=str(error))

    def failure(self, task: Listed, data: bytes | None = None) -> Failure:
        """Why a failed task failed. It reads only the last event, unless that is `data`."""
        with contextlib.suppress(ValueError, msgspec.DecodeError):
            if data and (found := failure_of(decode(data))):
                return found
        try:
            records = self.reader.records(task.id, after=task.seq - 1)
        except LogDamaged as error:
            return Failure("damaged", str(error))
        found = failure_of(records[-1].event) if records else None
        return found or Failure("unknown", "Its last event is missing.")

    def as_meant(self, which: Filter) -> Filter:
        """Forgive the spaces around a typed owner, key or handler, and the handler's case."""
        name, owner, key = which.name, which.owner, which.key
        if key and key != key.strip() and not self.listed(Filter(key=key), None, 1):
            key = key.strip() or key
        if owner and owner != owner.strip() and not self.listed(Filter(owner=owner), None, 1):
            owner = owner.strip() or owner
        if name and not self.listed(Filter(name=name), None, 1):
            alike = [each for each in self.names() if _folded(each) == _folded(name)]
            name = name.strip() if name.strip() in alike else next(iter(alike), name)
        return attrs.evolve(which, name=name, owner=owner, key=key)

    def names(self, among: int = ALL) -> list[str]:
        """The handlers that have tasks here, or among the newest so many."""
        return listing.names(self.reader, among)

    def counts(self, which: Filter | None = None) -> dict[str, int]:
        """How many tasks have each status. A status that none has is left out."""
        return listing.counts(self.reader, which or Filter())

    def children(self, task: State, limit: int = 1000) -> list[Summary]:
        """The newest `limit` that it started or kept, oldest first. -1 means all."""
        return self.tasks(children_of(task), limit=ALL if limit < 0 else limit)[::-1]

    def holdings(self) -> list[totals.Holding]:
        """The live tasks, counted by holder. A board that is open and idle has a count of 0."""
        held = {each.holder: each for each in totals.holdings(self.reader)}
        for holder in sorted((self.living_holders() or set()) - held.keys()):
            held[holder] = totals.Holding(holder, 0, 0, None)
        return list(held.values())

    def now(self) -> float:
        """The time. An export says nothing of the time since its last event."""
        return totals.last_change(self.reader) if self.is_export else self.reader.now()

    def follow(self, back: int) -> Iterator[list[Record]]:
        """The last `back` events of all tasks, then each later one. Empty lists mean: not yet."""
        mask = self.masker()
        return (mask(records) for records in self.reader.follow(back))

    def masker(self) -> Callable[[list[Record]], list[Record]]:
        """A function that masks the secrets in events as they come, batch after batch."""
        firsts: dict[str, int] = {}  # each task's first event in the batch

        @functools.lru_cache(maxsize=256)
        def known(task: str) -> Secrets:
            start = listing.round_start(self.reader, task, firsts[task])
            return Secrets(self.reader.records(task, start - 1))

        def mask(records: list[Record]) -> list[Record]:
            nonlocal firsts
            firsts = {record.task: record.seq for record in reversed(records)}
            for record in records:
                if isinstance(record.event, Asked | Waiting | Received):
                    known(record.task).learn(record.event)
            return [
                (known(r.task) if isinstance(r.event, _INPUT) else Secrets()).masked(r)
                for r in records
            ]

        return mask

    def holder_is_alive(self, holder: str) -> bool | None:
        """Whether the holder still runs, or None for an export or a copy, which cannot tell."""
        living = self.living_holders()
        return None if living is None else holder in living

    def living_holders(self) -> set[str] | None:
        return None if self.is_export else self.reader.living_holders()

    def _fold(self, task: str, records: list[Record]) -> State:
        try:
            return fold(task, records)
        except ValueError as error:
            raise damaged(str(self.path), error, task) from error

    def _unknown(self, task: str | None) -> UnknownTask:
        return UnknownTask(f"{self.path} has no task {quoted(task)}. It may have expired.")


def children_of(task: State) -> Filter:
    """A retry leaves the finished children that it keeps with the task that started them."""
    return Filter(parent=task.id, earlier=tuple(task.spec.lineage or ()))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def open_source(path: str | os.PathLike[str]) -> Source:
    """Open a log or an export. Raises `LogError` if it is neither, and never creates a file."""
    if isinstance(path := locate(path), Url):
        return Source(path, open_browser(path), is_export=False)
    if not os.path.exists(path):
        raise NoLog(f"{path} does not exist.")
    if not os.path.isfile(path):
        raise LogError(f"{path} is not a file.")
    # SQLite gets the first look: a plain open() of a log would drop this process's locks on it.
    try:
        return Source(path, ReadOnlyReader(path), is_export=False)
    except NotSQLite:
        tasks, masked = read_export(path)
        return Source(path, reader_of(path, tasks), is_export=True, masked=masked)


def open_log(path: str | os.PathLike[str]) -> Source:
    """Like `open_source`, for a command that goes on to write, which it cannot do to an export."""
    source = open_source(path)
    if source.is_export:
        source.close()
        raise LogError(f"{path} is an export, which can only be read. Give the path of the log.")
    return source
