"""What the tools need of a log. Every call blocks, may raise `LogError`, and suits any thread."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, Self

from callboard_statemachine.events import Record

from ..rows import record_of


class Stored(NamedTuple):
    """All that the log has under one id. If an event is unreadable, `records` stops before it."""

    task: str
    records: list[Record]
    unreadable: tuple[int, str] | None  # its number, and why
    index_row: tuple[object, ...] | None
    queued_row: tuple[object, ...] | None

    @classmethod
    def of(cls, task: str, events: Iterable[Any], index_row: Any, queued_row: Any) -> Self:
        """Each of `events` is what `record_of` takes after the task, and then its kind."""
        records: list[Record] = []
        for *columns, kind in sorted(events, key=lambda row: (isinstance(row[0], int), row[0])):
            try:
                record = record_of(task, *columns)
                if (due := record.event.kind()) != kind.decode():
                    raise ValueError(f"its kind is {kind.decode()!r} and its data says {due!r}")
                records.append(record)
            except ValueError as error:
                return cls(task, records, (len(records) + 1, str(error)), index_row, queued_row)
        return cls(task, records, None, index_row, queued_row)


class Browser(Protocol):
    """It is no holder, creates nothing, and sees commits as they land.

    It shows a log of an older format as if it had been upgraded. Writing upgrades it.
    """

    def close(self) -> None: ...

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> Any:
        """The tuples that a query gives. Each `?` stands for a parameter."""

    def records(self, task: str, after: int = 0, *, outlined: bool = False) -> list[Record]:
        """A task's events after number `after`. An unknown task has none."""

    def follow(self, back: int) -> Iterator[list[Record]]:
        """The last `back` events of all tasks, then each later one. Empty lists mean: not yet."""

    def now(self) -> float:
        """The time, as this log's boards have it."""

    def living_holders(self) -> set[str] | None:
        """None for a copy, which cannot tell."""

    # Checking

    def stored_tasks(self) -> Iterator[Stored]:
        """Every task in order of id, each as of one moment. It holds a page at a time."""

    def missing_parts(self) -> dict[str, str]:
        """The tables, indexes and triggers that the log should have and lacks, with their SQL."""

    def structural_faults(self) -> list[str]:
        """What the database finds wrong with its own pages and indexes."""

    # Writing, which is safe beside live boards

    def restore_schema(self) -> None:
        """Make the missing parts."""

    def rebuild_index(self, tasks: Sequence[str]) -> None:
        """Make these tasks' rows in the indexes again, from their events."""

    def remove(self, batches: Iterable[Sequence[str]]) -> int:
        """Remove those of the tasks that have ended, and return how many they were."""
