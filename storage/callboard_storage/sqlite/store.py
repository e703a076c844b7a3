"""A SQLite file as a `Store`. Whatever could hold up the loop waits, or goes to a thread."""

import contextlib
import functools
import time
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from typing import Any, Self, TypeVar

from callboard_statemachine.events import Inherited
from callboard_statemachine.outlines import large_values

from ..errors import LogDamaged, LogError, WrongConnection
from ..queries import COUNT_LIVE, Queries, Query
from ..store import Append, Cursor, InLine, Load, Loaded, Transaction, Waiter, Waits
from . import locks, queues, writing
from .committing import Committer
from .hints import Hints
from .log import Busy, Log

T = TypeVar("T")

SHORTEST_POLL, LONGEST_POLL = 0.001, 0.05  # for the write lock, while another process has it
SHORT_COUNT = 2000  # live tasks; more are counted on a thread

_SUPERSEDED = "SELECT task, seq FROM rounds WHERE expires_at <= ? ORDER BY expires_at LIMIT ?"
_HAS_LARGE_VALUE = "SELECT 1 FROM outlines WHERE task = ? AND seq > ? LIMIT 1"


class SQLiteStore(Queries):
    """See `Store` for what each operation promises."""

    remote = False

    def __init__(self, log: Log, waits: Waits, *, may_block: bool = False) -> None:
        self.log = log
        self.name = str(log.path)
        self.holder = log.holder.id
        self.leased = True  # a holder dies only with its process
        self._waits = waits
        self._committer = Committer(log, waits, may_block=may_block)
        self._hints: Hints | None = None
        self._closed = False
        self._scans: dict[Waiter, None] = {}

    @classmethod
    async def open(
        cls,
        location: str,
        waits: Waits,
        hint: Callable[[], None],
        *,
        hints: bool = False,
        may_block: bool = False,
        open_log: Callable[[str], Log] = Log,
    ) -> Self:
        """An `Opener`. With `hints`, boards wake each other through sockets where they can.

        With `may_block`, a lone caller's commits are made on the loop while the disk is quick.
        """
        opened: list[Log] = []
        try:
            await waits.in_thread(lambda: opened.append(open_log(location)))
        except BaseException:
            for log in opened:  # a cancellation came while it was opening
                log.close()
            raise
        store = cls(opened[0], waits, may_block=may_block)
        if hints:
            with contextlib.suppress(OSError):
                store._hints = Hints(locks.folder_of(store.log.path), store.holder, waits, hint)
        return store

    @property
    def secret(self) -> bytes:
        return self.log.secret

    def now(self) -> float:
        return time.time()

    async def close(self) -> None:
        self._closed = True
        try:
            while self._scans:
                await next(iter(self._scans)).wait()
            with contextlib.suppress(RuntimeError):  # no thread can be started
                await self._waits.in_thread(self.log.close)
        finally:
            self.log.close()
            if self._hints is not None:
                await self._hints.close()

    def _check_open(self) -> None:
        if self._closed:
            raise LogError(f"{self.name} has been closed.")

    # Writing

    async def append(self, appends: Sequence[Append], cursors: Sequence[Cursor] = ()) -> set[str]:
        events = [record.event for each in appends for record in each.records]
        large = Inherited in map(type, events) or any(map(large_values, events))
        alone = len(appends) == 1 and not large
        stage = functools.partial(self.log.stage, appends, cursors)
        losers = await self._write(stage, alone=alone, on_thread=large)
        if self._hints is not None:
            self._hints.committed(each.state for each in appends if each.state.id not in losers)
        return losers

    async def transaction(self, connection: object) -> Transaction:
        raise WrongConnection(
            f"connection= needs a log in that connection's PostgreSQL database, and {self.name} is"
            " a SQLite file. Start the task after the commit."
        )

    async def settle(self) -> None:
        await self._write(self.log.stage_barrier)

    async def prune(self, now: float, events: int) -> int:
        rounds = self.log.reader.rows(_SUPERSEDED, [now, events // 6 + 1])
        if rounds:
            await self._write(
                lambda: self.log.stage_with(lambda db: writing.trim(db, rounds)), on_thread=True
            )
        return len(rounds) + await self._remove_expired(now, events)

    async def _remove_expired(self, now: float, events: int) -> int:
        if not (expired := self.log.expired(now, events)):
            return 0
        # One task can have any size, so even the statements go to the thread.
        batch = await self._on_thread(lambda: self.log.batch_of(expired, events))
        if not batch:
            return 0
        return await self._write(lambda: self.log.stage_removal(batch), on_thread=True)

    async def _write(
        self, stage: Callable[[], T], *, alone: bool = False, on_thread: bool = False
    ) -> T:
        self._check_open()
        began = self._waits.monotonic()
        while True:
            try:
                staged = await self._on_thread(stage) if on_thread else stage()
                break
            except Busy:
                waited = self._waits.monotonic() - began
            if waited > locks.LOCK_TIMEOUT:
                raise locks.locked_out(self.log.path)
            await self._waits.sleep(min(max(waited / 50, SHORTEST_POLL), LONGEST_POLL))
        await self._or_abort(self._committer.commit(alone=alone))
        return staged

    async def _on_thread(self, fn: Callable[[], T]) -> T:
        results: list[T] = []
        await self._or_abort(self._waits.commit(lambda: results.append(fn())))
        return results[0]

    async def _or_abort(self, write: Awaitable[None]) -> None:
        try:
            await write
        except BaseException as error:
            self.log.abort()  # or a commit that never got its thread would lock out every process
            if isinstance(error, Exception) and not isinstance(error, LogError | Busy):
                raise LogError(f"{self.name} cannot be written: {error!r}.") from error
            raise

    # Reading

    async def load(
        self,
        after: Mapping[str, int],
        limit: int | None = None,
        outlined: bool = False,
        newest: bool = False,
    ) -> dict[str, Loaded]:
        loaded: dict[str, Loaded] = {}
        for task, seq in after.items():
            try:
                if outlined or not self.log.reader.rows(_HAS_LARGE_VALUE, [task, seq], task):
                    loaded[task] = self.log.reader.since(task, seq, limit, outlined, newest)
                else:
                    read = functools.partial(
                        self.log.scanner.since, task, seq, limit, newest=newest
                    )
                    loaded[task] = await self._scan(read)
            except LogDamaged as error:
                loaded[task] = error
        return loaded

    async def _rows(self, query: Query, **arguments: object) -> Any:
        if query.slow:
            return await self._scan(lambda: self.log.scanner.run(query, **arguments))
        return self.log.reader.run(query, **arguments)

    async def count(self, owner: str | None) -> Load:
        load = Load(*self.log.reader.run(COUNT_LIVE, owner=owner, most=SHORT_COUNT)[0])
        if load.active + load.waiting < SHORT_COUNT:
            return load
        [counts] = await self._scan(lambda: self.log.scanner.run(COUNT_LIVE, owner=owner, most=-1))
        return Load(*counts)

    async def changes(self) -> Collection[str] | None:
        self._check_open()
        return self.log.changes()

    async def _scan(self, query: Callable[[], T]) -> T:
        """Scans share a connection, so each waits here for the one before it, not in a thread."""
        before = next(reversed(self._scans), None)
        self._scans[done := self._waits.waiter()] = None
        try:
            if before is not None:
                await before.wait()
            self._check_open()
            return await self._waits.in_thread(query)
        except RuntimeError as error:  # no thread can be started
            raise LogError(f"{self.name} cannot be read: {error!r}.") from error
        finally:
            del self._scans[done]
            done.set()

    # Finding work

    async def cursor(self, name: str) -> Cursor:
        rows = self.log.reader.rows("SELECT * FROM cursors WHERE name = ?", [name])
        return Cursor(*rows[0]) if rows else Cursor(name)

    async def in_line(
        self,
        queue: str,
        names: Collection[str],
        after: str,
        without: Collection[str],
        limit: int,
        damaged: Collection[str] = (),
    ) -> list[InLine]:
        return queues.Line(self.log.reader, queue, names, damaged).next(after, without, limit)

    # Liveness

    async def is_alive(self, holder: str) -> bool:
        return holder == self.holder or self.log.is_alive(holder)

    def retain(self) -> Callable[[], None]:
        self.log.holder.retain()
        return self.log.holder.release
