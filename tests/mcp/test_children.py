"""Tools that start other tools."""

import contextlib
import contextvars
from typing import Annotated

import anyio
import pytest
from mcp.server.mcpserver import Context, Elicit, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import AfterValidator, BaseModel, Field

from callboard import InvalidInput, TaskConfig, TaskContext
from callboard.mcp import TaskOptions, TasksClient, TaskServer
from tests.builders import accept
from tests.mcp.clients import connect, never_answers


async def double(n: int) -> int:
    return n * 2


async def test_call_tool_returns_a_result_or_a_task(server):
    server.add_tool(double, task=True)
    server.add_tool(double, "plain")
    assert (await server.call_tool("double", {"n": 1})).structured_content == {"result": 2}
    async with server.board:
        assert await server.board.list() == []
        options = TaskOptions(ttl=5, key="k", meta={"a": 1})
        task = await server.call_tool("double", {"n": 2}, task=options)
        assert (await server.call_tool("double", {"n": 2}, task=options)).id == task.id
        assert (await server.board.wait(task.id)).result["structuredContent"] == {"result": 4}
        assert (task.meta, (await server.board.history(task.id))[0].data["ttl"]) == ({"a": 1}, 5)

        with pytest.raises(InvalidInput, match="other arguments"):
            await server.call_tool("double", {"n": 3}, task=options)
        with pytest.raises(ToolError, match="n: Input should be a valid integer"):
            await server.call_tool("double", {"n": "x"}, task=True)
        with pytest.raises(InvalidInput, match="no tool named 'plain' with task="):
            await server.call_tool("plain", {"n": 1}, task=True)
        with pytest.raises(InvalidInput, match="True or a TaskOptions"):
            await server.call_tool("double", {"n": 1}, task=TaskConfig())
        assert len(await server.board.list()) == 1


async def test_key_finds_its_task_whether_a_default_is_passed_or_not(server):
    @server.tool(task=True)
    async def job(n: int = 1, rush: Annotated[bool, Field(alias="is-rush")] = False) -> None: ...

    @server.prompt(task=True)
    async def letter(tone: str = "kind") -> str:
        return tone

    async with server.board:
        ids = set()
        for arguments in ({}, {"n": 1}, {"is-rush": False}):
            ids.add((await server.call_tool("job", arguments, task=TaskOptions(key="k"))).id)
            ids.add((await server.board.start("job", arguments, key="k")).id)
        assert len(ids) == 1
        with pytest.raises(InvalidInput, match="other arguments"):
            await server.board.start("job", {"n": 2}, key="k")
        prompt = await server.board.start("prompt:letter", key="k")
        assert (
            await server.board.start("prompt:letter", {"tone": "kind"}, key="k")
        ).id == prompt.id
        assert (await server.board.wait(prompt.id)).status == "completed"


@pytest.mark.filterwarnings("ignore:Default value .* is not JSON serializable")
async def test_default_that_would_change_if_passed_is_left_out(server):
    unset, seen = object(), []

    @server.tool(task=True)
    async def job(
        token: Annotated[object, Field(default_factory=object)],
        invalid: int = None,  # noqa: RUF013
        doubled: Annotated[int, AfterValidator(lambda n: n * 2)] = 1,
        no_json: object = unset,
        parsed: object = "[1]",
    ) -> None:
        seen.append((invalid, doubled, no_json, parsed))

    async with server.board:
        await server.board.wait((await server.board.start("job")).id)
        await server.board.wait((await server.call_tool("job", {}, task=True)).id)
    assert seen == [(None, 1, unset, "[1]")] * 2


async def test_plain_call_of_a_tool_that_takes_a_context_gets_a_task_or_shares_one(server):
    @server.tool(task=True)
    async def inner(task: TaskContext) -> str:
        return task.id

    @server.tool(task=True)
    async def outer(task: TaskContext) -> bool:
        return (await server.call_tool("inner", {})).content[0].text == task.id

    async with server.board:
        assert (await server.call_tool("outer", {})).structured_content == {"result": True}
        assert [task.name for task in await server.board.list()] == ["outer"]


async def test_child_on_another_server_has_its_parent_owner_and_own_lifespan(server):
    @contextlib.asynccontextmanager
    async def lifespan(_):
        yield "the other's pool"

    other = TaskServer("other", board=server.board, lifespan=lifespan, log_level=None)

    @other.tool(task=True)
    async def child(ctx: Context) -> str:
        return ctx.request_context.lifespan_context

    @server.tool(task=True)
    async def parent(ctx: Context) -> str:
        return (await other.call_tool("child", {}, ctx, task=True)).id

    async with server.board:
        task = await server.board.start("parent", owner="ada")
        child_id = (await server.board.wait(task.id)).result["content"][0]["text"]
        ended = await server.board.wait(child_id)
    assert (ended.parent, ended.owner) == (task.id, "ada")
    assert ended.result["content"][0]["text"] == "the other's pool"


@pytest.fixture
def family(server):
    started = anyio.create_memory_object_stream(10)

    @server.tool(task=TaskConfig(resume=True))
    async def child(task: TaskContext) -> int:
        return await task.ask("How many?", int)

    @server.tool(task=TaskConfig(resume=True))
    async def parent() -> int:
        task = await server.call_tool("child", {}, task=TaskOptions(key="only"))
        started[0].send_nowait(task.id)
        return (await server.board.wait(task.id)).result["structuredContent"]["result"]

    with started[0], started[1]:
        yield started[1]


async def test_child_is_cancelled_with_its_parent(server, family):
    async with connect(server, elicitation_callback=never_answers) as client:
        tasks = client.extension(TasksClient)
        parent = await tasks.start("parent")
        child = await family.receive()
        await tasks.cancel(parent.id)
        assert (await server.board.wait(child)).status == "cancelled"


async def test_resumed_parent_finds_its_child_again(server, family):
    async with connect(server, elicitation_callback=never_answers) as client:
        parent = await client.extension(TasksClient).start("parent")
        child = await family.receive()
        await server.board.wait(child, until="input_required")
    async with connect(server, elicitation_callback=never_answers) as client:
        tasks = client.extension(TasksClient)
        assert await family.receive() == child
        await tasks.answer(child, {"q1": accept(value=7)})
        assert (await tasks.wait(parent.id)).structured_content == {"result": 7}


async def test_waiting_parents_leave_the_places_to_their_children(server):
    @server.tool(task=TaskConfig(max_running=1))
    async def count(n: int) -> int:
        if n == 0:
            return 0
        child = await server.call_tool("count", {"n": n - 1}, task=True)
        return (await server.board.wait(child.id)).result["structuredContent"]["result"] + 1

    async with connect(server) as client:
        assert (await client.call_tool("count", {"n": 3})).structured_content == {"result": 3}


async def test_task_started_on_another_board_keeps_its_owner(server, tmp_path):
    other = TaskServer("other", board=tmp_path / "other.db", log_level=None)
    other.add_tool(double, task=True)

    @server.board.task()
    async def parent() -> None:
        await other.call_tool("double", {"n": 1}, task=True)

    async with server.board, other.board:
        await server.board.wait((await server.board.start("parent", owner="ada")).id)
        [task] = await other.board.list()
    assert (task.owner, task.parent) == ("ada", None)


async def test_work_that_outlasts_a_task_has_neither_its_owner_nor_its_context(server):
    left, started = [], []

    @server.tool(task=True)
    async def own_id(task: TaskContext) -> str:
        return task.id

    @server.board.task()
    async def first() -> None:
        left.append(contextvars.copy_context())

    async def background():
        for variable, value in left[0].items():
            variable.set(value)
        started.append((await server.call_tool("own_id", {}, task=True)).id)
        started.append((await server.call_tool("own_id", {})).content[0].text)

    async with server.board:
        await server.board.wait((await server.board.start("first", owner="ada")).id)
        async with anyio.create_task_group() as group:
            group.start_soon(background)
        tasks = [await server.board.get(each) for each in started]
    assert [(task.name, task.owner, task.parent) for task in tasks] == [("own_id", None, None)] * 2


@pytest.mark.parametrize("caller", ["a client's task", "the application"])
async def test_tool_whose_resolver_asks_cannot_be_a_child(server, caller):
    class Name(BaseModel):
        name: str

    def who() -> Elicit[Name]:
        return Elicit("Who?", Name)

    @server.tool(task=True)
    async def greet(person: Annotated[Name, Resolve(who)]) -> str:
        return person.name

    @server.tool(task=True)
    async def parent(ctx: Context) -> None:
        with pytest.raises(InvalidInput, match="has a resolver that asks"):
            await server.call_tool("greet", {}, ctx, task=True)

    async with connect(server, elicitation_callback=never_answers) as client:
        if caller == "the application":
            await parent(None)
        else:
            assert not (await client.call_tool("parent")).is_error
        assert await server.board.list(name="greet") == []


async def test_parent_says_which_child_waits_for_an_answer_to_what(server):
    @server.tool(task=True)
    async def approve(task: TaskContext) -> bool:
        return await task.ask("Ship it?", bool)

    @server.tool(task=True)
    async def release() -> None:
        await server.board.wait((await server.call_tool("approve", {}, task=True)).id)

    async with connect(server, elicitation_callback=never_answers) as client:
        tasks = client.extension(TasksClient)
        async for parent in tasks.watch((await tasks.start("release")).id):
            if "Ship it?" in (parent.message or ""):
                break
        [child] = await server.board.list(name="approve")
    assert parent.status == "working"
    assert child.id in parent.message
