"""Choosing a store by where its log is."""

import importlib
import os
from collections.abc import Callable

from .browsing.browser import Browser
from .errors import LogError
from .locations import Url, locate
from .sqlite.store import SQLiteStore
from .store import Store, Waits


def open_browser(url: Url) -> Browser:
    need_driver()
    from .postgres.browser import PostgresBrowser

    return PostgresBrowser(os.fspath(url))


def need_driver() -> None:
    """Call this before importing from `postgres`."""
    try:
        importlib.import_module("psycopg")
    except ImportError:
        raise LogError(
            "A log on PostgreSQL needs the driver psycopg: pip install 'callboard[postgres]'"
        ) from None


async def open_store(location: str, waits: Waits, hint: Callable[[], None]) -> Store:
    """The `Opener` that a board uses unless it is given another."""
    if not isinstance(found := locate(location), Url):
        return await SQLiteStore.open(str(found), waits, hint, hints=True, may_block=True)
    await waits.in_thread(need_driver)  # the import would hold up the loop
    from .postgres.store import PostgresStore

    return await PostgresStore.open(os.fspath(found), waits, hint)
