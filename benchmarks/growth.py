"""How cost grows: each load at its usual size and at ten times that.

`python -m benchmarks.growth [NAME...]` prints CPU time and Python's peak memory, and fails if
either grows much faster than the load. `tests/growth` counts the work of the same loads.
"""

import asyncio
import contextlib
import gc
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from callboard import Board, Queue, TaskConfig, TaskContext

from .figures import table

Measured = Callable[[], AbstractContextManager[object]]
Load = Callable[[Path, int, Measured], Awaitable[None]]

MOST = 15  # ten for the load, and the rest for noise, the collector and caches that no longer fit
TIMED_RUNS = 3  # of each size, in turns; the quickest counts, since a busy machine only adds
YES = {"action": "accept", "content": {"value": True}}
LOADS: dict[str, tuple[Load, int]] = {}


def load(usual: int) -> Callable[[Load], Load]:
    def register(fn: Load) -> Load:
        LOADS[fn.__name__] = fn, usual
        return fn

    return register


async def nothing() -> None: ...


async def many_steps(size: int, task: TaskContext) -> None:
    await asyncio.gather(*(task.step(f"step {n}", nothing) for n in range(size)))
    await task.ask("Go on?", bool, key="go")


def board_of(log: Path, *handlers: Callable, run: bool = True, **config) -> Board:
    board = Board(log, run=run, shutdown_grace=0)
    for handler in handlers:
        board.task(config=TaskConfig(resume=True, **config))(handler)
    return board


async def start_many(board: Board, name: str, size: int) -> list[str]:
    ids = []
    while left := min(size - len(ids), 20):
        ids += [task.id for task in await asyncio.gather(*(board.start(name) for _ in range(left)))]
    return ids


async def until_asked(board: Board, name: str, **arguments: object) -> str:
    task = await board.wait((await board.start(name, arguments)).id, until="input_required")
    assert task.status == "input_required", task
    return task.id


@load(100)
async def steps_in_turn(log: Path, size: int, measured: Measured) -> None:
    async def job(task: TaskContext) -> None:
        for n in range(size):
            await task.step(f"step {n}", nothing)

    async with board_of(log, job) as board:
        with measured():
            await board.result(await board.start(job))


@load(300)
async def steps_together(log: Path, size: int, measured: Measured) -> None:
    async with board_of(log, many_steps) as board:
        with measured():
            await until_asked(board, "many_steps", size=size)


@load(500)
async def steps_read_elsewhere(log: Path, size: int, measured: Measured) -> None:
    async with board_of(log, many_steps) as board, board_of(log, run=False) as other:
        id = await until_asked(board, "many_steps", size=size)
        with measured():
            for _ in range(10):
                await other.get(id)


@load(300)
async def steps_replayed(log: Path, size: int, measured: Measured) -> None:
    async with board_of(log, many_steps) as board:
        id = await until_asked(board, "many_steps", size=size)
    with measured():
        async with board:
            await board.answer(id, {"go": True})
            await board.result(id)


@load(800)
async def backlog_started(log: Path, size: int, measured: Measured) -> None:
    async with board_of(log, nothing, run=False) as board:
        with measured():
            await start_many(board, "nothing", size)


async def drain(log: Path, size: int, measured: Measured, **config) -> None:
    async with board_of(log, nothing, run=False, **config) as board:
        ids = await start_many(board, "nothing", size)
    with measured():
        async with board_of(log, nothing, **config) as board:
            for id in ids:
                await board.result(id)


@load(200)
async def backlog_drained(log: Path, size: int, measured: Measured) -> None:
    await drain(log, size, measured)


@load(100)
async def queue_drained(log: Path, size: int, measured: Measured) -> None:
    await drain(log, size, measured, queue=Queue("line", concurrency=20))


@load(100)
async def questions_answered_singly(log: Path, size: int, measured: Measured) -> None:
    async def job(task: TaskContext) -> None:
        await asyncio.gather(*(task.ask("Go on?", bool, key=f"q{n}") for n in range(size)))

    async with board_of(log, job) as board:
        with measured():
            id = (await board.start(job)).id
            await board.wait(id, until="input_required")
            for n in range(size):
                while not await board.answer(id, {f"q{n}": YES}):
                    await asyncio.sleep(0.001)  # its commit is still on its way
            await board.result(id)


@load(100)
async def messages_sent_singly(log: Path, size: int, measured: Measured) -> None:
    async def job(task: TaskContext) -> None:
        await asyncio.gather(*(task.receive(f"m{n}", int) for n in range(size)))

    async with board_of(log, job) as board:
        with measured():
            id = (await board.start(job)).id
            for n in range(size):
                await board.send(id, f"m{n}", n)
            await board.result(id)


@load(200)
async def children_awaited(log: Path, size: int, measured: Measured) -> None:
    async def child() -> None:
        await board.result(await board.start(nothing))

    async def parent() -> None:
        await asyncio.gather(*(child() for _ in range(size)))

    async with board_of(log, parent, nothing) as board:
        with measured():
            await board.result(await board.start(parent))


@load(200)
async def children_cancelled(log: Path, size: int, measured: Measured) -> None:
    children = []

    async def child(task: TaskContext) -> None:
        await task.sleep("nap", 3600)

    async def parent(task: TaskContext) -> None:
        children.extend(await start_many(board, "child", size))
        await task.ask("Go on?", bool)

    async with board_of(log, parent, child) as board:
        id = await until_asked(board, "parent")
        with measured():
            await board.cancel(id)
            for each in children:
                assert (await board.wait(each)).status == "cancelled"


@load(500)
async def watchers_of_one_task(log: Path, size: int, measured: Measured) -> None:
    watching, all_watch = [], asyncio.Event()

    async def job(task: TaskContext) -> None:
        await all_watch.wait()

    async def watch(id: str) -> None:
        async for task in board.watch(id):
            watching.append(task.status)
            if len(watching) == size:
                all_watch.set()

    async with board_of(log, job) as board:
        id = (await board.start(job)).id
        with measured():
            await asyncio.gather(*(watch(id) for _ in range(size)))


def run(fn: Load, size: int, measured: Measured) -> None:
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(fn(Path(folder, "tasks.db"), size, measured))


def cost(fn: Load, size: int, meter: Callable[[list[float]], AbstractContextManager]) -> float:
    readings: list[float] = []
    gc.collect()
    run(fn, size, lambda: meter(readings))
    return readings[0]


@contextlib.contextmanager
def cpu_seconds(readings: list[float]) -> Iterator[None]:
    """Of the loop's thread. The others only wait for the disk."""
    began = time.thread_time()
    yield
    readings.append(time.thread_time() - began)


@contextlib.contextmanager
def peak_bytes(readings: list[float]) -> Iterator[None]:
    tracemalloc.start()
    yield
    readings.append(tracemalloc.get_traced_memory()[1])
    tracemalloc.stop()


def main(names: list[str]) -> int:
    if unknown := set(names) - set(LOADS):
        sys.exit(f"There is no load {min(unknown)!r}. There are: {', '.join(LOADS)}.")
    rows, worst = [], 0.0
    for name in names or LOADS:
        fn, usual = LOADS[name]
        run(fn, 2, contextlib.nullcontext)  # for what is imported on first use
        gc.freeze()
        rows.append(row := [name.replace("_", " "), f"{usual:,} and {10 * usual:,}"])
        for meter, unit, runs in (cpu_seconds, 1e-3, TIMED_RUNS), (peak_bytes, 1e3, 1):
            pairs = [[cost(fn, size, meter) for size in (usual, 10 * usual)] for _ in range(runs)]
            small, large = map(min, zip(*pairs, strict=True))
            row += [f"{small / unit:,.0f} and {large / unit:,.0f}", f"{large / small:.1f}"]
            worst = max(worst, large / small)
    print(table(["Load", "Sizes", "CPU, ms", "Growth", "Memory, kB", "Growth"], rows))
    return worst > MOST


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
