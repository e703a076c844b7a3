"""Callboard's queues, with the default settings."""

import gc
import os
import time
from pathlib import Path
from typing import Any

import anyio

from callboard import Board, Queue, TaskConfig

from .kernel import resident_bytes
from .load import expect, now


def backlog(folder: str, seconds: float, turns: int) -> Any:
    """With one task at work and the others in line: idle, and then taking them one at a time."""

    async def main() -> Any:
        board, taken = Board(Path(folder, "tasks.db"), shutdown_grace=0), 0
        began, go, done = anyio.Event(), anyio.Event(), anyio.Event()

        @board.task(config=TaskConfig(queue=Queue("line", concurrency=1)))
        async def noop(n: int) -> int:
            nonlocal taken
            began.set()
            await go.wait()
            if (taken := taken + 1) > turns:
                done.set()
            return n

        async with board:
            await began.wait()
            cpu = time.process_time()
            await anyio.sleep(seconds)
            idle, cpu = (time.process_time() - cpu) / seconds, time.process_time()
            go.set()
            await done.wait()
            turn = (time.process_time() - cpu) / turns
            await board.start("noop", {"n": 0})  # which counts the backlog against its limit
            gc.collect()
            return {"bytes": resident_bytes(os.getpid()), "idle": idle, "turn": turn}

    return anyio.run(main)


def through(folder: str, tasks: int, callers: int) -> Any:
    """Callers put no-op tasks in a queue as fast as they can, and then fetch every result."""

    async def main() -> Any:
        board = Board(Path(folder, "tasks.db"))

        @board.task(config=TaskConfig(queue=Queue("line")))
        async def noop(n: int) -> int:
            return n

        async def call(numbers: range) -> None:
            started = {n: await board.start("noop", {"n": n}) for n in numbers}
            for n, task in started.items():
                expect(await board.result(task), n)

        async with board:
            await call(range(10))
            began, cpu = now(), time.process_time()
            async with anyio.create_task_group() as group:
                for first in range(callers):
                    group.start_soon(call, range(first, tasks, callers))
            return {"rate": tasks / (now() - began), "cpu": (time.process_time() - cpu) / tasks}

    return anyio.run(main)
