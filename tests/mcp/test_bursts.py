"""Starts that come all at once wait their turn, behind the work that has begun."""

import anyio
import anyio.lowlevel
import pytest
from mcp import MCPError

from callboard import Board, Limits, TaskConfig
from callboard.mcp import TasksClient, TaskServer
from tests.mcp.clients import connect, error_of, send

in_order = pytest.mark.parametrize("anyio_backend", ["asyncio"])  # trio shuffles the arrivals


async def burst(count, call):
    outcomes = [None] * count

    async def one(n):
        outcomes[n] = await call(n)

    async with anyio.create_task_group() as group:
        for n in range(count):
            group.start_soon(one, n)
    return outcomes


def serving(log, **limits):
    """A server with a task tool and a plain one, and the calls that have reached its middleware."""
    reached = []

    async def record(ctx, call_next):
        if ctx.method == "tools/call":
            reached.append(ctx.params.get("arguments", {}).get("n"))
        return await call_next(ctx)

    board = Board(log, limits=Limits(**limits))
    server = TaskServer("test", board=board, middleware=[record], log_level=None)

    @server.tool(task=True)
    async def work(n: int) -> None: ...

    @server.tool()
    async def plain() -> None: ...

    return server, reached


def start(client, n):
    return send(client, "tools/call", name="work", arguments={"n": n})


@in_order
async def test_starts_keep_their_order_and_a_plain_tool_is_served_while_they_wait(log):
    server, reached = serving(log)
    async with connect(server) as client:
        await burst(
            401, lambda n: start(client, n) if n < 400 else send(client, "tools/call", name="plain")
        )
        assert len(await server.board.list(limit=500)) == 400
    assert reached.index(None) < 200
    assert [n for n in reached if n is not None] == list(range(400))


async def test_burst_on_a_full_board_is_refused_but_joins_by_key(log):
    server = TaskServer("test", board=Board(log, limits=Limits(live_tasks=1)), log_level=None)

    @server.tool(task=TaskConfig(start_key=lambda arguments: str(arguments["n"])))
    async def work(n: int) -> None:
        await anyio.sleep_forever()

    async with connect(server) as client:
        tasks = client.extension(TasksClient)
        first = await tasks.start("work", {"n": 0})

        async def call(n):
            if n % 2:
                return (await error_of(tasks.start("work", {"n": n}))).data
            return (await tasks.start("work", {"n": 0})).id

        assert await burst(80, call) == [first.id, {"reason": "limit"}] * 40
        await tasks.cancel(first.id)


@in_order
@pytest.mark.parametrize("limit", ["live_tasks", "live_tasks_per_owner"])
async def test_start_behind_a_full_line_is_refused_and_reaches_nothing(log, limit):
    server, reached = serving(log, **{limit: 1})
    async with connect(server) as client:

        async def call(n):
            try:
                await start(client, n)
            except MCPError as error:
                return error.error

        errors = [e for e in await burst(2200, call) if e and "wait to start" in e.message]
    assert f"the limit is 2049 (Limits.{limit} and 2048 more)" in errors[0].message
    assert (errors[0].code, errors[0].data) == (-32603, {"reason": "limit"})
    assert len(reached) == 2200 - len(errors) > 2049


async def test_starts_that_are_given_up_in_the_line_hold_up_no_other(log):
    server, _ = serving(log)
    async with connect(server) as client:
        for turns in range(6):
            async with anyio.create_task_group() as group:
                for n in range(70):
                    group.start_soon(start, client, n)
                for _ in range(turns):
                    await anyio.lowlevel.checkpoint()
                group.cancel_scope.cancel()
        assert all("taskId" in each for each in await burst(70, lambda n: start(client, n)))
