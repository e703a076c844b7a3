"""A board on PostgreSQL in a process of its own: the test's side, and below it the process's."""

import sys
import time

import anyio

from callboard import Board, TaskConfig, TaskContext
from tests.processes import board_server, handlers
from tests.processes.journal import Journal
from tests.processes.process import Gone, Process, Refused
from tests.processes.server import Server
from tests.processes.workload import add_workload


class Replica(Server):
    def __init__(self, host="asyncio", clock_off_by=0):
        Process.__init__(self, "-m", __name__, host, clock_off_by)

    def open(self, url, log):
        """Its journal is beside `log`."""
        self.call("open", url=url, log=str(log))
        return self

    def call(self, method, /, **params):
        """To a client, a replica that cannot reach the database is as good as gone."""
        try:
            return super().call(method, **params)
        except Refused as error:
            if str(error).startswith("LogError"):
                raise Gone(error) from None
            raise


def make_board(url, log):
    board, journal = Board(url), Journal(log)
    handlers.add_scenes(board, journal)
    add_workload(board, journal.note)

    async def wait_for_release(task):
        journal.note(task, "waiting")
        while not journal.released():
            await anyio.sleep(0.01)
        return task.attempt

    @board.task(config=TaskConfig(resume=True))
    async def three_steps(task: TaskContext):
        await task.step("before", journal.note, task, "before")
        attempt = await task.step("during", wait_for_release, task)
        await task.step("after", journal.note, task, "after")
        return attempt

    @board.task(config=TaskConfig(resume=True, timeout=60))
    async def nap(seconds: float, task: TaskContext):
        await task.sleep("nap", seconds)

    return board


async def serve():
    requests = board_server.Requests()
    opening = await requests.next()
    async with make_board(**opening["params"]) as board, anyio.create_task_group() as group:
        board_server.reply(opening, result=None)
        while request := await requests.next():
            group.start_soon(board_server.handle, board, request)
        group.cancel_scope.cancel()


if __name__ == "__main__":
    host, error, true_time = sys.argv[1], int(sys.argv[2]), time.time_ns
    time.time_ns = lambda: true_time() + error * 10**9
    time.time = lambda: time.time_ns() / 1e9
    anyio.run(serve, backend=host)
