"""A DBOS queue on SQLite with fsync on, and with no limit to check."""

import contextlib
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from dbos import DBOS

from .load import expect, now


def through(folder: str, tasks: int, callers: int, polling: float) -> Any:
    # DBOS leaves the journal mode alone, and WAL needs fewer fsyncs than SQLite's default.
    path = Path(folder, "dbos.db")
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA journal_mode = WAL")
    url = f"sqlite:///{path}"
    DBOS(
        config={
            "name": "bench",
            "system_database_url": url,
            "enable_otlp": False,
            "log_level": "ERROR",
        }
    )

    @DBOS.workflow()
    def noop(n: int) -> int:
        return n

    def call(numbers: range) -> None:
        started = {n: queue.enqueue(noop, n) for n in numbers}
        for n, handle in started.items():
            expect(handle.get_result(polling_interval_sec=polling), n)

    DBOS.launch()
    try:
        queue = DBOS.register_queue("line", polling_interval_sec=polling)
        call(range(10))  # by when DBOS has found the queue
        began, cpu = now(), time.process_time()
        with ThreadPoolExecutor(callers) as pool:
            list(pool.map(call, (range(first, tasks, callers) for first in range(callers))))
        return {"rate": tasks / (now() - began), "cpu": (time.process_time() - cpu) / tasks}
    finally:
        DBOS.destroy()
