"""`python -m benchmarks.queues`: what a backlog costs, and the rate of a queue beside DBOS's."""

import itertools
import os
import shutil
import statistics
import sys
import time
from pathlib import Path
from typing import Any

from callboard._config import TaskConfig
from callboard._engine.world import new_task_id
from callboard_statemachine import commands as c
from callboard_statemachine.events import Created, Json
from callboard_statemachine.state import State
from callboard_statemachine.table import decide
from callboard_storage.sqlite.log import Log
from callboard_storage.store import Append

from .environment import CACHE, BenchmarkError, file_system
from .processes import probe, scratch

FEW, MANY, OWNERS = 2_000, 200_000, 100
DBOS_SETUPS = [(1, 0.01), (1, 0.1), (8, 0.1), (32, 0.1)]  # callers, polling interval


def plant(path: Path, count: int) -> None:
    """Write a log in which so many tasks wait their turn."""
    config = TaskConfig()

    def waiting(n: int) -> Append:
        owner, arguments = f"owner {n % OWNERS}", Json(b'{"n":%d}' % n)
        spec = Created(
            name="noop",
            arguments=arguments,
            timeout=config.timeout,
            ttl=config.ttl,
            grace=0,
            owner=owner,
            queue="line",
            group=owner,
        )
        decision = decide(State(new_task_id()), c.Create(spec), time.time(), "app")
        return Append(decision.records, decision.state)

    with Log(path) as log:
        tasks = map(waiting, range(count))
        while batch := list(itertools.islice(tasks, 10_000)):
            log.stage(batch)
            log.commit()


def measure(name: str, log: Path | None = None, **arguments: Any) -> Any:
    with scratch() as folder:
        if log:
            shutil.copy(log, folder / "tasks.db")
            os.sync()  # or the copy is written out while commits are timed
        return probe(name, folder=folder, **arguments)


def backlogs(*counts: int) -> list[dict[str, float]]:
    """The median of five runs on each backlog, made in turns: single runs differ by half."""
    with scratch() as folder:
        logs = [folder / f"{count}.db" for count in counts]
        for log, count in zip(logs, counts, strict=True):
            plant(log, count)
        rounds = [
            [measure("queues.backlog", log, seconds=2, turns=500) for log in logs] for _ in range(5)
        ]
    return [
        {figure: statistics.median(run[figure] for run in runs) for figure in runs[0]}
        for runs in zip(*rounds, strict=True)
    ]


def main() -> int:
    CACHE.mkdir(parents=True, exist_ok=True)
    print(f"Logs are on {file_system()}, and every commit waits for the disk.\n")
    few, many = backlogs(FEW, MANY)
    for count, each in (FEW, few), (MANY, many):
        print(
            f"{count:>7,} waiting: {each['bytes'] / 1e6:.1f} MB resident, {each['idle']:.2%} of a"
            f" core when idle, {each['turn'] * 1e3:.2f} ms of CPU to take and run the next"
        )

    def rate(title: str, name: str, **arguments: Any) -> Any:
        found = measure(name, **arguments)
        print(f"{found['rate']:>7,.0f} tasks/s, {found['cpu'] * 1e3:.2f} ms of CPU each: {title}")
        return found

    print()
    ours = rate("Callboard, 32 callers", "queues.through", tasks=5_000, callers=32)
    rate("Callboard, 1 caller", "queues.through", tasks=500, callers=1)
    theirs = [
        rate(
            f"DBOS, {callers} caller{'s' * (callers > 1)}, polling every {polling} s",
            "dbos_queue.through",
            tasks=400,
            callers=callers,
            polling=polling,
        )
        for callers, polling in DBOS_SETUPS
    ]

    memory, turn = (many["bytes"] - few["bytes"]) / 1e6, many["turn"] / few["turn"]
    idle = many["idle"] - few["idle"]
    faster = ours["rate"] / max(each["rate"] for each in theirs)
    cheaper = min(each["cpu"] for each in theirs) / ours["cpu"]
    targets = {
        f"{MANY:,} waiting tasks add {memory:.1f} MB (under 20)": memory < 20,
        f"They add {idle:.2%} of a core to an idle process (under 1%)": idle < 0.01,
        f"The next costs {turn:.2f} times what it does with {FEW:,} (under 1.25)": turn < 1.25,
        f"The rate is {faster:.1f} times DBOS's best (5), and {cheaper:.1f} by CPU": faster >= 5,
    }
    print()
    for text, met in targets.items():
        print("met   " if met else "MISSED", text)
    return int(not all(targets.values()))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BenchmarkError as error:
        sys.exit(str(error))
