"""Callboard in process, with its default settings."""

import functools
import gc
import os
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import anyio

from callboard import Board, TaskConfig, TaskContext

from .kernel import resident_bytes
from .load import WARM_UP, Spans, all_on_tasks, expect, now, on_tasks
from .questions import ANSWERS, QUESTIONS

BUSY_SLICE = 0.001  # how long the busy coroutine computes between two turns of the loop


def new_board(folder: str, **options: Any) -> Board:
    board = Board(Path(folder, "tasks.db"), **options)

    @board.task()
    async def clock() -> float:
        return now()

    @board.task()
    async def noop(n: int) -> int:
        return n

    @board.task(config=TaskConfig(resume=True))
    async def ask(task: TaskContext) -> float:
        await task.require_input(QUESTIONS)
        return now()

    return board


def on_board(folder: str, host: str, main: Callable[[Board], Awaitable[Any]]) -> Any:
    async def opened() -> Any:
        async with new_board(folder) as board:
            return await main(board)

    return anyio.run(opened, backend=host)


async def run(board: Board, n: int, due: float) -> Spans:
    task = await board.start("noop", {"n": n})
    started = now()
    task = await board.wait(task.id)
    expect(task.result, n)
    return {"start": started - due, "result": now() - due}


async def park(board: Board) -> str:
    task = await board.start("ask")
    task = await board.wait(task.id, until="input_required")
    expect(task.status, "input_required")
    return task.id


async def time_answer(board: Board, id: str) -> float:
    sent = now()
    await board.answer(id, ANSWERS)
    task = await board.wait(id)
    expect(task.status, "completed")
    return task.result - sent


def loads(folder: str, host: str, loads: list[dict[str, Any]]) -> Any:
    async def main(board: Board) -> Any:
        return await all_on_tasks({"run": functools.partial(run, board)}, loads)

    return on_board(folder, host, main)


def beside_busy_loop(folder: str, host: str, callers: int, seconds: float) -> Any:
    async def compute() -> None:
        while True:
            until = now() + BUSY_SLICE
            while now() < until:
                pass
            await anyio.lowlevel.checkpoint()

    async def main(board: Board) -> Any:
        work = functools.partial(run, board)
        await on_tasks(work, callers, WARM_UP * seconds)
        async with anyio.create_task_group() as group:
            group.start_soon(compute)
            result = await on_tasks(work, callers, seconds)
            group.cancel_scope.cancel()
        return result

    return on_board(folder, host, main)


def parked(folder: str, count: int, seconds: float) -> Any:
    async def main(board: Board) -> Any:
        async def park_some() -> None:
            for _ in to_park:
                await park(board)

        await park(board)
        gc.collect()
        memory, to_park = resident_bytes(os.getpid()), iter(range(count))
        async with anyio.create_task_group() as group:
            for _ in range(64):
                group.start_soon(park_some)
        gc.collect()
        memory = resident_bytes(os.getpid()) - memory
        expect(board.statistics().held, count + 1)

        began, cpu = now(), time.process_time()
        await anyio.sleep(seconds)
        cpu = (time.process_time() - cpu) / (now() - began)

        load = {"work": "run", "callers": 1, "seconds": seconds}
        [lone] = await all_on_tasks({"run": functools.partial(run, board)}, [load])
        median = lone["spans"]["result"]["p50"]
        return {"count": count, "bytes": memory / count, "cpu": cpu, "median": median}

    return on_board(folder, "asyncio", main)


def reopen(folder: str, task: str) -> Any:
    async def main() -> Any:
        began = now()
        async with new_board(folder) as board:
            opened = now()
            expect(await board.answer(task, ANSWERS), list(ANSWERS))
            answered = now()
            expect((await board.wait(task)).status, "completed")
            return {"open": opened - began, "answer": answered - began, "result": now() - began}

    return anyio.run(main)
