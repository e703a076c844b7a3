"""Choosing a store by where its log is."""

from collections.abc import Callable

from .sqlite.store import SQLiteStore
from .store import Store, Waits


async def open_store(
    location: str, waits: Waits, hint: Callable[[], None], *, migrate: bool = True
) -> Store:
    """The `Opener` that a board uses unless it is given another."""
    return await SQLiteStore.open(location, waits, hint, migrate=migrate, hints=True)
