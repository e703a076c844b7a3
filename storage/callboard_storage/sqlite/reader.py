"""Reading a log. Nothing here writes, or waits for a writer."""

import functools
import re
import sqlite3
import threading
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from callboard_statemachine.events import Record, encode
from callboard_statemachine.fold import evolve
from callboard_statemachine.state import State

from ..errors import damaged, explain
from ..queries import Query
from ..rows import OUTLINED, sound_record
from .spare_locks import SpareLocks

# Text is fetched as bytes, or one row of bad UTF-8 would fail the whole query.
COLUMNS = "seq, at, CAST(by AS BLOB), CAST(data AS BLOB)"

_LAST_ROUND = "SELECT max(seq) FROM rounds WHERE task = :task"

# From the SQL of `queries` to SQLite's, as its own indexes are written.
_DIALECT = {
    r"nullable\((\w+)\) = nullable\((:\w+)\)": r"\1 IS \2",
    r"(?:short|nullable)\((:?\w+)\)": r"\1",
    r"IN (:\w+)": r"IN (SELECT value FROM json_each(\1))",
    r"ORDER BY holder, id": "ORDER BY id",  # or SQLite would sort all that have no holder
    r"(cancelling|admitted) = 0": r"NOT \1",
    r"(cancelling|admitted) = 1": r"\1",
}


def json_list(values: Collection[str]) -> str:
    """A list as one parameter, so that a statement's text does not depend on its length."""
    return encode(list(values)).decode()


@functools.cache
def sql_of(query: Query, *filters: str) -> str:
    sql = query.sql.replace(":filters", "".join(f" AND {query.filters[name]}" for name in filters))
    for pattern, replacement in _DIALECT.items():
        sql = re.sub(pattern, replacement, sql)
    return sql


class Reader:
    """One connection, which any thread may use."""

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

    def rows(self, sql: str, parameters: Any = (), task: str | None = None) -> Any:
        """`task` is the one to blame if the file turns out to be damaged."""
        return self._read(lambda: self._connection.execute(sql, parameters).fetchall(), task)

    def run(self, query: Query, **arguments: object) -> Any:
        sql = sql_of(query, *(name for name in query.filters if arguments.get(name) is not None))
        lists = {name: json_list(each) for name, each in arguments.items() if type(each) is list}
        return self.rows(sql, arguments | lists)

    def _read(self, read: Callable[[], Any], task: str | None = None) -> Any:
        try:
            with self._mutex:
                while True:
                    spoilt = self._watch_read()
                    try:
                        rows = read()
                        if not spoilt():
                            return rows
                    except sqlite3.DatabaseError:
                        if not spoilt():
                            raise
        except (sqlite3.Error, OSError) as error:
            raise explain(self.path, error, task) from error

    def _watch_read(self) -> Callable[[], bool]:
        """Returns what says, after a read, whether it must be made again."""
        return (lambda: False) if self._spare is None else self._spare.watch_read()

    def records(
        self,
        task: str,
        after: int = 0,
        limit: int | None = None,
        outlined: bool = False,
        newest: bool = False,
    ) -> list[Record]:
        """A task's events, as in `Store.load`. An unknown task has none."""
        start = f"max(:after, coalesce(({_LAST_ROUND}) - 1, 0))" if newest else ":after"
        sql = (
            f"SELECT {COLUMNS}, checksum FROM {OUTLINED if outlined else 'events'}"
            f" WHERE task = :task AND seq > {start} ORDER BY seq LIMIT :limit"
        )
        most = -1 if limit is None else limit
        rows = self.rows(sql, {"task": task, "after": after, "limit": most}, task)
        return [sound_record(self.path, task, *row) for row in rows]

    def since(
        self,
        task: str,
        seq: int,
        limit: int | None = None,
        outlined: bool = False,
        newest: bool = False,
    ) -> list[Record] | None:
        """Like `records`, but None if there is no such task."""
        if seq or limit == 0:
            [(head,)] = self.rows("SELECT max(seq) FROM events WHERE task = ?", [task], task)
            if head is None:
                return None
            if head == seq or limit == 0:
                return []
            return self.records(task, seq, limit, outlined, newest)
        return self.records(task, seq, limit, outlined, newest) or None

    def catch_up(self, state: State) -> State:
        """The task's newest state, given an older one."""
        try:
            return functools.reduce(evolve, self.records(state.id, state.seq, newest=True), state)
        except ValueError as error:
            raise damaged(self.path, error, state.id) from error
