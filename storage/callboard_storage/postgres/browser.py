"""A log on PostgreSQL as a `Browser`."""

import contextlib
import itertools
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, TypeVar

import psycopg
from psycopg import sql

from callboard_statemachine.events import Record
from callboard_statemachine.fold import fold

from ..browsing.browser import Statement
from ..errors import LogError, NoLog, damaged
from ..rows import OUTLINED, index_row, queued_row, round_rows, sound_record
from . import calls, schema
from .address import Address

T = TypeVar("T")

PAGE = 500

_EVENT = "task, seq, at, convert_to(by, 'UTF8'), convert_to(data, 'UTF8'), checksum"
_NOW = "SELECT pg_current_snapshot()::text"


class PostgresBrowser:
    """It needs only the right to read, until it is asked to write. A standby will do."""

    AS_BYTES: ClassVar[str] = "convert_to({}, 'UTF8')"
    AS_INDEXED: ClassVar[str] = "short({})"

    def __init__(self, url: str) -> None:
        self._address = Address.of(url)
        self._mutex = threading.Lock()
        self._to_write = False
        self._connection = self._address.connect(to_write=False)
        with contextlib.ExitStack() as undo:
            undo.callback(self.close)
            self._is_old = self._has_old_format()
            undo.pop_all()

    def _has_old_format(self) -> bool:
        with self._connected() as connection:
            if (header := schema.header_of(self._address, connection)) is None:
                raise NoLog(f"{self._address.name} does not exist: no board has opened it.")
        return header.format < schema.FORMAT

    def close(self) -> None:
        with self._mutex:
            self._connection.close()

    @contextlib.contextmanager
    def _connected(self) -> Iterator[psycopg.Connection[Any]]:
        with self._mutex:
            try:
                if self._connection.broken:
                    self._connection = self._address.connect(to_write=self._to_write)
                yield self._connection
            except psycopg.Error as error:
                raise self._address.explain(error) from None

    def together(self, queries: Sequence[Statement]) -> Any:
        statements = [sql for sql, _ in queries]
        values = [value for _, parameters in queries for value in parameters]
        if self._is_old:
            shown = [f"{schema.AS_CURRENT} SELECT * FROM ({each}) query" for each in statements]
            try:
                return self._execute(shown, values)
            except LogError:
                self._is_old = self._has_old_format()  # a board may have upgraded it
                if self._is_old:
                    raise
        return self._execute(statements, values)

    def _execute(self, statements: Sequence[str], parameters: Sequence[object] = ()) -> Any:
        values = [calls.to_text(each) if isinstance(each, str) else each for each in parameters]
        with self._connected() as connection:
            path = sql.Identifier(self._address.schema).as_string(connection)
            settings = [
                "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",
                f"SET LOCAL search_path = {path}, pg_temp".replace("%", "%%"),
                "SET LOCAL extra_float_digits = 1",
                "SET LOCAL jit = off",  # compiling these takes longer than running them
            ]
            marked = [each.replace("%", "%%").replace("?", "%s") for each in statements]
            cursor = psycopg.ClientCursor(connection)
            cursor.execute(";".join([*settings, *marked]).encode(), values)
            results = []
            while cursor.nextset():
                if cursor.description is not None:
                    results.append([*map(_as_meant, cursor.fetchall())])
            return results

    def _prepare_to_write(self) -> None:
        """Move to the server that takes writes, and upgrade the log."""
        with self._mutex:
            if not self._to_write:
                primary = self._address.connect()
                self._connection.close()
                self._connection, self._to_write = primary, True
        if self._is_old:
            with self._connected() as connection:
                schema.prepare(self._address, connection)
            self._is_old = False

    def _write(self, row: type[T], function: str, *arguments: object) -> list[T]:
        self._prepare_to_write()
        with self._connected() as connection:
            return calls.run(
                self._address, connection, calls.call(function, *arguments), row, slow=True
            )

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> Any:
        try:
            return self.together([(sql, parameters)])[0]
        except LogError:
            if not self._connection.broken:
                raise
        return self.together([(sql, parameters)])[0]  # over a new connection

    def records(
        self, task: str, after: int = 0, limit: int | None = None, *, outlined: bool = False
    ) -> list[Record]:
        table = OUTLINED if outlined else "events"
        sql = f"SELECT {_EVENT} FROM {table} WHERE task = ? AND seq > ? ORDER BY seq LIMIT ?"
        rows = self.rows(sql, [task, after, limit])
        return [sound_record(self._address.name, *row) for row in rows]

    def follow(self, back: int) -> Iterator[list[Record]]:
        """It goes by position, and finds in `commits` what became visible behind it."""
        start = "SELECT position FROM events ORDER BY position DESC LIMIT 1 OFFSET ?"
        [(saw,)], found = self.together([(_NOW, ()), (start, [back])])
        [(position,)] = found or [(0,)]
        events = f"SELECT position, {_EVENT} FROM events"
        late = (
            f"SELECT found.* FROM commits_since(?::pg_snapshot), LATERAL ({events}"
            " WHERE position >= lower(positions) AND position < upper(positions) AND position <= ?"
            " AND task = ANY (tasks) OFFSET 0) found ORDER BY 1"
        )
        later = f"{events} WHERE position > ? ORDER BY 1 LIMIT ?"
        while True:
            queries: list[Statement] = [(late, [saw, position]), (later, [position, PAGE])]
            [(saw,)], *pages = self.together([(_NOW, ()), *queries])
            rows = list(itertools.chain(*pages))
            yield [sound_record(self._address.name, *row[1:]) for row in rows]
            position = max([position, *(row[0] for row in rows)])

    def now(self) -> float:
        return float(self.rows("SELECT extract(epoch FROM clock_timestamp())")[0][0])

    def living_holders(self) -> set[str]:
        sql = "SELECT id FROM holders WHERE renewed_at + lease > clock_timestamp()"
        return {id for (id,) in self.rows(sql)}

    # Checking

    def missing_parts(self) -> dict[str, str]:
        with self._connected() as connection:
            missing = schema.missing_parts(self._address, connection)
        later = schema.NEW_PARTS if self._is_old else ()
        return {name: sql for name, sql in missing.items() if name not in later}

    def structural_faults(self) -> list[str]:
        return []  # checking pages takes an extension and a superuser

    # Writing

    def restore_schema(self) -> None:
        self._prepare_to_write()
        self._execute(list(self.missing_parts().values()))

    def rebuild_index(self, tasks: Sequence[str]) -> None:
        for task in tasks:
            done = False
            while not done:  # or else a board has appended meanwhile
                try:
                    state = fold(task, records := self.records(task))
                except ValueError as error:
                    raise damaged(self._address.name, error, task) from error
                rows = (index_row(state), queued_row(state)) if state.seq else (None, None)
                rounds = round_rows(records) or None
                [done] = self._write(bool, "rebuild_index", task, state.seq, *rows, rounds)

    def remove(self, batches: Iterable[Sequence[str]]) -> int:
        return sum(self._write(int, "remove_listed", list(batch))[0] for batch in batches)


def _as_meant(row: tuple[object, ...]) -> tuple[object, ...]:
    for value in row:  # few rows have any escape, and there may be very many
        if (type(value) is str and "\1" in value) or (type(value) is bytes and b"\1" in value):
            return tuple(map(_meant, row))
    return row


def _meant(value: object) -> object:
    if isinstance(value, bytes):
        return calls.from_text(value.decode()).encode()
    return calls.from_text(value) if isinstance(value, str) else value
