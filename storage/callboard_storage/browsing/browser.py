"""What the tools need of a log. Every call blocks, may raise `LogError`, and suits any thread."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, Protocol, TypeAlias

from callboard_statemachine.events import Record

AFTER_ANY_TEXT = "\U0010ffff"

Statement: TypeAlias = tuple[str, Sequence[object]]


class Browser(Protocol):
    """It is no holder, creates nothing, and sees commits as they land.

    It shows a log of an older format as if it had been upgraded. Writing upgrades it.
    """

    AS_BYTES: ClassVar[str]  # SQL for a column's bytes. As text, bad UTF-8 would fail the query
    AS_INDEXED: ClassVar[str]  # SQL for what an index holds of a text that may be long

    def close(self) -> None: ...

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> Any:
        """The tuples that a query gives. Each `?` stands for a parameter."""

    def together(self, queries: Sequence[Statement]) -> Any:
        """The rows of each, as of one moment."""

    def records(
        self, task: str, after: int = 0, limit: int | None = None, *, outlined: bool = False
    ) -> list[Record]:
        """Up to `limit` of a task's events after number `after`. An unknown task has none."""

    def follow(self, back: int) -> Iterator[list[Record]]:
        """The last `back` events of all tasks, then each later one. Empty lists mean: not yet."""

    def now(self) -> float:
        """The time, as this log's boards have it."""

    def living_holders(self) -> set[str] | None:
        """None for a copy, which cannot tell."""

    # Checking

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
