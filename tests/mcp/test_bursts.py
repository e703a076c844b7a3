"""Starts that come all at once wait their turn, behind the work that has begun."""

import contextlib
import functools

import anyio
import pytest
from mcp import MCPError

from callboard import Board, LimitExceeded, Limits, TaskConfig
from callboard._core.protocol import current_host
from callboard.mcp import TasksClient, TaskServer
from callboard.mcp._protocol import intake
from tests.mcp.clients import connect, error_of, send


@pytest.fixture
def narrow(monkeypatch):
    monkeypatch.setattr(intake, "AT_ONCE", 2)


async def burst(count, call):
    outcomes = [None] * count

    async def one(n):
        outcomes[n] = await call(n)

    async with anyio.create_task_group() as group:
        for n in range(count):
            group.start_soon(one, n)
    return outcomes


async def test_plain_tool_is_served_while_a_burst_of_starts_waits(server, narrow):
    arrived, seen = [], []

    async def count(ctx, call_next):
        arrived.append(ctx.method)
        return await call_next(ctx)

    server.middleware.append(count)

    @server.tool(task=True)
    async def work() -> None: ...

    @server.tool()
    async def plain() -> None:
        seen.append(arrived.count("tools/call"))

    async with connect(server) as client:
        await burst(101, lambda n: send(client, "tools/call", name="work" if n < 100 else "plain"))
        assert len(await server.board.list(limit=200)) == 100
    assert seen[0] < 50


async def test_burst_on_a_full_board_is_refused_but_joins_by_key(log, narrow):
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

        assert await burst(20, call) == [first.id, {"reason": "limit"}] * 10
        await tasks.cancel(first.id)


@pytest.mark.parametrize("limit", ["live_tasks", "live_tasks_per_owner"])
async def test_start_behind_a_full_line_is_refused_and_reaches_nothing(
    log, monkeypatch, narrow, limit
):
    monkeypatch.setattr(intake, "SPARE", 3)
    server = TaskServer("test", board=Board(log, limits=Limits(**{limit: 30})), log_level=None)
    reached = []

    async def count(ctx, call_next):
        reached.append(ctx.method)
        return await call_next(ctx)

    server.middleware.append(count)

    @server.tool(task=True)
    async def work() -> None: ...

    async with connect(server) as client:

        async def call(_):
            try:
                await send(client, "tools/call", name="work")
            except MCPError as error:
                return error.error

        errors = [e for e in await burst(200, call) if e and "wait to start" in e.message]
        assert f"the limit is 33 (Limits.{limit} and 3 more)" in errors[0].message
        assert (errors[0].code, errors[0].data) == (-32603, {"reason": "limit"})
        assert reached.count("tools/call") == 200 - len(errors) >= 35


@pytest.mark.parametrize("anyio_backend", ["asyncio"])  # trio would shuffle the arrivals
async def test_starts_keep_their_order_and_one_owner_cannot_fill_the_line(monkeypatch, narrow):
    monkeypatch.setattr(intake, "SPARE", 1)
    line, order = intake.Intake(), []
    limits = Limits(live_tasks=5, live_tasks_per_owner=2)

    async def start(n):
        with contextlib.suppress(LimitExceeded):
            await line.wait(current_host(), limits, "aaaaaaabbccc"[n])
            order.append(n)

    for _ in range(2):  # the first burst leaves nothing behind
        await burst(12, start)
        assert order == [0, 1, 2, 3, 4, 7, 8, 9]
        order.clear()


@pytest.mark.parametrize("turns", range(6))
async def test_starts_that_are_given_up_in_the_line_hold_up_no_other(narrow, turns):
    wait = functools.partial(intake.Intake().wait, current_host(), Limits(), None)
    async with anyio.create_task_group() as group:
        for _ in range(10):
            group.start_soon(wait)
        for _ in range(turns):
            await anyio.lowlevel.checkpoint()
        group.cancel_scope.cancel()
    with anyio.fail_after(5):
        await burst(10, lambda _: wait())
