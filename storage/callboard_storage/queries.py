"""What a board asks of the indexes, written once for both stores.

The SQL is PostgreSQL's, with SQLite's `:name` parameters and `INDEXED BY`, and with `IN :list`.
Each store rewrites it a little. `short` and `nullable` are what PostgreSQL's indexes hold of a
text. Unless it is `slow`, finished tasks add nothing to a query's work.
"""

from collections.abc import Collection, Mapping
from typing import Any

import attrs

from .rows import UNCANCELLED, WAITING
from .store import Key, Load, Selection, Work


@attrs.frozen(eq=False)
class Query:
    name: str
    parameters: Mapping[str, str]  # with their types on PostgreSQL
    sql: str
    columns: int = 1
    filters: Mapping[str, str] = {}  # each goes in at `:filters`, unless its parameter is None
    slow: bool = False


_KEY = dict.fromkeys(Key._fields, "text")
_IN_SCOPE = """short(name) = short(:name) AND nullable(owner) = nullable(:owner)
    AND nullable(key_parent) = nullable(:parent)"""
_LIVE = "tasks INDEXED BY tasks_live WHERE expires_at IS NULL"

NEWEST_WITH_KEY = Query(
    "newest_with_key",
    _KEY,
    f"""SELECT id FROM tasks AS task INDEXED BY tasks_keyed
    WHERE key IS NOT NULL AND short(key) = short(:key) AND {_IN_SCOPE} AND (
        SELECT id FROM tasks INDEXED BY tasks_replacing
        WHERE replaces = task.id AND nullable(key_parent) = nullable(:parent)
    ) IS NULL ORDER BY nullable(replaces) DESC LIMIT 1""",
)
REPLACING = Query(
    "replacing",
    _KEY,
    f"""SELECT id FROM tasks INDEXED BY tasks_replacing
    WHERE replaces = :replaces AND nullable(key) = nullable(:key) AND {_IN_SCOPE}""",
)
PAGE = Query(
    "page",
    dict.fromkeys(("after", "owner", "name", "key", "parent"), "text")
    | {"anonymous": "boolean", "statuses": "jsonb", "most": "bigint"},
    "SELECT id FROM tasks WHERE id > :after :filters ORDER BY id LIMIT :most",
    filters={
        "anonymous": "owner IS NULL",
        "owner": "owner IS NOT NULL AND short(owner) = short(:owner)",
        "statuses": "status IN :statuses",
        "name": "name = :name",
        "key": "key IS NOT NULL AND short(key) = short(:key)",
        "parent": "parent = :parent",
    },
    slow=True,  # with a rare name or status
)
COUNT_LIVE = Query(
    "count_live",
    {"owner": "text", "most": "bigint"},  # the counts stop at `most`
    f"""SELECT count(*),
    count(*) FILTER (WHERE owner = :owner OR coalesce(owner, :owner) IS NULL), (
        SELECT count(*) FROM (SELECT 1 FROM {_LIVE} AND holder = '{WAITING}' LIMIT :most) AS waiting
    ) FROM (
        SELECT owner FROM {_LIVE} AND holder IS NULL
        UNION ALL SELECT owner FROM {_LIVE} AND holder > '{WAITING}' LIMIT :most
    ) AS active""",
    columns=3,
)
WORK = Query(
    "work",
    {"now": "float8", "names": "jsonb", "most": "bigint"},
    # It takes one seek for each holder, however many tasks that has.
    f"""WITH RECURSIVE seen (holder) AS (
        SELECT (SELECT holder FROM {_LIVE} AND holder > '{WAITING}' ORDER BY holder LIMIT 1)
        UNION ALL
        SELECT (SELECT holder FROM {_LIVE} AND holder > seen.holder ORDER BY holder LIMIT 1)
        FROM seen WHERE holder IS NOT NULL
    )
    SELECT 'holders', 0, holder FROM seen WHERE holder IS NOT NULL
    UNION ALL SELECT 'unheld', 0, id FROM (
        SELECT id FROM {_LIVE} AND holder IS NULL AND name IN :names ORDER BY holder, id LIMIT :most
    ) AS unheld
    UNION ALL SELECT 'due', due_at, id FROM (
        SELECT due_at, id FROM tasks WHERE due_at <= :now ORDER BY due_at, id LIMIT :most
    ) AS due
    UNION ALL SELECT 'next', due_at, id FROM (
        SELECT due_at, id FROM tasks WHERE due_at > :now ORDER BY due_at LIMIT 1
    ) AS next""",
    columns=3,
)
HELD_BY = Query("held_by", {"holder": "text"}, f"SELECT id FROM {_LIVE} AND holder = :holder")
CHILDREN_TO_CANCEL = Query(
    "children_to_cancel",
    {"parent": "text"},
    f"""SELECT id FROM tasks AS child INDEXED BY tasks_live_children
    WHERE parent BETWEEN coalesce(:parent, '') AND coalesce(:parent, '~')
    AND parent IS NOT NULL AND {UNCANCELLED}
    AND (SELECT cancelling = 1 FROM tasks WHERE id = child.parent)""",
)
ADMITTED = Query(
    "admitted",
    {"queue": "text"},
    """SELECT group_name, count(*) FROM queued INDEXED BY queued_admitted
    WHERE admitted = 1 AND short(queue) = short(:queue) GROUP BY group_name""",
    columns=2,
)

ALL = NEWEST_WITH_KEY, REPLACING, PAGE, COUNT_LIVE, WORK, HELD_BY, CHILDREN_TO_CANCEL, ADMITTED


class Queries:
    """The operations of a `Store` that need nothing of it but `_rows`."""

    async def _rows(self, query: Query, **arguments: object) -> list[Any]:
        raise NotImplementedError

    async def _ids(self, query: Query, **arguments: object) -> list[str]:
        return [id for (id,) in await self._rows(query, **arguments)]

    async def find(self, key: Key) -> str | None:
        query = NEWEST_WITH_KEY if key.replaces is None else REPLACING
        return next(iter(await self._ids(query, **key._asdict())), None)

    async def page(self, which: Selection, after: str | None, limit: int) -> list[str]:
        filters = which._asdict() | {
            "owner": None if which.owner is ... else which.owner,
            "anonymous": which.owner is None or None,
            "statuses": None if which.statuses is None else list(which.statuses),
        }
        return await self._ids(PAGE, after=after or "", most=limit, **filters)

    async def count(self, owner: str | None) -> Load:
        [counts] = await self._rows(COUNT_LIVE, owner=owner, most=2**62)
        return Load(*counts)

    async def work(self, now: float, names: Collection[str], limit: int) -> Work:
        work = Work([], [], [], None)
        for part, at, id in sorted(await self._rows(WORK, now=now, names=list(names), most=limit)):
            if part == "next":
                work = work._replace(next_due=float(at))
            else:
                getattr(work, part).append(id)
        return work

    async def held_by(self, holder: str) -> list[str]:
        return sorted(await self._ids(HELD_BY, holder=holder))

    async def children_to_cancel(self, parent: str | None = None) -> list[str]:
        return await self._ids(CHILDREN_TO_CANCEL, parent=parent)

    async def admitted(self, queue: str) -> dict[str, int]:
        return dict(await self._rows(ADMITTED, queue=queue))
