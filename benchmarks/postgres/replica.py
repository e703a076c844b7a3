"""One replica's share of the loads. Replica 0 is also the lone caller, and gives the answers."""

import functools
import threading
from typing import Any

import anyio

from callboard import Board, TaskConfig, TaskContext

from ..probes.board import park, run
from ..probes.load import WARM_UP, now, on_tasks
from ..probes.questions import ANSWERS, QUESTIONS
from .cores import cores_busy

ANSWER_EVERY = 0.01


def main(
    url: str, number: int, together: threading.Barrier, callers: int, seconds: float
) -> dict[str, Any]:
    board = Board(url)

    @board.task()
    async def noop(n: int) -> int:
        return n

    @board.task(config=TaskConfig(resume=True))
    async def ask(task: TaskContext) -> float:
        await task.require_input(QUESTIONS)
        return now()

    async def loads() -> dict[str, Any]:
        work = functools.partial(run, board)
        meet = functools.partial(anyio.to_thread.run_sync, together.wait)
        async with board:
            await on_tasks(work, callers, WARM_UP * seconds)
            await meet()
            with cores_busy() as figures:
                figures["throughput"] = (await on_tasks(work, callers, seconds))["throughput"]
            for _ in range(number and int(seconds / ANSWER_EVERY / (together.parties - 1))):
                await park(board)
            await meet()
            if number == 0:
                figures["median"] = (await on_tasks(work, 1, seconds / 2))["spans"]["result"]["p50"]
                figures["answers"] = await answer_the_others(board)
            await meet()
        return figures

    return anyio.run(loads)


async def answer_the_others(board: Board) -> list[float]:
    """For each open question, the time from calling `answer` here to its handler going on there."""
    sent = {}
    for task in await board.list(status="input_required", limit=1000):
        await anyio.sleep(ANSWER_EVERY)
        sent[task.id] = now()
        await board.answer(task.id, ANSWERS)
    return [(await board.wait(id)).result - at for id, at in sent.items()]
