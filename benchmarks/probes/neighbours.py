"""Two processes on one log: one holds parked tasks, and the other answers them."""

import json
import random
import subprocess
import sys
from typing import Any

import anyio

from callboard import Board

from .board import new_board, on_board, park, time_answer
from .load import expect, percentiles


def hold(folder: str, count: int) -> None:
    async def main(board: Board) -> None:
        print(json.dumps([await park(board) for _ in range(count)]), flush=True)
        await anyio.to_thread.run_sync(sys.stdin.read)

    on_board(folder, "asyncio", main)


def answer(folder: str, count: int) -> Any:
    async def main(tasks: list[str]) -> list[float]:
        pauses, times = random.Random(0), []
        async with new_board(folder, run=False) as board:
            for task in tasks:
                # Or the answers would fall in step with the holder's looks at the log.
                await anyio.sleep(pauses.uniform(0, 0.1))
                times.append(await time_answer(board, task))
        return times

    arguments = json.dumps({"folder": folder, "count": count})
    command = [sys.executable, "-m", __package__, "neighbours.hold", arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        times = anyio.run(main, json.loads(holder.stdout.readline()))
        holder.communicate()
    expect(holder.returncode, 0)
    return {"count": count, **percentiles(times)}
