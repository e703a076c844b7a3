"""The log's tables, and how a file is recognised as a log and brought up to date."""

from __future__ import annotations

import contextlib
import os
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from callboard_statemachine.state import State

from ..errors import LogError, damaged, not_a_log
from ..rows import index_row, queued_row

if TYPE_CHECKING:
    from sqlite_utils import Database

APPLICATION_ID = int.from_bytes(b"CALB")
FORMAT = 2

START_KEY = "json_remove(key, '$[4]', '$[2]', '$[1]', '$[0]')"  # a list of the bare key
REPLACES = "CAST(json_extract(key, '$[4]') AS TEXT)"


def format_of(connection: sqlite3.Connection, path: Path) -> int:
    """The file's format, or 0 if it is empty. Raises if it is not a log that we can read."""
    application, version, page_size, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version, pragma_page_size"
    ).fetchone()
    # SQLite takes a file of one byte for an empty one, and would write over it.
    if (application, version, tables) == (0, 0, 0) and path.stat().st_size != 1:
        return 0
    if application != APPLICATION_ID:
        raise not_a_log(path)
    if version > FORMAT:
        raise LogError(
            f"{path} was written by a newer Callboard (format {version}; this one reads up to"
            f" {FORMAT}). Upgrade to open it."
        )
    if _ends_inside_a_page(path, page_size):
        raise damaged(path, "its end has been cut off")
    return applied(lambda sql: connection.execute(sql).fetchall())


def applied(rows: Callable[[str], Any]) -> int:
    """A log's format, by its migrations: release 1.0 sets `user_version` back to 1."""
    if not rows("SELECT 1 FROM sqlite_master WHERE name = '_sqlite_migrations'"):
        return int(rows("PRAGMA user_version")[0][0])
    return len(rows("SELECT 1 FROM _sqlite_migrations WHERE migration_set = 'callboard'"))


def _ends_inside_a_page(path: Path, page_size: int) -> bool:
    """SQLite notices only whole pages that are missing, and fills up a part of one with zeros."""
    size = path.stat().st_size
    if size % page_size == 0:
        return False
    with contextlib.suppress(FileNotFoundError):
        if os.stat(f"{os.path.realpath(path)}-wal").st_size:
            return False  # a checkpoint is under way or met a full disk, and the WAL has the page
    return path.stat().st_size == size


def migrate(connection: sqlite3.Connection) -> None:
    """Bring the file to the current format, in one transaction."""
    # Imported here because opening a log that is up to date should not pay for it.
    from sqlite_utils import Database, Migrations

    migrations = Migrations("callboard")
    for number, statements in FORMATS.items():
        migrations(name=f"format_{number}")(_migration(statements))
    db = Database(connection, execute_plugins=False)
    with db.atomic():
        migrations.apply(db)
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {FORMAT}")


def _migration(statements: tuple[str, ...]) -> Callable[[Database], None]:
    def execute(db: Database) -> None:
        for statement in statements:
            db.execute(statement)

    return execute


_FORMAT_1 = (
    # AUTOINCREMENT, because processes follow the log by position, and pruning frees row ids.
    """CREATE TABLE events (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    task TEXT NOT NULL,
    seq INTEGER NOT NULL,
    at REAL NOT NULL,
    by TEXT NOT NULL,
    kind TEXT NOT NULL,
    data TEXT NOT NULL,
    UNIQUE (task, seq)
)""",
    """CREATE TABLE tasks (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    owner TEXT,
    parent TEXT,
    key TEXT,
    created_at REAL NOT NULL,
    updated_at REAL NOT NULL,
    seq INTEGER NOT NULL,
    status TEXT NOT NULL,
    holder TEXT,
    cancelling INTEGER NOT NULL,
    due_at REAL,
    expires_at REAL
) WITHOUT ROWID""",
    "CREATE INDEX tasks_live ON tasks (holder, name) WHERE expires_at IS NULL",
    "CREATE INDEX tasks_due ON tasks (due_at) WHERE due_at IS NOT NULL",
    "CREATE INDEX tasks_expiring ON tasks (expires_at) WHERE expires_at IS NOT NULL",
    "CREATE INDEX tasks_owned ON tasks (owner) WHERE owner IS NOT NULL",
    "CREATE INDEX tasks_children ON tasks (parent) WHERE parent IS NOT NULL",
    "CREATE INDEX tasks_live_children ON tasks (parent)"
    " WHERE parent IS NOT NULL AND expires_at IS NULL AND NOT cancelling",
    "CREATE UNIQUE INDEX tasks_keyed ON tasks (key) WHERE key IS NOT NULL",
    """CREATE TRIGGER events_are_never_updated BEFORE UPDATE ON events
BEGIN SELECT RAISE(ABORT, 'events are append-only'); END""",
    """CREATE TRIGGER events_go_only_with_their_task BEFORE DELETE ON events
WHEN EXISTS (SELECT 1 FROM tasks WHERE id = old.task)
BEGIN SELECT RAISE(ABORT, 'events are deleted only with their whole task'); END""",
)

# Release 1.0 may still have the file open. Its insert into `tasks` names no columns, so that table
# cannot grow one.
_FORMAT_2 = (
    "ALTER TABLE events ADD COLUMN checksum INTEGER",
    f"CREATE INDEX tasks_start_keys ON tasks ({START_KEY}) WHERE key IS NOT NULL",
    f"CREATE INDEX tasks_replacing ON tasks ({REPLACES}) WHERE {REPLACES} IS NOT NULL",
    "CREATE INDEX tasks_failed ON tasks (updated_at) WHERE status = 'failed'",
    """CREATE TABLE queued (
    task TEXT PRIMARY KEY,
    queue TEXT NOT NULL,
    name TEXT NOT NULL,
    priority INTEGER NOT NULL,
    group_name TEXT NOT NULL,
    admitted INTEGER NOT NULL
) WITHOUT ROWID""",
    "CREATE INDEX queued_in_line ON queued (queue, name, priority, group_name, task)"
    " WHERE NOT admitted",
    "CREATE INDEX queued_admitted ON queued (queue, group_name) WHERE admitted",
    """CREATE TABLE cursors (
    name TEXT PRIMARY KEY,
    version INTEGER NOT NULL,
    value TEXT NOT NULL
) WITHOUT ROWID""",
)

FORMATS = {1: _FORMAT_1, 2: _FORMAT_2}  # what each adds to the one before


def reindex(connection: sqlite3.Connection, state: State) -> None:
    """Make a task's rows in the indexes anew. A blank state has none."""
    rows = {("tasks", "id"): index_row(state) if state.seq else None}
    if applied(lambda sql: connection.execute(sql).fetchall()) > 1:
        rows["queued", "task"] = queued_row(state)
    for (table, column), row in rows.items():
        connection.execute(f"DELETE FROM {table} WHERE {column} = ?", [state.id])
        if row is not None:
            # Another row can have this start key only by mistake, and is rebuilt in turn.
            marks = ", ".join("?" * len(row))
            connection.execute(f"INSERT OR REPLACE INTO {table} VALUES ({marks})", row)
