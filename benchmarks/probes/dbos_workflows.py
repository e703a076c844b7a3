"""DBOS with fsync on. Its workflows are called directly, which is its quickest way."""

import asyncio
import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dbos import DBOS

from .load import STEPS, Spans, all_on_tasks, all_on_threads, expect, now


@DBOS.step()
def add_one(n: int) -> int:
    return n + 1


@DBOS.step()
async def add_one_async(n: int) -> int:
    return n + 1


@DBOS.workflow()
def noop(n: int) -> int:
    return n


@DBOS.workflow()
def sync_steps(n: int) -> int:
    for _ in range(STEPS):
        n = add_one(n)
    return n


@DBOS.workflow()
async def async_steps(n: int) -> int:
    for _ in range(STEPS):
        n = await add_one_async(n)
    return n


@contextlib.contextmanager
def launched(folder: str, url: str | None = None) -> Iterator[None]:
    # DBOS leaves the journal mode alone, and WAL needs fewer fsyncs than SQLite's default.
    path = Path(folder, "dbos.db")
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA journal_mode = WAL")
        expect(db.execute("PRAGMA synchronous").fetchone(), (2,))  # FULL

    config = {"name": "bench", "enable_otlp": False, "log_level": "WARNING"}
    store = {"system_database_url": url or f"sqlite:///{path}"}
    pool = {"sys_db_pool_size": 40} if url else {}  # a connection for each caller
    DBOS(config=config | store | pool)
    DBOS.launch()
    try:
        yield
    finally:
        DBOS.destroy()


def loads(folder: str, loads: list[dict[str, Any]]) -> Any:
    def call(n: int, due: float) -> Spans:
        expect(noop(n), n)
        return {"result": now() - due}

    with launched(folder):
        return all_on_threads(call, loads)


def steps(folder: str, style: str, loads: list[dict[str, Any]], url: str | None = None) -> Any:
    def call(n: int, due: float) -> Spans:
        expect(sync_steps(n), n + STEPS)
        return {"result": now() - due}

    async def call_async(n: int, due: float) -> Spans:
        expect(await async_steps(n), n + STEPS)
        return {"result": now() - due}

    with launched(folder, url):
        if style == "sync":
            return all_on_threads(call, loads)
        return asyncio.run(all_on_tasks({"run": call_async}, loads))
