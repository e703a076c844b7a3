"""The log's tables, and how a file is recognised as a log and brought up to date."""

from __future__ import annotations

import contextlib
import itertools
import os
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from ..errors import damaged, not_a_log, too_new

if TYPE_CHECKING:
    from sqlite_utils import Database

APPLICATION_ID = int.from_bytes(b"CALB")
FORMAT = 3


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
        raise too_new(path, version, FORMAT)
    if _ends_inside_a_page(path, page_size):
        raise damaged(path, "its end has been cut off")
    return applied(lambda sql: connection.execute(sql).fetchall())


def applied(rows: Callable[[str], Any]) -> int:
    """A log's format, by its migrations: release 1.0 may have left `user_version` at 1."""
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


def parts_of(format: int) -> dict[str, str]:
    """The tables, indexes and triggers of a format, with their SQL."""
    with contextlib.closing(in_memory(format)) as model:
        sql = "SELECT name, sql FROM sqlite_master WHERE name NOT LIKE 'sqlite%' ORDER BY rowid"
        return dict(model.execute(sql).fetchall())


def missing_parts(rows: Callable[[str], Any]) -> dict[str, str]:
    found = {name for (name,) in rows("SELECT name FROM sqlite_master")}
    return {name: sql for name, sql in parts_of(applied(rows)).items() if name not in found}


def in_memory(format: int = FORMAT) -> sqlite3.Connection:
    """An empty log."""
    connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    connection.create_function("key_item", 2, _key_item)
    for statement in itertools.chain(*list(FORMATS.values())[:format]):
        connection.execute(statement)
    connection.execute(f"PRAGMA user_version = {format}")
    return connection


def migrate(connection: sqlite3.Connection) -> None:
    """Bring the file to the current format, in one transaction."""
    # Imported here because opening a log that is up to date should not pay for it.
    from sqlite_utils import Database, Migrations

    migrations = Migrations("callboard")
    for number, statements in FORMATS.items():
        migrations(name=f"format_{number}")(_migration(statements))
    connection.create_function("key_item", 2, _key_item)
    db = Database(connection, execute_plugins=False)
    with db.atomic():
        # Or else a log that has lost an index could be neither upgraded nor repaired.
        _migration(tuple(missing_parts(lambda sql: db.execute(sql).fetchall()).values()))(db)
        migrations.apply(db)
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {FORMAT}")


def show_as_current(connection: sqlite3.Connection, format: int) -> None:
    """Let a connection that only reads see an older log as if it had been upgraded."""
    connection.create_function("key_item", 2, _key_item)
    connection.execute("PRAGMA temp_store = MEMORY")
    views = {
        "tasks": "SELECT id, name, owner, parent, key_item(key, 3) AS key, created_at, updated_at,"
        " seq, status, holder, cancelling, due_at, expires_at, key_item(key, 2) AS key_parent,"
        f" {_REPLACES} AS replaces FROM main.tasks"
    }
    if format == 1:
        views["events"] = "SELECT *, NULL AS checksum FROM main.events"
    for name, query in views.items():
        connection.execute(f"CREATE TEMP VIEW {name} AS {query}")
    for statement in itertools.chain(*list(FORMATS.values())[format:]):
        if statement.startswith("CREATE TABLE"):
            connection.execute(statement.replace("TABLE", "TEMP TABLE", 1))


def _key_item(key: str | None, place: int) -> Any:
    """Before format 3 a key was a JSON array. SQLite's own `json_extract` stops at a NUL."""
    try:
        return key and msgspec.json.decode(key, type=list[str | None])[place]
    except (msgspec.DecodeError, IndexError, TypeError):
        return None  # `verify` finds a key that is wrong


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

_REPLACES = "CAST(json_extract(key, '$[4]') AS TEXT)"
_FORMAT_2 = (
    "ALTER TABLE events ADD COLUMN checksum INTEGER",
    "CREATE INDEX tasks_start_keys ON tasks (json_remove(key, '$[4]', '$[2]', '$[1]', '$[0]'))"
    " WHERE key IS NOT NULL",
    f"CREATE INDEX tasks_replacing ON tasks ({_REPLACES}) WHERE {_REPLACES} IS NOT NULL",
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

_FORMAT_3 = (
    "DROP INDEX tasks_keyed",
    "DROP INDEX tasks_start_keys",
    "DROP INDEX tasks_replacing",
    "ALTER TABLE tasks ADD COLUMN key_parent TEXT",
    "ALTER TABLE tasks ADD COLUMN replaces TEXT",
    "UPDATE tasks SET key = key_item(key, 3), key_parent = key_item(key, 2),"
    " replaces = key_item(key, 4) WHERE key IS NOT NULL",
    # To UNIQUE no two nulls are equal, so it is the writer that keeps keys apart.
    "CREATE INDEX tasks_keyed ON tasks (key, name, owner, key_parent, replaces)"
    " WHERE key IS NOT NULL",
    "CREATE INDEX tasks_start_keys ON tasks (key) WHERE key IS NOT NULL",
    "CREATE INDEX tasks_replacing ON tasks (replaces) WHERE replaces IS NOT NULL",
    "CREATE INDEX queued_by_group ON queued (queue, name, group_name, priority) WHERE NOT admitted",
    # A table of its own, since SQLite reads through a long value to reach a column behind it.
    """CREATE TABLE outlines (
    task TEXT NOT NULL,
    seq INTEGER NOT NULL,
    data TEXT NOT NULL,
    checksum INTEGER NOT NULL,
    PRIMARY KEY (task, seq)
) WITHOUT ROWID""",
    """CREATE TABLE rounds (
    task TEXT NOT NULL,
    seq INTEGER NOT NULL,
    at REAL NOT NULL,
    expires_at REAL,
    PRIMARY KEY (task, seq)
) WITHOUT ROWID""",
    "CREATE INDEX rounds_in_time ON rounds (task, at)",
    "CREATE INDEX rounds_expiring ON rounds (expires_at)",
    "DROP TRIGGER events_go_only_with_their_task",
    """CREATE TRIGGER events_go_only_with_their_task BEFORE DELETE ON events
WHEN EXISTS (SELECT 1 FROM tasks WHERE id = old.task)
AND NOT EXISTS (SELECT 1 FROM rounds WHERE task = old.task AND seq > old.seq)
BEGIN SELECT RAISE(ABORT, 'events are deleted only with their whole task or round'); END""",
)

FORMATS = {1: _FORMAT_1, 2: _FORMAT_2, 3: _FORMAT_3}  # what each changes in the one before
