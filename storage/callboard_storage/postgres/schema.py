"""Recognising a log in a schema, and creating one. Both block."""

import os
from importlib import resources
from typing import Any

import psycopg
from psycopg import errors, sql

from ..errors import LogError
from ..retention import needed
from .address import Address

FORMAT = 2  # the same events as SQLite's format of that number
SCRIPTS = ("tables", "leases", "writing", "reading")

# A function keeps its plans for the whole session, also behind a pooler. One made while the tables
# are small would go on scanning them, so the planner is left only the indexes. A plain index scan
# also marks the dead entries that it meets, which a bitmap scan does not.
_PLANNED = """LANGUAGE plpgsql SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off
SET enable_mergejoin = off SET jit = off SET extra_float_digits = 1"""
_NEEDED = needed("replaces", "expires_at", "moment")


def script(name: str) -> str:
    text = (resources.files(__package__) / "sql" / f"{name}.sql").read_text("utf-8")
    return text.replace(":planned", _PLANNED).replace(":needed", _NEEDED)


def secret_of(address: Address, connection: psycopg.Connection[Any]) -> bytes | None:
    """The log's secret, or None if the schema holds no log."""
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
        raise LogError(
            f"{address.name} was written by a newer Callboard (format {format}; this one reads up"
            f" to {FORMAT}). Upgrade to open it."
        )
    return bytes(secret)


def prepare(address: Address, connection: psycopg.Connection[Any]) -> bytes:
    """Create the log unless it exists, and return its secret."""
    if secret := secret_of(address, connection):
        return secret
    clash = ""
    try:
        _create(address.schema, connection)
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
            f"{address.name} cannot be created: {error.diag.message_primary}. Let the role create"
            f" tables in the schema {address.schema}, or open the log once with a role that may."
        ) from None
    except psycopg.Error as error:
        raise address.explain(error) from None
    if secret := secret_of(address, connection):
        return secret
    raise LogError(
        f"{address.name} is not a Callboard log{clash}. Give it a schema of its own, with ?schema=."
    )


def _create(schema: str, connection: psycopg.Connection[Any]) -> None:
    """In one query, and so in one transaction."""
    name = sql.Identifier(schema).as_string(connection)
    # Even with IF NOT EXISTS, creating a schema takes a right that its owner may lack.
    exists = connection.execute("SELECT FROM pg_namespace WHERE nspname = %s", [schema]).rowcount
    statements = [
        "" if exists else f"CREATE SCHEMA {name}",
        f"SET LOCAL search_path = {name}, pg_temp",
        *map(script, SCRIPTS),
        f"INSERT INTO callboard VALUES ({FORMAT}, decode('{os.urandom(32).hex()}', 'hex'))",
    ]
    connection.execute(";\n".join(statements).encode())
