"""A server that runs for months stays the same size."""

import concurrent.futures
import itertools
import os
import time
from pathlib import Path

import pytest

from tests.builders import accept

from .events import query
from .process import eventually
from .server import Server
from .workload import KINDS, QUESTIONS

CLIENTS = 10
RATE = 50  # tasks a second
TTL = 5


def run_task(server, n):
    """Every kind but the parent, whose child would keep the default ttl."""
    name = [kind for kind in KINDS if kind != "parent"][n % (len(KINDS) - 1)]
    request = {"name": name, "arguments": {"n": n}, "key": str(n), "owner": f"owner {n}"}
    id = server.call("start", ttl=TTL, **request)["id"]
    if name in QUESTIONS and n % 10 == 0:
        server.call("wait", id=id, until="input_required")
        server.call("cancel", id=id)
        assert server.end(id)["status"] == "cancelled"
        return
    while (task := server.call("wait", id=id, until="input_required"))["questions"]:
        server.call("answer", id=id, responses=dict.fromkeys(task["questions"], accept(n)))
    assert task["status"] == ("failed" if name == "failing" else "completed")


def measure(server, log):
    pages = int(Path(f"/proc/{server.pid}/statm").read_text().split()[1])
    return {
        "memory, KiB": pages * os.sysconf("SC_PAGE_SIZE") // 1024,
        "Python blocks": server.call("statistics")["blocks"],
        "open files": len(os.listdir(f"/proc/{server.pid}/fd")),
        "log, KiB": log.stat().st_size // 1024,
        "WAL, KiB": Path(f"{log}-wal").stat().st_size // 1024,
    }


def steady_load(server, log, *, periods, seconds):
    """Yield the server's size at the end of each period."""
    numbers = itertools.count()
    with concurrent.futures.ThreadPoolExecutor(CLIENTS) as clients:
        for _ in range(periods):
            began, runs = time.monotonic(), []
            for tick in range(seconds * RATE):
                time.sleep(max(0, began + tick / RATE - time.monotonic()))
                runs.append(clients.submit(run_task, server, next(numbers)))
            for run in runs:
                run.result()
            yield measure(server, log)


@pytest.mark.soak
@pytest.mark.timeout(0)
def test_memory_and_file_size_level_off_under_ten_minutes_of_steady_load(own, log):
    # The memory of a fork would leave out what it has not touched since.
    server, sizes = own(Server(preload=None)).open(log, journal=False), []
    print(f"\n{RATE} tasks a second, each kept for {TTL} s:")
    for minute, size in enumerate(steady_load(server, log, periods=10, seconds=60), 1):
        print(f"minute {minute:>2}:", "  ".join(f"{name} {n:,}" for name, n in size.items()))
        sizes.append(size)

    # The second half runs 15,000 tasks. One object kept for each would be twice this margin.
    margins = {"memory, KiB": 2048, "Python blocks": 7500, "open files": 0}
    margins |= {"log, KiB": 512, "WAL, KiB": 512}
    for name, margin in margins.items():
        first_half, second_half = ([size[name] for size in half] for half in (sizes[:5], sizes[5:]))
        assert max(second_half) <= max(first_half) + margin, name
    eventually(lambda: query(log, "SELECT count(*) FROM events") == [(0,)])
    statistics = server.call("statistics")
    assert [statistics[n] for n in ("held", "running", "threads", "subscriptions")] == [0] * 4
    assert all(line.endswith("failed: As planned.") for line in server.close().splitlines())
