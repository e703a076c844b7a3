"""Reading a whole log as it is stored, a page at a time, in order to check it."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from callboard_statemachine.events import Record

from . import schema
from .reader import Reader
from .rows import COLUMNS, EVENTS, record_of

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
    queued_row: tuple[object, ...] | None


def count_events(reader: Reader) -> int:
    return int(reader.rows("SELECT count(*) FROM events")[0][0])


def structural_faults(reader: Reader) -> list[str]:
    """What SQLite finds wrong with the file's pages and its own indexes."""
    return [line for (line,) in reader.rows("PRAGMA integrity_check(10)") if line != "ok"]


def missing_parts(reader: Reader) -> dict[str, str]:
    """The tables, indexes and triggers that the file's format has and it lacks, with their SQL."""
    found = {name for (name,) in reader.rows("SELECT name FROM sqlite_master")}
    formats = itertools.islice(schema.FORMATS.values(), schema.applied(reader.rows))
    creations = [sql for sql in itertools.chain(*formats) if sql.startswith("CREATE")]
    parts = {sql.replace(" UNIQUE ", " ", 1).split()[2]: sql for sql in creations}
    return {name: sql for name, sql in parts.items() if name not in found}


def stored_tasks(reader: Reader) -> Iterator[Stored]:
    """Every task in order of id, each as of one moment.

    No transaction spans two pages, so a slow reader does not make a live log's WAL grow.
    """
    after = ""
    while True:
        sql = "SELECT task FROM events WHERE task > ? ORDER BY task LIMIT 1 OFFSET ?"
        last = next((task for (task,) in reader.rows(sql, [after, PAGE])), None)
        yield from _between(reader, after, last)
        if last is None:
            return
        after = last


def _between(reader: Reader, after: str, last: str | None) -> Iterator[Stored]:
    # One statement reads all the tables, so that no commit can come between them.
    tables = {name for (name,) in reader.rows("SELECT name FROM sqlite_master")}
    width = len(INDEX_COLUMNS)
    events = f"task, {COLUMNS}, checksum, CAST(kind AS BLOB){', NULL' * (width - 7)} FROM {EVENTS}"
    queries = {
        "events": f"{events} WHERE task > ? AND task",
        "tasks": "* FROM tasks WHERE id > ? AND id",
        "queued": f"*{', NULL' * (width - 6)} FROM queued WHERE task > ? AND task",
    }
    parts = [  # a blob sorts after any text
        f"SELECT '{table}', {sql} <= coalesce(?, x'')"
        for table, sql in queries.items()
        if table in tables
    ]
    rows = reader.rows(" UNION ALL ".join(parts), [after, last] * len(parts))
    for task, group in itertools.groupby(sorted(rows, key=lambda row: row[1]), lambda row: row[1]):
        own = list(group)
        records, unreadable = _decoded(task, [row[2:8] for row in own if row[0] == "events"])
        index_row = next((row[1:] for row in own if row[0] == "tasks"), None)
        queued_row = next((row[1:7] for row in own if row[0] == "queued"), None)
        yield Stored(task, records, unreadable, index_row, queued_row)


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
