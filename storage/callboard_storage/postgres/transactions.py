"""Starting tasks in a transaction of the application's, and what a board does meanwhile.

Such a transaction may stay open for long, so it takes no lock that a board's commits wait for. It
holds an advisory lock on each key that it uses. A board's start with that key loses at once, and
waits here.
"""

import contextlib
import time
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import psycopg
from psycopg import pq, sql
from psycopg.rows import tuple_row

from callboard_statemachine.events import Record

from ..errors import LogError, WrongConnection
from ..rows import index_row, queued_row, sound_record
from ..store import Append, Key, Waits
from . import calls
from .address import Address
from .connection import Connection
from .schema import FORMAT

T = TypeVar("T")

SHORTEST_POLL, LONGEST_POLL = 0.01, 0.1
FOLLOWED_FOR = 1.0  # a later commit is found by the boards' periodic look

# The same as the log's `this_database`, which another database does not have.
_DATABASE = "json_build_array(extract(epoch FROM pg_postmaster_start_time()), current_database())"
_Database = list[float | str]


class Transactions:
    """The board's side of them, over its own connection."""

    def __init__(
        self, address: Address, waits: Waits, reader: Connection, committed: Callable[[], None]
    ) -> None:
        self.address = address
        self.waits = waits
        self._reader = reader
        self._committed = committed
        self._database: list[_Database] = []
        self._followed: dict[str, float] = {}  # by transaction id: until when
        self._lost: set[Key] = set()

    async def check_database(self, theirs: list[_Database]) -> None:
        """URLs cannot tell, since one may lead through a pooler. Nor can a log that was cloned."""
        if theirs != self._database:  # the server may have restarted
            self._database = await self._reader.call(_Database, "this_database")
        if theirs != self._database:
            raise WrongConnection(
                f"connection= is not to the database that holds {self.address.name}, so the two"
                " cannot share a transaction."
            )

    def follow(self, xid: str) -> None:
        """Hint at its end. A NOTIFY in it would make the application's commits take turns."""
        if not self._followed:
            self.waits.spawn_on_trio(self._follow_all)
        self._followed[xid] = time.monotonic() + FOLLOWED_FOR

    async def _follow_all(self) -> None:
        while self._followed:
            await self.waits.sleep(SHORTEST_POLL)
            ended = xids = list(self._followed)
            with contextlib.suppress(LogError):
                if ended := await self._reader.call(str, "ended_among", xids):
                    self._committed()
            now, over = time.monotonic(), set(ended)
            self._followed = {x: t for x, t in self._followed.items() if now < t and x not in over}

    def note_lost(self, keys: Iterable[Key | None]) -> None:
        self._lost.update(key._replace(replaces=None) for key in keys if key and key.key)

    async def wait_for(self, key: Key) -> None:
        """If a start has just lost this key, wait until no open transaction holds it."""
        key, pause = key._replace(replaces=None), SHORTEST_POLL
        while key in self._lost:
            if await self._reader.call(bool, "key_is_free", key.name, key.owner, key.key) == [True]:
                self._lost.discard(key)
            else:
                await self.waits.sleep(pause)
                pause = min(2 * pause, LONGEST_POLL)


class PostgresTransaction:
    """See `Transaction`."""

    def __init__(self, board: Transactions, connection: object) -> None:
        if not isinstance(connection, psycopg.Connection | psycopg.AsyncConnection):
            kind = type(connection)
            raise WrongConnection(
                "connection= takes a connection of psycopg 3, or one of SQLAlchemy's or Django's"
                f" that uses it, not a {kind.__module__}.{kind.__qualname__}."
            )
        if connection.closed:
            raise WrongConnection("connection= is closed.")
        is_idle = connection.info.transaction_status == pq.TransactionStatus.IDLE
        if connection.autocommit and is_idle:
            raise WrongConnection(
                "connection= is in autocommit mode with no transaction open, so the task would"
                " commit alone. Start it inside a transaction."
            )
        self._board = board
        self._connection = connection

    async def check(self) -> None:
        await self._board.check_database(await self._select(_Database, sql.SQL(_DATABASE)))

    async def find(self, key: Key) -> str | None:
        await self._call(object, "hold_key", key.name, key.owner, key.key)
        # A statement of its own, so that it sees what committed while the last one waited.
        found = await self._call(tuple[str], "newest_with_key", *key)
        return found[0][0] if found else None

    async def load(self, task: str) -> list[Record]:
        rows, name = await self._call(list[Any], "load", [(task, 0)]), self._board.address.name
        return [
            sound_record(name, task, seq, float(at), by.encode(), data.encode(), checksum)
            for _, _, (seq, at, by, data, checksum) in rows
        ]

    async def create(self, new: Append) -> None:
        rows = index_row(new.state), [queued_row(new.state)], *calls.event_rows(new.records)
        [xid] = await self._call(str, "create_in_transaction", FORMAT, *rows)
        self._board.follow(xid)

    async def _call(self, row: type[T], function: str, *arguments: object) -> list[T]:
        # As bytes, which the connection's encoding and adapters leave alone.
        values = [
            sql.SQL("convert_from(decode({}, 'hex'), 'UTF8')::{}").format(
                None if (stored := calls.stored(each)) is None else stored.hex(),
                sql.SQL("text" if isinstance(each, str | None) else "jsonb"),
            )
            for each in arguments
        ]
        name = sql.Identifier(self._board.address.schema, function)
        return await self._select(row, sql.SQL("{}({})").format(name, sql.SQL(", ").join(values)))

    async def _select(self, row: type[T], what: sql.Composable) -> list[T]:
        query = sql.SQL("SELECT convert_to(one::text, 'UTF8') FROM {} AS one").format(what)
        connection: Any = self._connection

        def in_thread() -> list[tuple[bytes]]:
            cursor = psycopg.Cursor(connection, row_factory=tuple_row)
            return cursor.execute(query, prepare=False).fetchall()

        if isinstance(connection, psycopg.Connection):
            rows = await self._board.waits.in_thread(in_thread)
        else:
            cursor = psycopg.AsyncCursor(connection, row_factory=tuple_row)
            rows = await (await cursor.execute(query, prepare=False)).fetchall()
        return calls.decode((json for (json,) in rows), row)
