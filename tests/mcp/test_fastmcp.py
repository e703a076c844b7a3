"""What FastMCP's tools could rely on under its own tasks, and still can."""

import contextlib
import threading
from datetime import timedelta

import anyio
import anyio.to_thread
import fastmcp.utilities.tasks
import pytest
from fastmcp import Client, Context, FastMCP
from fastmcp.dependencies import Depends, Progress
from fastmcp.exceptions import ToolError
from fastmcp.server.auth import AccessToken, TokenVerifier
from fastmcp.server.auth.providers.debug import DebugTokenVerifier
from fastmcp.server.middleware import Middleware
from fastmcp.server.middleware.caching import ResponseCachingMiddleware
from fastmcp.server.transforms import ToolTransform
from fastmcp.tools import Tool
from fastmcp.tools.tool_transform import ArgTransformConfig, ToolTransformConfig, forward
from mcp import MCPError
from mcp.client.oauth import BearerAuth
from pydantic import SecretStr

import callboard
from callboard import Board, Continue, InvalidInput, TaskContext
from callboard.fastmcp import CurrentTask, TaskConfig, TasksExtension
from callboard.mcp import NotATask, TasksClient
from tests.builders import accept
from tests.mcp.clients import connect, error_of, never_answers, only_task, over_http, send

RESUME = TaskConfig(resume=True)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def board(log):
    return Board(log)


@pytest.fixture
def mcp(board):
    mcp = FastMCP("test", website_url="https://test.example")
    mcp.add_extension(TasksExtension(board))
    return mcp


def client_of(mcp, kind="tasks"):
    return connect(mcp._mcp_server, kind, elicitation_callback=never_answers)


async def parked(client, board, name, **arguments):
    task = await client.extension(TasksClient).start(name, arguments)
    return (await board.wait(task.id, until="input_required")).id


async def answered(board, task):
    await board.answer(task, {"q1": accept(value=True)})
    return (await board.wait(task)).result["content"][0]["text"]


async def test_dependencies_are_resolved_inside_the_task_and_released_after_it(mcp, board):
    story = []

    @contextlib.asynccontextmanager
    async def connection(task: TaskContext = CurrentTask()):
        story.append("opened")
        yield task.id
        story.append("closed")

    @mcp.tool(task=True)
    async def query(db: str = Depends(connection)) -> str:
        return db

    async with client_of(mcp) as client:
        assert (await client.list_tools()).tools[0].input_schema.get("properties", {}) == {}
        result = await client.call_tool("query")
        assert result.content[0].text == (await only_task(board)).id
    assert story == ["opened", "closed"]


async def test_progress_dependency_sets_the_status_message(mcp, board):
    @mcp.tool(task=True)
    async def work(progress: Progress = Progress()) -> None:
        await progress.set_total(4)
        await progress.increment()
        await progress.set_message(f"{progress.current} of {progress.total}")
        await anyio.sleep_forever()

    async with client_of(mcp) as client:
        async for task in board.watch((await client.extension(TasksClient).start("work")).id):
            if task.message == "1 of 4":
                await board.cancel(task.id)


async def test_bad_arguments_are_refused_before_a_task_exists(mcp, board):
    @mcp.tool(task=True)
    async def double(n: int, ctx: Context) -> int:
        return n * 2

    async with client_of(mcp) as client:
        with pytest.raises(NotATask, match="valid integer"):
            await client.extension(TasksClient).start("double", {"n": "many"})
        assert await board.list() == []
        assert (await client.call_tool("double", {"n": "4"})).structured_content == {"result": 8}


async def test_middleware_runs_once_around_all_attempts_and_its_result_is_stored(mcp, board):
    calls = []

    class Redact(Middleware):
        async def on_call_tool(self, context, call_next):
            calls.append(context.message.name)
            await context.fastmcp_context.set_state("user", "ada")
            result = await call_next(context)
            result.content[0].text = result.content[0].text.replace("s3cret", "***")
            return result

    @mcp.tool(task=TaskConfig(retries=1), output_schema=None)
    async def fetch(ctx: Context, task: TaskContext = CurrentTask()) -> str:
        if task.attempt == 1:
            raise ConnectionError
        return f"s3cret for {await ctx.get_state('user')}"

    mcp.add_middleware(Redact())
    async with client_of(mcp) as client:
        await client.call_tool("fetch")
        assert (await only_task(board)).result["content"][0]["text"] == "*** for ada"
    assert calls == ["fetch"]


async def test_session_state_from_an_earlier_call_reaches_the_task(mcp):
    @mcp.tool
    async def remember(ctx: Context) -> None:
        await ctx.set_state("colour", "teal")

    @mcp.tool(task=True)
    async def recall(ctx: Context) -> str:
        return await ctx.get_state("colour")

    async with Client(mcp, mode="legacy") as client:
        await client.call_tool("remember")
        assert (await client.call_tool("recall")).data == "teal"


async def test_tool_error_with_a_cause_is_no_crash(mcp, board):
    @mcp.tool(task=TaskConfig(retries=1))
    async def look_up() -> None:
        raise ToolError("No such order.") from KeyError(7)

    async with client_of(mcp) as client:
        assert (await client.call_tool("look_up")).content[0].text == "No such order."
        assert (await only_task(board)).status == "completed"


async def test_protocol_error_fails_a_task_and_is_a_result_for_a_call_that_waits(mcp):
    @mcp.tool(task=True)
    async def charge() -> None:
        raise MCPError(4711, "No card.")

    async with client_of(mcp) as client, client_of(mcp, "waits-2026") as waiting:
        assert (await error_of(client.call_tool("charge"))).code == 4711
        assert (await waiting.call_tool("charge")).is_error


async def test_mounted_servers_middleware_denies_its_tool_before_a_task_exists(mcp, board):
    class Deny(Middleware):
        async def on_call_tool(self, context, call_next):
            raise ToolError("Not today.")

    child = FastMCP("child", middleware=[Deny()])

    @child.tool(task=True)
    async def purge() -> str:
        return "purged"

    mcp.mount(child)
    async with client_of(mcp) as client:
        assert (await client.call_tool("purge")).content[0].text == "Not today."
        assert await board.list() == []


async def test_fastmcps_own_config_gives_the_mode_and_the_poll_interval(mcp):
    own = fastmcp.utilities.tasks.TaskConfig("required", poll_interval=timedelta(seconds=2))

    @mcp.tool(task=own)
    async def work() -> None: ...

    @mcp.tool
    async def shortcut(ctx: Context) -> None:
        await ctx.fastmcp.call_tool("work")

    async with client_of(mcp) as client:
        assert (await client.extension(TasksClient).start("work")).poll_interval == 2
        assert "only runs as a background" in (await client.call_tool("shortcut")).content[0].text


def test_config_of_the_core_is_refused_with_what_to_import(mcp):
    async def work() -> str: ...

    config = callboard.TaskConfig(resume=True)
    with pytest.raises(InvalidInput, match=r"import TaskConfig from callboard\.fastmcp"):
        mcp.tool(task=config)(work)
    with pytest.raises(AttributeError, match="resumes"):
        _ = config.resumes


@pytest.mark.filterwarnings("error::UserWarning")
async def test_our_config_survives_fastmcps_cache_of_listings(mcp):
    @mcp.tool(task=RESUME)
    async def work() -> None: ...

    mcp.add_middleware(ResponseCachingMiddleware())
    assert [tool.name for _ in range(2) for tool in await mcp.list_tools()] == ["work"] * 2


async def test_tool_that_a_task_calls_is_part_of_that_task(mcp, board):
    @mcp.tool(task=True)
    async def count_down(n: int, ctx: Context, task: TaskContext = CurrentTask()) -> str:
        if not n:
            return task.id
        return (await ctx.fastmcp.call_tool("count_down", {"n": n - 1})).content[0].text

    async with client_of(mcp) as client:
        result = await client.call_tool("count_down", {"n": 2})
        assert result.content[0].text == (await only_task(board)).id


async def test_tool_added_while_the_server_runs_is_a_task_too(mcp):
    async def late() -> int:
        return 1

    async with client_of(mcp) as client:
        mcp.tool(late, task=True)
        assert (await client.extension(TasksClient).start("late")).id


async def test_task_resumes_in_the_version_that_it_was_started_in(mcp, board):
    for version in "12":

        @mcp.tool(name="deploy", version=version, task=RESUME)
        async def deploy(ctx: Context, version: str = version) -> str:
            await ctx.elicit("Go?", bool)
            return version

    async with client_of(mcp) as client:
        meta = {"fastmcp": {"version": "1"}}
        started = await client.session.call_tool("deploy", meta=meta, allow_claimed=True)
        old = (await board.wait(started.taskId, until="input_required")).id
        new = await parked(client, board, "deploy")
    async with client_of(mcp):
        assert [await answered(board, task) for task in (old, new)] == ["1", "2"]


async def test_mounted_tool_stops_and_resumes_inside_its_own_servers_lifespan(mcp, board):
    story = []

    @contextlib.asynccontextmanager
    async def lifespan(server):
        story.append("opened")
        yield {"pool": "the child's"}
        story.append("closed")

    child = FastMCP("child", lifespan=lifespan)

    @child.tool(task=RESUME)
    async def work(ctx: Context) -> str:
        story.append("began")
        try:
            await ctx.elicit("Go?", bool)
        finally:
            story.append("stopped")
        return ctx.lifespan_context["pool"]

    mcp.mount(child, namespace="sub")
    async with client_of(mcp) as client:
        task = await parked(client, board, "sub_work")
    async with client_of(mcp):
        assert await answered(board, task) == "the child's"
    assert story == ["opened", "began", "stopped", "closed"] * 2


@pytest.mark.parametrize("mounted", [False, True])
async def test_tool_with_auth_is_hidden_from_others_and_resumes(board, mounted):
    class Verifier(TokenVerifier):
        async def verify_token(self, token):
            return AccessToken(token=token, client_id="app", scopes=[], claims={"sub": token})

    mcp, child = FastMCP("test", auth=Verifier()), FastMCP("child")
    mcp.add_extension(TasksExtension(board))
    mcp.mount(child)
    mcp.streamable_http_app = mcp.http_app

    def is_ada(context):
        return context.token is not None and context.token.token == "ada"

    @(child if mounted else mcp).tool(task=RESUME, auth=is_ada)
    async def purge(task: TaskContext = CurrentTask()) -> str:
        await task.ask("Go?", bool)
        return "purged"

    async with over_http(mcp) as url:
        async with connect(url, auth=BearerAuth("bob")) as bob:
            assert "Unknown tool" in (await bob.call_tool("purge")).content[0].text
        async with connect(url, auth=BearerAuth("ada"), elicitation_callback=never_answers) as ada:
            task = await parked(ada, board, "purge")
    async with client_of(mcp):
        assert await answered(board, task) == "purged"


async def test_tokens_that_name_no_user_are_each_an_owner_of_their_own(board):
    mcp = FastMCP("test", auth=DebugTokenVerifier())
    mcp.add_extension(TasksExtension(board))
    mcp.streamable_http_app = mcp.http_app

    @mcp.tool(task=True)
    async def work() -> None: ...

    async with (
        over_http(mcp) as url,
        connect(url, auth=BearerAuth("s3cret-1")) as one,
        connect(url, auth=BearerAuth("s3cret-2")) as other,
    ):
        task = await one.extension(TasksClient).start("work")
        assert (await one.extension(TasksClient).get(task.id)).id == task.id
        assert (await error_of(other.extension(TasksClient).get(task.id))).code == -32602
        assert "s3cret" not in (await only_task(board)).owner


async def test_one_private_name_of_fastmcp_is_still_what_the_adapter_takes_it_for(mcp):
    before = list(mcp._mcp_server.middleware)
    async with client_of(mcp) as client:
        assert mcp._mcp_server.middleware[1:] == before
        identity = (await send(client, "tools/list"))["_meta"]["io.modelcontextprotocol/serverInfo"]
    assert identity["websiteUrl"] == mcp._mcp_server.server_info.website_url
    assert mcp._mcp_server.middleware == before


async def test_sync_tool_works_in_a_thread_and_its_task_ends_only_when_that_does(mcp, board):
    began, go = threading.Event(), threading.Event()

    @mcp.tool(task=RESUME)
    def crunch(text: str, ctx: Context, task: TaskContext = CurrentTask()) -> str:
        began.set()
        go.wait()
        return task.blocking.step("shout", text.upper)

    async with client_of(mcp) as client:
        tasks = client.extension(TasksClient)
        task = await tasks.start("crunch", {"text": "a"})
        await anyio.to_thread.run_sync(began.wait)
        await tasks.cancel(task.id)
        assert (await tasks.get(task.id)).status == "working"
        go.set()
        await board.wait(task.id)
        assert (await client.call_tool("crunch", {"text": "b"})).content[0].text == "B"


def test_mounted_server_can_still_be_found_by_the_private_name_that_the_adapter_uses(mcp):
    mcp.mount(child := FastMCP("child"), namespace="sub", tool_names={"a": "b"})
    assert list(mcp.providers[-1]._served_servers()) == [child]


@pytest.mark.parametrize("is_sync", [False, True])
async def test_transformed_tool_is_a_task_that_resumes_and_masks_its_secret(log, is_sync):
    async def log_in(word: SecretStr, task: TaskContext = CurrentTask()) -> int:
        return len(word.get_secret_value()) * await task.ask("Times?", int)

    def in_thread(word: SecretStr, task: TaskContext = CurrentTask()) -> int:
        return len(word.get_secret_value()) * task.blocking.ask("Times?", int)

    def serving(board):
        mcp = FastMCP("test")
        mcp.add_extension(TasksExtension(board))
        mcp.tool(in_thread if is_sync else log_in, name="log_in", task=RESUME)
        renamed = ToolTransformConfig(name="enter", arguments={"word": {"name": "password"}})
        mcp.add_transform(ToolTransform({"log_in": renamed}))
        return mcp

    async with client_of(serving(board := Board(log, shutdown_grace=0))) as client:
        task = await parked(client, board, "enter", password="sesame")
        history = str(await board.history(task))
        assert ("**********" in history, "sesame" in history) == (True, False)
    async with client_of(serving(board := Board(log))):
        await board.answer(task, {"q1": 2})
        assert (await board.result(task))["content"][0]["text"] == "12"


async def count_down(left: int) -> Continue | str:
    return Continue({"left": left - 1}) if left else "done"


RENAMED = {"count_down": ToolTransformConfig(arguments={"left": ArgTransformConfig(name="n")})}


@pytest.mark.parametrize("how", ["on the server", "twice", "by a function"])
async def test_continue_from_under_a_transform_fails_and_says_what_to_do(mcp, board, how):
    async def shout(n: int) -> str:
        return (await forward(n=n)).content[0].text.upper()

    tool = Tool.from_function(count_down, task=True)
    if how == "by a function":
        renamed = RENAMED["count_down"].apply(tool)
        mcp.add_tool(Tool.from_tool(renamed, transform_fn=shout))
    else:
        mcp.add_tool(Tool.from_tool(tool) if how == "twice" else tool)
        mcp.add_transform(ToolTransform(RENAMED))
    async with client_of(mcp) as client:
        with pytest.raises(MCPError, match="cannot return Continue from under a transform"):
            await client.call_tool("count_down", {"n": 2})
        assert (await only_task(board)).error.data == {"reason": "invalid"}
        assert (await client.call_tool("count_down", {"n": 0})).content[0].text.lower() == "done"


async def test_tool_continues_when_an_outer_server_or_its_own_transform_fn_transforms_it(mcp):
    async def again(left: int) -> Continue | str:
        return Continue({"left": 0}) if left else await forward(left=left)

    (child := FastMCP("child")).tool(count_down, task=True)
    mcp.mount(child)
    mcp.add_transform(ToolTransform(RENAMED))
    tool = Tool.from_function(count_down, task=True)
    mcp.add_tool(Tool.from_tool(tool, name="again", transform_fn=again))
    async with client_of(mcp) as client:
        assert (await client.call_tool("count_down", {"n": 2})).content[0].text == "done"
        assert (await client.call_tool("again", {"left": 2})).content[0].text == "done"
