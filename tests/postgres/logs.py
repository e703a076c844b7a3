"""What the tests' rig does to a log, for one on PostgreSQL."""

import os

from callboard_storage.locations import Url
from callboard_storage.postgres import schema
from callboard_storage.postgres.address import Address
from callboard_storage.postgres.store import PostgresStore


def query(log, sql, parameters):
    address = Address.of(os.fspath(log))
    with address.connect() as connection:
        connection.execute(f"SET search_path = {address.schema}")
        cursor = connection.execute(sql.replace("%", "%%").replace("?", "%s"), parameters)
        return [] if cursor.description is None else cursor.fetchall()


def copy(log, suffix):
    """The log as it is now, without its holders. Its URL must end with its schema."""
    old, new = Address.of(os.fspath(log)), Address.of(url := os.fspath(log) + suffix)
    with new.connect() as connection:
        schema.prepare(new, connection)
        statements = [
            f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SET search_path = {old.schema}",
            f"UPDATE {new.schema}.callboard SET secret = (SELECT secret FROM callboard)",
        ]
        for table, columns in {
            "events": "task, seq, at, by, kind, data, checksum",
            "cursors": "id, name, version, value",
        }.items():
            statements.append(
                f"INSERT INTO {new.schema}.{table} ({columns}) SELECT {columns} FROM {table}"
            )
        statements += [
            f"INSERT INTO {new.schema}.{each} TABLE {each}"
            for each in ("tasks", "queued", "outlines")
        ]
        connection.execute(";".join(statements))
    return Url(url)


def opener(before_commit):
    """Of a store that first calls `before_commit`, in a thread, which may block or raise."""

    class ControlledStore(PostgresStore):
        async def append(self, *arguments):
            await self._waits.commit(before_commit)
            return await super().append(*arguments)

        async def settle(self):
            await self._waits.commit(before_commit)
            await super().settle()

    return ControlledStore.open
