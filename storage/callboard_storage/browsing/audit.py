"""Reading a whole log as it is stored, a page at a time, in order to check or copy it."""

import collections
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from callboard_statemachine.events import Record

from ..rows import record_of
from .browser import AFTER_ANY_TEXT, Browser

PAGE = 1000  # events


class Stored(NamedTuple):
    """All that the log has under one id. If an event is unreadable, `records` stops before it."""

    task: str
    records: list[Record]
    unreadable: tuple[int, str] | None  # its number, and why
    index_row: tuple[object, ...] | None
    queued_row: tuple[object, ...] | None
    round_rows: list[tuple[object, ...]]  # but for one of its first event, which serves nothing


def stored_tasks(reader: Browser) -> Iterator[Stored]:
    """Every task in order of id, each as of one moment.

    No transaction spans two pages, so a slow reader holds up no checkpoint or vacuum.
    """
    by, data, kind = map(reader.AS_BYTES.format, ("by", "data", "kind"))
    queries = {
        "events": f"SELECT task, seq, at, {by}, {data}, checksum, {kind} FROM events WHERE task",
        "tasks": "SELECT * FROM tasks WHERE id",
        "queued": "SELECT * FROM queued WHERE task",
        "rounds": "SELECT * FROM rounds WHERE task",
    }
    missing = reader.missing_parts()
    there = {table: sql for table, sql in queries.items() if table not in missing}
    statements = [f"{sql} > ? AND {sql.split()[-1]} <= ?" for sql in there.values()]
    end = "SELECT task FROM events WHERE task > ? AND task < ? ORDER BY task LIMIT 1 OFFSET ?"
    last = ""
    while (after := last) != AFTER_ANY_TEXT:
        [(last,)] = reader.rows(end, [after, AFTER_ANY_TEXT, PAGE]) or [(AFTER_ANY_TEXT,)]
        pages = reader.together([(sql, [after, last]) for sql in statements])
        yield from _by_task(**dict(zip(there, pages, strict=True)))


def _by_task(
    events: Iterable[Any],
    tasks: Iterable[Any] = (),
    queued: Iterable[Any] = (),
    rounds: Iterable[Any] = (),
) -> Iterator[Stored]:
    histories, continued = collections.defaultdict(list), collections.defaultdict(list)
    for row in events:
        histories[row[0]].append(row)
    for row in sorted(rounds):
        continued[row[0]].append(row)
    indexed, in_queue = {row[0]: row for row in tasks}, {row[0]: row for row in queued}
    for task in sorted({*histories, *indexed, *in_queue, *continued}):
        records, unreadable = _read(histories[task])
        later = [row for row in continued[task] if not records or row[1] > records[0].seq]
        yield Stored(task, records, unreadable, indexed.get(task), in_queue.get(task), later)


def _read(events: Iterable[Any]) -> tuple[list[Record], tuple[int, str] | None]:
    records: list[Record] = []
    for *columns, kind in sorted(events, key=lambda row: (isinstance(row[1], int), row[1])):
        try:
            record = record_of(*columns)
            if (due := record.event.kind()) != kind.decode():
                raise ValueError(f"its kind is {kind.decode()!r} and its data says {due!r}")
        except ValueError as error:
            first = columns[1] if kind == b"continued" and isinstance(columns[1], int) else 1
            return records, (records[-1].seq + 1 if records else first, str(error))
        records.append(record)
    return records, None
