"""`python -m benchmarks.rounds [--smoke]`: one task through 100,000 rounds of `Continue`.

It runs with a short ttl, which prunes past rounds, and with a long one, which keeps them all. It
fails if the last tenth of the rounds costs much more than the first.
"""

import argparse
import asyncio
import gc
import os
import shutil
import sqlite3
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

from callboard import Board, Continue, TaskConfig, TaskContext

from .figures import number, table
from .probes.kernel import bytes_read, resident_bytes

FULL, SMOKE = 100_000, 100
STRETCHES = 10
RESUMES = 7
TTLS = {"1 s": 1, "1 day": 86_400}

Figures = dict[str, float]


async def nothing() -> None: ...


def board_of(log: Path, ttl: float, stretch: int, rests: asyncio.Queue[int]) -> Board:
    """Its task says in `rests` when it has done a stretch, and then waits for a message."""
    board = Board(log, shutdown_grace=0)

    @board.task(config=TaskConfig(resume=True, ttl=ttl))
    async def endless(task: TaskContext, round: int = 1) -> Continue:
        await task.step("work", nothing)
        if round % stretch == 0:
            rests.put_nowait(round)
            await task.receive("go", bool)
        return Continue({"round": round + 1})

    return board


def look_at(log: Path, copy: Path) -> Figures:
    """The copy is what a crash would leave now."""
    with closing(sqlite3.connect(log)) as db, closing(sqlite3.connect(copy)) as target:
        db.backup(target)
        queries = "SELECT count(*) FROM events", "PRAGMA page_count", "PRAGMA page_size"
        events, pages, page_size = (db.execute(each).fetchone()[0] for each in queries)
    return {"events": events, "file": pages * page_size}


async def live(folder: Path, ttl: float, stretch: int) -> list[Figures]:
    """The board stays open throughout, so that whatever it leaks adds up."""
    log, rests, stretches = folder / "tasks.db", asyncio.Queue[int](), []
    async with board_of(log, ttl, stretch, rests) as board:
        id = (await board.start("endless")).id
        for n in range(1, STRETCHES + 1):
            began = time.process_time()
            assert await rests.get() == n * stretch
            figures = {"round": (time.process_time() - began) / stretch}
            figures |= await asyncio.to_thread(
                look_at, log, folder / ("last.db" if n > 1 else "first.db")
            )
            gc.collect()
            figures |= {"resident": resident_bytes(os.getpid()), "blocks": sys.getallocatedblocks()}
            stretches.append(figures)
            print(f"ttl {ttl} s, {n * stretch:,} rounds: {figures}", file=sys.stderr)
            await board.send(id, "go", True)
    return stretches


async def resume(copy: Path, ttl: float, stretch: int, round: int) -> Figures:
    """From before the board opens until the handler is back where it was."""
    with tempfile.TemporaryDirectory() as folder:
        log, rests = Path(shutil.copy(copy, folder)), asyncio.Queue[int]()
        began, read = time.process_time(), bytes_read()
        async with board_of(log, ttl, stretch, rests):
            assert await rests.get() == round
            return {"resume": time.process_time() - began, "read": bytes_read() - read}


def measure(ttl: float, rounds: int) -> list[Figures]:
    stretch = rounds // STRETCHES
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        stretches = asyncio.run(live(folder, ttl, stretch))
        ends = {folder / "first.db": stretch, folder / "last.db": rounds}
        turns = [  # so that a drift hits both alike
            [asyncio.run(resume(copy, ttl, stretch, round)) for copy, round in ends.items()]
            for _ in range(RESUMES)
        ]
    for figures, runs in zip((stretches[0], stretches[-1]), zip(*turns, strict=True), strict=True):
        figures |= {name: statistics.median(run[name] for run in runs) for name in runs[0]}
    return stretches


COLUMNS = {
    "round": ("CPU a round, ms", 1e-3),
    "resident": ("Resident, MB", 1e6),
    "blocks": ("Python's blocks", 1),
    "events": ("Events kept", 1),
    "file": ("File, MB", 1e6),
    "resume": ("CPU to resume, ms", 1e-3),
    "read": ("Read to resume, kB", 1e3),
}
MOST = {"round": 1.25, "resident": 1.1, "blocks": 1.1, "resume": 1.25}  # last over first


def cell(value: float | None, unit: float) -> str:
    return "" if value is None else f"{value:,}" if unit == 1 else number(value / unit)


def targets(runs: dict[str, list[Figures]]) -> dict[str, bool]:
    found = {}
    for ttl, (first, *_, last) in runs.items():
        for name, most in MOST.items():
            growth = last[name] / first[name]
            found[f"ttl {ttl}: {COLUMNS[name][0]}: {growth:.2f} times (under {most})"] = (
                growth < most
            )
    # The file is as large as its busiest seconds made it, so its own first size is no measure.
    pruned, kept = (each[-1]["file"] - each[0]["file"] for each in runs.values())
    found[f"Pruned, the file grows by {pruned / kept:.1%} as much (under 5%)"] = pruned < kept / 20
    return found


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.rounds", description=__doc__)
    parser.add_argument("--smoke", action="store_true", help="run for a moment, and judge nothing")
    rounds = SMOKE if parser.parse_args().smoke else FULL
    with ProcessPoolExecutor(len(TTLS), max_tasks_per_child=1) as pool:
        runs = dict(zip(TTLS, pool.map(measure, TTLS.values(), [rounds] * len(TTLS)), strict=True))

    rows = [
        [ttl, f"{n * rounds // STRETCHES:,}"]
        + [cell(each.get(name), unit) for name, (_, unit) in COLUMNS.items()]
        for ttl, stretches in runs.items()
        for n, each in enumerate(stretches, 1)
    ]
    print(table(["ttl", "Rounds", *(title for title, _ in COLUMNS.values())], rows), end="\n\n")
    judged = targets(runs) if rounds == FULL else {}
    for text, met in judged.items():
        print("met   " if met else "MISSED", text)
    return int(not all(judged.values()))


if __name__ == "__main__":
    sys.exit(main())
