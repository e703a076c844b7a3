"""Opening a log without creating, changing or leaving behind any file."""

import contextlib
import os
import sqlite3
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from callboard_statemachine.events import Record
from callboard_statemachine.fold import evolve
from callboard_statemachine.state import State

from ..errors import LogError, NoLog, explain
from ..rows import row_of
from . import schema, writing
from .browser import SQLiteBrowser


class NotSQLite(LogError):
    """The file is no database at all, so it is safe to open it as any other file."""


class ReadOnlyReader(SQLiteBrowser):
    """Reads a live log, a closed one, or a copy that cannot be written.

    Even to read, SQLite makes two files beside a log that no one has open, and fails if it cannot.
    So such a log is read as immutable, and is opened anew as soon as that proves untrue.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._real = Path(os.path.realpath(path))
        self._mutex = threading.Lock()
        try:
            self._connect()
        except (sqlite3.Error, OSError) as error:
            if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_NOTADB:
                raise NotSQLite(f"{path} is not a Callboard log.") from error
            raise explain(path, error) from error

    def _watch_read(self) -> Callable[[], bool]:
        def reconnected() -> bool:
            if outdated := self._outdated():
                self._connection.close()
                self._connect()
            return outdated

        return reconnected

    def _beside(self, suffix: str) -> bool:
        return os.path.exists(f"{self._real}{suffix}")

    def _fingerprint(self) -> tuple[object, ...]:
        stat = self._real.stat()
        return (
            stat.st_ino,
            stat.st_size,
            stat.st_mtime_ns,
            self._beside("-wal"),
            self._beside("-shm"),
        )

    def _outdated(self) -> bool:
        if self._at_rest is not None:
            return self._at_rest != self._fingerprint()
        # A board may have upgraded it.
        return self._old_version is not None and self._old_version != self._schema_version()

    def _schema_version(self) -> Any:
        return self._connection.execute("PRAGMA schema_version").fetchall()

    def _connect(self) -> None:
        fingerprint = self._fingerprint()
        *_, has_wal, has_index = fingerprint
        # A copy that has a WAL, and no room for its index. SQLite keeps the index in memory only
        # for a connection that believes itself alone.
        alone = has_wal and not has_index and not os.access(self._real.parent, os.W_OK)
        options = "&vfs=unix-none" if alone else "" if has_wal else "&immutable=1"
        self._at_rest = fingerprint if options else None
        with contextlib.ExitStack() as undo:
            self._connection = sqlite3.connect(
                f"{self._real.as_uri()}?mode=ro{options}",
                uri=True,
                isolation_level=None,
                check_same_thread=False,
            )
            undo.callback(self._connection.close)
            if alone:
                self._connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            version = self._schema_version()
            if (format := schema.format_of(self._connection, self.path)) == 0:
                raise NoLog(f"{self.path} is empty: no board or export has written to it.")
            self._old_version = version if format < schema.FORMAT else None
            if format < schema.FORMAT:
                schema.show_as_current(self._connection, format)
            undo.pop_all()


def reader_of(path: Path, tasks: Mapping[str, Sequence[Record]]) -> SQLiteBrowser:
    """A log in memory that holds these events, each task's in order. `path` is for messages."""
    connection = schema.in_memory()
    for task, records in tasks.items():
        connection.executemany(
            "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, CAST(? AS TEXT), ?)",
            map(row_of, records),
        )
        state = State(task)
        with contextlib.suppress(ValueError):  # whoever reads the task is told of its bad event
            for record in records:
                state = evolve(state, record)
        writing.reindex(connection, state, records)
    return SQLiteBrowser(path, connection)
