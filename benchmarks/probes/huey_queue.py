"""Huey on SQLite with fsync on, its consumer in the callers' process."""

import threading
from pathlib import Path
from typing import Any

from huey import SqliteHuey, signals

from .load import Spans, all_on_threads, expect, now


def loads(folder: str, workers: int, poll: float, loads: list[dict[str, Any]]) -> Any:
    huey = SqliteHuey(filename=str(Path(folder, "huey.db")), fsync=True)
    waiting: dict[str, threading.Event] = {}

    @huey.task()
    def noop(n: int) -> int:
        return n

    # Huey's own wait for a result polls every 50 ms. This wakes the caller once it is stored.
    @huey.signal(signals.SIGNAL_COMPLETE)
    def wake_caller(signal: str, task: Any) -> None:
        waiting.pop(task.id).set()

    def run(n: int, due: float) -> Spans:
        task = noop.s(n)
        done = waiting[task.id] = threading.Event()
        result = huey.enqueue(task)
        started = now()
        expect(done.wait(60), True)
        expect(result.get(preserve=True), n)  # otherwise reading it would cost a commit
        return {"start": started - due, "result": now() - due}

    consumer = huey.create_consumer(
        workers=workers, periodic=False, initial_delay=poll, max_delay=poll, backoff=1
    )
    consumer.start()
    try:
        return all_on_threads(run, loads)
    finally:
        consumer.stop(graceful=True)
