"""A SQLite log as a `Browser`."""

import contextlib
import functools
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from callboard_statemachine.events import Record
from callboard_statemachine.fold import fold

from ..browsing.browser import Statement
from ..errors import damaged
from ..rows import sound_record
from . import locks, schema, writing
from .log import Busy, Log
from .reader import COLUMNS, Reader

T = TypeVar("T")

PAGE = 500  # events
BATCH = 200  # tasks to a transaction
PAUSE = 0.005  # between transactions: the write lock has no queue, so others need a gap to take it


class SQLiteBrowser(Reader):
    """Its own connection only reads. Each write opens another, under the log's write lock."""

    AS_BYTES: ClassVar[str] = "CAST({} AS BLOB)"
    AS_INDEXED: ClassVar[str] = "{}"

    def together(self, queries: Sequence[Statement]) -> Any:
        def read() -> Any:
            with self._connection as connection:
                connection.execute("BEGIN")
                return [connection.execute(*query).fetchall() for query in queries]

        return self._read(read)

    def follow(self, back: int) -> Iterator[list[Record]]:
        sql = "SELECT position FROM events ORDER BY position DESC LIMIT 1 OFFSET ?"
        [(position,)] = self.rows(sql, [back]) or [(0,)]
        sql = f"SELECT position, task, {COLUMNS}, checksum FROM events WHERE position > ?"
        while True:
            rows = self.rows(f"{sql} ORDER BY 1 LIMIT ?", [position, PAGE])
            yield [sound_record(self.path, *row[1:]) for row in rows]
            position = rows[-1][0] if rows else position

    def now(self) -> float:
        return time.time()

    def living_holders(self) -> set[str] | None:
        log = Path(os.path.realpath(self.path))
        return locks.living_holders(log) if locks.folder_of(log).is_dir() else None

    def missing_parts(self) -> dict[str, str]:
        return schema.missing_parts(self.rows)

    def structural_faults(self) -> list[str]:
        return [line for (line,) in self.rows("PRAGMA integrity_check(10)") if line != "ok"]

    def restore_schema(self) -> None:
        def restore(writer: sqlite3.Connection) -> None:
            for statement in schema.missing_parts(Reader(self.path, writer).rows).values():
                writer.execute(statement)
            writer.execute("REINDEX")

        with Log(self.path) as log:
            _commit(log, restore)

    def rebuild_index(self, tasks: Sequence[str]) -> None:
        def rebuild(writer: sqlite3.Connection, start: int) -> None:
            for task in tasks[start : start + BATCH]:
                records = Reader(self.path, writer).records(task)
                try:
                    writing.reindex(writer, fold(task, records), records)
                except ValueError as error:
                    raise damaged(self.path, error, task) from error

        with Log(self.path) as log:
            for start in range(0, len(tasks), BATCH):
                _commit(log, functools.partial(rebuild, start=start))

    def remove(self, batches: Iterable[Sequence[str]]) -> int:
        with Log(self.path) as log:
            return sum(_commit(log, functools.partial(writing.remove, tasks=b)) for b in batches)


def _commit(log: Log, write: Callable[[sqlite3.Connection], T]) -> T:
    deadline = time.monotonic() + locks.LOCK_TIMEOUT
    while time.monotonic() < deadline:
        time.sleep(PAUSE)
        with contextlib.suppress(Busy):
            staged = log.stage_with(write)
            log.commit()
            return staged
    raise locks.locked_out(log.path)
