"""An operator's queries about tasks: finding them, and listing them."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import attrs

from callboard_statemachine.state import Status

from ..retention import needed
from ..rows import WAITING
from .browser import AFTER_ANY_TEXT, Browser

# The holder of a live task, or a word for why it has none.
HOLDER = f"CASE holder WHEN '{WAITING}' THEN 'waiting' ELSE coalesce(holder, 'none') END"

BATCH = 200  # tasks to remove in one transaction


@attrs.frozen(kw_only=True)
class Filter:
    """Which tasks to list. Whatever is left out matches all; an `owner` of "" is the anonymous."""

    statuses: Collection[str] = ()
    name: str | None = None
    owner: str | None = None
    key: str | None = None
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


def _where(which: Filter, before: str | None = None) -> tuple[str, list[object]]:
    conditions = {
        "name = ?": which.name,
        "owner = ?" if which.owner else "coalesce(owner, '') = ?": which.owner,
        "key = ?": which.key,
        "parent = ?": which.parent,
        f"expires_at IS NULL AND {HOLDER} = ?": which.holder,
        "id IN (SELECT task FROM queued WHERE queue = ?)": which.queue,
        "created_at >= ?": which.created_after,
        "created_at < ?": which.created_before,
        "expires_at IS NOT NULL AND updated_at >= ?": which.ended_after,
        "expires_at IS NOT NULL AND updated_at < ?": which.ended_before,
        "id >= ?": which.prefix,
        "id <= ?": None if which.prefix is None else which.prefix + AFTER_ANY_TEXT,
        "id < ?": before,
    }
    given = {sql: [value] for sql, value in conditions.items() if value is not None}
    if statuses := sorted(map(str, set(which.statuses))):
        given[f"status IN ({', '.join('?' * len(statuses))})"] = [*statuses]
    return " AND ".join(given) or "TRUE", [value for values in given.values() for value in values]


def newest(reader: Browser, which: Filter, before: str | None, limit: int) -> list[Listed]:
    """Up to `limit` tasks that are older than the task `before`, newest first."""
    where, values = _where(which, before)
    sql = f"SELECT {', '.join(Listed._fields)} FROM tasks WHERE {where} ORDER BY id DESC LIMIT ?"
    return [Listed(*row) for row in reader.rows(sql, [*values, limit])]


def counts(reader: Browser, which: Filter) -> dict[str, int]:
    """How many tasks have each status."""
    where, values = _where(which)
    each = ", ".join(f"count(*) FILTER (WHERE status = '{status}')" for status in Status)
    [row] = reader.rows(f"SELECT {each} FROM tasks WHERE {where}", values)  # GROUP BY would sort
    return {str(status): count for status, count in zip(Status, row, strict=True) if count}


def lifetimes(reader: Browser, which: Filter) -> Iterator[tuple[str, str, str, float, bool]]:
    """Each task's id, name, status, seconds from first to last event, and whether it asked."""
    before = None
    while True:
        where, values = _where(which, before)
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


def names(reader: Browser) -> list[str]:
    return sorted(name for (name,) in reader.rows("SELECT DISTINCT name FROM tasks"))


def replaced(reader: Browser) -> set[str]:
    """The ids of all tasks whose place another has taken, as a retry does."""
    return {id for (id,) in reader.rows("SELECT replaces FROM tasks WHERE replaces IS NOT NULL")}


def successor(reader: Browser, task: str) -> str | None:
    """The first task that took this one's place."""
    [(id,)] = reader.rows("SELECT min(id) FROM tasks WHERE replaces = ?", [task])
    return None if id is None else str(id)


def starting_with(reader: Browser, prefix: str, limit: int) -> list[str]:
    """Ids with this prefix. They come from the events, so a damaged index hides none."""
    sql = "SELECT DISTINCT task FROM events WHERE task >= ? AND task < ? ORDER BY task LIMIT ?"
    return [task for (task,) in reader.rows(sql, [prefix, prefix + AFTER_ANY_TEXT, limit])]


def extent(reader: Browser, task: str) -> tuple[int, int]:
    """The numbers of a task's oldest and newest events. Those of past rounds may have gone."""
    each = "coalesce((SELECT {}(seq) FROM events WHERE task = ?), 0)"
    [(first, last)] = reader.rows(
        f"SELECT {each.format('min')}, {each.format('max')}", [task, task]
    )
    return first, last


def round_start(reader: Browser, task: str, at: int) -> int:
    """The number of the event that began the round of event `at`. It needs no index."""
    sql = "SELECT seq FROM events WHERE task = ? AND seq <= ? AND kind = 'continued'"
    [(seq,)] = reader.rows(f"{sql} ORDER BY seq DESC LIMIT 1", [task, at]) or [(1,)]
    return int(seq)


def next_round_start(reader: Browser, task: str, at: int) -> int | None:
    sql = "SELECT seq FROM events WHERE task = ? AND seq > ? AND kind = 'continued'"
    [(seq,)] = reader.rows(f"{sql} ORDER BY seq LIMIT 1", [task, at]) or [(None,)]
    return None if seq is None else int(seq)


def prunable(reader: Browser, now: float, older_than: float | None) -> Iterator[list[str]]:
    """Finished tasks that no other needs and are past their ttl, or else ended that long ago."""
    column, moment = ("expires_at", now) if older_than is None else ("updated_at", now - older_than)
    sql = (
        f"SELECT id FROM tasks AS child WHERE id > ? AND +expires_at IS NOT NULL AND +{column} <= ?"
        f" AND NOT {needed(column, '?')} ORDER BY id LIMIT ?"
    )
    after = ""
    while batch := [task for (task,) in reader.rows(sql, [after, *[moment] * 4, BATCH])]:
        yield batch
        after = batch[-1]
