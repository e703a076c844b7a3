"""A client that gives up or disconnects, at any moment, leaves nothing behind."""

import contextlib
import contextvars
import gc
import weakref

import anyio
import anyio.lowlevel
import pytest
from mcp.server.mcpserver import Context

from callboard import Board, TaskConfig, TaskContext
from callboard.mcp import TasksClient, TaskServer
from tests.builders import accept
from tests.core.rig import until
from tests.mcp.clients import KINDS, connect, never_answers, over_http
from tests.mcp.peer_2025 import peer

under_uvicorn = pytest.mark.parametrize("anyio_backend", ["asyncio"])


_marker = contextvars.ContextVar("marker")


class Marker:
    """It lives for as long as anything keeps the context of the call that it was made in."""


def track_calls(server):
    """Returns the function that counts the calls which are still in memory."""
    markers = weakref.WeakSet()

    async def mark(ctx, call_next):
        if ctx.method == "tools/call":
            _marker.set(Marker())
            markers.add(_marker.get())
        return await call_next(ctx)

    def count():
        gc.collect()
        return len(markers)

    server.middleware.append(mark)
    return count


async def confirm(task: TaskContext) -> bool:
    return await task.ask("Sure?", bool)


@pytest.mark.parametrize("kind", KINDS[1:])
async def test_call_given_up_at_any_step_leaves_no_live_task_and_holds_nothing(log, kind):
    pools = []

    @contextlib.asynccontextmanager
    async def lifespan(server):
        pools.append(pool := object())
        yield pool
        pools.remove(pool)

    server = TaskServer("test", board=Board(log), lifespan=lifespan, log_level=None)

    calls_in_memory = track_calls(server)

    @server.tool(task=TaskConfig(max_running=2))
    async def hangs() -> None:
        await anyio.Event().wait()  # asyncio would keep a cancelled sleep's context for a while

    async with server.board:
        async with connect(server, kind) as client:
            for steps in range(30):
                async with anyio.create_task_group() as group:
                    group.start_soon(client.call_tool, "hangs")
                    for _ in range(steps):
                        await anyio.lowlevel.checkpoint()
                    group.cancel_scope.cancel()
        await until(lambda: not (server.board.statistics().subscriptions or pools))
        ended = [await server.board.wait(task.id) for task in await server.board.list()]
        assert {task.status for task in ended} == {"cancelled"}
        await until(lambda: not calls_in_memory())


async def test_finished_tasks_hold_neither_their_requests_nor_a_subscription(server):
    calls_in_memory = track_calls(server)
    server.add_tool(confirm, task=True)
    async with server.board:
        async with peer(server) as client:
            tasks = [await client.start("confirm") for _ in range(3)]
            await client.begin("tasks/result", taskId=tasks[0])
            await client.next("elicitation/create")
        assert calls_in_memory() == 3
        for task in tasks:
            await server.board.wait(task, until="input_required")
            await server.board.answer(task, {"q1": accept(value=True)})
            assert (await server.board.wait(task)).status == "completed"
        await until(lambda: not server.board.statistics().subscriptions and not calls_in_memory())


@under_uvicorn
async def test_listener_that_disconnects_frees_its_subscription_and_the_task_runs_on(server):
    server.add_tool(confirm, task=True)
    async with over_http(server) as url:
        async with (
            connect(url, elicitation_callback=never_answers) as client,
            anyio.create_task_group() as group,
        ):
            tasks = client.extension(TasksClient)
            task = await tasks.start("confirm")
            group.start_soon(tasks.wait, task.id)
            await until(lambda: server.board.statistics().subscriptions)
            group.cancel_scope.cancel()
        await until(lambda: not server.board.statistics().subscriptions)
        await server.board.wait(task.id, until="input_required")
        await server.board.answer(task.id, {"q1": accept(value=True)})
        assert (await server.board.wait(task.id)).status == "completed"


@under_uvicorn
async def test_question_is_sent_again_to_a_new_http_session(server):
    server.add_tool(confirm, task=True)
    async with over_http(server) as url:
        async with peer(url) as client:
            task = await client.start("confirm")
            await client.begin("tasks/result", taskId=task)
            await client.next("elicitation/create")
        async with peer(url) as client:
            waiting = await client.begin("tasks/result", taskId=task)
            await client.respond(await client.next("elicitation/create"), accept(value=True))
            assert (await client.reply_to(waiting))["structuredContent"] == {"result": True}
        await until(lambda: not server.board.statistics().subscriptions)


async def test_finished_call_is_freed_without_the_garbage_collector(server):
    markers = []
    track_calls(server)

    @server.tool(task=TaskConfig(inline_within=60))
    async def quick() -> None:
        markers.append(weakref.ref(_marker.get()))

    gc.disable()
    try:
        async with connect(server) as client:
            for _ in range(2):  # a loop may hold on to the last thing that it did
                await client.call_tool("quick")
            await until(lambda: markers[0]() is None)
    finally:
        gc.enable()


@under_uvicorn
async def test_parked_tool_can_read_its_http_request_but_does_not_keep_the_exchange(server):
    @server.tool(task=True)
    async def look(ctx: Context, task: TaskContext) -> list[object]:
        await confirm(task)
        http = ctx.request_context.request
        body = await http.json()
        return [http.headers["mcp-name"], body["method"], await http.is_disconnected()]

    def exchanges():
        gc.collect()
        cycles = [
            each for each in gc.get_objects() if type(each).__name__ == "RequestResponseCycle"
        ]
        return [each for each in cycles if (b"mcp-name", b"look") in each.scope["headers"]]

    async with over_http(server, json_response=True) as url:
        async with connect(url, elicitation_callback=never_answers) as client:
            task = await client.extension(TasksClient).start("look")
        await server.board.wait(task.id, until="input_required")
        await until(lambda: not exchanges())
        await server.board.answer(task.id, {"q1": accept(value=True)})
        result = (await server.board.wait(task.id)).result
    assert result["structuredContent"]["result"] == ["look", "tools/call", True]
