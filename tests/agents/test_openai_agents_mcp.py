"""An agent's MCP tools, on real servers over HTTP."""

import asyncio

import pytest
from agents import Agent
from agents.mcp import MCPServerStreamableHttp
from mcp.server.mcpserver import Context, MCPServer

from callboard import Board
from callboard.mcp import TaskServer
from callboard.openai_agents import DurableRunner
from callboard.testing import Sandbox
from tests.mcp.clients import over_http

from .openai_agents_kit import Script, board_for, question_of


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Oven:
    """A tool that runs until it is let go."""

    def __init__(self, server, **options):
        self.tenants, self.began, self.go = [], asyncio.Event(), asyncio.Event()
        self.server = server

        @server.tool(**options)
        async def bake(context: Context) -> str:
            self.tenants.append(context.request_context.meta["tenant"])
            self.began.set()
            await self.go.wait()
            return "a loaf"


def job_for(url, **options):
    async def job():
        async with MCPServerStreamableHttp(
            {"url": f"{url}?token=hidden"},
            tool_meta_resolver=lambda call: {"tenant": "acme"},
            **options,
        ) as server:
            agent = Agent("cook", model=Script([("bake", {})], "{results}"), mcp_servers=[server])
            return (await DurableRunner.run(agent, "Bread.")).final_output

    return job


@pytest.fixture
def with_tasks(tmp_path):
    return Oven(TaskServer("bakery", board=Board(tmp_path / "bakery.db")), task=True)


async def said_after_a_restart(log, oven):
    async with over_http(oven.server) as url, board_for(log, job_for(url)) as board:
        id = (await board.start("job")).id
        await oven.began.wait()
        if isinstance(oven.server, TaskServer):
            while "start" not in [each.data.get("name") for each in await recorded(board, id)]:
                await asyncio.sleep(0.005)
        await board.__aexit__()
        await board.__aenter__()
        oven.go.set()
        said = await board.result(id)
        assert "hidden" not in str(await board.history(id))
    assert oven.tenants == ["acme"]
    return said


async def recorded(board, id):
    return [each for each in await board.history(id) if each.kind == "step_recorded"]


async def test_a_tool_on_a_server_with_tasks_is_one_remote_task_through_a_restart(log, with_tasks):
    assert "a loaf" in await said_after_a_restart(log, with_tasks)


async def test_a_plain_servers_tool_that_is_cut_short_is_not_called_again(log):
    assert "was interrupted" in await said_after_a_restart(log, Oven(MCPServer("bakery")))


@pytest.mark.parametrize("yes", [False, True])
async def test_a_servers_require_approval_is_a_question(log, with_tasks, yes):
    with_tasks.go.set()
    async with over_http(with_tasks.server) as url:
        board = board_for(log, job_for(url, require_approval="always"))
        async with Sandbox(board) as sandbox:
            id = (await board.start("job")).id
            key, text = await question_of(board, id)
            await sandbox.restart(crash=True)
            await board.answer(id, {key: yes})
            assert ("a loaf" if yes else "not approved") in await board.result(id)
    assert (text, len(with_tasks.tenants)) == ("Allow bake()?", yes)


async def test_a_cancel_reaches_the_remote_task(log, with_tasks):
    async with over_http(with_tasks.server) as url, board_for(log, job_for(url)) as board:
        id = (await board.start("job")).id
        while "start" not in [each.data.get("name") for each in await recorded(board, id)]:
            await asyncio.sleep(0.005)
        await board.cancel(id)
        assert (await board.wait(id)).status == "cancelled"
        [remote] = await with_tasks.server.board.list()
        assert (await with_tasks.server.board.wait(remote.id)).status == "cancelled"
