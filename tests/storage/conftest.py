import sqlite3

import pytest
import trio

from callboard_storage import opening
from callboard_storage.sqlite.log import Log
from tests.storage.waits import TrioWaits


@pytest.fixture
def anyio_backend():
    return "trio"


@pytest.fixture
def connections(monkeypatch):
    """Every SQLite connection that is made from here on."""
    made, connect = [], sqlite3.connect

    def noting(*arguments, **options):
        made.append(connect(*arguments, **options))
        return made[-1]

    monkeypatch.setattr(sqlite3, "connect", noting)
    return made


@pytest.fixture
def opened(log):
    with Log(log) as opened:
        yield opened


@pytest.fixture
def other(log, opened):
    """The same log, as a second process has it."""
    with Log(log) as other:
        yield other


@pytest.fixture
def location(log):
    return str(log)


@pytest.fixture
async def waits():
    async with trio.open_nursery() as nursery:
        yield TrioWaits(nursery)


@pytest.fixture
async def open_store(location, waits):
    """Each call opens the test's log as one more board would. A test may close it early."""
    stores = []

    async def open_store(hint=lambda: None, **options):
        stores.append(await opening.open_store(location, waits, hint, **options))
        return stores[-1]

    yield open_store
    for store in stores:
        await store.close()


@pytest.fixture
async def store(open_store):
    return await open_store()
