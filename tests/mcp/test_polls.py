"""A poll that comes while the task's outcome is being committed."""

import contextlib
import math

import anyio

from callboard._core.board import parts_of
from callboard.mcp import TasksClient, TaskServer
from callboard.mcp._protocol import tasks as protocol
from tests.core.rig import Rig, until
from tests.mcp.clients import connect


@contextlib.asynccontextmanager
async def outcome_held_back(log):
    """Yields the client's tasks, the task's id, the board, and the call that lets the commit go."""
    rig, go = Rig(log), anyio.Event()
    server = TaskServer("test", board=rig.board(), log_level=None)

    @server.tool(task=True)
    async def job() -> str:
        await go.wait()
        return "done"

    async with connect(server) as client:
        tasks = client.extension(TasksClient)
        task = await tasks.start("job")
        with contextlib.ExitStack() as hold:
            hold.enter_context(rig.disk.held())
            go.set()
            await until(lambda: rig.disk.holding)
            yield tasks, task.id, server.board, hold.close


async def test_poll_waits_for_an_outcome_that_is_on_its_way(log, monkeypatch):
    monkeypatch.setattr(protocol, "OUTCOME_TIMEOUT", math.inf)
    async with outcome_held_back(log) as (tasks, id, board, release):
        observers = parts_of(board).states._observers[id]

        async def release_once_the_poll_waits():
            await until(lambda: len(observers) > 1)
            release()

        async with anyio.create_task_group() as group:
            group.start_soon(release_once_the_poll_waits)
            task = await tasks.get(id)

    assert task.result.content[0].text == "done"


async def test_poll_shows_nothing_of_an_outcome_that_a_slow_disk_holds_up(log):
    async with outcome_held_back(log) as (tasks, id, _, _):
        task = await tasks.get(id)

    assert (task.status, task.result) == ("working", None)
