"""A PostgreSQL schema as a `Store`. Each operation is one round trip to a function of the log's."""

import contextlib
import socket
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Self

from callboard_statemachine.state import State

from ..errors import LogError
from ..queries import Queries, Query
from ..rows import index_row, key_of, queued_row, round_rows
from ..store import Append, Cursor, InLine, Key, Loaded, Transaction, Waits
from . import schema
from .address import Address
from .calls import event_rows
from .connection import Connection
from .lease import Lease
from .loading import Loader
from .transactions import PostgresTransaction, Transactions

ALIVE_FOR = 0.25  # how long a yes is believed, unless a hint says that someone has died
HINT_EVERY = 0.005  # at most, since each makes every other board look


class PostgresStore(Queries):
    """See `Store` for what each operation promises."""

    secret: bytes
    remote = True

    def __init__(self, address: Address, waits: Waits, hint: Callable[[], None]) -> None:
        self.name = address.name
        self._waits = waits
        self._hint = hint
        self._writer = Connection(address, waits)
        self._reader = Connection(
            address, waits, only_reads=True, on_notice=self._noticed, on_silence=self._reconnect
        )
        # For what may be slow, or may wait: scans, hints to the others, and the loop's renewals.
        self._aside = Connection(address, waits)
        self._lease = Lease(address, waits, hint, self._aside)
        self._loader = Loader(self.name, self._reader, waits, self._lease.commits_are_missing)
        self._transactions = Transactions(address, waits, self._reader, self._hint_all)
        self._closed = False
        self._epoch = 0
        self._seen: tuple[str | None, int | None] = None, None
        self._seen_in_session = 0
        self._alive_until: dict[str, float] = {}
        self._hints_owed = 0

    @classmethod
    async def open(cls, location: str, waits: Waits, hint: Callable[[], None]) -> Self:
        """An `Opener`."""
        address = Address.of(location)
        await _check_loop(address, waits)
        store = cls(address, waits, hint)

        def join() -> None:
            with contextlib.ExitStack() as undo:
                connection = undo.enter_context(contextlib.closing(address.connect()))
                store.secret = schema.prepare(address, connection)
                store._lease.take(connection)
                undo.pop_all()

        try:
            await waits.in_thread(join)
            store._lease.keep_from_loop()
        except BaseException:
            store._lease.close()
            raise
        return store

    def now(self) -> float:
        return self._lease.now()

    async def close(self) -> None:
        parts = self._writer, self._reader, self._aside, self._lease
        if not self._closed:
            self._closed = True
            for part in parts:
                part.close()
        for part in parts:
            await part.wait_closed()

    def _reconnect(self) -> None:
        """What cut off the reader, which is never idle for long, has likely cut off the others."""
        self._writer.hang_up()
        self._aside.hang_up()

    # Writing

    async def append(self, appends: Sequence[Append], cursors: Sequence[Cursor] = ()) -> set[str]:
        holder, writes = self.holder, self._lease.writes
        reply = await self._writer.call(
            set[str], "append", holder, self._epoch, writes[holder], *_arguments(appends, cursors)
        )
        if not reply:
            raise LogError(
                f"{self.name} refused a write: this process was taken for dead, since it did not"
                " renew its lease in time, or since a failover has lost its commits."
            )
        writes[holder] += 1
        if any(_concerns_others(each.state, holder) for each in appends):
            self._hint_others()
        if losers := reply[0]:
            new = (each.state for each in appends if not each.after)
            self._transactions.note_lost(key_of(state) for state in new if state.id in losers)
        return losers

    async def transaction(self, connection: object) -> Transaction:
        await (transaction := PostgresTransaction(self._transactions, connection)).check()
        return transaction

    async def settle(self) -> None:
        holder = self.holder
        self._epoch += 1
        if await self._writer.call(int, "settle", holder, self._epoch, self._lease.writes[holder]):
            self._lease.writes[holder] += 1
        else:
            await self._lease.replace(holder)
        self._hint_others()

    async def prune(self, now: float, events: int) -> int:
        [removed] = await self._writer.call(int, "remove_expired", self.holder, now, events)
        return removed

    # Hints

    def _hint_others(self) -> None:
        """After the commit, since NOTIFY holds one lock for the whole server until its own."""

        async def send() -> None:
            while owed := self._hints_owed:
                with contextlib.suppress(LogError):
                    await self._aside.call(object, "hint", self.holder)
                    await self._waits.sleep(HINT_EVERY)
                self._hints_owed -= owed

        self._hints_owed += 1
        if self._hints_owed == 1:
            self._waits.spawn_on_trio(send)

    def _hint_all(self) -> None:
        self._hint()
        self._hint_others()

    def _noticed(self, sender: str) -> None:
        if not sender:
            self._alive_until.clear()
        if sender != self.holder:
            self._hint()

    # Reading

    async def load(
        self,
        after: Mapping[str, int],
        limit: int | None = None,
        outlined: bool = False,
        newest: bool = False,
    ) -> dict[str, Loaded]:
        return await self._loader.load(after, limit, outlined, newest)

    async def find(self, key: Key) -> str | None:
        await self._transactions.wait_for(key)
        return await super().find(key)

    async def _rows(self, query: Query, **arguments: object) -> list[Any]:
        connection = self._aside if query.slow else self._reader
        values = map(arguments.get, query.parameters)
        return await connection.call(list[Any], query.name, *values, slow=query.slow)

    async def changes(self) -> Collection[str] | None:
        [(snapshot, trims, tasks)] = await self._reader.call(
            tuple[str, int, set[str] | None], "changes", self.holder, *self._seen
        )
        # A new session may be with another server, whose transactions have other numbers.
        same_server = self._seen_in_session == self._reader.sessions
        self._seen, self._seen_in_session = (snapshot, trims), self._reader.sessions
        return tasks if same_server else None

    # Finding work

    async def cursor(self, name: str) -> Cursor:
        return next(iter(await self._reader.call(Cursor, "read_cursor", name)), Cursor(name))

    async def in_line(
        self,
        queue: str,
        names: Collection[str],
        after: str,
        without: Collection[str],
        limit: int,
        damaged: Collection[str] = (),
    ) -> list[InLine]:
        arguments = queue, list(names), after, list(without), limit, list(damaged)
        return await self._reader.call(InLine, "in_line", *arguments)

    # Liveness

    @property
    def holder(self) -> str:
        return self._lease.holder

    @property
    def leased(self) -> bool:
        return self._lease.held

    async def is_alive(self, holder: str) -> bool:
        now = time.monotonic()
        if holder == self.holder or now < self._alive_until.get(holder, 0):
            return True
        [alive] = await self._reader.call(bool, "is_alive", holder)
        if alive:
            self._alive_until = {id: end for id, end in self._alive_until.items() if now < end}
            self._alive_until[holder] = now + ALIVE_FOR
        return alive

    def retain(self) -> Callable[[], None]:
        return self._lease.retain()


async def _check_loop(address: Address, waits: Waits) -> None:
    one, other = socket.socketpair()
    with one, other:
        try:
            await waits.writable(one.fileno(), 0)
        except NotImplementedError:
            raise address.explain(
                "this event loop cannot wait for the driver's sockets, as Windows' default cannot."
                " First call"
                " asyncio.set_event_loop_policy(asyncio.WindowsSelectorEventLoopPolicy())"
            ) from None


def _arguments(appends: Sequence[Append], cursors: Sequence[Cursor]) -> tuple[object, ...]:
    """What the function `append` takes after the holder and its epoch."""
    new, changed, queued = [], dict[str, object](), dict[str, object]()
    for append in appends:
        state = append.state
        if after := append.after:
            row = index_row(state)
            changed[state.id] = after, row[3], *row[6:13]
        else:
            new.append(state)
        if state.spec.queue is not None:
            queued[state.id] = queued_row(state)
    new.sort(key=lambda state: (repr(key), "") if (key := key_of(state)) else ("", state.id))
    under = {each.state.id: each.under for each in appends if each.under is not None}
    records = [record for each in appends for record in each.records]
    rows = *event_rows(records), round_rows(records)
    copies = [each.state.id for each in appends if each.is_copy]
    parts = sorted(cursors), under, [*map(index_row, new)], copies, changed, queued, *rows
    return *[each or None for each in parts], len(appends)


def _concerns_others(state: State, holder: str) -> bool:
    """Whether another board may have to act. One that only watches looks for itself."""
    if state.holder != holder or state.cancelling:
        return True
    return not state.live and (state.spec.queue is not None or state.parent is not None)
