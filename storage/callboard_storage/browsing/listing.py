"""An operator's queries about tasks: finding them, and listing them."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import attrs

from callboard_statemachine.state import Status

from ..retention import needed
from ..rows import WAITING
from .browser import AFTER_ANY_TEXT, Browser

# The holder of a live task, or a word for why it has none.
HOLDER = f"CASE holder WHEN '{WAITING}' THEN 'waiting' ELSE coalesce(holder, 'none') END"

# These look up one row for each task. For EXISTS, PostgreSQL might read the whole other table.
_NOT_BEGUN = (
    f"expires_at IS NULL AND (coalesce(holder, 'none') = '{WAITING}' OR (SELECT 1 FROM events"
    " WHERE task = tasks.id AND kind IN ('started', 'continued') LIMIT 1) IS NULL)"
)
STANDS = "(SELECT 1 FROM tasks AS later WHERE later.replaces = tasks.id LIMIT 1) IS NULL"

# Which of a task's events `scan` brings along.
LAST_EVENT = "tasks.seq"
ROUNDS_FIRST_EVENT = (
    "coalesce((SELECT max(seq) FROM rounds WHERE task = tasks.id),"
    " (SELECT min(seq) FROM events WHERE task = tasks.id))"
)
LARGE_EVENT = 2**15  # characters

KEY_PREFIXES = ("", "client:")  # an MCP server keeps its clients' keys apart from its own

BATCH = 200  # tasks to remove in one transaction


@attrs.frozen(kw_only=True)
class Filter:
    """Which tasks to list. Whatever is left out matches all; an `owner` of "" is the anonymous."""

    statuses: Collection[str] = ()
    name: str | None = None
    owner: str | None = None
    key: str | None = None
    parent: str | None = None
    earlier: tuple[str, ...] = ()  # tasks that `parent` is a retry of: add the children it kept
    begun: bool | None = None  # False: live, and its handler has never been called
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


_LISTED = ", ".join(Listed._fields)


def _marks(values: Collection[object]) -> str:
    return ", ".join("?" * len(values))


def _where(reader: Browser, which: Filter, before: str | None = None) -> tuple[str, list[object]]:
    # An index of keys or owners serves only a query that rules out null in so many words.
    indexed = reader.AS_INDEXED.format
    owner = f"owner IS NOT NULL AND {indexed('owner')} = {indexed('?')}"
    conditions = {
        "name = ?": which.name,
        owner if which.owner else "coalesce(owner, '') = ?": which.owner,
        f"expires_at IS NULL AND {HOLDER} = ?": which.holder,
        "expires_at IS NULL AND (SELECT queue FROM queued WHERE task = tasks.id) = ?": which.queue,
        "created_at >= ?": which.created_after,
        "created_at < ?": which.created_before,
        "expires_at IS NOT NULL AND updated_at >= ?": which.ended_after,
        "expires_at IS NOT NULL AND updated_at < ?": which.ended_before,
        "id >= ?": which.prefix,
        "id <= ?": None if which.prefix is None else which.prefix + AFTER_ANY_TEXT,
        "id < ?": before,
    }
    given = {sql: [value] for sql, value in conditions.items() if value is not None}
    if which.key is not None:
        keys = [prefix + which.key for prefix in KEY_PREFIXES]
        marks = ", ".join([indexed("?")] * len(keys))
        given[f"key IS NOT NULL AND {indexed('key')} IN ({marks})"] = [*keys]
    if which.parent is not None:
        parents = [which.parent, *which.earlier]
        kept = f"(parent = ? OR (status NOT IN ('failed', 'cancelled') AND {STANDS}))"
        given[f"parent IN ({_marks(parents)}) AND {kept}"] = [*parents, which.parent]
    if which.begun is not None:
        given[f"NOT ({_NOT_BEGUN})" if which.begun else _NOT_BEGUN] = []
    match sorted({Status(each).value for each in which.statuses}):
        case [status]:  # spelled out, so that a partial index can serve
            given[f"status = '{status}'"] = []
        case [_, *_] as statuses:
            given[f"status IN ({_marks(statuses)})"] = [*statuses]
    return " AND ".join(given) or "TRUE", [value for values in given.values() for value in values]


def is_by_failure(which: Filter) -> bool:
    """Whether its list is in the order of failing. Others are in the order of creation."""
    return set(which.statuses) == {Status.FAILED}


def _page(
    reader: Browser, which: Filter, before: str | None, limit: int
) -> tuple[str, list[object]]:
    if not is_by_failure(which):
        where, values = _where(reader, which, before)
        # PostgreSQL expects many tasks to a key, and would go through all ids in order for them.
        order = "id" if which.key is None else "id || ''"
        return f"FROM tasks WHERE {where} ORDER BY {order} DESC LIMIT ?", [*values, limit]
    where, values = _where(reader, which)
    if before is not None:
        then = "(SELECT updated_at FROM tasks WHERE id = ?)"
        where += f" AND updated_at <= {then} AND (updated_at < {then} OR id < ?)"
        values += [before] * 3
    return f"FROM tasks WHERE {where} ORDER BY updated_at DESC, id DESC LIMIT ?", [*values, limit]


def newest(reader: Browser, which: Filter, before: str | None, limit: int) -> list[Listed]:
    """Up to `limit` tasks that are older than the task `before`, newest first."""
    page, values = _page(reader, which, before, limit)
    return [Listed(*row) for row in reader.rows(f"SELECT {_LISTED} {page}", values)]


def event_data(reader: Browser, seq: str, like: str | None = None) -> str:
    """SQL for one event of each task. It is empty if it is unlike `like`, and null if large."""
    data = f"CASE WHEN length(data) <= {LARGE_EVENT} THEN data END"
    if like is not None:
        data = f"CASE WHEN data LIKE '{like}' THEN {data} ELSE '' END"
    data = reader.AS_BYTES.format(data)
    return f"(SELECT {data} FROM events WHERE task = tasks.id AND seq = {seq})"


def scan(
    reader: Browser, which: Filter, before: str | None, limit: int, event: str
) -> list[tuple[Listed, str | None, bytes | None]]:
    """As `newest`, with each task's key and its `event_data`, which no checksum has checked."""
    page, values = _page(reader, which, before, limit)
    rows = reader.rows(f"SELECT {_LISTED}, key, {event} {page}", values)
    return [(Listed(*row), key, data) for *row, key, data in rows]


def counts(reader: Browser, which: Filter) -> dict[str, int]:
    """How many tasks have each status."""
    where, values = _where(reader, which)
    each = ", ".join(f"count(*) FILTER (WHERE status = '{status}')" for status in Status)
    [row] = reader.rows(f"SELECT {each} FROM tasks WHERE {where}", values)  # GROUP BY would sort
    return {str(status): count for status, count in zip(Status, row, strict=True) if count}


def lifetimes(reader: Browser, which: Filter) -> Iterator[tuple[str, str, str, float, bool]]:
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


def names(reader: Browser, among: int) -> list[str]:
    """The handlers of the newest so many tasks."""
    sql = "SELECT DISTINCT name FROM (SELECT name FROM tasks ORDER BY id DESC LIMIT ?) AS newest"
    return sorted(name for (name,) in reader.rows(sql, [among]))


def replaced(reader: Browser) -> set[str]:
    """The ids of all tasks whose place another has taken, as a retry does."""
    return {id for (id,) in reader.rows("SELECT replaces FROM tasks WHERE replaces IS NOT NULL")}


def successors(reader: Browser, tasks: Sequence[str]) -> dict[str, Listed]:
    """For those of the tasks whose place another has taken, the first that did."""
    sql = f"SELECT replaces, {_LISTED} FROM tasks WHERE replaces IN ({_marks(tasks)})"
    rows = reader.rows(f"{sql} ORDER BY id DESC", tasks) if tasks else []
    return {task: Listed(*row) for task, *row in rows}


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
