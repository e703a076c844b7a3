"""DBOS on SQLite with fsync on."""

import contextlib
import sqlite3
from pathlib import Path
from typing import Any

from dbos import DBOS

from .load import Spans, all_on_threads, expect, now


def loads(folder: str, inline: bool, loads: list[dict[str, Any]]) -> Any:
    # DBOS leaves the journal mode alone, and WAL needs fewer fsyncs than SQLite's default.
    path = Path(folder, "dbos.db")
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA journal_mode = WAL")
        expect(db.execute("PRAGMA synchronous").fetchone(), (2,))  # FULL

    DBOS(
        config={
            "name": "bench",
            "system_database_url": f"sqlite:///{path}",
            "enable_otlp": False,
            "log_level": "WARNING",
        }
    )

    @DBOS.workflow()
    def noop(n: int) -> int:
        return n

    def call(n: int, due: float) -> Spans:
        expect(noop(n), n)
        return {"result": now() - due}

    def start_and_wait(n: int, due: float) -> Spans:
        handle = DBOS.start_workflow(noop, n)
        started = now()
        expect(handle.get_result(), n)
        return {"start": started - due, "result": now() - due}

    DBOS.launch()
    try:
        return all_on_threads(call if inline else start_and_wait, loads)
    finally:
        DBOS.destroy()
