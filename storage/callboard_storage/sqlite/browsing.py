"""An operator's queries: finding tasks, listing them, and following what is appended.

The SQL is what PostgreSQL accepts too.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import attrs

from callboard_statemachine.events import Record
from callboard_statemachine.state import Status

from ..errors import damaged
from .reader import Reader
from .rows import COLUMNS, EVENTS, record_of
from .schema import WAITING

# The holder of a live task, or a word for why it has none.
HOLDER = f"CASE holder WHEN '{WAITING}' THEN 'waiting' ELSE coalesce(holder, 'none') END"

_AFTER_ANY_TEXT = "\U0010ffff"


@attrs.frozen(kw_only=True)
class Filter:
    """Which tasks to list. Whatever is left out matches all; an `owner` of "" is the anonymous."""

    statuses: Collection[str] = ()
    name: str | None = None
    owner: str | None = None
    parent: str | None = None
    holder: str | None = None  # of live tasks, as `HOLDER` has it
    queue: str | None = None  # likewise
    prefix: str | None = None
    created_after: float | None = None
    created_before: float | None = None
    ended_after: float | None = None
    ended_before: float | None = None


class Listed(NamedTuple):
    """What the index says of a task."""

    id: str
    name: str
    owner: str | None
    parent: str | None
    status: str
    created_at: float
    updated_at: float
    seq: int


def has_table(reader: Reader, name: str) -> bool:
    """A log of format 1 lacks the tables of queues and cursors. Only this query is SQLite's own."""
    return bool(reader.rows("SELECT 1 FROM sqlite_master WHERE name = ?", [name]))


def _where(reader: Reader, which: Filter, before: str | None = None) -> tuple[str, list[object]]:
    if which.queue is not None and not has_table(reader, "queued"):
        return "FALSE", []
    conditions = {
        "name = ?": which.name,
        "owner = ?" if which.owner else "coalesce(owner, '') = ?": which.owner,
        "parent = ?": which.parent,
        f"expires_at IS NULL AND {HOLDER} = ?": which.holder,
        "id IN (SELECT task FROM queued WHERE queue = ?)": which.queue,
        "created_at >= ?": which.created_after,
        "created_at < ?": which.created_before,
        "expires_at IS NOT NULL AND updated_at >= ?": which.ended_after,
        "expires_at IS NOT NULL AND updated_at < ?": which.ended_before,
        "id >= ?": which.prefix,
        "id <= ?": None if which.prefix is None else which.prefix + _AFTER_ANY_TEXT,
        "id < ?": before,
    }
    given = {sql: [value] for sql, value in conditions.items() if value is not None}
    if statuses := sorted(map(str, set(which.statuses))):
        given[f"status IN ({', '.join('?' * len(statuses))})"] = [*statuses]
    return " AND ".join(given) or "TRUE", [value for values in given.values() for value in values]


def newest(reader: Reader, which: Filter, before: str | None, limit: int) -> list[Listed]:
    """Up to `limit` tasks that are older than the task `before`, newest first."""
    where, values = _where(reader, which, before)
    sql = f"SELECT {', '.join(Listed._fields)} FROM tasks WHERE {where} ORDER BY id DESC LIMIT ?"
    return [Listed(*row) for row in reader.rows(sql, [*values, limit])]


def counts(reader: Reader, which: Filter) -> dict[str, int]:
    """How many tasks have each status."""
    where, values = _where(reader, which)
    each = ", ".join(f"count(*) FILTER (WHERE status = '{status}')" for status in Status)
    [row] = reader.rows(f"SELECT {each} FROM tasks WHERE {where}", values)  # GROUP BY would sort
    return {str(status): count for status, count in zip(Status, row, strict=True) if count}


def lifetimes(reader: Reader, which: Filter) -> Iterator[tuple[str, str, str, float, bool]]:
    """Each task's id, name, status, seconds from first to last event, and whether it asked."""
    before = None
    while True:
        where, values = _where(reader, which, before)
        rows = reader.rows(
            "SELECT id, name, status, updated_at - created_at,"
            " EXISTS (SELECT 1 FROM events WHERE task = tasks.id AND kind = 'asked')"
            f" FROM tasks WHERE {where} ORDER BY id DESC LIMIT 5000",
            values,
        )
        if not rows:
            return
        yield from rows
        before = rows[-1][0]


def names(reader: Reader) -> list[str]:
    return sorted(name for (name,) in reader.rows("SELECT DISTINCT name FROM tasks"))


def starting_with(reader: Reader, prefix: str, limit: int) -> list[str]:
    """Ids with this prefix. They come from the events, so a damaged index hides none."""
    sql = "SELECT DISTINCT task FROM events WHERE task >= ? AND task < ? ORDER BY task LIMIT ?"
    return [task for (task,) in reader.rows(sql, [prefix, prefix + _AFTER_ANY_TEXT, limit])]


def position(reader: Reader, back: int = 0) -> int:
    """The position that has `back` events after it."""
    sql = "SELECT position FROM events ORDER BY position DESC LIMIT 1 OFFSET ?"
    return next((found for (found,) in reader.rows(sql, [back])), 0)


def appended(reader: Reader, after: int, limit: int) -> tuple[list[Record], int]:
    """Up to `limit` events past a position, in the order of their commits, and the new position."""
    sql = f"SELECT position, task, {COLUMNS}, checksum FROM {EVENTS} WHERE position > ?"
    rows = reader.rows(f"{sql} ORDER BY 1 LIMIT ?", [after, limit])
    records = []
    for _, task, seq, *columns in rows:
        try:
            records.append(record_of(task, seq, *columns))
        except ValueError as error:
            raise damaged(reader.path, f"event {seq} is unreadable ({error})", task) from error
    return records, rows[-1][0] if rows else after
