"""The floor in process: one row, committed as durably as Callboard commits."""

import contextlib
import sqlite3
from pathlib import Path
from typing import Any

from .load import Spans, now, on_threads


def commits(folder: str, seconds: float) -> Any:
    db = sqlite3.connect(Path(folder, "bare.db"), isolation_level=None, check_same_thread=False)

    def commit(n: int, due: float) -> Spans:
        db.execute("INSERT INTO rows VALUES (?)", [n])
        return {"commit": now() - due}

    with contextlib.closing(db):
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = FULL")
        db.execute("CREATE TABLE rows (n)")
        return on_threads(commit, 1, seconds)
