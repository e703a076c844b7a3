"""`python -m benchmarks.inspector [--smoke]`: how long the inspector's pages take on a large log.

Each page is timed on the first request to a new `callboard ui`, so that no answer is reused.
"""

import argparse
import sqlite3
import statistics
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

from callboard import Board
from callboard._engine.world import new_task_id
from callboard_statemachine import commands as c
from callboard_statemachine.events import Created, Error, Json, encode
from callboard_statemachine.state import CENTURY, State
from callboard_statemachine.table import decide
from callboard_storage.sqlite.log import Log
from callboard_storage.store import Append
from tests.inspector.serving import serving
from tests.postgres.servers import Postgres

from .figures import table
from .processes import scratch

FULL, SMOKE = 1_000_000, 1000
TARGET = 1.5  # seconds, for the first two pages
# Each page's address, and a text that it must have.
PAGES = {
    "The overview": ("", "dropped order"),
    "A search by key": ("tasks?key=order-7", "order-7"),
    "A search by argument that finds nothing": ("tasks?search=nobody", "Looked"),
    "A queue's tasks": ("tasks?queue=vendor", "its turn"),
    "All tasks": ("tasks", "Older"),
    "Failed tasks": ("tasks?status=failed", "dropped order"),
}
TRACEBACK = """Traceback (most recent call last):
  File "/srv/shop/orders.py", line 31, in charge
    await gateway.charge(order)
ConnectionError: The gateway dropped order {}
"""


def tasks(count: int) -> Iterator[Append]:
    """All have a key and are of today. One in 50 has failed, and one in 100 waits in a queue."""
    for n in range(count):
        arguments = Json(encode({"order": n, "customer": f"customer-{n % 5000}"}))
        queue = "vendor" if n % 100 == 1 else None
        terms = {"key": f"order-{n}", "queue": queue, "holder": None if queue else "0-dead"}
        spec = Created(f"handler_{n % 7}", arguments, None, CENTURY, 30.0, **terms)
        first = decide(State(new_task_id()), c.Create(spec, start=not queue), time.time(), "client")
        if queue:
            yield Append(first.records, first.state)
            continue
        fail = c.Fail(1, Error(-32603, "The task failed."), TRACEBACK.format(n))
        end = c.Complete(1, Json(encode(n))) if n % 50 else fail
        last = decide(first.state, end, time.time(), "handler")
        yield Append(first.records + last.records, last.state)


def build(path: Path, count: int) -> None:
    with Log(path) as log:
        appends = tasks(count)
        while batch := list(islice(appends, 10_000)):
            log.stage(batch)
            log.commit()


def load(path: Path, server: Postgres) -> str:
    """The stores' tables are alike, and COPY is far quicker than `callboard copy`."""
    with Board(url := server.url(schema="large")).blocking:
        pass
    with closing(sqlite3.connect(path)) as source, server.connect() as target:
        for name in "events", "tasks", "queued":
            rows = source.execute(f"SELECT * FROM {name}")
            columns = ", ".join(f'"{column}"' for column, *_ in rows.description)
            with target.cursor().copy(f"COPY large.{name} ({columns}) FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        target.execute("VACUUM ANALYZE")
    return url


def seconds(log: Path | str, path: str, expected: str) -> float:
    with serving(log) as (_, url):
        urllib.request.urlopen(f"{url}static/icon.svg").close()  # until it has started
        began = time.perf_counter()
        with urllib.request.urlopen(url + path) as response:
            assert expected in response.read().decode(), path
        return time.perf_counter() - began


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.inspector", description=__doc__)
    parser.add_argument("--smoke", action="store_true", help="run for a moment, and judge nothing")
    parser.add_argument("--log", type=Path, help="keep the log here, for more runs on the same day")
    options = parser.parse_args()
    count, runs = (SMOKE, 1) if options.smoke else (FULL, 3)
    with scratch() as folder, Postgres(fsync="off", max_wal_size="8GB") as server:
        if not (path := options.log or folder / "tasks.db").exists():
            build(path, count)
        logs = path, load(path, server)
        times = [
            [statistics.median(seconds(log, *page) for _ in range(runs)) for log in logs]
            for page in PAGES.values()
        ]
    rows = [
        [name, *(f"{each:.2f} s" for each in row)] for name, row in zip(PAGES, times, strict=True)
    ]
    print(table([f"{count:,} tasks", "SQLite", "PostgreSQL"], rows))
    return int(not options.smoke and max(*times[0], *times[1]) > TARGET)


if __name__ == "__main__":
    sys.exit(main())
