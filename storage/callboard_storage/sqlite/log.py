"""Opening a log, and writing to it.

A write has two halves. Staging takes the lock and runs the statements, and never blocks, so it can
run on an event loop. Committing waits for the disk, so it belongs on a thread.
"""

import contextlib
import functools
import os
import sqlite3
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Self, TypeVar

import msgspec

from callboard_statemachine.events import encode
from callboard_statemachine.state import State
from callboard_statemachine.table import Decision

from ..errors import LogError, explain, is_busy
from . import locks, schema
from .reader import Reader, json_list

T = TypeVar("T")

WAL_SIZE_LIMIT = 8 * 2**20  # what the WAL shrinks back to after a long reader made it grow

_INSERT_EVENTS = (
    "INSERT INTO events (task, seq, at, by, kind, data) VALUES {}",
    "(?, ?, ?, ?, ?, CAST(? AS TEXT))",
)
_UPSERT_TASKS = (
    "INSERT INTO tasks VALUES {} ON CONFLICT (id) DO UPDATE SET"
    " updated_at = excluded.updated_at, seq = excluded.seq, status = excluded.status,"
    " holder = excluded.holder, cancelling = excluded.cancelling, due_at = excluded.due_at,"
    " expires_at = excluded.expires_at",
    "(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
)

# Kept here so that a forked child never finalises, and so closes, its parent's connections.
_open_logs: dict["Log", int] = {}


class Busy(Exception):
    """Another process is writing. Try again shortly."""


class Log:
    """A log that is open for writing. Opening and closing block; do them on a thread."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(os.path.realpath(path))  # so that every name for it finds the same locks
        others = _open_logs.copy()  # since other threads open and close logs too
        if any(log.path == self.path and pid != os.getpid() for log, pid in others.items()):
            raise LogError(
                f"{self.path} was open when this process was forked, and SQLite cannot lock it"
                " safely here. Open the board after forking, or start this process with 'spawn'."
            )
        try:
            with contextlib.ExitStack() as undo:
                self._open(undo)
                undo.pop_all()
        except (sqlite3.Error, OSError) as error:
            raise explain(self.path, error) from error
        _open_logs[self] = os.getpid()

    def _connect(self, undo: contextlib.ExitStack) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self.path, timeout=locks.PATIENCE, isolation_level=None, check_same_thread=False
        )
        undo.callback(connection.close)
        return connection

    def _open(self, undo: contextlib.ExitStack) -> None:
        if not self.path.parent.is_dir():
            raise LogError(f"{self.path} cannot be created: its folder does not exist.")
        if self.path.exists():  # someone else's file must get no lock folder beside it
            with contextlib.ExitStack() as probe:
                schema.format_of(self._connect(probe), self.path)

        folder = locks.folder_of(self.path)
        folder.mkdir(mode=0o700, exist_ok=True)
        # SQLite before 3.51.3 can corrupt a WAL database when two connections write or checkpoint
        # in the same instant, so this lock surrounds every commit, checkpoint and close.
        self._lock = undo.enter_context(contextlib.closing(locks.FileLock(folder / "write")))
        with locks.waiting_for(self._lock, self.path):
            # Only a new file is opened here: closing an existing one would drop SQLite's locks.
            with contextlib.suppress(FileExistsError):
                os.close(os.open(self.path, os.O_CREAT | os.O_EXCL, 0o600))
            self._writer = self._connect(undo)
            found = schema.format_of(self._writer, self.path)
            if found == 0:
                self.path.chmod(0o600)
            if self._writer.execute("PRAGMA journal_mode = WAL").fetchone() != ("wal",):
                raise LogError(f"{self.path} cannot use WAL mode. Keep it on a local disk.")
            self._writer.execute("PRAGMA synchronous = FULL")
            self._writer.execute("PRAGMA fullfsync = ON")  # on macOS, fsync alone is not durable
            self._writer.execute("PRAGMA cache_spill = OFF")  # staging must not touch the disk
            self._writer.execute(f"PRAGMA journal_size_limit = {WAL_SIZE_LIMIT}")
            if found < schema.FORMAT:
                schema.migrate(self._writer)
            self._writer.execute("PRAGMA busy_timeout = 0")

            self.reader = Reader(self.path, self._connect(undo))
            self.scanner = Reader(self.path, self._connect(undo))  # for long queries on a thread
            [(self._seen,)] = self.reader.rows(f"SELECT {_LAST_POSITION}")
            self._staged = range(0)
            self.secret = locks.shared_secret(self.path)
            locks.sweep(self.path)
            self.holder = locks.Holder(folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the log, and release this holder."""
        with contextlib.ExitStack() as stack:
            stack.callback(self.holder.release)
            stack.callback(self._lock.close)
            # If the lock's owner is stuck, its connection is open, so ours will not checkpoint.
            with contextlib.suppress(LogError):
                stack.enter_context(locks.waiting_for(self._lock, self.path))
            self.reader.close()
            self.scanner.close()
            self._writer.close()
        del _open_logs[self]

    def is_alive(self, holder: str) -> bool:
        return locks.is_alive(self.path, holder)

    def news(self) -> list[str] | None:
        """The tasks that others changed since the last call, or None if pruning hides which."""
        seen = self._seen
        [(last, count, tasks)] = self.reader.rows(
            f"SELECT {_LAST_POSITION}, count(*), json_group_array(DISTINCT task)"
            " FROM events WHERE position > ?",
            [seen],
        )
        self._seen = last
        return msgspec.json.decode(tasks, type=list[str]) if count == last - seen else None

    def stage(self, decisions: Sequence[Decision]) -> set[str]:
        """Stage decisions, one per task, for `commit`. Raises `Busy` rather than wait.

        Returns the tasks that were left out: those with a newer event than the decision knew of,
        and new ones whose start key is taken.
        """
        return self._transaction(self._append, decisions)

    def stage_removal(self, tasks: Collection[str]) -> int:
        """Stage the removal of those of `tasks` that have ended, and return how many they are."""
        return self._transaction(self._remove, tasks)

    def stage_barrier(self) -> None:
        """Stage a write that changes nothing.

        A commit that reported an error may still lie whole in the WAL and come back after a crash.
        The next commit overwrites it.
        """
        self._transaction(self._writer.execute, f"PRAGMA user_version = {schema.FORMAT}")

    def commit(self) -> None:
        """Put what is staged on disk. If this raises, the outcome is unknown."""
        try:
            self._writer.execute("COMMIT")
        except sqlite3.Error as error:
            self.abort()
            raise explain(self.path, error) from error
        if self._staged.start == self._seen + 1:
            self._seen = self._staged.stop - 1
        self._lock.release()

    def abort(self) -> None:
        """Drop what is staged."""
        with contextlib.suppress(sqlite3.Error):
            self._writer.rollback()
        self._lock.release()

    def _transaction(self, write: Callable[..., T], argument: object) -> T:
        try:
            if not self._lock.try_acquire():
                raise Busy
        except OSError as error:
            raise explain(self.path, error) from error
        try:
            self._staged = range(0)
            self._writer.execute("BEGIN IMMEDIATE")
            return write(argument)
        except BaseException as error:
            self.abort()
            if isinstance(error, sqlite3.Error):
                raise (Busy() if is_busy(error) else explain(self.path, error)) from error
            raise

    def _append(self, decisions: Sequence[Decision]) -> set[str]:
        heads = self._heads([each.state.id for each in decisions if each.records[0].seq > 1])
        losers: set[str] = set()
        keys: set[str] = set()
        events: list[tuple[object, ...]] = []
        tasks: list[tuple[object, ...]] = []
        for decision in decisions:
            state, expected = decision.state, decision.records[0].seq - 1
            if heads.get(state.id, 0) != expected or (not expected and self._taken(state, keys)):
                losers.add(state.id)
                continue
            tasks.append(schema.index_row(state))
            for r in decision.records:
                events.append((r.task, r.seq, r.at, r.by, r.event.kind(), encode(r.event)))
        self._insert(_UPSERT_TASKS, tasks)
        last = self._insert(_INSERT_EVENTS, events)
        self._staged = range(last + 1 - len(events), last + 1)
        return losers

    def _heads(self, tasks: list[str]) -> dict[str, int | None]:
        if not tasks:
            return {}
        [heads] = self._writer.execute(
            "SELECT json_group_object(value, (SELECT max(seq) FROM events WHERE task = value))"
            " FROM json_each(?)",
            [json_list(tasks)],
        ).fetchone()
        return msgspec.json.decode(heads, type=dict[str, int | None])

    def _taken(self, state: State, in_batch: set[str]) -> bool:
        spec = state.spec
        if spec.key is None:
            return False
        key = schema.scoped_key(spec.owner, spec.name, spec.parent, spec.key)
        if key in in_batch:
            return True
        in_batch.add(key)
        return bool(self._writer.execute("SELECT 1 FROM tasks WHERE key = ?", [key]).fetchall())

    def _insert(self, statement: tuple[str, str], rows: list[tuple[object, ...]]) -> int:
        # Each statement gives up the GIL, and beside a busy thread takes 5 ms to win it back. So
        # rows go many to a statement, in a few sizes that stay prepared.
        last = start = 0
        while start < len(rows):
            size = min(1 << (len(rows) - start).bit_length() - 1, 64)
            values = [value for row in rows[start : start + size] for value in row]
            last = self._writer.execute(_with_rows(statement, size), values).lastrowid or 0
            start += size
        return last

    def _remove(self, tasks: Collection[str]) -> int:
        # The events have the last word on whether a task has ended, not the index.
        [ended] = self._writer.execute(
            "SELECT json_group_array(value) FROM json_each(?) WHERE"
            " (SELECT kind FROM events WHERE task = value ORDER BY seq DESC LIMIT 1)"
            " IN ('completed', 'failed', 'cancelled')",
            [json_list(tasks)],
        ).fetchone()
        chosen = "IN (SELECT value FROM json_each(?))"
        removed = self._writer.execute(f"DELETE FROM tasks WHERE id {chosen}", [ended]).rowcount
        self._writer.execute(f"DELETE FROM events WHERE task {chosen}", [ended])
        return removed


_LAST_POSITION = "coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'events'), 0)"


@functools.cache
def _with_rows(statement: tuple[str, str], count: int) -> str:
    text, row = statement
    return text.format(", ".join([row] * count))
