"""The floor for steps: a plain loop that writes the rows of a real task, with no runtime."""

import asyncio
import contextlib
import secrets
import sqlite3
import time
import zlib
from pathlib import Path
from typing import Any

import msgspec

from .load import STEPS, WARM_UP, Spans, expect, now, on_threads
from .steps import new_board

HEAD = "SELECT max(seq) FROM events WHERE task = ?"
EVENT = "INSERT INTO events (task, seq, at, by, kind, data, checksum) VALUES (?, ?, ?, ?, ?, ?, ?)"
BEGUN = (
    "INSERT INTO tasks (id, name, created_at, updated_at, seq, status, holder, cancelling)"
    " VALUES (:id, 'async', :at, :at, :seq, 'working', 'bare', 0)"
)
MOVED = "UPDATE tasks SET seq = :seq, updated_at = :at WHERE id = :id"
ENDED = (
    "UPDATE tasks SET seq = :seq, updated_at = :at, status = 'completed', holder = NULL,"
    " expires_at = :at + 604800 WHERE id = :id"
)


async def one_real_task(log: Path) -> None:
    async with new_board(log) as board:
        await board.result(await board.start("async", {"n": 0}))


def loads(folder: str, loads: list[dict[str, Any]]) -> Any:
    """The callers' tasks move in step, so that each commit is shared by all of them."""
    asyncio.run(one_real_task(log := Path(folder, "tasks.db")))
    db = sqlite3.connect(log, isolation_level=None, check_same_thread=False)
    db.execute("PRAGMA synchronous = FULL")
    rows = db.execute("SELECT seq, by, kind, data FROM events ORDER BY seq")
    created, started, *steps, ended = [(*row[:3], msgspec.json.decode(row[3])) for row in rows]
    expect(len(steps), STEPS)
    commits = [(BEGUN, [created, started]), *((MOVED, [each]) for each in steps), (ENDED, [ended])]

    def commit(ids: list[str], index: str, events: list[Any]) -> None:
        at = time.time()
        db.execute("BEGIN IMMEDIATE")
        for id in ids:
            expect(db.execute(HEAD, [id]).fetchone()[0] or 0, events[0][0] - 1)
            db.execute(index, {"id": id, "at": at, "seq": events[-1][0]})
            for seq, by, kind, value in events:
                data = msgspec.json.encode(value)
                db.execute(EVENT, (id, seq, at, by, kind, data.decode(), zlib.crc32(data)))
        db.execute("COMMIT")

    def measure(callers: int, seconds: float) -> dict[str, Any]:
        def batch(n: int, due: float) -> Spans:
            ids = [f"{time.time_ns():x}{secrets.token_hex(14)}" for _ in range(callers)]
            for index, events in commits:
                commit(ids, index, events)
            return {"result": now() - due}

        on_threads(batch, 1, WARM_UP * seconds)
        batches = on_threads(batch, 1, seconds)
        per_task = {each: batches[each] * callers for each in ("count", "throughput")}
        return batches | per_task | {"cpu": batches["cpu"] / callers}

    with contextlib.closing(db):
        return [load | measure(load["callers"], load["seconds"]) for load in loads]
