"""`fallback_after`: a model follows a long call with two ordinary tools."""

import re

import anyio
import pytest

from callboard import TaskContext
from callboard.mcp import TaskServer
from tests.mcp.clients import KINDS, connect, saying

pytestmark = pytest.mark.parametrize("kind", KINDS[1:])


@pytest.fixture
def go():
    return []


@pytest.fixture
def server(log, go):
    server = TaskServer("test", board=log, fallback_after=0.01, log_level=None)

    @server.tool(task=True)
    async def slow(task: TaskContext) -> int:
        await go[0].wait()
        return await task.ask("How many?", int)

    return server


async def started(client, go):
    go.append(anyio.Event())
    result = await client.call_tool("slow")
    assert not result.is_error
    return re.search(r'Call wait_for_task with task_id="(\w+)"', result.content[0].text)[1]


async def test_question_reaches_the_person_during_the_wait(server, go, kind):
    async with connect(server, kind, elicitation_callback=saying({"value": 3})) as client:
        task = await started(client, go)
        again = await client.call_tool("wait_for_task", {"task_id": task})
        assert "still running" in again.content[0].text
        go[0].set()
        await server.board.wait(task, until="input_required")
        while (result := await client.call_tool("wait_for_task", {"task_id": task})) == again:
            pass
    assert result.structured_content == {"result": 3}


async def test_model_gets_no_way_to_answer(server, go, kind):
    async with connect(server, kind, elicitation_callback=saying()) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
    assert tools.keys() == {"slow", "wait_for_task", "cancel_task"}
    for name in ("wait_for_task", "cancel_task"):
        assert tools[name].input_schema["properties"].keys() == {"task_id"}


async def test_cancel_tool_and_unknown_ids(server, go, kind):
    async with connect(server, kind) as client:
        task = await started(client, go)
        await client.call_tool("cancel_task", {"task_id": task})
        assert (await server.board.wait(task)).status == "cancelled"
        for name in ("wait_for_task", "cancel_task"):
            result = await client.call_tool(name, {"task_id": "nope"})
            assert result.is_error
            assert "no such task" in result.content[0].text
