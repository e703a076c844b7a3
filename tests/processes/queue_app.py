"""What the workers of `test_queues` run. The log's path comes from the environment."""

import os
import time
from pathlib import Path

import anyio

from callboard import Board, Queue, TaskConfig, TaskContext
from tests.internals import in_world

from .journal import Journal

QUEUE = Queue("vendor", concurrency=4, rate=(10, 0.4), per_group=2)
EVERY = 3600


def make_board(log, **options):
    board, journal, clock = Board(log, **options), Journal(log), Path(log).with_name("clock")

    async def call(task: TaskContext, seconds: float):
        journal.note(task, "call")
        await anyio.sleep(seconds)

    board.task(name="resumed", config=TaskConfig(queue=QUEUE, resume=True))(call)
    board.task(name="once", config=TaskConfig(queue=QUEUE))(call)

    @board.task(config=TaskConfig(resume=True, ttl=0, timeout=None))
    async def tick(task: TaskContext):
        journal.note(task, "tick", at=(await board.history(task.id))[0].at.timestamp())

    if clock.is_symlink():
        board.schedule(tick, "0 * * * *")
        in_world(board, now=lambda: time.time() + int(os.readlink(clock)))
    return board


def __getattr__(name):
    if name != "board":
        raise AttributeError(name)
    return make_board(os.environ["QUEUE_LOG"])
