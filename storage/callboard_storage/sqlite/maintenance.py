"""An operator's writes: pruning and repair. Both block, and both leave room for a live board."""

import functools
import sqlite3
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from callboard_statemachine.state import State

from . import locks, schema
from .log import Busy, Log
from .reader import Reader

T = TypeVar("T")

BATCH = 200  # tasks to a transaction
PAUSE = 0.005  # between transactions: the write lock has no queue, so others need a gap to take it


def remove(log: Log, tasks: Sequence[str]) -> int:
    """Remove those of `tasks` that have ended, and return how many they were."""
    return _write(log, lambda: log.stage_removal(tasks))


def restore_schema(path: Path) -> None:
    """Make the tables, indexes and triggers that are missing, and refill SQLite's own."""

    def restore(connection: sqlite3.Connection) -> None:
        for statement in schema.missing_parts(Reader(path, connection).rows).values():
            connection.execute(statement)
        connection.execute("REINDEX")

    with Log(path) as log:
        _write(log, lambda: log.stage_with(restore))


def rebuild_index(path: Path, tasks: Sequence[str]) -> None:
    """Make these tasks' rows in the index again, from their events as they are under the lock."""

    def rebuild(batch: Sequence[str], connection: sqlite3.Connection) -> None:
        for task in batch:
            schema.reindex(connection, Reader(path, connection).catch_up(State(task)))

    with Log(path) as log:
        for start in range(0, len(tasks), BATCH):
            write = functools.partial(rebuild, tasks[start : start + BATCH])
            _write(log, functools.partial(log.stage_with, write))


def _write(log: Log, stage: Callable[[], T]) -> T:
    deadline = time.monotonic() + locks.PATIENCE
    while True:
        time.sleep(PAUSE)
        try:
            staged = stage()
        except Busy:
            if time.monotonic() > deadline:
                raise locks.locked_out(log.path) from None
        else:
            log.commit()
            return staged
