"""The handlers of the server under test."""

import os
import signal
import subprocess
import sys
import time

import anyio

from callboard import TaskConfig, TaskContext

from .events import kinds
from .workload import FORM

RESUME = TaskConfig(resume=True)


def add_scenes(board, journal):
    """Handlers that stop where a test wants them."""

    async def until_released():
        while not journal.released():
            await anyio.sleep(0.01)

    @board.task(config=RESUME)
    async def order(task: TaskContext):
        await task.step("charge", journal.note, task, "charged")
        return await task.ask("Ship it?", bool)

    @board.task()
    async def fragile_question(task: TaskContext):
        return await task.ask("Go on?", bool)

    @board.task(name="fragile_work")
    @board.task(name="queued_work", config=TaskConfig(max_running=1))
    @board.task(config=RESUME)
    async def work(task: TaskContext):
        journal.note(task, "began")
        try:
            await until_released()
        except anyio.get_cancelled_exc_class():
            journal.note(task, "cancelled" if task.is_cancelled else "unwound")
            raise
        return "done"

    @board.task(config=TaskConfig(resume=True, on_cancel="notify"))
    async def deaf(task: TaskContext):
        return await work(task)

    @board.task(config=RESUME)
    def block_thread(task: TaskContext):
        journal.note(task, "began")
        while not journal.released():
            time.sleep(0.01)
        return "done"

    @board.task(config=RESUME)
    async def block_loop(task: TaskContext):
        await anyio.sleep(0.05)  # for the reply to its start to go out
        return block_thread(task)

    def die(task):
        journal.note(task, "began")
        os.kill(os.getpid(), signal.SIGKILL)

    @board.task(config=RESUME)
    async def poison(task: TaskContext, log: str, parked: str):
        # Until a parked task is back at its question it is a suspect too, and shares the blame.
        while kinds(log, parked).count("caught_up") < task.attempt - 1:
            await anyio.sleep(0.01)
        die(task)

    @board.task(config=RESUME)
    async def die_paying(task: TaskContext):
        await task.step("pay", die, task, once=True)

    @board.task(config=RESUME)
    async def die_asking(task: TaskContext):
        first = task.attempt == 1
        pending = await task.park_input({"q1": FORM}, timeout=0.2 if first else 3600)
        if first:
            die(task)
        try:
            return await pending.wait()
        except TimeoutError:
            return "timed out"

    @board.task(config=TaskConfig(retries=1))
    async def die_retrying(task: TaskContext):
        await task.step("charge", journal.note, task, "charged")
        if task.attempt == 2:
            die(task)
        journal.note(task, "raised")
        raise ConnectionError

    @board.task(config=RESUME)
    async def leave_child(how: str, task: TaskContext):
        if task.attempt > 1:
            return "taken over"
        if how == "subprocess":
            sleeper = [sys.executable, "-c", "import time; time.sleep(120)"]
            child = subprocess.Popen(sleeper, close_fds=False).pid
        elif (child := os.fork()) == 0:
            journal.note(task, "child runs")
            time.sleep(120)
            os._exit(0)
        else:
            while not journal.notes(task.id, "child runs"):
                await anyio.sleep(0.01)
        journal.note(task, "left", child=child)
        return await anyio.sleep_forever()


def add_first_release(board):
    @board.task(name="renamed", config=RESUME)
    @board.task(name="retyped", config=RESUME)
    @board.task(name="reworded", config=RESUME)
    async def confirm(n: int, task: TaskContext):
        return await task.ask("Keep the files?", bool)


def add_second_release(board):
    @board.task(config=RESUME)
    async def retyped(region: str, task: TaskContext):
        return await task.ask("Keep the files?", bool)

    @board.task(config=RESUME)
    async def reworded(n: int, task: TaskContext):
        return await task.ask("Delete the files?", bool)
