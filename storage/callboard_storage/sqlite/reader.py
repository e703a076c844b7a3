"""Reading a log. Nothing here writes, or waits for a writer."""

import sqlite3
import threading
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from types import EllipsisType
from typing import Any

from callboard_statemachine.events import Record, encode
from callboard_statemachine.fold import evolve
from callboard_statemachine.state import State

from ..errors import LogDamaged, damaged, explain
from ..retention import needed
from ..rows import OUTLINED, WAITING, sound_record
from ..store import Key, Load
from .spare_locks import SpareLocks

PRUNE_BYTES = 2**20  # deleting a value reads all of it, so a batch is bounded in size too

# Text is fetched as bytes, or one row of bad UTF-8 would fail the whole query.
COLUMNS = "seq, at, CAST(by AS BLOB), CAST(data AS BLOB)"

_IN_LIST = "IN (SELECT value FROM json_each(?))"
_IN_SCOPE = "owner IS ?1 AND name = ?2 AND key_parent IS ?3"


def json_list(values: Collection[str]) -> str:
    """A list as one parameter, so that a statement's text does not depend on its length."""
    return encode(list(values)).decode()


def with_key(key: Key) -> tuple[str, Sequence[object]]:
    """The query for the task that has exactly this key."""
    indexed = "key = ?4 AND replaces IS ?5"
    if key.replaces is not None:
        indexed = "+key IS ?4 AND replaces = ?5"
    return f"SELECT id FROM tasks WHERE {_IN_SCOPE} AND {indexed}", key


class Reader:
    """The queries that the runtime needs, over one connection. Any thread may call them."""

    def __init__(
        self, path: Path, connection: sqlite3.Connection, spare: SpareLocks | None = None
    ) -> None:
        self.path = path
        self._spare = spare
        self._connection = connection
        self._mutex = threading.Lock()

    def close(self) -> None:
        with self._mutex:
            self._spare = None
            self._connection.close()

    def rows(self, sql: str, parameters: Sequence[object] = (), task: str | None = None) -> Any:
        try:
            with self._mutex:
                while True:
                    spoilt = self._watch_read()
                    try:
                        rows = self._connection.execute(sql, parameters).fetchall()
                        if not spoilt():
                            return rows
                    except sqlite3.DatabaseError:
                        if not spoilt():
                            raise
        except (sqlite3.Error, OSError) as error:
            raise explain(self.path, error, task) from error

    def _watch_read(self) -> Callable[[], bool]:
        """Returns what says, after a read, whether it must be made again."""
        return bool if self._spare is None else self._spare.watch_read()

    def _ids(self, sql: str, *parameters: object) -> list[str]:
        return [row[0] for row in self.rows(sql, parameters)]

    def records(
        self, task: str, after: int = 0, limit: int | None = None, outlined: bool = False
    ) -> list[Record]:
        """A task's events after number `after`. An unknown task has none."""
        sql = (
            f"SELECT {COLUMNS}, checksum FROM {OUTLINED if outlined else 'events'}"
            " WHERE task = ? AND seq > ? ORDER BY seq LIMIT ?"
        )
        rows = self.rows(sql, (task, after, -1 if limit is None else limit), task)
        return [sound_record(self.path, task, *row) for row in rows]

    def since(
        self, task: str, seq: int, limit: int | None = None, outlined: bool = False
    ) -> list[Record] | None:
        """Like `records`, but None if there is no such task."""
        if seq or limit == 0:
            [(head,)] = self.rows("SELECT max(seq) FROM events WHERE task = ?", [task], task)
            if head is None:
                return None
            if head == seq or limit == 0:
                return []
            return self.records(task, seq, limit, outlined)
        return self.records(task, seq, limit, outlined) or None

    def catch_up(self, state: State) -> State:
        """The task's newest state, given an older one. It is blank if the task is not there."""
        records = self.since(state.id, state.seq)
        if records is None:
            return State(state.id) if state.seq else state
        try:
            for record in records:
                state = evolve(state, record)
        except ValueError as error:
            raise damaged(self.path, error, state.id) from error
        return state

    def find(self, key: Key) -> str | None:
        """The task with this key. With no `replaces`: the last of those that replace each other."""
        newest = (
            f"SELECT id FROM tasks AS task WHERE {_IN_SCOPE} AND key = ?4 AND NOT EXISTS"
            " (SELECT 1 FROM tasks WHERE replaces = task.id AND +key_parent IS ?3)"
            " ORDER BY replaces DESC LIMIT 1"
        )
        rows = self.rows(newest, key[:4]) if key.replaces is None else self.rows(*with_key(key))
        return rows[0][0] if rows else None

    def holders(self) -> list[str]:
        """Who holds live tasks. It takes one index lookup per holder, however many tasks."""
        after = "SELECT min(holder) FROM tasks WHERE expires_at IS NULL AND holder >"
        return self._ids(
            f"WITH RECURSIVE each(id) AS ({after} '' UNION ALL"
            f" SELECT ({after} each.id) FROM each WHERE each.id IS NOT NULL)"
            " SELECT id FROM each WHERE id IS NOT NULL"
        )

    def held_by(self, holder: str) -> list[str]:
        sql = "SELECT id FROM tasks WHERE expires_at IS NULL AND holder = ?"
        return sorted(self._ids(sql, holder))

    def unheld(self, names: Collection[str], limit: int = -1) -> list[str]:
        """Live tasks with one of these handlers and no holder, oldest first."""
        sql = (
            "SELECT id FROM tasks INDEXED BY tasks_live"
            f" WHERE expires_at IS NULL AND holder IS NULL AND name {_IN_LIST} ORDER BY id LIMIT ?"
        )
        return self._ids(sql, json_list(names), limit)

    def overdue(self, now: float, limit: int = -1) -> list[str]:
        """Live tasks whose `due_at` has passed, the longest ago first."""
        sql = "SELECT id FROM tasks WHERE due_at <= ? ORDER BY due_at, id LIMIT ?"
        return self._ids(sql, now, limit)

    def next_due(self, now: float) -> float | None:
        [(due,)] = self.rows("SELECT min(due_at) FROM tasks WHERE due_at > ?", [now])
        return None if due is None else float(due)

    def children_to_cancel(self, parent: str | None = None) -> list[str]:
        """Live tasks that have not heard of their parent's cancel: one parent's, or anyone's."""
        sql = (
            "SELECT id FROM tasks AS child INDEXED BY tasks_live_children"
            " WHERE parent IS NOT NULL AND expires_at IS NULL AND NOT cancelling"
            " AND (SELECT cancelling FROM tasks WHERE id = child.parent)"
        )
        return self._ids(sql) if parent is None else self._ids(f"{sql} AND parent = ?", parent)

    def expired(self, now: float, events: int) -> list[str]:
        """A batch of tasks past their ttl that no other needs: about `events` events at most."""
        sql = (
            "SELECT id, seq FROM tasks AS child WHERE expires_at <= ?"
            f" AND NOT {needed('expires_at', '?')} ORDER BY expires_at LIMIT ?"
        )
        weigh = "SELECT total(length(CAST(data AS BLOB))) FROM events WHERE task = ?"
        ids, room = [], PRUNE_BYTES
        for task, count in self.rows(sql, (now, now, events // 3 + 1)):
            try:
                room -= self.rows(weigh, [task], task)[0][0]
            except LogDamaged:
                continue  # its removal would fail, and that of the whole batch with it
            ids.append(task)
            events -= count
            if events <= 0 or room <= 0:
                break
        return ids

    def count(self, owner: str | None, limit: int = -1) -> Load:
        """How many tasks are live. With a `limit`, the counts stop there."""
        live = "FROM tasks INDEXED BY tasks_live WHERE expires_at IS NULL AND holder"
        [counts] = self.rows(
            "SELECT count(*), count(*) FILTER (WHERE owner IS ?),"
            f" (SELECT count(*) FROM (SELECT 1 {live} = '{WAITING}' LIMIT ?)) FROM"
            f" (SELECT owner {live} IS NULL UNION ALL SELECT owner {live} > '{WAITING}' LIMIT ?)",
            [owner, limit, limit],
        )
        return Load(*counts)

    def page(
        self,
        *,
        owner: str | EllipsisType | None = ...,
        statuses: Collection[str] | None = None,
        name: str | None = None,
        key: str | None = None,
        parent: str | None = None,
        after: str | None = None,
        limit: int,
    ) -> list[str]:
        """Task ids in order of creation. A rare name or status makes this a long scan."""
        filters: dict[str, object] = {"id > ?": after or ""}
        if owner is not ...:
            # Only `=` lets SQLite use the index, which leaves out anonymous tasks.
            filters["owner IS ?" if owner is None else "owner = ?"] = owner
        if statuses is not None:
            filters[f"status {_IN_LIST}"] = json_list(statuses)
        if name is not None:
            filters["name = ?"] = name
        if key is not None:
            filters["key = ?"] = key
        if parent is not None:
            filters["parent = ?"] = parent
        sql = f"SELECT id FROM tasks WHERE {' AND '.join(filters)} ORDER BY id LIMIT ?"
        return self._ids(sql, *filters.values(), limit)
