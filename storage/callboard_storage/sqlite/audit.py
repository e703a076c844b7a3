"""Reading a whole log as it is stored, a page at a time, in order to check it."""

import itertools
from collections.abc import Iterator

from ..browsing.browser import Stored
from ..rows import INDEX_COLUMNS
from .reader import COLUMNS, Reader

PAGE = 5000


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
    events = f"task, {COLUMNS}, checksum, CAST(kind AS BLOB){', NULL' * (width - 7)} FROM events"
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
        history = [row[2:8] for row in own if row[0] == "events"]
        index_row = next((row[1:] for row in own if row[0] == "tasks"), None)
        queued_row = next((row[1:7] for row in own if row[0] == "queued"), None)
        yield Stored.of(task, history, index_row, queued_row)
