"""Callboard's own classes, recorded by a release in which they were in other modules."""

import subprocess
import sys

from callboard import Board, Message, StepInterrupted, Task, TaskContext
from tests.format import release

PROGRAM = """
import asyncio, datetime, sys
from callboard import *

board = Board(sys.argv[1])

@board.task(config=TaskConfig(resume=True))
async def job(task: TaskContext):
    def interrupted():
        raise StepInterrupted("It may have paid.")

    await task.step("task", lambda: board.get(task.id))
    await task.step("message", lambda: Message(1, "ann", datetime.datetime.now(datetime.UTC)))
    try:
        await task.step("pay", interrupted)
    except StepInterrupted:
        await task.ask("Go on?", bool, key="go")

async def main():
    async with board:
        await board.wait((await board.start("job")).id, until="input_required")

asyncio.run(main())
"""


async def test_they_come_back_as_todays(tmp_path):
    log, environment = tmp_path / "tasks.db", release.install("1.1", tmp_path / "release")
    subprocess.run([sys.executable, "-c", PROGRAM, log], env=environment, check=True)
    board, seen = Board(log), []

    @board.task
    async def job(task: TaskContext):
        seen.extend([type(await task.step(name, lambda: None)) for name in ("task", "message")])
        try:
            await task.step("pay", int)
        except StepInterrupted:
            return await task.ask("Go on?", bool, key="go")

    async with board:
        [task] = await board.list()
        await board.answer(task.id, {"go": True})
        assert (await board.result(task), seen) == (True, [Task, Message])
