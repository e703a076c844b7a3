"""From a start or an answer to the handler's next line, within one process and across two."""

import json
import random
import subprocess
import sys
from typing import Any

import anyio

from callboard import Board

from .board import new_board, on_board, park, time_answer
from .load import expect, now, percentiles

LONGEST_PAUSE = 0.02  # or the calls would fall in step with the holder's looks at the log


def hold(folder: str, count: int) -> None:
    async def main(board: Board) -> None:
        print(json.dumps([await park(board) for _ in range(count)]), flush=True)
        await anyio.to_thread.run_sync(sys.stdin.read)

    on_board(folder, "asyncio", main)


async def _time(board: Board, parked: list[str]) -> dict[str, Any]:
    pauses, starts, answers = random.Random(0), [], []
    for task in parked:
        await anyio.sleep(pauses.uniform(0, LONGEST_PAUSE))
        answers.append(await time_answer(board, task))
        await anyio.sleep(pauses.uniform(0, LONGEST_PAUSE))
        sent = now()
        starts.append(await board.result(await board.start("clock")) - sent)
    return {"count": len(parked), "start": percentiles(starts), "answer": percentiles(answers)}


def within(folder: str, count: int) -> Any:
    async def main(board: Board) -> Any:
        return await _time(board, [await park(board) for _ in range(count)])

    return on_board(folder, "asyncio", main)


def across(folder: str, count: int) -> Any:
    async def main(parked: list[str]) -> Any:
        async with new_board(folder, run=False) as board:
            return await _time(board, parked)

    arguments = json.dumps({"folder": folder, "count": count})
    command = [sys.executable, "-m", __package__, "neighbours.hold", arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        result = anyio.run(main, json.loads(holder.stdout.readline()))
        holder.communicate()
    expect(holder.returncode, 0)
    return result
