"""The live tasks of each release, which was killed, go on, on both stores."""

import json

import anyio
import pytest
from mcp import Client
from mcp.types import ElicitResult

from callboard.mcp import TasksClient
from tests.builders import accept
from tests.cli.running import callboard
from tests.format.depot import open_depot
from tests.format.pinned import restore
from tests.format.tenancy import add_tenancy

pytestmark = pytest.mark.parametrize("anyio_backend", ["asyncio"])

# The steps that had no outcome, and that nothing holds back.
UNFINISHED = {"wrap", "after", "book", "apologise"}


@pytest.fixture(params=["release-1.1", "release-2.0"])
def release(request):
    return request.param


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def log(request, release, tmp_path):
    url = request.getfixturevalue("url") if request.param == "postgres" else None
    return restore(release, url or tmp_path / "old.db")


class Depot:
    def __init__(self, log):
        self.server, self.ran = open_depot(log)
        self.board = self.server.board

    async def id(self, key):
        return (await self.board.list(key=key))[-1].id

    async def end(self, key, **messages):
        id = await self.id(key)
        for name, value in messages.items():
            await self.board.send(id, name, value)
        return await self.board.wait(id)

    async def result(self, key, **messages):
        task = await self.end(key, **messages)
        assert task.status == "completed", task.error
        return task.result

    @property
    def new_steps(self):
        """Those that ran here because of what the test did."""
        return [step for step in self.ran if step not in {*UNFINISHED, "nut", "bolt"}]


@pytest.fixture
async def depot(log):
    depot = Depot(log)
    with anyio.fail_after(60):
        async with depot.board:
            yield depot
    assert "is sound" in callboard("verify", log).out


async def test_commands_read_it_as_it_is(log):
    assert "is sound" in callboard("verify", log).out
    tasks = json.loads(callboard("list", log, "--json").out)
    assert len(tasks) > 30
    shown = [callboard("show", log, task["id"], "--json").out for task in tasks]
    assert "hush-" not in "".join(shown)
    assert "dock" in callboard("stats", log).out


async def test_work_that_was_under_way_or_has_fallen_due_goes_on_by_itself(depot):
    assert await depot.result("mid_step") == ["pick", "wrap"]
    assert await depot.result("asleep") == "after"
    assert await depot.result("between_tries") == "book"
    assert await depot.result("delayed") == "on time"
    assert "'pay'" in (await depot.end("mid_once")).error.message
    assert (await depot.end("unwinding")).status == "cancelled"
    assert sorted(step for step in depot.ran if step in UNFINISHED) == sorted(UNFINISHED)
    assert depot.new_steps == []
    for key in ("hibernating", "far off"):
        assert (await depot.board.get(await depot.id(key))).status == "working"
        await depot.board.cancel(await depot.id(key))
        assert (await depot.end(key)).status == "cancelled"


async def test_questions_keep_their_keys_and_their_answers(depot):
    board, id = depot.board, await depot.id("asking")
    assert list((await board.get(id, owner="ann")).questions) == ["right"]
    await board.answer(id, {"right": accept(True)}, owner="ann")
    assert list((await board.wait(id, until="input_required")).questions) == ["q2"]
    await board.answer(id, {"q2": True})
    assert await depot.result("asking") == [4, {"value": False}, {"value": True}, True]

    await board.answer(await depot.id("rounds"), {"second": accept("two")})
    assert await depot.result("rounds") == ["one", "two"]


async def test_unread_messages_keep_their_order_and_their_keys(depot):
    await depot.board.send(await depot.id("listening"), "note", 99, key="note 2")
    assert await depot.result("listening", note=4, go="now") == [1, "the yard", "now", 2, 3, 4]


async def test_choices_that_were_made_stand(depot):
    assert await depot.result("gave_up", go="now") == ["no message", "no answer", "now", "too late"]
    assert await depot.result("fallback", go="now") == ["own stock", 3, "supplier", "now"]
    assert await depot.result("branches", b="") == ["c", "a", "b"]
    assert await depot.result("second_attempt", go="now") == ["now", "stamp"]
    assert depot.new_steps == ["b", "stamp"]


async def test_parent_finds_its_keyed_children(depot):
    await depot.end("box", go="now")
    assert await depot.result("keyed_parent") == [["lid", False], ["box", "now"]]
    assert len(await depot.board.list(parent=await depot.id("keyed_parent"))) == 2
    assert depot.new_steps == []


async def test_parent_of_children_with_no_key_goes_on(depot):
    board, parent, told = depot.board, await depot.id("unkeyed_parent"), set()
    while (await board.get(parent)).status == "working":
        for child in await board.list(parent=parent, status="working"):
            history = await board.history(child.id)
            if history[0].data["arguments"]["waits"] and child.id not in told:
                told.add(child.id)
                await board.send(child.id, "go", "now")
        await anyio.sleep(0.01)
    assert await depot.result("unkeyed_parent") == [["nut", False], ["bolt", "now"]]


async def test_chain_of_retries_keeps_its_key_and_what_it_inherited(depot):
    first, second, third = await depot.board.list(key="retried")
    assert (second.retry_of, third.retry_of) == (first.id, second.id)
    assert (await depot.board.retry(first.id)).id == second.id
    assert (await depot.board.start("retried", key="retried")).id == third.id
    result = await depot.result("retried", go="now")
    assert result == ["quote", True, ["hinge", False], "net 30", "now", first.id]
    assert depot.new_steps == []


async def test_queue_keeps_its_order_and_its_limit(depot):
    await depot.result("first lorry", go="now")
    await depot.result("slow lorry")
    assert depot.new_steps == ["first", "urgent", "slow"]


async def test_schedule_runs_the_tick_that_it_missed(depot):
    while len(ticks := await depot.board.list(name="stocktake", status="completed")) < 2:
        await anyio.sleep(0.01)
    assert [tick.result for tick in ticks[:2]] == ["counted"] * 2


async def test_output_goes_on_where_it_stopped(depot):
    await depot.result("emitting", go="three")
    chunks = [chunk async for chunk in depot.board.stream(await depot.id("emitting"))]
    assert [(chunk.position, chunk.value, chunk.step) for chunk in chunks] == [
        (1, "one", None),
        (2, {"in": "step"}, "inside"),
        (3, "two", None),
        (4, "three", None),
    ]


async def test_secrets_reach_the_handler_and_nobody_else(depot):
    assert await depot.result("secrets", go="now") == [["argument", "step", "message"], 2020]
    assert "hush-" not in repr(await depot.board.history(await depot.id("secrets")))
    assert depot.new_steps == []


async def test_tool_goes_on_for_its_client(depot):
    async def choose(context, question):
        return ElicitResult(action="accept", content={"boxes": 2})

    [task] = [task for task in await depot.board.list() if task.name.endswith("ship")]
    async with Client(depot.server, extensions=[TasksClient()], elicitation_callback=choose) as mcp:
        result = await mcp.extension(TasksClient).wait(task.id)
    assert result.content[0].text == "label tea: 2 boxes"
    assert depot.new_steps == []


@pytest.mark.parametrize("release", ["release-2.0"])
async def test_later_round_goes_on_inside_its_step(log):
    depot = Depot(log)
    ran = add_tenancy(depot.board)
    async with depot.board:
        assert (await depot.board.get(await depot.id("tenancy"))).published == {"month": 2}
        assert await depot.result("tenancy", rent="second") == ["notice", "bill 2", "second"]
    assert ran == []
