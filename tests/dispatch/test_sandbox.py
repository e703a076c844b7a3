"""Queues, delays and schedules on a `Sandbox`'s clock, for handlers and for MCP tools."""

import time

import pytest

from callboard import Board, Queue, TaskConfig
from callboard.mcp import TaskServer
from callboard.testing import Sandbox
from tests.core.rig import DAY, HOUR
from tests.dispatch.jobs import rest, start
from tests.internals import Log
from tests.mcp.clients import KINDS, connect


async def test_advance_stops_at_every_tick_delay_and_turn(log, jobs):
    board = jobs.add_to(Board(log), Queue("q", rate=(1, HOUR)))
    jobs.add_to(board, None, name="free").schedule("free", "0 */6 * * *", {"label": "tick"})
    jobs.release_all()
    async with Sandbox(board) as sandbox:
        await start(board, "a b c")
        await start(board, "late", "free", at=1.5 * HOUR)
        await sandbox.advance(1.75 * HOUR)
        assert [each for each in jobs.started if each != "tick"] == ["a", "b", "late"]
        await sandbox.advance(DAY - 1.75 * HOUR)
    assert (jobs.started.count("c"), jobs.started.count("tick")) == (1, 4)


@pytest.mark.parametrize("crash", [False, True])
async def test_rate_outlives_a_restart(log, jobs, crash):
    board = jobs.add_to(Board(log), Queue("q", rate=(1, HOUR)))
    jobs.release_all()
    async with Sandbox(board) as sandbox:
        await start(board, "a b")
        await sandbox.restart(crash=crash)
        await sandbox.restart()
        assert jobs.started == ["a"]
        await sandbox.advance(HOUR + 1)
        assert jobs.started == ["a", "b"]


async def test_crash_is_restarted_from_on_a_slow_disk(log, monkeypatch):
    commit = Log.commit
    monkeypatch.setattr(Log, "commit", lambda self: (time.sleep(0.005), commit(self)))
    async with Sandbox(board := Board(log)) as sandbox:
        await sandbox.restart(crash=True)
        assert await board.list() == []


@pytest.mark.parametrize("kind", KINDS)
async def test_mcp_tool_has_a_queue_and_a_schedule(log, kind):
    server, seen = TaskServer("test", board=log, log_level=None), []
    queue = Queue("q", rate=(2, HOUR), group=lambda arguments: arguments["n"], per_group=1)

    @server.tool(task=TaskConfig(queue=queue))
    async def double(n: int) -> int:
        seen.append(n)
        return 2 * n

    async with Sandbox(server) as sandbox, connect(server, kind) as client:
        assert (await client.call_tool("double", {"n": 1})).structured_content == {"result": 2}
        await server.call_tool("double", {"n": 2}, task=True)
        third = await server.call_tool("double", {"n": 3}, task=True)
        await rest(server.board)
        assert (await server.board.get(third.id)).message == third.message
        assert third.message == "Waiting for its turn in the queue 'q'."
        await sandbox.advance(HOUR + 1)
        server.board.schedule("double", "@daily", {"n": 0})
        await sandbox.advance(DAY)
    assert seen == [1, 2, 3, 0]
