"""An agent's `MCPToolset`, on real servers with Tasks and without."""

import contextlib
import socket
import sys
from datetime import timedelta

import anyio
import pytest
import uvicorn
from fastmcp.client.transports import StdioTransport
from mcp import Client
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic_ai import Tool
from pydantic_ai.mcp import MCPToolset

from callboard import TaskConfig, TaskContext
from callboard.mcp import TasksClient, TaskServer
from callboard.testing import Sandbox

from .pydantic_ai_rig import agent_of, call, output_of, replayed, running


@pytest.fixture(autouse=True)
def anyio_backend():
    return "asyncio"


class Job:
    def __init__(self):
        self.runs, self.begun, self.may_end = 0, anyio.Event(), anyio.Event()

    async def render(self) -> str:
        self.runs += 1
        self.begun.set()
        await self.may_end.wait()
        return "rendered"


async def until_recorded(rig, name):
    async for _ in rig.board.watch(rig.id):
        if any(each.endswith(name) for each in await rig.steps()):
            return


@contextlib.asynccontextmanager
async def over_http(server):
    config = uvicorn.Config(server.streamable_http_app(), log_level="error")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with anyio.create_task_group() as group:
            group.start_soon((web := uvicorn.Server(config)).serve, [listener])
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            web.should_exit = True


async def test_remote_task_is_waited_for_again_after_a_crash(tmp_path):
    job, server = Job(), TaskServer("farm", board=tmp_path / "farm.db")
    server.tool(task=True)(job.render)
    async with over_http(server) as url:
        agent = agent_of([call("render")], toolsets=[MCPToolset(url, id="farm")])
        async with running(output_of(agent)) as rig:
            await until_recorded(rig, "start 1")
            await rig.crash()
            job.may_end.set()
            assert await rig.result() == "rendered"
        assert (job.runs, len(await server.board.list())) == (1, 1)


async def test_cancel_reaches_the_remote_task(tmp_path):
    job, server = Job(), TaskServer("farm", board=tmp_path / "farm.db")
    server.tool(task=True)(job.render)
    agent = agent_of([call("render")], toolsets=[MCPToolset(server, id="farm")])
    async with server.board, running(output_of(agent)) as rig:
        await until_recorded(rig, "start 1")
        await rig.board.cancel(rig.id)
        [remote] = await server.board.list()
        assert (await server.board.wait(remote.id)).status == "cancelled"


@pytest.mark.parametrize("has_tasks", [False, True])
async def test_plain_tool_cut_short_is_not_sent_again(tmp_path, has_tasks):
    job = Job()
    server = TaskServer("farm", board=tmp_path / "farm.db") if has_tasks else MCPServer("farm")
    server.tool()(job.render)
    agent = agent_of([call("render")], toolsets=[MCPToolset(server, id="farm")])
    async with running(output_of(agent)) as rig:
        await job.begun.wait()
        await rig.crash()
        assert "was interrupted" in await rig.result()
    assert job.runs == 1


STDIO_SERVER = """
import sys
from callboard.mcp import TaskServer

server = TaskServer("farm", board=sys.argv[1])

@server.tool(task=True)
async def render() -> str:
    with open(sys.argv[2], "a") as calls:
        print("called", file=calls)
    return "rendered"

server.run()
"""


async def test_tool_over_stdio_is_a_plain_call_which_a_replay_does_not_repeat(tmp_path):
    arguments = ["-c", STDIO_SERVER, str(tmp_path / "farm.db"), str(calls := tmp_path / "calls")]
    transport = StdioTransport(sys.executable, arguments, log_file=tmp_path / "errors")
    agent = agent_of([call("render")], toolsets=[MCPToolset(transport, id="farm", init_timeout=60)])
    try:
        first, second, steps = await replayed(output_of(agent))
    finally:
        await transport.close()
    assert (first, second, calls.read_text()) == ("rendered", "rendered", "called\n")
    assert [each for each in steps if "render" in each] == ["support/tool render c1"]


async def test_remote_task_keeps_the_toolsets_hooks_and_errors_and_a_replay_needs_no_server(
    tmp_path,
):
    server, calls = TaskServer("farm", board=tmp_path / "farm.db"), []

    @server.tool(task=True)
    async def render(size: int, task: TaskContext) -> dict[str, object]:
        calls.append(size)
        if size > 10:
            raise ToolError("Too large.")
        return {"size": size, "colour": await task.ask("Colour?", str)}

    async def colour(message, kind, params, context):
        return {"value": "red"}

    async def doubled(ctx, call_tool, name, arguments):
        await call_tool(name, {"size": 0})
        return await call_tool(name, {"size": 2 * arguments["size"]})

    toolset = MCPToolset(server, id="farm", elicitation_handler=colour, process_tool_call=doubled)
    agent = agent_of([call("render", size=6)], [call("render", "c2", size=2)], toolsets=[toolset])

    async def work(task):
        if task.attempt > 1:
            toolset.client = None
        return (await agent.run("go")).output

    first, second, _ = await replayed(work)
    assert first == second
    assert first.endswith("Too large. | " + str({"size": 4, "colour": "red"}))
    assert calls == [0, 12, 0, 4]


async def test_approval_that_a_client_lets_lapse_is_a_denial():
    job, server = Job(), TaskServer("shop", board="never-opened.db")
    agent = agent_of([call("render")], tools=[Tool(job.render, requires_approval=True)])

    @server.tool(task=TaskConfig(resume=True))
    async def support() -> str:
        return (await agent.run("go")).output

    async def never(context, params):
        await anyio.sleep_forever()

    client = Client(server, extensions=[TasksClient()], elicitation_callback=never)
    async with Sandbox(server) as sandbox, client:
        task = await (tasks := client.extension(TasksClient)).start("support")
        await server.board.wait(task.id, until="input_required")
        await sandbox.advance(timedelta(days=8))
        assert "not approved" in (await tasks.wait(task.id)).content[0].text
    assert job.runs == 0
