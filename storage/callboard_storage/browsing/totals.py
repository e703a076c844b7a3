"""An operator's queries about the whole log: what failed, what waits, and who holds it.

Each is bounded by an index or by a number of tasks.
"""

from typing import NamedTuple

from ..rows import WAITING
from .browser import Browser
from .listing import HOLDER, LAST_EVENT, STANDS, Listed, event_data

_LISTED = ", ".join(Listed._fields)
_FAILED_SINCE = "FROM tasks WHERE status = 'failed' AND updated_at >= ?"


class Endings(NamedTuple):
    """If older tasks were left out, `whole_from` is when the oldest of the rest was created."""

    rows: list[tuple[float, float, str]]  # when it ended, after how many seconds, and its status
    whole_from: float | None


class Holding(NamedTuple):
    """One holder's live tasks, or those that have `none`, or are `waiting` their turn or time."""

    holder: str
    working: int
    asking: int
    last_change: float | None

    @property
    def is_process(self) -> bool:
        return self.holder not in ("none", "waiting")


class QueueShare(NamedTuple):
    """One handler's tasks in a queue. `since` is when the one that has waited longest began to."""

    queue: str
    handler: str
    waiting: int
    running: int
    since: float | None


def failure_counts(reader: Browser, since: float) -> list[tuple[str, bool, int]]:
    """By handler, and by whether they stand, which they do until a retry takes their place."""
    sql = f"SELECT name, {STANDS} AS stands, count(*) {_FAILED_SINCE} GROUP BY name, stands"
    return [(name, bool(stands), count) for name, stands, count in reader.rows(sql, [since])]


def latest_failures(
    reader: Browser, since: float, each: int
) -> list[tuple[Listed, bool, bytes | None]]:
    """So many for each handler, or one that fails all the time would hide the others.

    With each come whether it stands, and the `event_data` of its failure.
    """
    place = "row_number() OVER (PARTITION BY name ORDER BY updated_at DESC)"
    sql = (
        f"SELECT {_LISTED}, {STANDS}, {event_data(reader, LAST_EVENT)} FROM"
        f" (SELECT * FROM (SELECT {_LISTED}, {place} AS place {_FAILED_SINCE}) AS failed"
        " WHERE place <= ?) AS tasks ORDER BY updated_at DESC"
    )
    rows = reader.rows(sql, [since, each])
    return [(Listed(*row), bool(stands), data) for *row, stands, data in rows]


def endings(reader: Browser, since: float, among: int) -> Endings:
    sql = "SELECT id, created_at FROM tasks ORDER BY id DESC LIMIT 1 OFFSET ?"
    [(left_out, whole_from)] = reader.rows(sql, [among]) or [("", None)]
    sql = (
        "SELECT updated_at, updated_at - created_at, status FROM tasks"
        " WHERE id > ? AND updated_at >= ? AND status IN ('completed', 'failed', 'cancelled')"
    )
    return Endings(reader.rows(sql, [left_out, since]), whole_from)


def asking(reader: Browser, limit: int) -> list[Listed]:
    """Those whose latest question is oldest, and those whose first is, as it may be open still."""
    oldest = (
        "SELECT id FROM (SELECT id FROM asking ORDER BY coalesce(("
        "SELECT {0}(at) FROM events WHERE task = asking.id AND kind = 'asked'), created_at)"
        " LIMIT ?) AS by_{0}"
    )
    sql = (
        "WITH asking AS (SELECT id, created_at FROM tasks"
        " WHERE expires_at IS NULL AND status = 'input_required')"
        f" SELECT {_LISTED} FROM tasks"
        f" WHERE id IN ({oldest.format('max')} UNION {oldest.format('min')})"
    )
    return [Listed(*row) for row in reader.rows(sql, [limit, 5 * limit])]


def holdings(reader: Browser) -> list[Holding]:
    sql = (
        f"SELECT {HOLDER}, count(*) FILTER (WHERE status = 'working'),"
        " count(*) FILTER (WHERE status = 'input_required'), max(updated_at)"
        " FROM tasks WHERE expires_at IS NULL GROUP BY holder"
    )
    return [Holding(*row) for row in reader.rows(sql)]


def queue_shares(reader: Browser) -> list[QueueShare]:
    sql = (
        "SELECT queue, queued.name, count(*) FILTER (WHERE holder = ?),"
        " sum(CAST(admitted AS INTEGER)), min(updated_at) FILTER (WHERE holder = ?)"
        " FROM queued JOIN tasks ON id = task WHERE expires_at IS NULL"
        " GROUP BY queue, queued.name"
    )
    rows = reader.rows(sql, [WAITING, WAITING])
    return [QueueShare(*row) for row in rows]


def admitted(reader: Browser, queue: str) -> list[tuple[str, int, str]]:
    """Each group that takes room in a queue, how much, and its oldest task. Oldest first."""
    sql = "SELECT group_name, count(*), min(task) FROM queued WHERE queue = ? AND admitted = 1"
    return list(reader.rows(f"{sql} GROUP BY group_name ORDER BY 3", [queue]))


def waiting_groups(reader: Browser, queue: str, limit: int) -> set[str]:
    sql = "SELECT DISTINCT group_name FROM queued WHERE queue = ? AND admitted = 0 LIMIT ?"
    return {group for (group,) in reader.rows(sql, [queue, limit])}


def cursors(reader: Browser, prefix: str = "") -> dict[str, str]:
    """The values of the cursors whose names have this prefix, by the rest of the name."""
    sql = "SELECT name, value FROM cursors WHERE substr(name, 1, ?) = ?"
    rows = reader.rows(sql, [len(prefix), prefix])
    return {name.removeprefix(prefix): value for name, value in rows}


def last_change(reader: Browser) -> float:
    [(at,)] = reader.rows("SELECT coalesce(max(updated_at), 0) FROM tasks")
    return float(at)


def count_events(reader: Browser) -> int:
    return int(reader.rows("SELECT count(*) FROM events")[0][0])
