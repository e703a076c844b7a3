"""Forks a pool's worker while a board is open under asyncio, and has it do one thing.

`python -m tests.growth.forking FOLDER WHAT`
"""

import asyncio
import concurrent.futures
import gc
import multiprocessing
import sys

import anyio
import trio

from callboard import Board, TaskContext


async def double(n: int) -> int:
    return n * 2


async def use_a_board(log):
    board = Board(log)
    board.task(double)
    async with board:
        return await board.result(await board.start(double, {"n": 21}))


def work(folder, what):
    gc.collect()  # which must finalise none of the parent's tasks
    if what == "trio":
        return trio.run(double, 21)
    return anyio.run(use_a_board, f"{folder}/other.db", backend=what.removeprefix("board-"))


async def main(folder, what):
    board = Board(f"{folder}/tasks.db")
    forking = multiprocessing.get_context("fork")

    @board.task
    async def job(task: TaskContext):
        with concurrent.futures.ProcessPoolExecutor(1, forking) as pool:
            result = await asyncio.wrap_future(pool.submit(work, folder, what))
        await task.sleep("nap", 0.001)  # the parent's own guest goes on
        return result

    async with board:
        print(await board.result(await board.start(job)))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
