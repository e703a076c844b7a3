"""An existing tool works unchanged with `task=True`, for every kind of client."""

import contextlib
import contextvars
import math
import threading
from typing import Annotated

import anyio
import pytest
from mcp import MCPError, types
from mcp.server.mcpserver import Context, Elicit, Image, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field, RootModel

from callboard import (
    Board,
    InputRequired,
    InvalidInput,
    Limits,
    Preparation,
    Result,
    TaskCancelled,
    TaskConfig,
    TaskContext,
    TaskFailed,
)
from callboard.mcp import TasksClient, TaskServer
from tests.mcp.clients import KINDS, connect, error_of, never_answers, only_task, saying, send

every_kind = pytest.mark.parametrize("kind", KINDS)


class Order(BaseModel):
    item: str
    count: int = Field(gt=0)


class Name(BaseModel):
    name: str


def form(message):
    schema = {"type": "object", "properties": {"name": {"type": "string"}}}
    return types.ElicitRequest(
        params=types.ElicitRequestFormParams(message=message, requested_schema=schema)
    )


async def place(order: Order, rush: Annotated[bool, Field(alias="is-rush")] = False) -> Order:
    return Order(item=order.item + "!" * rush, count=order.count)


def numbers(schema: int) -> RootModel[list[int]]:
    return RootModel[list[int]]([schema, 2])


def picture() -> list[Image | str]:
    return [Image(data=b"png", format="png"), "a picture"]


async def refuses() -> str:
    raise ToolError("not today")


async def crashes() -> str:
    raise KeyError("secret")


async def misfits() -> int:
    return "not a number"


async def protocol_error() -> str:
    raise MCPError(-32050, "over quota", {"retry": 3})


async def by_hand() -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text="hi")], _meta={"a": {"b": 1}})


CALLS = [
    (place, {"order": {"item": "tea", "count": "2"}, "is-rush": True}),
    (place, {"order": '{"item": "tea", "count": 2}'}),
    (place, {"order": {"item": "tea", "count": 0}}),
    (place, {}),
    (numbers, {"schema": 1}),
    (picture, {}),
    (refuses, {}),
    (crashes, {}),
    (misfits, {}),
    (protocol_error, {}),
    (by_hand, {}),
]


@every_kind
async def test_client_gets_exactly_what_the_inline_call_gives(server, kind):
    inline = MCPServer("test", log_level=None)
    for fn in dict.fromkeys(fn for fn, _ in CALLS):
        inline.add_tool(fn)
        server.add_tool(fn, task=True)

    async def outcomes(target):
        async with connect(target, kind) as client:
            tools = (await client.list_tools()).tools
            seen = [[tool.model_dump(exclude={"execution"}) for tool in tools]]
            for fn, arguments in CALLS:
                try:
                    seen.append((await client.call_tool(fn.__name__, arguments)).model_dump())
                except MCPError as error:
                    seen.append(error.error)
            return seen

    async with server.board:
        assert await outcomes(server) == await outcomes(inline)
        logged = [(task.name, task.status) for task in await server.board.list()]
    assert logged == [  # the two calls with bad arguments left no task
        ("place", "completed"),
        ("place", "completed"),
        ("numbers", "completed"),
        ("picture", "completed"),
        ("refuses", "completed"),
        ("crashes", "failed"),
        ("misfits", "failed"),
        ("protocol_error", "failed"),
        ("by_hand", "completed"),
    ]


async def test_crash_keeps_its_traceback_in_the_log_and_off_the_wire(server):
    server.add_tool(crashes, task=True)
    async with connect(server) as client:
        result = await client.call_tool("crashes")
        task = await only_task(server.board)
        shown = await send(client, "tasks/get", taskId=task.id)
        last = (await server.board.history(task.id))[-1]
    assert result.is_error
    assert shown["status"] == "completed"
    assert "secret" not in str(shown)
    assert "KeyError: 'secret'" in last.data["traceback"]


@every_kind
async def test_task_failed_reaches_the_client_intact(server, kind):
    @server.tool(task=True)
    async def pay() -> str:
        async with anyio.create_task_group():
            raise TaskFailed("no funds", code=402, data={"short": 3})

    async with connect(server, kind) as client:
        error = await error_of(client.call_tool("pay"))
    assert (error.code, error.message, error.data) == (402, "no funds", {"short": 3})


async def test_tool_can_cancel_itself(server):
    @server.tool(task=True)
    async def quits() -> str:
        raise TaskCancelled("not needed")

    async with connect(server) as client:
        assert (await error_of(client.call_tool("quits"))).message == "not needed"
        assert (await only_task(server.board)).status == "cancelled"


async def test_system_exit_in_a_tool_ends_only_its_task(server):
    @server.tool(task=True)
    async def exits() -> str:
        raise SystemExit(3)

    server.add_tool(by_hand, task=True)
    async with connect(server) as client:
        assert (await error_of(client.call_tool("exits"))).code == -32603
        assert not (await client.call_tool("by_hand")).is_error


async def test_on_error_replaces_a_crash(log):
    board = Board(log, on_error=lambda error, task: TaskFailed(f"sorry, {task.name}", code=500))
    server = TaskServer("test", board=board, log_level=None)
    server.add_tool(crashes, task=True)
    async with connect(server) as client:
        assert (await error_of(client.call_tool("crashes"))).message == "sorry, crashes"


@every_kind
async def test_elicit_is_a_durable_question(server, kind):
    @server.tool(task=True)
    async def greet(ctx: Context, task: TaskContext) -> str:
        who = await ctx.elicit("Who?", Name)
        return f"{who.data.name} x{await task.ask('How often?', int)}"

    callback = saying({"name": "Ada"}, {"value": 2})
    async with connect(server, kind, elicitation_callback=callback) as client:
        assert (await client.list_tools()).tools[0].input_schema["properties"] == {}
        assert (await client.call_tool("greet")).content[0].text == "Ada x2"
        history = await server.board.history((await only_task(server.board)).id)
    assert [event.kind for event in history].count("answered") == 2


@every_kind
@pytest.mark.filterwarnings("ignore::mcp.MCPDeprecationWarning")
async def test_sampling_roots_and_urls_are_questions_too(server, kind):
    @server.tool(task=True)
    async def gather(ctx: Context) -> list[str]:
        message = types.SamplingMessage(role="user", content=types.TextContent(text="?"))
        sampled = await ctx.session.create_message([message], max_tokens=5)
        roots = await ctx.session.list_roots()
        visit = await ctx.elicit_url("Sign in", "https://example.com", "e1")
        return [sampled.content.text, str(roots.roots[0].uri), visit.action]

    async def sample(context, params):
        return types.CreateMessageResult(
            role="assistant", content=types.TextContent(text="42"), model="m"
        )

    async def roots(context):
        return types.ListRootsResult(roots=[types.Root(uri="file:///src")])

    callbacks = {"sampling_callback": sample, "list_roots_callback": roots}
    async with connect(server, kind, elicitation_callback=saying(None), **callbacks) as client:
        result = await client.call_tool("gather")
    assert result.structured_content == {"result": ["42", "file:///src", "accept"]}


@every_kind
@pytest.mark.parametrize(
    "question",
    [
        form("?"),
        {
            "method": "elicitation/create",
            "params": {"mode": "url", "message": "?", "url": "https://a.b"},
        },
        {"method": "sampling/createMessage", "params": {"messages": [], "maxTokens": 1}},
        {"method": "roots/list"},
    ],
    ids=["form", "url", "sampling", "roots"],
)
async def test_undeclared_kind_of_question_is_an_error_in_the_handler(server, kind, question):
    @server.tool(task=True)
    async def asks(task: TaskContext) -> str:
        try:
            await task.require_input({"k": question})
        except InvalidInput as error:
            return str(error)

    async with connect(server, kind) as client:
        assert "did not declare" in (await client.call_tool("asks")).content[0].text


@every_kind
async def test_sync_tool_runs_in_a_daemon_thread_and_can_ask(server, kind):
    @server.tool(task=True)
    def asks(task: TaskContext) -> list[bool]:
        return [threading.current_thread().daemon, task.blocking.ask("Sure?", bool)]

    async with connect(server, kind, elicitation_callback=saying({"value": False})) as client:
        assert (await client.call_tool("asks")).structured_content == {"result": [True, False]}


@every_kind
async def test_resolver_asks_before_the_task_exists(server, kind):
    tasks_when_asked = []

    def who() -> Elicit[Name]:
        return Elicit("Who?", Name)

    @server.tool(task=True)
    async def greet(person: Annotated[Name, Resolve(who)]) -> str:
        return f"hello {person.name}"

    async def callback(context, params):
        tasks_when_asked.append(await server.board.list())
        return types.ElicitResult(action="accept", content={"name": "Ada"})

    async with connect(server, kind, elicitation_callback=callback) as client:
        assert (await client.call_tool("greet")).content[0].text == "hello Ada"
    assert tasks_when_asked == [[]]


@every_kind
async def test_rounds_may_use_a_key_again_and_keep_their_state(server, kind):
    @server.tool(task=True)
    async def collect(ctx: Context) -> str | types.InputRequiredResult:
        names = (ctx.request_state or "") + (
            ctx.input_responses["who"].content["name"] if ctx.input_responses else ""
        )
        if len(names) < 2:
            return types.InputRequiredResult(
                input_requests={"who": form("Who?")}, request_state=names
            )
        return names

    callback = saying({"name": "a"}, {"name": "b"})
    async with connect(server, kind, elicitation_callback=callback) as client:
        assert (await client.call_tool("collect")).content[0].text == "ab"
        history = await server.board.history((await only_task(server.board)).id)
    assert [list(e.data["requests"]) for e in history if e.kind == "asked"] == [["who"], ["who~2"]]


async def test_tool_may_return_input_required(server):
    @server.tool(task=True)
    async def greet(task: TaskContext) -> str | InputRequired:
        if "who" not in task.answers:
            return InputRequired({"who": form("Who?")})
        return task.answers["who"]["content"]["name"]

    async with connect(server, elicitation_callback=saying({"name": "Ada"})) as client:
        assert (await client.call_tool("greet")).structured_content == {"result": "Ada"}


async def test_progress_shows_in_tasks_get(server):
    reported = anyio.Event()

    @server.tool(task=True)
    async def copies(ctx: Context) -> None:
        await ctx.report_progress(3, 10)
        reported.set()
        await anyio.sleep_forever()

    async with connect(server) as client:
        tasks = client.extension(TasksClient)
        task = await tasks.start("copies")
        await reported.wait()
        assert (await tasks.get(task.id)).message == "3/10"
        await tasks.cancel(task.id)


@pytest.mark.parametrize("kind", KINDS[1:])
async def test_waiting_call_gets_progress_that_only_goes_up(server, kind):
    seen, heard = [], anyio.Semaphore(0)

    @server.tool(task=True)
    async def copies(ctx: Context, task: TaskContext) -> None:
        await ctx.report_progress(3, 10, "copying")
        await heard.acquire()
        await task.working("checking")
        await heard.acquire()
        await ctx.report_progress(4, 10)
        await heard.acquire()
        await ctx.report_progress(2, 3, "again")
        await heard.acquire()
        await ctx.report_progress(math.inf, math.nan)
        await heard.acquire()
        await ctx.report_progress(12_345_678, 20_000_000)
        await heard.acquire()

    async def on_progress(*numbers):
        seen.append(numbers)
        heard.release()

    async with connect(server, kind) as client:
        await client.call_tool("copies", progress_callback=on_progress)
    assert seen == [
        (3, 10, "copying"),
        (3.001, 10, "checking"),
        (4, 10, "4/10"),
        (4.001, None, "again"),
        (4.002, None, "inf/nan"),
        (12_345_678, 20_000_000, "12345678/20000000"),
    ]


@every_kind
async def test_cancelling_the_call_cancels_the_task_and_cleanup_can_await(server, kind):
    running, cleaned = anyio.Event(), []

    @server.tool(task=True)
    async def hangs() -> None:
        try:
            running.set()
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                cleaned.append(await server.board.list())

    async with connect(server, kind) as client:
        async with anyio.create_task_group() as group:
            group.start_soon(client.call_tool, "hangs")
            await running.wait()
            await client.list_tools()  # by its reply, the call has had the task's id
            group.cancel_scope.cancel()
        task = await server.board.wait((await only_task(server.board)).id)
    assert task.status == "cancelled"
    assert [each.status for each in cleaned[0]] == ["working"]


async def test_retries_are_for_crashes_only(server):
    calls = []

    @server.tool(task=TaskConfig(retries=1))
    async def flaky(error: str) -> int:
        calls.append(error)
        if calls.count(error) == 1:
            raise {"crash": OSError, "refusal": ToolError}[error]("once")
        return len(calls)

    async with connect(server) as client:
        assert (await client.call_tool("flaky", {"error": "refusal"})).is_error
        assert not (await client.call_tool("flaky", {"error": "crash"})).is_error
    assert calls == ["refusal", "crash", "crash"]


@pytest.mark.parametrize("fault", ["misfit", "misfit with no request", "middleware", "exit"])
async def test_log_shows_no_attempt_that_did_not_call_the_tool(log, fault):
    calls = []

    async def middleware(ctx, call_next):
        result = await call_next(ctx)
        if ctx.method == "tools/call" and fault == "middleware":
            raise KeyError("broken")
        return result

    server = TaskServer("test", board=log, middleware=[middleware], log_level=None)

    @server.tool(task=TaskConfig(retries=1))
    async def job() -> int:
        calls.append(fault)
        if fault == "exit":
            raise SystemExit
        return 1 if fault == "middleware" else "junk"

    async with connect(server) as client:
        start = server.board.start if "no request" in fault else client.extension(TasksClient).start
        task = await server.board.wait((await start("job")).id)
        history = await server.board.history(task.id)
    assert [event.kind for event in history] == ["created", "started", "failed"]
    assert calls == [fault]


@every_kind
async def test_result_meta_reaches_the_client_whole_and_apart(server, kind):
    meta = {"cost": {"cents": 3, "note": None}, "vendor/x": [1]}

    @server.tool(task=True)
    async def priced() -> Result[int]:
        return Result(7, meta=meta)

    async with connect(server, kind) as client:
        result = await client.call_tool("priced")
        assert (await only_task(server.board)).result_meta == meta
    assert result.meta.items() >= meta.items()
    assert result.structured_content == {"result": 7}
    assert [block.text for block in result.content] == ["7"]


async def test_result_meta_is_whole_after_a_restart(server):
    server.add_tool(by_hand, task=True)
    async with connect(server) as client:
        before = await client.call_tool("by_hand")
        task = await only_task(server.board)
    async with connect(server) as client:
        assert await client.extension(TasksClient).wait(task.id) == before
    assert before.meta["a"] == {"b": 1}


async def test_prepare_can_refuse_and_its_meta_is_on_every_view(server):
    def prepare(task_id, arguments):
        if arguments["n"] < 0:
            raise TaskFailed("negative", code=-32602)
        return Preparation(meta={"ticket": task_id}, state=arguments["n"] + 1)

    @server.tool(task=TaskConfig(prepare=prepare))
    async def job(n: int, task: TaskContext) -> int:
        return task.state

    async with connect(server) as client:
        tasks = client.extension(TasksClient)
        assert (await error_of(tasks.start("job", {"n": -1}))).message == "negative"
        assert await server.board.list() == []
        task = await tasks.start("job", {"n": "1"})
        assert (await tasks.wait(task.id)).structured_content == {"result": 2}
        assert task.meta["ticket"] == (await tasks.get(task.id)).meta["ticket"] == task.id


async def test_limit_is_a_quick_refusal_that_names_it(log):
    server = TaskServer("test", board=Board(log, limits=Limits(live_tasks=1)), log_level=None)

    @server.tool(task=True)
    async def parks(task: TaskContext) -> bool:
        return await task.ask("?", bool)

    async with connect(server, elicitation_callback=never_answers) as client:
        tasks = client.extension(TasksClient)
        first = await tasks.start("parks")
        assert "Limits.live_tasks" in (await error_of(tasks.start("parks"))).message
        await tasks.cancel(first.id)
        assert (await server.board.wait(first.id)).status == "cancelled"


async def test_task_runs_on_with_its_pool_after_the_client_has_gone(log):
    events, go = [], anyio.Event()
    mark = contextvars.ContextVar("mark")

    @contextlib.asynccontextmanager
    async def lifespan(server):
        mark.set("from the lifespan")
        yield events
        events.append("pool closed")

    server = TaskServer("test", board=log, lifespan=lifespan, log_level=None)

    @server.tool(task=True)
    async def job(ctx: Context) -> None:
        await go.wait()
        ctx.request_context.lifespan_context.append(mark.get())

    async with server.board:
        async with connect(server) as client:
            task = await client.extension(TasksClient).start("job")
        go.set()
        assert (await server.board.wait(task.id)).status == "completed"
    assert events == ["from the lifespan", "pool closed"]


@pytest.mark.parametrize("lifespan_opens_board", [False, True])
async def test_pool_is_open_until_the_handlers_have_stopped(log, lifespan_opens_board):
    events, running = [], anyio.Event()

    @contextlib.asynccontextmanager
    async def lifespan(server):
        async with server.board if lifespan_opens_board else contextlib.nullcontext():
            yield events
        events.append("pool closed")

    server = TaskServer(
        "test", board=Board(log, shutdown_grace=0), lifespan=lifespan, log_level=None
    )

    @server.tool(task=True)
    async def job(ctx: Context, task: TaskContext) -> None:
        try:
            running.set()
            await anyio.sleep_forever()
        finally:
            ctx.request_context.lifespan_context.append(f"cancelled: {task.is_cancelled}")

    async with connect(server) as client:
        await client.extension(TasksClient).start("job")
        await running.wait()
    assert events == ["cancelled: False", "pool closed"]


async def test_lifespan_that_fails_stops_the_server(log):
    @contextlib.asynccontextmanager
    async def lifespan(server):
        raise ConnectionError("no database")
        yield

    with pytest.raises(ConnectionError, match="no database"):
        async with connect(TaskServer("test", board=log, lifespan=lifespan, log_level=None)):
            pass


@every_kind
async def test_modes(server, kind):
    for mode in ("required", "forbidden"):
        server.add_tool(by_hand, mode, task=TaskConfig(mode=mode))
    async with connect(server, kind) as client:
        assert isinstance(await client.session.call_tool("forbidden"), types.CallToolResult)
        if kind == "tasks":
            assert not (await client.call_tool("required")).is_error
        else:
            code = {"waits-2026": -32021, "waits-2025": -32601}[kind]
            assert (await error_of(client.call_tool("required"))).code == code


def test_two_handlers_cannot_share_a_name_on_one_board(server):
    server.add_tool(by_hand, task=True)
    other = TaskServer("other", board=server.board, log_level=None)
    with pytest.raises(InvalidInput, match="has a handler named 'by_hand' already"):
        other.add_tool(by_hand, task=True)
    server.remove_tool("by_hand")
    other.add_tool(by_hand, task=True)
