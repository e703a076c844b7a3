"""Under 2025-11-25 a task is `cancelled` by the time its cancel has a reply, in every process."""

import sys

import anyio
import pytest
from mcp import StdioServerParameters, stdio_client

from tests.mcp.peer_2025 import peer
from tests.processes.process import STARTUP

SERVER = """
import sys, anyio
from callboard.mcp import TaskServer

server = TaskServer("test", board=sys.argv[1], log_level=None)

@server.tool(task=True)
async def hangs() -> None:
    await anyio.sleep_forever()

server.run()
"""


@pytest.fixture
def anyio_backend():
    return "asyncio"  # the servers are what is tested


@pytest.mark.parametrize("times", [200, pytest.param(1000, marks=pytest.mark.soak)])
async def test_get_right_after_cancel_says_cancelled_every_time(log, times):
    command = StdioServerParameters(
        command=sys.executable, args=["-c", SERVER, str(log)], env=STARTUP
    )
    seen = []

    async def race(holder, other, n):
        for turn in range(n):
            task = await holder.start("hangs")
            canceller, reader = (holder, other) if turn % 2 else (other, holder)
            await canceller.request("tasks/cancel", taskId=task)
            seen.append(
                [
                    (await each.request("tasks/get", taskId=task))["status"]
                    for each in (reader, canceller)
                ]
            )

    async with (
        peer(stdio_client(command)) as first,
        peer(stdio_client(command)) as second,
        anyio.create_task_group() as group,
    ):
        for _ in range(10):
            group.start_soon(race, first, second, times // 10)
    assert seen == [["cancelled", "cancelled"]] * times
