"""What a task knows of its caller, and what its caller gets, on each kind of server."""

import contextlib
import contextvars
import threading

import anyio
import anyio.to_thread
import pytest
from mcp.client.oauth import BearerAuth
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken

from callboard import Board, InvalidInput, Limits, Queue, current_task
from callboard.mcp import TasksClient
from tests.mcp.adapters import ADAPTERS, text, token_of
from tests.mcp.clients import connect, over_http
from tests.mcp.guarded import calling

LINE = {"queue": Queue("line", concurrency=1)}
variable = contextvars.ContextVar("variable", default="unset")


@pytest.fixture
def anyio_backend():
    return "asyncio"  # uvicorn's


@pytest.fixture(params=ADAPTERS)
def adapter(request):
    return ADAPTERS[request.param]


async def whoami():
    token = get_access_token()
    return f"{token.claims['sub']} with {token.token!r} and {token.scopes}"


async def held():
    await current_task().receive("go", bool)
    return await whoami()


async def start(url, token, tool):
    async with connect(url, auth=BearerAuth(token)) as client:
        return (await client.extension(TasksClient).start(tool)).id


async def said(board, task):
    return (await board.result(task))["content"][0]["text"]


async def test_token_that_names_no_user_is_an_owner_of_its_own(adapter, log):
    async def work():
        return "done"

    served = adapter(log, {work: {}}, lambda key: AccessToken(token=key, client_id="a", scopes=[]))
    async with over_http(served) as url, calling(url, "one") as one, calling(url, "two") as two:
        task = await start(url, "one", "work")
        assert [len(await each.listed(task)) for each in (one, two)] == [1, 0]
        assert "error" in await two.new("tasks/get", taskId=task)


async def test_owner_function_says_who_shares_tasks(adapter, log):
    def team(token):
        return token.claims["sub"].partition(".")[0] or None

    served = adapter(log, {whoami: {}}, token_of, owner=team)
    async with over_http(served) as url:
        task = await served.board.wait(await start(url, "red.ada", "whoami"))
        assert task.owner == "red"
        async with calling(url, "red.bob") as bob, calling(url, "blue.eve") as eve:
            assert (await bob.new("tasks/get", taskId=task.id))["status"] == "completed"
            assert "error" in await eve.new("tasks/get", taskId=task.id)
        async with calling(url, ".nobody") as nobody:  # None is the owner of callers with no token
            assert "error" in await nobody.new("tools/call", name="whoami")
    with pytest.raises(InvalidInput, match="function of the AccessToken"):
        adapter(log, {}, owner="sub")


async def test_run_with_no_request_has_its_owner_and_no_bearer_or_scope(adapter, log):
    def scoped(user):
        return token_of(user).model_copy(update={"scopes": ["admin"]})

    async with over_http(adapter(Board(log, run=False), {whoami: {}}, scoped)) as url:
        task = await start(url, "ada", "whoami")
    async with over_http(worker := adapter(log, {whoami: {}}, scoped)):
        assert await said(worker.board, task) == "ada with '' and []"


async def test_queued_tool_keeps_its_callers_token_beside_an_idle_worker(adapter, log):
    front, worker = (adapter(log, {held: LINE}, token_of) for _ in range(2))
    async with over_http(front) as url, over_http(worker):
        tasks = {user: await start(url, user, "held") for user in ("ada", "bob", "eve")}
        for task in tasks.values():
            await worker.board.send(task, "go", True)
        for user, task in tasks.items():
            assert await said(worker.board, task) == f"{user} with '{user}' and []"


async def test_queued_tool_goes_to_another_worker_once_its_own_has_gone(adapter, log):
    front = adapter(Board(log, shutdown_grace=0), {held: LINE}, token_of)
    async with over_http(worker := adapter(log, {held: LINE}, token_of)):
        async with over_http(front) as url:
            _, waiting = [await start(url, user, "held") for user in ("ada", "bob")]
        await worker.board.send(waiting, "go", True)
        assert await said(worker.board, waiting) == "bob with '' and []"


async def test_line_of_requests_is_bounded_and_a_cancel_makes_room(adapter, log):
    served = adapter(Board(log, limits=Limits(live_tasks_per_owner=2)), {held: LINE}, token_of)
    async with over_http(served) as url, calling(url, "ada") as ada:
        async for task in served.board.watch(await start(url, "ada", "held")):
            if task.message == "Waiting for the message 'go'.":
                break
        _, last = [await start(url, "ada", "held") for _ in range(2)]
        assert (await ada.new("tools/call", name="held"))["error"]["data"] == {"reason": "limit"}
        await start(url, "bob", "held")
        await served.board.cancel(last)
        assert "taskId" in await ada.new("tools/call", name="held")


async def test_run_with_no_starter_has_the_variables_of_the_lifespan(adapter, log):
    @contextlib.asynccontextmanager
    async def lifespan(server):
        variable.set("the lifespan's")
        yield {}

    async def look():
        return variable.get()

    async with connect(adapter(Board(log, run=False), {look: {}}).server) as client:
        task = (await client.extension(TasksClient).start("look")).id
    async with over_http(worker := adapter(log, {look: {}}, lifespan=lifespan)):
        assert await said(worker.board, task) == "the lifespan's"


async def test_around_surrounds_a_tool(adapter, log):
    @contextlib.contextmanager
    def around(task):
        variable.set(task.id)
        yield

    async def look():
        return str(variable.get() == current_task().id)

    async with connect(adapter(Board(log, around=around), {look: {}}).server) as client:
        assert text(await client.call_tool("look")) == "True"


@pytest.mark.parametrize("revision", ["2026", "2025"])
async def test_tool_that_blocks_the_loop_does_not_hold_back_its_id(adapter, log, revision):
    has_id = threading.Event()

    async def blocks():
        return str(has_id.wait(10))

    async def call(url):
        async with calling(url) as caller:
            if revision == "2026":
                task = await caller.new("tools/call", name="blocks")
            else:
                task = (await caller.old("tools/call", name="blocks", task={}))["task"]
            has_id.set()
            return task["taskId"]

    async with over_http(served := adapter(log, {blocks: {}})) as url:
        task = await anyio.to_thread.run_sync(anyio.run, call, url)
        assert await said(served.board, task) == "True"


async def test_result_of_six_megabytes_reaches_each_kind_of_client(adapter, log):
    long = "a line of a log\n" * 375_000

    async def export():
        await anyio.sleep(0.05)  # so that it ends while a client listens
        return long

    async with over_http(adapter(log, {export: {}})) as url:
        for kind in "tasks", "waits-2026":
            async with connect(url, kind) as client:
                assert text(await client.call_tool("export")) == long
        async with calling(url) as caller:  # the SDK's own client has no tasks in this revision
            task = (await caller.old("tools/call", name="export", task={}))["task"]["taskId"]
            result = await caller.old("tasks/result", taskId=task)
            assert result["content"][0]["text"] == long
