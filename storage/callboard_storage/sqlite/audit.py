"""Reading a whole log as it is stored, a page at a time, in order to check it."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from callboard_statemachine.events import Record

from . import schema
from .reader import Reader
from .rows import COLUMNS, record_of

PAGE = 5000
INDEX_COLUMNS = (
    *("id", "name", "owner", "parent", "key", "created_at", "updated_at"),
    *("seq", "status", "holder", "cancelling", "due_at", "expires_at"),
)


class Stored(NamedTuple):
    """All that the log has under one id. If an event is unreadable, `records` stops before it."""

    task: str
    records: list[Record]
    unreadable: tuple[int, str] | None  # its number, and why
    index_row: tuple[object, ...] | None


def count_events(reader: Reader) -> int:
    return int(reader.rows("SELECT count(*) FROM events")[0][0])


def structural_faults(reader: Reader) -> list[str]:
    """What SQLite finds wrong with the file's pages and its own indexes."""
    return [line for (line,) in reader.rows("PRAGMA integrity_check(10)") if line != "ok"]


def missing_parts(reader: Reader) -> list[str]:
    """The tables, indexes and triggers that the format has and this file lacks."""
    found = {name for (name,) in reader.rows("SELECT name FROM sqlite_master")}
    return [name for name in schema_parts() if name not in found]


def schema_parts() -> dict[str, str]:
    """The statement that makes each table, index and trigger, by name."""
    return {sql.replace(" UNIQUE ", " ", 1).split()[2]: sql for sql in schema._FORMAT_1}


def stored_tasks(reader: Reader, *, indexed: bool = True) -> Iterator[Stored]:
    """Every task in order of id, each as of one moment.

    No transaction spans two pages, so a slow reader does not make a live log's WAL grow.
    """
    after = ""
    while True:
        sql = "SELECT task FROM events WHERE task > ? ORDER BY task LIMIT 1 OFFSET ?"
        last = next((task for (task,) in reader.rows(sql, [after, PAGE])), None)
        yield from _between(reader, after, last, indexed)
        if last is None:
            return
        after = last


def _between(reader: Reader, after: str, last: str | None, indexed: bool) -> Iterator[Stored]:
    # One statement reads events and index rows, so that no commit can come between them.
    padding = ", NULL" * (len(INDEX_COLUMNS) - 6)
    sql = (
        f"SELECT 1, task, {COLUMNS}, CAST(kind AS BLOB){padding} FROM events"
        " WHERE task > ? AND task <= coalesce(?, x'')"  # a blob sorts after any text
    )
    if indexed:
        sql += " UNION ALL SELECT 0, * FROM tasks WHERE id > ? AND id <= coalesce(?, x'')"
    rows = sorted(reader.rows(sql, [after, last] * (1 + indexed)), key=lambda row: row[1])
    for task, group in itertools.groupby(rows, key=lambda row: row[1]):
        own = list(group)
        index_row = next((row[1:] for row in own if not row[0]), None)
        yield Stored(task, *_decoded(task, [row[2:7] for row in own if row[0]]), index_row)


def _decoded(task: str, rows: list[Any]) -> tuple[list[Record], tuple[int, str] | None]:
    records: list[Record] = []
    for *columns, kind in sorted(rows, key=lambda row: (isinstance(row[0], int), row[0])):
        try:
            record = record_of(task, *columns)
            if (due := record.event.kind()) != kind.decode():
                raise ValueError(f"its kind is {kind.decode()!r} and its data says {due!r}")
            records.append(record)
        except ValueError as error:
            return records, (len(records) + 1, str(error))
    return records, None
