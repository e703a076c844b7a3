"""Opening a log, and writing to it.

A write has two halves. Staging takes the lock and runs the statements, and never blocks, so it can
run on an event loop. Committing waits for the disk, so it belongs on a thread.
"""

import contextlib
import functools
import itertools
import os
import sqlite3
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Self, TypeAlias, TypeVar

import msgspec

from callboard_statemachine.events import Record
from callboard_statemachine.state import State

from ..errors import LogError, explain, in_older_hands, is_busy
from ..rows import index_row, key_of, outline_rows, queued_row, row_of
from ..store import Append, Cursor, Key
from . import locks, schema, spare_locks
from .reader import Reader, json_list, with_key
from .volume import Volume, check_local

T = TypeVar("T")
Rows: TypeAlias = Sequence[tuple[object, ...]]

CHECKPOINT_PAGES = 1000  # SQLite's default
WAL_SIZE_LIMIT = 8 * 2**20  # what the WAL shrinks back to after a long reader made it grow

_INSERT_EVENTS = (
    "INSERT INTO events (task, seq, at, by, kind, data, checksum) VALUES {}",
    "(?, ?, ?, ?, ?, CAST(? AS TEXT), ?)",
)
_INSERT_EVENT_IF_ANY = (
    "INSERT INTO events (task, seq, at, by, kind, data, checksum)"
    " SELECT ?1, ?2, ?3, ?4, ?5, CAST(?6 AS TEXT), ?7 WHERE ?1 IS NOT NULL"
)
_INSERT_OUTLINES = ("INSERT INTO outlines VALUES {}", "(?, ?, CAST(? AS TEXT), ?)")
_UPSERT_TASKS = (
    "INSERT INTO tasks VALUES {} ON CONFLICT (id) DO UPDATE SET"
    " updated_at = excluded.updated_at, seq = excluded.seq, status = excluded.status,"
    " holder = excluded.holder, cancelling = excluded.cancelling, due_at = excluded.due_at,"
    " expires_at = excluded.expires_at, parent = excluded.parent",
    "(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
)
_UPSERT_QUEUED = (
    "INSERT INTO queued VALUES {} ON CONFLICT (task) DO UPDATE SET admitted = excluded.admitted"
    " WHERE admitted != excluded.admitted",
    "(?, ?, ?, ?, ?, ?)",
)
_HEADS = ("SELECT {}", "(SELECT max(seq) FROM events WHERE task = ?)")
_IN_LIST = "IN (SELECT value FROM json_each(?))"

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
        check_local(self.path)
        if self.path.exists() and not locks.folder_of(self.path).exists():
            self._recognise()  # someone else's file must get no lock folder beside it
        elif os.path.exists(f"{self.path}-journal") and self.path.exists():
            self._recognise()  # to undo a creation that was cut short, before it is locked
        # SQLite before 3.51.3 can corrupt a WAL database when two connections write or checkpoint
        # in the same instant, so this lock surrounds every commit, checkpoint and close.
        self._lock = undo.enter_context(contextlib.closing(locks.WriteLock(self.path)))
        self._writing = False
        with locks.waiting_for(self._lock, self.path), contextlib.ExitStack() as connections:
            self._open_writer(connections)
            self.reader = Reader(self.path, self._connect(connections), self._spare)
            # For slow queries, on a thread.
            self.scanner = Reader(self.path, self._connect(connections), self._spare)
            [(self._seen,)] = self.reader.rows(f"SELECT {_LAST_POSITION}")
            self._staged = range(0)
            self._volume = Volume(self.path)
            self.secret = locks.shared_secret(self.path)
            locks.sweep(self.path)
            self._writer.execute("PRAGMA busy_timeout = 0")
            self._writer.execute("PRAGMA temp_store = MEMORY")  # for each statement's own journal
            self.holder = locks.Holder(self.path, self._spare)
            connections.pop_all()

    def _recognise(self) -> None:
        # A connection that can write would checkpoint, as it closes, the WAL that a crash left.
        # One that cannot would leave a WAL behind where there was none.
        mode = "ro" if os.path.exists(f"{self.path}-wal") else "rw"
        uri = f"{self.path.as_uri()}?mode={mode}"
        connection = sqlite3.connect(uri, timeout=locks.PATIENCE, uri=True)
        with contextlib.closing(connection):
            schema.format_of(connection, self.path)

    def _open_writer(self, undo: contextlib.ExitStack) -> None:
        # Only a new file is opened here: closing an existing one would drop SQLite's locks.
        with contextlib.suppress(FileExistsError):
            os.close(os.open(self.path, os.O_CREAT | os.O_EXCL, 0o600))
        if not self.path.stat().st_size:
            self.path.chmod(0o600)
        self._writer = self._connect(undo)
        self._spare = spare_locks.attach(self.path)
        undo.callback(self._detach)
        format = schema.format_of(self._writer, self.path)
        if 0 < format < schema.FORMAT and (older := locks.living_holders(self.path)):
            raise in_older_hands(self.path, older)
        if self._writer.execute("PRAGMA journal_mode").fetchone() != ("wal",):
            self._detach()  # the change takes an exclusive lock
            if self._writer.execute("PRAGMA journal_mode = WAL").fetchone() != ("wal",):
                raise LogError(f"{self.path} cannot use WAL mode. Keep it on a local disk.")
            self._spare = spare_locks.attach(self.path)
        self._writer.execute("PRAGMA synchronous = FULL")
        self._writer.execute("PRAGMA fullfsync = ON")  # on macOS, fsync alone is not durable
        self._writer.execute("PRAGMA cache_spill = OFF")  # staging must not touch the disk
        self._writer.execute(f"PRAGMA journal_size_limit = {WAL_SIZE_LIMIT}")
        if format < schema.FORMAT:
            schema.migrate(self._writer)

    def _detach(self) -> None:
        if (spare := self._spare) is not None:
            self._spare = None
            spare.detach()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the log, and release this holder. A second call does nothing."""
        if self not in _open_logs:
            return
        with contextlib.ExitStack() as stack:
            stack.callback(_open_logs.pop, self)
            stack.callback(self.holder.release)
            stack.callback(self._lock.close)
            # If the lock's owner is stuck, its connection is open, so ours will not checkpoint.
            with contextlib.suppress(LogError, OSError):
                stack.enter_context(locks.waiting_for(self._lock, self.path))
            self.reader.close()
            self.scanner.close()
            self._detach()
            self._writer.close()

    def is_alive(self, holder: str) -> bool:
        return locks.is_alive(self.path, holder, self._spare)

    def changes(self) -> list[str] | None:
        """The tasks that others changed since the last call, or None if pruning hides which."""
        self._volume.check_files("", "-shm", "-wal")
        with contextlib.suppress(OSError):
            self.holder.restore()
        seen = self._seen
        if self.reader.rows(f"SELECT {_LAST_POSITION}") == [(seen,)]:
            return []
        [(last, count, tasks)] = self.reader.rows(
            f"SELECT {_LAST_POSITION}, count(*), json_group_array(DISTINCT task)"
            " FROM events WHERE position > ?",
            [seen],
        )
        self._seen = last
        return msgspec.json.decode(tasks, type=list[str]) if count == last - seen else None

    def stage(self, appends: Sequence[Append], cursors: Sequence[Cursor] = ()) -> set[str]:
        """Stage what `Store.append` commits, and return who lost. It may raise `Busy`."""
        return self._transaction(lambda: self._append(appends, cursors))

    def stage_removal(self, tasks: Collection[str]) -> int:
        """Stage the removal of those of `tasks` that have ended, and return how many they are."""
        return self._transaction(lambda: self._remove(tasks))

    def stage_barrier(self) -> None:
        """Stage a write that changes nothing.

        A commit that reported an error may still lie whole in the WAL and come back after a crash.
        The next commit overwrites it.
        """
        self.stage_with(lambda writer: writer.execute(f"PRAGMA user_version = {schema.FORMAT}"))

    def stage_with(self, write: Callable[[sqlite3.Connection], T]) -> T:
        return self._transaction(lambda: write(self._writer))

    def commit(self) -> None:
        """Put what is staged on disk. If this raises, the outcome is unknown."""
        try:
            self._volume.check_files("", "-shm")
            self._writer.execute("COMMIT")
            self._volume.check_files("-wal")
        except LogError:
            self.abort()
            raise
        except sqlite3.Error as error:
            self.abort()
            raise explain(self.path, error) from error
        if self._staged.start == self._seen + 1:
            self._seen = self._staged.stop - 1
        self._finish()

    def allow_checkpoints(self, allowed: bool) -> None:
        """Whether a commit may go on to copy the WAL into the file, which takes far longer."""
        self._writer.execute(f"PRAGMA wal_autocheckpoint = {CHECKPOINT_PAGES * allowed}").fetchall()

    def abort(self) -> None:
        """Drop what is staged, if anything is."""
        if self._writing:
            with contextlib.suppress(sqlite3.Error):
                self._writer.rollback()
            self._finish()

    def _finish(self) -> None:
        if self._volume.tight or self._volume.only_wal_is_gone():  # or its commits would go with it
            with contextlib.suppress(sqlite3.Error):
                self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        self._lock.release()
        self._writing = False

    def _transaction(self, write: Callable[[], T]) -> T:
        try:
            if self._writing or not self._lock.try_acquire():
                raise Busy
        except OSError as error:
            raise explain(self.path, error) from error
        try:
            self._writing, self._staged = True, range(0)
            self._writer.execute("BEGIN IMMEDIATE")
            return write()
        except BaseException as error:
            self.abort()
            if isinstance(error, sqlite3.Error) and is_busy(error):
                raise Busy from error
            if isinstance(error, sqlite3.Error | OSError):
                raise explain(self.path, error) from error
            raise

    def _append(self, appends: Sequence[Append], cursors: Sequence[Cursor]) -> set[str]:
        moved = {cursor.name for cursor in cursors if self._move(cursor)}
        losers = {cursor.name for cursor in cursors} - moved
        asked = self._execute(_HEADS, [(each.state.id,) for each in appends])
        heads = [head or 0 for cursor in asked for head in cursor.fetchone()]
        keys: set[Key] = set()
        states: list[State] = []
        events: list[Record] = []
        for each, head in zip(appends, heads, strict=True):
            state, expected = each.state, each.records[0].seq - 1
            if (
                (each.under is not None and each.under not in moved)
                or head != expected
                or (not expected and self._taken(state, keys))
            ):
                losers.add(state.id)
            else:
                states.append(state)
                events += each.records
        self._index(states)
        last = self._insert_events(events)
        self._staged = range(last + 1 - len(events), last + 1)
        self._volume.check_room(self._writer)
        return losers

    def _insert_events(self, events: list[Record]) -> int:
        """Returns the last one's position."""
        rows = list(map(row_of, events))
        if not (outlines := outline_rows(events)):
            return self._insert(_INSERT_EVENTS, rows)
        self._insert(_INSERT_OUTLINES, outlines)
        # A prepared statement keeps a copy of its last values, so its last are nulls.
        for row in *rows, (None,) * 7:
            last = self._writer.execute(_INSERT_EVENT_IF_ANY, row).lastrowid
        return last or 0

    def _move(self, cursor: Cursor) -> bool:
        sql = (
            "INSERT OR REPLACE INTO cursors SELECT :name, :version, :value"
            " WHERE coalesce((SELECT version FROM cursors WHERE name = :name), 0) = :version - 1"
        )
        return self._writer.execute(sql, cursor._asdict()).rowcount > 0

    def _index(self, states: list[State]) -> None:
        self._insert(_UPSERT_TASKS, [index_row(state) for state in states])
        if queued := [state for state in states if state.spec.queue is not None]:
            self._insert(_UPSERT_QUEUED, list(filter(None, map(queued_row, queued))))
            if ended := [state.id for state in queued if not state.live]:
                self._writer.execute(
                    f"DELETE FROM queued WHERE task {_IN_LIST}", [json_list(ended)]
                )

    def _taken(self, state: State, in_batch: set[Key]) -> bool:
        key = key_of(state)
        if key is None:
            return False
        if key in in_batch:
            return True
        in_batch.add(key)
        return bool(self._writer.execute(*with_key(key)).fetchall())

    def _insert(self, statement: tuple[str, str], rows: Rows) -> int:
        last = 0
        for cursor in self._execute(statement, rows):
            last = cursor.lastrowid or 0
        return last

    def _execute(self, statement: tuple[str, str], rows: Rows) -> Iterator[sqlite3.Cursor]:
        # Each statement gives up the GIL, and beside a busy thread takes 5 ms to win it back. So
        # rows go many to a statement, in a few sizes that stay prepared.
        start = 0
        while start < len(rows):
            size = min(1 << (len(rows) - start).bit_length() - 1, 64)
            values = list(itertools.chain.from_iterable(rows[start : start + size]))
            yield self._writer.execute(_with_rows(statement, size), values)
            start += size

    def _remove(self, tasks: Collection[str]) -> int:
        # The events have the last word on whether a task has ended, not the index.
        [ended] = self._writer.execute(
            "SELECT json_group_array(value) FROM json_each(?) WHERE"
            " (SELECT kind FROM events WHERE task = value ORDER BY seq DESC LIMIT 1)"
            " IN ('completed', 'failed', 'cancelled')",
            [json_list(tasks)],
        ).fetchone()
        removed = self._writer.execute(f"DELETE FROM tasks WHERE id {_IN_LIST}", [ended]).rowcount
        for table in "events", "outlines":
            self._writer.execute(f"DELETE FROM {table} WHERE task {_IN_LIST}", [ended])
        return removed


_LAST_POSITION = "coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'events'), 0)"


@functools.cache
def _with_rows(statement: tuple[str, str], count: int) -> str:
    text, row = statement
    return text.format(", ".join([row] * count))
