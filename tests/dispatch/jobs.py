"""A handler that the test lets finish, and what it saw."""

import collections

import anyio

from callboard import TaskConfig
from tests.core.rig import until
from tests.internals import rest


class Jobs:
    """`job` notes its label, and ends once that label is released."""

    def __init__(self):
        self.started = []
        self._released = collections.defaultdict(anyio.Event)
        self._holding = True

    def add_to(self, board, queue, name="job", **config):
        async def job(label: str, tenant: str = ""):
            self.started.append(label)
            if self._holding:
                await self._released[label].wait()

        board.task(name=name, config=TaskConfig(queue=queue, **config))(job)
        return board

    def release(self, *labels):
        for label in labels:
            self._released[label].set()

    def release_all(self):
        self._holding = False
        self.release(*self._released)

    async def reach(self, count, *boards):
        """The labels of the first so many, once it is clear that no more start."""
        await until(lambda: len(self.started) >= count)
        await rest(*boards)
        return self.started


async def start(board, labels, name="job", **options):
    """One task for each word. Returns their ids."""
    return [(await board.start(name, {"label": each}, **options)).id for each in labels.split()]


async def ends(board, ids):
    return [(await board.wait(id)).status for id in ids]
