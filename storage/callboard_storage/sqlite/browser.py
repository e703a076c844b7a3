"""A SQLite log as a `Browser`."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from callboard_statemachine.events import Record

from ..browsing.browser import Stored
from ..rows import sound_record
from . import audit, locks, maintenance, schema
from .log import Log
from .reader import COLUMNS, Reader

PAGE = 500


class SQLiteBrowser(Reader):
    """Its own connection only reads. Each write opens another, under the log's write lock."""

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

    def stored_tasks(self) -> Iterator[Stored]:
        return audit.stored_tasks(self)

    def missing_parts(self) -> dict[str, str]:
        return schema.missing_parts(self.rows)

    def structural_faults(self) -> list[str]:
        return [line for (line,) in self.rows("PRAGMA integrity_check(10)") if line != "ok"]

    def restore_schema(self) -> None:
        maintenance.restore_schema(self.path)

    def rebuild_index(self, tasks: Sequence[str]) -> None:
        maintenance.rebuild_index(self.path, tasks)

    def remove(self, batches: Iterable[Sequence[str]]) -> int:
        with Log(self.path) as log:
            return sum(maintenance.remove(log, batch) for batch in batches)
