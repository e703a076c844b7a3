"""A value's ways through the log. Each gives what came back, or raises what refused it."""

import itertools
import json

from callboard import TaskContext
from tests.cli.running import callboard

NUMBERS = itertools.count()


def unique(fn):
    """A warning names its function, and is given once in a process."""
    fn.__name__ = fn.__qualname__ = f"{fn.__name__}_{next(NUMBERS)}"
    return fn


def returning(annotation, value=None):
    async def make() -> annotation:
        return value

    return unique(make)


class Trips:
    def __init__(self, board, log):
        self.board, self.log, self.handlers = board, log, []

    def run(self, handler, **arguments):
        if handler not in self.handlers:
            self.handlers.append(self.board.task(unique(handler)))
        self.task = self.board.blocking.start(handler, arguments)
        return self.board.blocking.result(self.task)

    def step(self, fn):
        got = []

        async def job(task: TaskContext):
            got.append(await task.step("make", fn))

        self.run(job)
        return got[0]

    def as_step(self, annotation, value):
        return self.step(returning(annotation, value))

    def as_argument(self, annotation, value):
        got = []

        async def job(given: annotation):
            got.append(given)

        self.run(job, given=value)
        return got[0]

    def as_result(self, annotation, value):
        return self.run(returning(annotation, value))

    def shown(self):
        """The last task's history."""
        return self.board.blocking.history(self.task.id)

    def stored(self):
        """The last task's events, as the log has them."""
        lines = callboard("export", self.log, self.task.id, "--with-secrets").out.splitlines()
        return [json.loads(line) for line in lines]
