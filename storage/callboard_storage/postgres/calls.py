"""Calling the log's functions: from Python's values to one query, and from its rows back.

A query is a single message of the simple protocol. So the server never holds a lock while it waits
for the rest of one, and there is no prepared statement for a pooler to lose.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import msgspec
import psycopg
from psycopg import pq

from callboard_statemachine.events import Record, encode

from ..rows import outline_rows, row_of
from .address import Address
from .asking import ask

T = TypeVar("T")

_BEGIN = b"SET TRANSACTION ISOLATION LEVEL READ COMMITTED"  # whatever the role's default is

# PostgreSQL's text cannot hold NUL. It is stored as \1\1, and \1 as \1\2, which keeps the order.
_STORED = {rb"\u0000": rb"\u0001\u0001", rb"\u0001": rb"\u0001\u0002"}
_MEANT = {stored: meant for meant, stored in _STORED.items()}


def _replace(json: bytes, escapes: dict[bytes, bytes]) -> bytes:
    if rb"\u000" not in json:
        return json
    pattern = b"|".join(map(re.escape, [rb"\\", *escapes]))
    return re.sub(pattern, lambda match: escapes.get(match[0], match[0]), json)


def to_text(meant: str) -> str:
    return meant.replace("\1", "\1\2").replace("\0", "\1\1")


def from_text(text: str) -> str:
    return text.replace("\1\1", "\0").replace("\1\2", "\1")


def stored(value: object) -> bytes | None:
    """A string as text, and anything else as JSON."""
    if isinstance(value, str):
        return to_text(value).encode()
    return None if value is None else _replace(encode(value), _STORED)


def decode(rows: Iterable[bytes | None], row: type[T]) -> list[T]:
    """Rows of one JSON column."""
    json = _replace(b"[%b]" % b",".join(each or b"null" for each in rows), _MEANT)
    return msgspec.json.decode(json, type=list[row])  # type: ignore[valid-type]


def event_rows(records: Sequence[Record]) -> tuple[list[object], list[object]]:
    """Their rows of `events` and of `outlines`, as the functions that write take them."""
    return (
        [(*row[:5], row[5].decode(), row[6]) for row in map(row_of, records)],
        [(task, seq, data.decode(), crc) for task, seq, data, crc in outline_rows(records)],
    )


class Call(NamedTuple):
    function: str
    arguments: Sequence[bytes | None]


def call(function: str, *arguments: object) -> Call:
    return Call(function, [stored(each) for each in arguments])


def query(connection: pq.abc.PGconn, schema: str, calls: Iterable[Call]) -> bytes:
    """One transaction. Each call has a result that holds rows."""
    quoting = pq.Escaping(connection)
    prefix = quoting.escape_identifier(schema.encode())
    statements = [_BEGIN, b"CALL %b.refuse_on_a_standby()" % prefix]
    for function, arguments in calls:
        literals = (b"NULL" if each is None else quoting.escape_literal(each) for each in arguments)
        statements.append(b"SELECT %b.%b(%b)" % (prefix, function.encode(), b",".join(literals)))
    return b";".join(statements)


def rows_of(result: pq.abc.PGresult) -> list[bytes | None]:
    return [result.get_value(row, 0) for row in range(result.ntuples)]


def run(
    address: Address,
    connection: psycopg.Connection[Any],
    one: Call,
    row: type[T],
    *,
    slow: bool = False,
) -> list[T]:
    """Make a call, blocking this thread. Unless it is `slow`, it is short and has a timeout."""
    try:
        sql = query(connection.pgconn, address.schema, [one])
        if slow:
            result = connection.execute(sql).set_result(-1).pgresult
        else:
            result = ask(connection.pgconn, sql, address.timeout)
    except psycopg.Error as error:
        raise address.explain(error) from None
    assert result is not None
    return decode(rows_of(result), row)
