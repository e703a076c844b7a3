"""Choosing a store by where its log is."""

import importlib
import os
import re
from collections.abc import Callable

from .browsing.browser import Browser
from .errors import LogError
from .locations import Url, locate
from .sqlite.store import SQLiteStore
from .store import Store, Waits

OLDEST_DRIVER = (3, 3, 5)  # older ones stall on a reply that comes in large TLS records


def open_browser(url: Url) -> Browser:
    need_driver()
    from .postgres.browser import PostgresBrowser

    return PostgresBrowser(os.fspath(url))


def need_driver() -> None:
    """Call this before importing from `postgres`."""
    try:
        version = importlib.import_module("psycopg").__version__
    except ImportError:
        raise LogError(
            "A log on PostgreSQL needs the driver psycopg: pip install 'callboard[postgres]'"
        ) from None
    if tuple(map(int, re.findall(r"\d+", version))) < OLDEST_DRIVER:
        raise LogError(
            f"psycopg {version} can stall over TLS, so a log on PostgreSQL needs a newer one:"
            " pip install --upgrade 'callboard[postgres]'"
        )


async def open_store(location: str, waits: Waits, hint: Callable[[], None]) -> Store:
    """The `Opener` that a board uses unless it is given another."""
    if not isinstance(found := locate(location), Url):
        return await SQLiteStore.open(str(found), waits, hint, hints=True, may_block=True)
    await waits.in_thread(need_driver)  # the import would hold up the loop
    from .postgres.store import PostgresStore

    return await PostgresStore.open(os.fspath(found), waits, hint)
