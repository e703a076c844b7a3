"""An operator's writes: pruning and repair. Both block, and both leave room for a live board."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from callboard_statemachine.state import State

from ..errors import explain
from . import audit, locks, schema
from .log import Busy, Log
from .reader import Reader

BATCH = 200  # tasks to a transaction
PAUSE = 0.005  # between transactions: the write lock has no queue, so others need a gap to take it


def remove(log: Log, tasks: Sequence[str]) -> int:
    """Remove those of `tasks` that have ended, and return how many they were."""
    deadline = time.monotonic() + locks.PATIENCE
    while True:
        time.sleep(PAUSE)
        try:
            removed = log.stage_removal(tasks)
        except Busy:
            if time.monotonic() > deadline:
                raise locks.locked_out(log.path) from None
        else:
            log.commit()
            return removed


def restore_schema(path: Path) -> None:
    """Make the tables, indexes and triggers that are missing, and refill SQLite's own."""
    with _transaction(path) as connection:
        for statement in audit.missing_parts(Reader(path, connection)).values():
            connection.execute(statement)
        connection.execute("REINDEX")


def rebuild_index(path: Path, tasks: Sequence[str]) -> None:
    """Make these tasks' rows in the index again, from their events as they are under the lock."""
    for start in range(0, len(tasks), BATCH):
        with _transaction(path) as connection:
            reader = Reader(path, connection)
            for task in tasks[start : start + BATCH]:
                schema.reindex(connection, reader.catch_up(State(task)))
        time.sleep(PAUSE)


@contextlib.contextmanager
def _transaction(path: Path) -> Iterator[sqlite3.Connection]:
    """A connection that is opened, committed and closed under the write lock."""
    real = Path(os.path.realpath(path))
    try:
        folder = locks.folder_of(real)
        folder.mkdir(mode=0o700, exist_ok=True)
        with (
            contextlib.closing(locks.FileLock(folder / "write")) as lock,
            locks.waiting_for(lock, real),
            contextlib.closing(
                sqlite3.connect(
                    f"{real.as_uri()}?mode=rw",
                    timeout=locks.PATIENCE,
                    uri=True,
                    isolation_level=None,
                )
            ) as connection,
        ):
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA fullfsync = ON")
            connection.execute("BEGIN IMMEDIATE")
            yield connection
            connection.execute("COMMIT")
    except (sqlite3.Error, OSError) as error:
        raise explain(path, error) from error
