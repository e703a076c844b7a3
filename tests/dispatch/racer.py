"""One of several processes that start tasks with the same keys: `racer LOG IF_EXISTS`."""

import asyncio
import sys

from callboard import Board

KEYS, ROUNDS = "abc", 8


async def main(log, if_exists):
    board = Board(log)

    @board.task
    async def job() -> None:
        try:
            await asyncio.sleep(0.02)
        finally:
            await asyncio.sleep(0.01)  # so that a replacement has something to wait for

    async def race(key):
        starts = [await board.start(job, key=key, if_exists=if_exists) for _ in range(ROUNDS)]
        for task in starts:
            await board.wait(task.id)
        await board.wait((await board.start(job, key=key, if_exists=if_exists)).id)

    async with board:
        for work in (), KEYS:
            await asyncio.gather(*map(race, work))
            print("done" if work else "ready", flush=True)
            await asyncio.to_thread(sys.stdin.readline)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
