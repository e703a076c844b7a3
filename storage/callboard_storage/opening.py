"""Choosing a store by where its log is."""

import importlib
import os
import re
from collections.abc import Callable

import attrs

from .browsing.browser import Browser
from .errors import LogError
from .sqlite.store import SQLiteStore
from .store import Store, Waits

_URL = re.compile(r"\s*postgres(ql)?(\+\w+)?:/", re.IGNORECASE)  # a `Path` keeps only one slash


def is_url(location: object) -> bool:
    """Whether a log is on PostgreSQL. Then its location may hold a password: show `name_of` it."""
    return bool(_URL.match(str(location)))


def name_of(location: object) -> str:
    """What messages call a log. It never raises."""
    if not is_url(location):
        return str(location)
    try:
        need_driver()
        from .postgres.address import Address

        return Address.of(str(location)).name
    except LogError:
        return "postgresql://..."


@attrs.frozen(repr=False)
class Url:
    """Stands wherever a log's path does. It prints without its password, which `fspath` gives."""

    _text: str

    def __fspath__(self) -> str:
        return self._text

    @property
    def name(self) -> str:
        return name_of(self._text)

    def __repr__(self) -> str:
        return self.name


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
    if not is_url(location):
        return await SQLiteStore.open(location, waits, hint, hints=True, may_block=True)
    await waits.in_thread(need_driver)  # the import would hold up the loop
    from .postgres.store import PostgresStore

    return await PostgresStore.open(location, waits, hint)
