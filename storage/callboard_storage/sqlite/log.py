"""A log's file, from opening to closing, and its transactions.

A write has two halves. Staging takes the lock and runs the statements, and never blocks, so it can
run on an event loop. Committing waits for the disk, so it belongs on a thread.
"""

import contextlib
import os
import sqlite3
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Self, TypeVar

import msgspec

from ..errors import LogDamaged, LogError, explain, in_older_hands, is_busy
from ..retention import needed
from ..store import Append, Cursor
from . import locks, schema, spare_locks, writing
from .reader import Reader
from .volume import Volume, check_local

T = TypeVar("T")

CHECKPOINT_PAGES = 1000  # SQLite's default
PRUNE_BYTES = 2**20  # deleting a value reads all of it, and commits wait meanwhile
WAL_SIZE_LIMIT = 8 * 2**20  # what the WAL shrinks back to after a long reader made it grow

_LAST_POSITION = "coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'events'), 0)"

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
            self.path, timeout=locks.LOCK_TIMEOUT, isolation_level=None, check_same_thread=False
        )
        undo.callback(connection.close)
        return connection

    def _open(self, undo: contextlib.ExitStack) -> None:
        if not self.path.parent.is_dir():
            raise LogError(f"{self.path} cannot be created: its folder does not exist.")
        check_local(self.path)
        # Someone else's file must get no folder beside it. And the journal of a creation that was
        # cut short cannot be rolled back once the spare locks are held.
        unknown = not locks.folder_of(self.path).exists() or os.path.exists(f"{self.path}-journal")
        if unknown and self.path.exists():
            self._recognise()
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
        connection = sqlite3.connect(uri, timeout=locks.LOCK_TIMEOUT, uri=True)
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
        self._volume.check_files()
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

        def append(writer: sqlite3.Connection) -> set[str]:
            losers, self._staged = writing.append(writer, appends, cursors)
            self._volume.check_room(writer)
            return losers

        return self.stage_with(append)

    def expired(self, now: float, events: int) -> dict[str, int]:
        """The next tasks past their ttl that no other needs, each with its number of events."""
        sql = (
            "SELECT id, seq FROM tasks AS child WHERE expires_at <= ?"
            f" AND NOT {needed('expires_at', '?')} ORDER BY expires_at LIMIT ?"
        )
        return dict(self.reader.rows(sql, (*[now] * 4, events // 3 + 1)))

    def batch_of(self, expired: dict[str, int], events: int) -> list[str]:
        """The first of them, with about `events` events. It reads them, which may be slow."""
        reader = Reader(self.path, self._writer, self._spare)  # which no other read waits for
        weigh = "SELECT total(length(CAST(data AS BLOB))) FROM events WHERE task = ?"
        batch, room = [], PRUNE_BYTES
        for task, count in expired.items():
            with contextlib.suppress(LogDamaged):  # its removal would fail the whole batch
                room -= reader.rows(weigh, [task], task)[0][0]
                events -= count
                batch.append(task)
            if events <= 0 or room <= 0:
                break
        return batch

    def stage_removal(self, tasks: Collection[str]) -> int:
        """Stage the removal of those of `tasks` that have ended, and return how many they are."""
        return self.stage_with(lambda writer: writing.remove(writer, tasks))

    def stage_barrier(self) -> None:
        """Stage a write that changes nothing.

        A commit that reported an error may still lie whole in the WAL and come back after a crash.
        The next commit overwrites it.
        """
        self.stage_with(lambda writer: writer.execute(f"PRAGMA user_version = {schema.FORMAT}"))

    def stage_with(self, write: Callable[[sqlite3.Connection], T]) -> T:
        """Take the write lock, or raise `Busy`, and call `write` in a new transaction."""
        try:
            if self._writing or not self._lock.try_acquire():
                raise Busy
        except OSError as error:
            raise explain(self.path, error) from error
        try:
            self._writing, self._staged = True, range(0)
            self._writer.execute("BEGIN IMMEDIATE")
            return write(self._writer)
        except BaseException as error:
            self.abort()
            if isinstance(error, sqlite3.Error) and is_busy(error):
                raise Busy from error
            if isinstance(error, sqlite3.Error | OSError):
                raise explain(self.path, error) from error
            raise

    def commit(self) -> None:
        """Put what is staged on disk. If this raises, the outcome is unknown."""
        try:
            self._volume.check_files()
            self._writer.execute("COMMIT")
            self._volume.check_files()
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
