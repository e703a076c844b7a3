"""Recognising a log in a schema, creating one, and upgrading one. All block."""

import os
import re
import time
from importlib import resources
from typing import Any, NamedTuple

import psycopg
from psycopg import errors, sql

from .. import queries
from ..errors import LogError, in_older_hands, too_new
from ..retention import needed
from .address import Address

FORMAT = 3  # the same events as SQLite's format of that number. There was no format 1 here

# A function keeps its plans for the whole session, also behind a pooler. One made while the tables
# are small would go on scanning them, so the planner is left only the indexes. A plain index scan
# also marks the dead entries that it meets, which a bitmap scan does not.
_PLANNED = """LANGUAGE plpgsql SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off
SET enable_mergejoin = off SET jit = off SET extra_float_digits = 1"""
# In format 2 a key was a JSON array. `->>` refuses one that holds a NUL, which no id does.
_KEY_PARENT = "replace(key, 'u0000', 'u0020')::json ->> 2"
_PART = re.compile(r"^CREATE (?:UNIQUE )?(?:TABLE|INDEX|TRIGGER) (\w+).*?;$", re.M | re.S)

# What a log of format 2 does not miss.
NEW_PARTS = ("outlines", "rounds", "rounds_in_time", "rounds_expiring", "queued_by_group")

# Put before a query, it shows a log of format 2 as if it had been upgraded.
AS_CURRENT = f"""WITH tasks AS NOT MATERIALIZED (
    SELECT id, name, owner, parent, start_key AS key, created_at, updated_at, seq, status, holder,
        cancelling, due_at, expires_at, {_KEY_PARENT} AS key_parent, replaces FROM tasks
), outlines (task, seq, data, checksum) AS (SELECT '', 0, '', 0 WHERE false),
rounds (task, seq, at) AS (SELECT '', 0, 0::float8 WHERE false)"""


class Header(NamedTuple):
    format: int
    secret: bytes


def script(name: str) -> str:
    text = (resources.files(__package__) / "sql" / f"{name}.sql").read_text("utf-8")
    text = text.replace(":planned", _PLANNED).replace(":key_parent", _KEY_PARENT)
    return text.replace(":needed", needed("expires_at", "moment"))


def _functions() -> list[str]:
    scripts = "leases", "writing", "reading", "transactions"
    return [*map(script, scripts), *map(_function_of, queries.ALL)]


def _function_of(query: queries.Query) -> str:
    """Each of its rows is a JSON array of the query's columns."""
    filters = [f" AND (:{name} IS NULL OR {each})" for name, each in query.filters.items()]
    body = re.sub(r"INDEXED BY \w+", "", query.sql.replace(":filters", "".join(filters)))
    body = re.sub(r"IN (:\w+)", r"= ANY (ARRAY(SELECT jsonb_array_elements_text(\1)))", body)
    body = re.sub(r":(\w+)", lambda name: f"${[*query.parameters].index(name[1]) + 1}", body)
    # The best index depends on which filters there are, so with those it is planned at each call.
    planned = _PLANNED.replace("generic", "custom") if filters else _PLANNED
    columns = ", ".join(f"c{number}" for number in range(query.columns))
    return f"""CREATE FUNCTION {query.name}({", ".join(query.parameters.values())})
    RETURNS SETOF json {planned} STABLE AS $$
    BEGIN RETURN QUERY SELECT json_build_array({columns}) FROM ({body}) found ({columns}); END $$"""


def missing_parts(address: Address, connection: psycopg.Connection[Any]) -> dict[str, str]:
    """The tables, indexes and triggers that the log lacks, with their SQL."""
    found = connection.execute(
        "SELECT unnest(ARRAY[relname, tgname]) FROM pg_class"
        " LEFT JOIN pg_trigger ON tgrelid = pg_class.oid"
        " WHERE relnamespace = quote_ident(%s)::regnamespace",
        [address.schema],
    ).fetchall()
    return {
        part[1]: part[0] for part in _PART.finditer(script("tables")) if (part[1],) not in found
    }


def header_of(address: Address, connection: psycopg.Connection[Any]) -> Header | None:
    """None if the schema holds no log."""
    try:
        exists = "SELECT FROM pg_tables WHERE schemaname = %s AND tablename = 'callboard'"
        if not connection.execute(exists, [address.schema]).rowcount:
            return None
        table = sql.Identifier(address.schema, "callboard")
        [(format, secret)] = connection.execute(
            sql.SQL("SELECT format, secret FROM {}").format(table)
        )
    except psycopg.Error as error:
        raise address.explain(error) from None
    if format > FORMAT:
        raise too_new(address.name, format, FORMAT)
    return Header(format, bytes(secret))


def prepare(address: Address, connection: psycopg.Connection[Any]) -> bytes:
    """Create or upgrade the log if it needs that, and return its secret."""
    header = header_of(address, connection)
    if header and header.format == FORMAT:
        return header.secret
    clash = ""
    try:
        (_upgrade if header else _create)(address, connection)
    except (
        errors.UniqueViolation,
        errors.DuplicateSchema,
        errors.DuplicateTable,
        errors.DuplicateObject,
        errors.DuplicateFunction,
    ) as error:  # of boards that start together, all but one wait for it and then end up here
        clash = f" ({error.diag.message_primary})"
    except errors.InsufficientPrivilege as error:
        raise LogError(
            f"{address.name} cannot be {'upgraded' if header else 'created'}:"
            f" {error.diag.message_primary}. Let the role create and change tables in the schema"
            f" {address.schema}, or open the log once with a role that may."
        ) from None
    except psycopg.Error as error:
        raise address.explain(error) from None
    if (header := header_of(address, connection)) and header.format == FORMAT:
        return header.secret
    raise LogError(
        f"{address.name} is not a Callboard log{clash}. Give it a schema of its own, with ?schema=."
    )


def _create(address: Address, connection: psycopg.Connection[Any]) -> None:
    """In one query, and so in one transaction."""
    name = sql.Identifier(address.schema).as_string(connection)
    # Even with IF NOT EXISTS, creating a schema takes a right that its owner may lack.
    exists = connection.execute("SELECT FROM pg_namespace WHERE nspname = %s", [address.schema])
    statements = [
        "" if exists.rowcount else f"CREATE SCHEMA {name}",
        f"SET LOCAL search_path = {name}, pg_temp",
        script("tables"),
        *_functions(),
        f"INSERT INTO callboard VALUES ({FORMAT}, decode('{os.urandom(32).hex()}', 'hex'))",
    ]
    connection.execute(";\n".join(statements).encode())


def _upgrade(address: Address, connection: psycopg.Connection[Any]) -> None:
    """Wait out the leases of older boards that crashed, and refuse if any is renewed meanwhile."""
    name = sql.Identifier(address.schema).as_string(connection)

    def holders() -> dict[str, Any]:
        query = f"SELECT id, renewed_at, lease, format FROM {name}.holders, {name}.callboard"
        rows = connection.execute(query.encode())
        return {id: (renewed, lease) for id, renewed, lease, format in rows if format < FORMAT}

    def silent_ones() -> dict[str, Any]:
        now = holders()
        if living := [id for id in now if now[id] != at_first.get(id)]:
            raise in_older_hands(address.name, living)
        return now

    # An old renewal does not show that a holder is dead: the database may have been away.
    at_first, began = holders(), time.monotonic()
    while any(
        time.monotonic() - began < each[1].total_seconds() for each in silent_ones().values()
    ):
        time.sleep(0.1)
    with connection.transaction():
        begin = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = 0"
        connection.execute(f"{begin}; SET LOCAL search_path = {name}, pg_temp".encode())
        connection.execute("LOCK holders")
        silent_ones()
        upgrade = "UPDATE callboard SET format = %s WHERE format = 2"
        if connection.execute(upgrade, [FORMAT]).rowcount:  # or else another board came first
            connection.execute(f"DELETE FROM holders; {script('from_format_2')}".encode())
            statements = [
                _PART.sub("", script("tables")),  # its functions
                *missing_parts(address, connection).values(),
                *_functions(),
                script("rights"),
            ]
            connection.execute(";\n".join(statements).encode())
