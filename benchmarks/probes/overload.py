"""Offering four times what a board can do, with a limit on its live tasks."""

import asyncio
import functools
import os
from typing import Any

from callboard import LimitExceeded, Limits

from . import board, client
from .kernel import resident_bytes
from .load import WARM_UP, Work, now, on_tasks

TIMES = 4
LIVE_TASKS = 256
AT_ONCE = 1000  # calls under way; what falls due beyond that is not sent


async def _offer(work: Work, refusal: type[Exception], pid: int, seconds: float) -> dict[str, Any]:
    await on_tasks(work, 8, WARM_UP * seconds)
    peak = (await on_tasks(work, 32, seconds))["throughput"]
    memory, counts = resident_bytes(pid), {"completed": 0, "refused": 0}
    under_way: set[asyncio.Task[None]] = set()

    async def one(n: int) -> None:
        try:
            await work(n, now())
        except refusal:
            counts["refused"] += 1
        else:
            counts["completed"] += 1

    began, offered = now(), 0
    async with asyncio.TaskGroup() as group:
        while (elapsed := now() - began) < 2 * seconds:
            due = int(TIMES * peak * elapsed)
            for n in range(offered, min(due, offered + AT_ONCE - len(under_way))):
                under_way.add(task := group.create_task(one(n)))
                task.add_done_callback(under_way.discard)
            offered = due
            await asyncio.sleep(0.001)
    counts["unsent"] = offered - sum(counts.values())
    rates = {name: count / (now() - began) for name, count in counts.items()}
    return {"peak": peak, **rates, "grown": resident_bytes(pid) - memory}


def in_process(folder: str, seconds: float) -> Any:
    async def main() -> Any:
        async with board.new_board(folder, limits=Limits(live_tasks=LIVE_TASKS)) as opened:
            work = functools.partial(board.run, opened)
            return await _offer(work, LimitExceeded, os.getpid(), seconds)

    return asyncio.run(main())


def over_http(port: int, pid: int, seconds: float) -> Any:
    async def main() -> Any:
        async with client.connected(port) as connection:
            work = functools.partial(client.run, connection)
            return await _offer(work, client.Refused, pid, seconds)

    return asyncio.run(main())
