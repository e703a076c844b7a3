"""`fallback_after`: a model follows a long call with two ordinary tools."""

import functools
import re

import anyio
import pytest

from callboard import TaskConfig, TaskContext
from callboard.mcp import TasksClient, TaskServer
from tests.builders import accept
from tests.mcp.clients import KINDS, connect, never_answers, saying, send
from tests.mcp.peer_2025 import peer

waiting_kinds = pytest.mark.parametrize("kind", KINDS[1:])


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


@waiting_kinds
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


@waiting_kinds
async def test_model_gets_no_way_to_answer(server, go, kind):
    async with connect(server, kind, elicitation_callback=saying()) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
    assert tools.keys() == {"slow", "wait_for_task", "cancel_task"}
    for name in ("wait_for_task", "cancel_task"):
        assert tools[name].input_schema["properties"].keys() == {"task_id"}


@waiting_kinds
async def test_cancel_tool_and_unknown_ids(server, go, kind):
    async with connect(server, kind) as client:
        task = await started(client, go)
        await client.call_tool("cancel_task", {"task_id": task})
        assert (await server.board.wait(task)).status == "cancelled"
        for name in ("wait_for_task", "cancel_task"):
            result = await client.call_tool(name, {"task_id": "nope"})
            assert result.is_error
            assert "no such task" in result.content[0].text


@pytest.mark.parametrize("kind", KINDS)
async def test_output_schema_is_left_out_exactly_where_a_call_may_end_in_text(server, kind):
    def count() -> int:
        return 1

    for mode in ("optional", "required", "forbidden"):
        server.add_tool(count, mode, task=TaskConfig(mode=mode))
    server.add_tool(count, "plain")
    async with connect(server, kind) as client:
        typed = {tool.name for tool in (await client.list_tools()).tools if tool.output_schema}
    assert typed == {"required", "plain", *(["slow", "optional"] if kind == "tasks" else [])}


async def test_wait_tool_says_that_a_prompts_task_is_not_for_it(server):
    server.prompt("review", task=True)(lambda: "Review this")
    async with peer(server) as client:
        task = (await client.request("prompts/get", name="review", task={}))["task"]["taskId"]
        result = await client.request(
            "tools/call", name="wait_for_task", arguments={"task_id": task}
        )
    assert result["isError"]
    assert "not a call of a tool" in result["content"][0]["text"]


@waiting_kinds
async def test_giving_up_the_wait_tool_leaves_the_task_running(log, go, kind):
    waiting, left = anyio.Event(), anyio.Event()

    async def watch_the_wait(ctx, call_next):
        if (ctx.params or {}).get("name") != "wait_for_task":
            return await call_next(ctx)
        try:
            return await call_next(ctx)
        finally:
            left.set()

    async def on_progress(*_):
        waiting.set()

    server = TaskServer(
        "test", board=log, fallback_after=1000, middleware=[watch_the_wait], log_level=None
    )

    @server.tool(task=True)
    async def slow(task: TaskContext) -> None:
        await task.working("busy")
        await go[0].wait()

    go.append(anyio.Event())
    async with connect(server, kind) as client:
        task = await server.call_tool("slow", {}, task=True)
        async with anyio.create_task_group() as group:
            wait = functools.partial(client.call_tool, progress_callback=on_progress)
            group.start_soon(wait, "wait_for_task", {"task_id": task.id})
            await waiting.wait()
            group.cancel_scope.cancel()
        await left.wait()
        go[0].set()
        ended = await server.board.wait(task.id)
    assert (ended.status, ended.cancel_requested) == ("completed", False)


async def test_open_form_is_not_taken_away_when_the_time_is_up(server, go):
    async with peer(server) as client:
        go.append(anyio.Event())
        go[0].set()
        task = await client.start("slow")
        await server.board.wait(task, until="input_required")
        call = await client.begin("tools/call", name="wait_for_task", arguments={"task_id": task})
        form = await client.next("elicitation/create")
        # A later wait that has run out shows that the time of the first is up too.
        go[0] = anyio.Event()
        assert "still running" in str(await client.request("tools/call", name="slow"))
        await client.respond(form, accept(value=3))
        await client.reply_to(call)
        go[0].set()
        assert (await server.board.get(task)).questions == {}


async def test_client_that_cannot_answer_is_sent_no_question_while_it_waits(log):
    server = TaskServer("test", board=log, fallback_after=0, log_level=None)

    @server.tool(task=True)
    async def confirm(task: TaskContext) -> bool:
        return await task.ask("Sure?", bool)

    async with (
        connect(server, elicitation_callback=never_answers) as starter,
        connect(server, "waits-2026") as mute,
    ):
        task = await starter.extension(TasksClient).start("confirm")
        await server.board.wait(task.id, until="input_required")
        reply = await send(mute, "tools/call", name="wait_for_task", arguments={"task_id": task.id})
    assert "still running (Sure?)" in reply["content"][0]["text"]
