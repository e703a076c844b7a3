"""A task gets past no guard that stops the plain call: each guard, way to run and way to read."""

import json

import anyio
import pytest

from callboard import Board, Queue
from tests.mcp.guarded import CARD, GUARDS, KINDS, ORDER, Shop

pytestmark = pytest.mark.parametrize("kind", KINDS)

# Whom each guard stops, or shows less.
HELD_BACK = dict.fromkeys(GUARDS, "weak") | {"key": "keyless", "allowlist": "intern"}
REFUSING = ["scope", "key", "allowlist"]


@pytest.fixture
def anyio_backend():
    return "asyncio"  # uvicorn's


def seen(reply):
    """Which of the tool's words are anywhere in a reply."""
    return {each for each in (ORDER, CARD) if each in json.dumps(reply)}


async def start_all(callers):
    return {guard: (await callers["full"].call(guard))["taskId"] for guard in GUARDS}


async def until(condition):
    while not condition():
        await anyio.sleep(0.005)


async def compare_readings(shop, callers, tasks):
    for guard, task in tasks.items():
        await shop.board.wait(task)
        for name in "full", HELD_BACK[guard]:
            caller = callers[name]
            plain = seen(await caller.call(f"plain_{guard}"))
            if guard != "masked_protocol":  # which only FastMCP hides
                assert (CARD in plain) == (name == "full" and guard != "masking")
            whole = {
                "tasks/get": await caller.new("tasks/get", taskId=task),
                "tasks/result": await caller.old("tasks/result", taskId=task),
                "push": await caller.pushed(task),
            }
            if shop.kind == "TaskServer":
                waiting = {"name": "wait_for_task", "arguments": {"task_id": task}}
                whole["wait_for_task"] = await caller.new("tools/call", **waiting)
            assert {way: seen(reply) for way, reply in whole.items()} == dict.fromkeys(
                whole, plain
            ), (guard, name)
            status_only = await caller.old("tasks/get", taskId=task), await caller.listed(task)
            for reply in status_only:
                assert seen(reply) == (plain if guard == "redacted_error" else set()), (guard, name)


@pytest.mark.parametrize(
    "config", [{}, {"queue": Queue("line", concurrency=2)}], ids=["live", "queued"]
)
async def test_task_in_its_own_process_shows_what_the_plain_call_does(kind, log, config):
    shop = Shop(kind, Board(log), **config)
    async with shop.serving() as callers:
        tasks = await start_all(callers)
        shop.go.set()
        await compare_readings(shop, callers, tasks)


@pytest.mark.parametrize("runs", [True, False], ids=["resumed", "on another worker"])
async def test_task_with_no_request_shows_what_the_plain_call_does(kind, log, runs):
    first = Shop(kind, Board(log, run=runs, shutdown_grace=0), resume=True)
    async with first.serving() as callers:
        tasks = await start_all(callers)
        await until(lambda: len(first.began) == len(GUARDS) * runs)
    shop = Shop(kind, Board(log), resume=True)
    shop.go.set()
    async with shop.serving() as callers:
        await compare_readings(shop, callers, tasks)
    assert sorted(shop.began) == sorted(GUARDS)  # no reading ran a tool


async def test_call_that_joins_by_key_shows_what_the_plain_call_does(kind, log):
    shop = Shop(kind, Board(log), start_key=lambda arguments: arguments["order"], inline_within=5)
    shop.go.set()
    async with shop.serving() as callers:
        for guard in GUARDS:
            for name in "full", HELD_BACK[guard]:
                caller = callers[name]
                joins = {
                    "inline_within": await caller.call(guard),
                    "waiting": await caller.call(guard, tasks=False),
                    "waiting, 2025": await caller.call_2025(guard),
                }
                plain = seen(await caller.call(f"plain_{guard}"))
                assert {way: seen(each) for way, each in joins.items()} == dict.fromkeys(
                    joins, plain
                ), (guard, name)
                assert seen(await caller.call_2025(guard, task={})) <= plain
    assert shop.began.count("redaction") == 1


@pytest.mark.parametrize("config", [{}, {"queue": Queue("line")}], ids=["live", "queued"])
async def test_refused_caller_starts_no_task_and_cannot_touch_one(kind, log, config):
    shop = Shop(kind, Board(log, shutdown_grace=0), **config)
    async with shop.serving() as callers:
        for guard in REFUSING:
            caller, before = callers[HELD_BACK[guard]], await shop.board.list()
            assert "taskId" not in await caller.call(guard)
            assert "task" not in await caller.call_2025(guard, task={})
            assert len(await shop.board.list()) == len(before)

            task = (await callers["full"].call(guard))["taskId"]
            for reply in (
                await caller.new("tasks/get", taskId=task),
                await caller.new("tasks/update", taskId=task, inputResponses={}),
                await caller.new("tasks/cancel", taskId=task),
                await caller.new("resources/read", uri=f"callboard://tasks/{task}/output"),
                await caller.old("tasks/get", taskId=task),
                await caller.old("tasks/result", taskId=task),
                await caller.old("tasks/cancel", taskId=task),
            ):
                assert "error" in reply, guard
            assert await caller.listed(task) == []
            assert (await callers["refreshed"].new("tasks/get", taskId=task))["status"] == "working"


async def test_disabled_tool_begins_no_attempt_and_its_owner_can_still_read_and_cancel(kind, log):
    if kind == "low-level":
        pytest.skip("it has no way to disable a tool")
    shop = Shop(kind, Board(log, shutdown_grace=0), resume=True, max_running=1)
    async with shop.serving() as callers:
        full = callers["full"]
        running, next_up, last = [(await full.call("redaction"))["taskId"] for _ in range(3)]
        await until(lambda: shop.began)
        shop.disable("redaction")
        assert "error" not in await callers["weak"].new("tasks/cancel", taskId=last)
        shop.go.set()
        assert (await shop.board.wait(next_up)).error.data == {"reason": "disabled"}
        assert shop.began == ["redaction"]
        assert seen(await full.new("tasks/get", taskId=running)) == {ORDER, CARD}
        assert seen(await callers["weak"].new("tasks/get", taskId=running)) == {ORDER}


async def test_disabled_tool_is_not_resumed(kind, log):
    if kind not in ("FastMCP", "mounted"):
        pytest.skip("with no such tool, its task waits for a process that has it")
    async with Shop(kind, Board(log, run=False), resume=True).serving() as callers:
        task = (await callers["full"].call("scope"))["taskId"]
    shop = Shop(kind, Board(log), resume=True)
    shop.disable("scope")
    async with shop.serving() as callers:
        await shop.board.wait(task)
        error = (await callers["full"].new("tasks/get", taskId=task))["error"]
    assert (error["data"], shop.began) == ({"reason": "disabled"}, [])
