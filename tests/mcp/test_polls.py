"""A poll that comes while the task's outcome is being committed."""

import asyncio
import contextlib

import anyio
import anyio.lowlevel
import pytest

from callboard.mcp import TasksClient, TaskServer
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


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_poll_waits_for_an_outcome_that_is_on_its_way(log, monkeypatch):
    async with outcome_held_back(log) as (tasks, id, board, release):

        async def release_once_the_poll_waits():
            while not board.statistics().subscriptions:
                await anyio.lowlevel.checkpoint()
            release()

        with monkeypatch.context() as patch:  # the clock stands still, however slow the machine
            loop = asyncio.get_running_loop()
            now = loop.time()
            patch.setattr(loop, "time", lambda: now)
            async with anyio.create_task_group() as group:
                group.start_soon(release_once_the_poll_waits)
                task = await tasks.get(id)

    assert task.result.content[0].text == "done"


async def test_poll_shows_nothing_of_an_outcome_that_a_slow_disk_holds_up(log):
    async with outcome_held_back(log) as (tasks, id, _, _):
        task = await tasks.get(id)

    assert (task.status, task.result) == ("working", None)
