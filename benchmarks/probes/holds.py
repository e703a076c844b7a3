"""The work most likely to hold the host's loop, at the default limits and under asyncio.

Each case prepares its log, and passes `watch` the one activity that is measured.
"""

import asyncio
import contextlib
import gc
import sqlite3
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeAlias

import attrs

from callboard import Board, TaskConfig, TaskContext, TaskFailed

from .load import expect, now
from .questions import ANSWERS, QUESTIONS
from .stalls import lateness_during

Watch: TypeAlias = Callable[[Callable[[], Awaitable[object]]], Awaitable[None]]
Run: TypeAlias = Callable[[Path, int, Watch], Awaitable[None]]


@attrs.frozen
class Case:
    title: str
    count: int
    run: Run


CASES: dict[str, Case] = {}


def case(title: str, count: int) -> Callable[[Run], Run]:
    def register(run: Run) -> Run:
        CASES[run.__name__] = Case(title, count, run)
        return run

    return register


def measure(folder: str, name: str, share: float = 1) -> dict[str, float]:
    """Run one case at `share` of its size. Returns its length and its longest holds."""
    count = max(round(CASES[name].count * share), 1)
    figures: dict[str, float] = {"count": count}

    async def watch(activity: Callable[[], Awaitable[object]]) -> None:
        async def timed() -> None:
            await asyncio.sleep(0.005)  # until the timer beats
            began = now()
            await activity()
            figures["seconds"] = now() - began

        gc.collect()  # what the preparation left behind
        late = await lateness_during(timed)
        figures.update({kind: late[kind]["max"] for kind in ("raw", "held", "own")})

    asyncio.run(CASES[name].run(Path(folder, "tasks.db"), count, watch))
    return figures


def board_with(log: Path, handler: Callable[..., Any], **config: Any) -> Board:
    board = Board(log)
    board.task(name="job", config=TaskConfig(resume=True, **config))(handler)
    return board


async def park(board: Board) -> str:
    task = await board.wait((await board.start("job")).id, until="input_required")
    expect(task.status, "input_required")
    return task.id


async def park_many(board: Board, count: int) -> None:
    async def park_some() -> None:
        for _ in left:
            await park(board)

    left = iter(range(count))
    await asyncio.gather(*(park_some() for _ in range(64)))


async def echo(n: int) -> int:
    return n


async def nap(n: int) -> int:
    await asyncio.sleep(0.001)
    return n


async def ask(task: TaskContext) -> None:
    await task.require_input(QUESTIONS)


@case("A gather of {:,} bare sleeps (floor)", 10_000)
async def sleeps(log: Path, count: int, watch: Watch) -> None:
    await watch(lambda: asyncio.gather(*map(nap, range(count))))


@case("A gather of {:,} steps", 10_000)
async def gather(log: Path, count: int, watch: Watch) -> None:
    async def job(task: TaskContext) -> int:
        return sum(await asyncio.gather(*(task.step(f"s{n}", nap, n) for n in range(count))))

    async def run() -> None:
        expect(await board.result(await board.start("job")), sum(range(count)))

    async with board_with(log, job) as board:
        await watch(run)


@case("Closing with {:,} parked tasks", 12_000)
async def close(log: Path, count: int, watch: Watch) -> None:
    async with contextlib.AsyncExitStack() as stack:
        await park_many(await stack.enter_async_context(board_with(log, ask)), count)
        await watch(stack.aclose)


@case("Reopening with {:,} parked tasks", 12_000)
async def reopen(log: Path, count: int, watch: Watch) -> None:
    async with board_with(log, ask) as board:
        await park_many(board, count)

    async def until_all_are_held() -> None:
        board = await stack.enter_async_context(board_with(log, ask))
        while board.statistics().held < count:
            await asyncio.sleep(0.02)
        await park(board)  # behind whatever the reopening has left to do

    async with contextlib.AsyncExitStack() as stack:
        await watch(until_all_are_held)


@case("A retry of {:,} steps", 20_000)
async def retry(log: Path, count: int, watch: Watch) -> None:
    async def job(task: TaskContext) -> int:
        total = sum([await task.step(f"s{n}", echo, n) for n in range(count)])
        if failing:
            raise TaskFailed("Not yet.")
        return total

    async def run() -> None:
        expect(await board.result(await board.retry(failed.id)), sum(range(count)))

    async with board_with(log, job) as board:
        failing = True
        failed = await board.wait((await board.start("job")).id)
        failing = False
        await watch(run)


async def resuming(
    log: Path,
    watch: Watch,
    calls: Callable[[TaskContext], Awaitable[int]],
    total: int,
    feed: Callable[[Board, str], Awaitable[None]] | None = None,
) -> None:
    """From before a board opens until the handler is past the `calls` that it had made before."""
    totals: asyncio.Queue[int] = asyncio.Queue()

    async def job(task: TaskContext) -> None:
        totals.put_nowait(await calls(task))
        await ask(task)

    async with board_with(log, job) as board:
        id = (await board.start("job")).id
        if feed:
            await feed(board, id)
        await board.wait(id, until="input_required")
        expect(totals.get_nowait(), total)

    async def resume() -> None:
        board = await stack.enter_async_context(board_with(log, job))
        await board.answer(id, ANSWERS)
        expect(await totals.get(), total)

    async with contextlib.AsyncExitStack() as stack:
        await watch(resume)


@case("Resuming {:,} steps", 10_000)
async def resume(log: Path, count: int, watch: Watch) -> None:
    async def calls(task: TaskContext) -> int:
        return sum([await task.step(f"s{n}", echo, n) for n in range(count)])

    await resuming(log, watch, calls, sum(range(count)))


@case("Resuming {:,} messages", 4_000)
async def messages(log: Path, count: int, watch: Watch) -> None:
    async def calls(task: TaskContext) -> int:
        return sum([(await task.receive("note", int)).value for _ in range(count)])

    async def feed(board: Board, id: str) -> None:
        for n in range(count):
            await board.send(id, "note", n)

    await resuming(log, watch, calls, sum(range(count)), feed)


@case("Pruning a task of {:,} MB", 50)
async def prune(log: Path, count: int, watch: Watch) -> None:
    async def megabyte() -> str:
        return "x" * 10**6

    async def job(task: TaskContext) -> None:
        for n in range(count):
            await task.step(f"s{n}", megabyte)

    def has_events() -> bool:
        with contextlib.closing(sqlite3.connect(log)) as db:
            return db.execute("SELECT EXISTS (SELECT 1 FROM events)").fetchone() == (1,)

    async def until_pruned() -> None:
        while await asyncio.to_thread(has_events):
            await asyncio.sleep(0.05)

    async with board_with(log, job, ttl=1) as board:
        await board.result(await board.start("job"))
        expect(has_events(), True)
        await watch(until_pruned)
