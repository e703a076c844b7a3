"""What a client may rely on, whichever kind of server it talks to."""

import json
import time

import anyio
import pytest
from mcp import types
from mcp.client.oauth import BearerAuth

from callboard import Board, TaskFailed, current_task
from callboard._api.board import parts_of
from callboard.mcp import TasksClient
from tests.builders import accept
from tests.mcp.adapters import ADAPTERS, Text, text, token_of, until
from tests.mcp.clients import (
    KINDS,
    connect,
    error_of,
    never_answers,
    only_task,
    over_http,
    saying,
    send,
)
from tests.mcp.peer_2025 import peer

every_client = pytest.mark.parametrize("kind", KINDS)
RESUME = {"resume": True}


@pytest.fixture
def anyio_backend():
    return "asyncio"  # FastMCP's and uvicorn's


@pytest.fixture(params=ADAPTERS.values(), ids=list(ADAPTERS))
def adapter(request):
    return request.param


async def attempts(board, task):
    return sum(event.kind == "started" for event in await board.history(task.id))


async def confirm():
    return str(await current_task().ask("Sure?", bool))


# Results


@every_client
async def test_client_gets_the_result_and_its_meta(adapter, log, kind):
    async def pay(amount: int):
        return adapter.with_meta(f"paid {amount}", {"shop/receipt": [1, None, "é"]})

    served = adapter(log, {pay: {}})
    async with connect(served.server, kind) as client:
        result = await client.call_tool("pay", {"amount": 3})
        task, listing = await only_task(served.board), await client.list_tools()
    assert (text(result), result.meta["shop/receipt"]) == ("paid 3", [1, None, "é"])
    assert (task.name, task.status) == ("pay", "completed")
    identity = types.SERVER_INFO_META_KEY
    assert result.meta.get(identity) == (listing.meta or {}).get(identity)


async def test_client_of_2025_starts_follows_and_lists_a_task(adapter, log):
    async with peer(adapter(log, {confirm: {"mode": "required"}}).server) as client:
        assert "tools" in client.hello["capabilities"]["tasks"]["requests"]
        [tool] = (await client.request("tools/list"))["tools"]
        assert tool["execution"] == {"taskSupport": "required"}
        assert (await error_of(client.request("tools/call", name="confirm"))).code == -32601
        task = await client.start("confirm")
        waiting = await client.begin("tasks/result", taskId=task)
        await client.respond(await client.next("elicitation/create"), accept(value=True))
        assert (await client.reply_to(waiting))["content"][0]["text"] == "True"
        [listed] = (await client.request("tasks/list"))["tasks"]
    assert (listed["taskId"], listed["status"]) == (task, "completed")


@every_client
async def test_refusal_failure_and_crash_each_end_their_own_way(adapter, log, kind):
    async def refuses():
        return adapter.refuse("Out of flour.")

    async def fails():
        raise TaskFailed("The oven broke.", code=4711)

    async def crashes():
        raise ValueError("s3cret")

    served = adapter(log, {refuses: {"retries": 1}, fails: {"retries": 1}, crashes: {}})
    async with connect(served.server, kind) as client:
        refused = await client.call_tool("refuses")
        failed = await error_of(client.call_tool("fails"))
        try:
            crashed = await client.call_tool("crashes")
            assert crashed.is_error
        except Exception as error:
            crashed = error
        ends = {
            task.name: (task.status, await attempts(served.board, task))
            for task in await served.board.list()
        }
    assert refused.is_error
    assert "Out of flour." in text(refused)
    assert (failed.code, failed.message) == (4711, "The oven broke.")
    assert "s3cret" not in repr(crashed)
    assert ends == {"refuses": ("completed", 1), "fails": ("failed", 1), "crashes": ("failed", 1)}


async def test_each_attempt_gets_the_arguments_as_sent(adapter, log):
    async def upload(batch: dict, files: list[str]):
        seen = json.dumps([batch, files])
        batch["files"].clear()
        files.clear()
        if current_task().attempt == 1:
            raise ConnectionError
        return seen

    arguments = {"batch": {"files": ["a"]}, "files": ["b"]}
    async with connect(adapter(log, {upload: {"retries": 1}}).server) as client:
        assert json.loads(text(await client.call_tool("upload", arguments))) == [
            *arguments.values()
        ]


async def test_progress_is_the_status_message(adapter, log):
    async def work():
        await adapter.progress(3, 10)
        await anyio.sleep_forever()

    async with connect(adapter(log, {work: {}}).server) as client:
        tasks = client.extension(TasksClient)
        async for task in tasks.watch((await tasks.start("work")).id):
            if task.message == "3/10":
                await tasks.cancel(task.id)
    assert task.status == "cancelled"


# Questions


@every_client
async def test_questions_of_the_task_and_of_the_servers_context_are_asked_in_turn(
    adapter, log, kind
):
    async def order():
        return f"{await current_task().ask('Bread?', str)} with {await adapter.elicit('Topping?')}"

    seen = []
    answers = saying({"value": "rye"}, {"value": "seeds"}, seen=seen)
    async with connect(adapter(log, {order: {}}).server, kind, elicitation_callback=answers) as c:
        assert text(await c.call_tool("order")) == "rye with seeds"
    assert [each.message for each in seen] == ["Bread?", "Topping?"]


@every_client
async def test_tool_that_returns_its_questions_is_called_again_with_the_answers(adapter, log, kind):
    async def greet():
        responses, state = adapter.inputs()
        if responses:
            return state + responses["who"].content["value"]
        form = types.ElicitRequestFormParams(
            message="Who?", requested_schema=Text.model_json_schema()
        )
        asked = {"who": types.ElicitRequest(params=form)}
        return types.InputRequiredResult(input_requests=asked, request_state="hello ")

    served = adapter(log, {greet: {}})
    async with connect(served.server, kind, elicitation_callback=saying({"value": "Ada"})) as c:
        assert text(await c.call_tool("greet")) == "hello Ada"
        assert await attempts(served.board, await only_task(served.board)) == 2


async def test_answer_of_a_waiting_call_counts_after_an_hour_and_a_restart(
    adapter, log, monkeypatch
):
    options = {"kind": "waits-2026", "elicitation_callback": never_answers}
    async with connect(adapter(log, {confirm: RESUME}).server, **options) as client:
        asked = await client.session.call_tool("confirm", allow_input_required=True)
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 3600)
    again = {"requestState": asked.request_state, "inputResponses": {"q1": accept(value=True)}}
    served = adapter(log, {confirm: RESUME})
    async with connect(served.server, **options) as client:
        forged = again | {"requestState": asked.request_state[:-4] + "xxxx"}
        assert (await error_of(send(client, "tools/call", name="confirm", **forged))).code == -32602
        result = await send(client, "tools/call", name="confirm", **again)
        assert (await only_task(served.board)).status == "completed"
    assert result["content"][0]["text"] == "True"


# Cancels


@pytest.fixture
def baking(adapter, log):
    async def bake():
        try:
            served.began.set()
            await anyio.sleep_forever()
        finally:
            served.stopped.set()

    served = adapter(log, {bake: {}})
    served.began, served.stopped = anyio.Event(), anyio.Event()
    return served


@every_client
async def test_giving_up_a_call_cancels_its_task(baking, kind):
    async with connect(baking.server, kind) as client:
        async with anyio.create_task_group() as group:
            group.start_soon(client.call_tool, "bake")
            await baking.began.wait()
            await anyio.wait_all_tasks_blocked()
            group.cancel_scope.cancel()
        await baking.stopped.wait()
        assert (await until(baking.board, "cancelled")).status == "cancelled"


async def test_cancel_of_2025_has_ended_the_task_when_it_replies(baking):
    async with peer(baking.server) as client:
        task = await client.start("bake")
        await baking.began.wait()
        assert (await client.request("tasks/cancel", taskId=task))["status"] == "cancelled"
        await baking.stopped.wait()


async def test_call_that_a_shutdown_cuts_off_is_told_that_its_task_goes_on(adapter, log):
    async def work():
        await anyio.sleep_forever()

    served = adapter(Board(log, shutdown_grace=0), {work: RESUME})

    async def shut_down():
        await until(served.board, "working")
        await anyio.wait_all_tasks_blocked()
        parts_of(served.board).begin_shutdown()

    async with connect(served.server, "waits-2026") as client, anyio.create_task_group() as group:
        group.start_soon(shut_down)
        error = await error_of(client.call_tool("work"))
    async with Board(log, run=False) as board:
        task = await only_task(board)
    assert (task.status, task.cancel_requested) == ("working", False)
    assert task.id in error.message
    assert "goes on" in error.message


# Owners


async def test_users_of_one_oauth_client_cannot_reach_each_others_tasks(adapter, log):
    served = adapter(log, {confirm: {}}, verify=token_of)

    def as_user(name):
        return connect(url, auth=BearerAuth(name), elicitation_callback=never_answers)

    async def replies(client, task):
        answers = {"q1": accept(value=True)}
        methods = ("tasks/get", "tasks/update", "tasks/cancel")
        return [
            await error_of(send(client, m, taskId=task, inputResponses=answers)) for m in methods
        ]

    async with over_http(served) as url, as_user("ada") as ada, as_user("bob") as bob:
        await ada.extension(TasksClient).start("confirm")
        task = await until(served.board, "input_required")
        assert await replies(bob, task.id) == await replies(bob, "unknown")
        assert (await ada.extension(TasksClient).get(task.id)).status == "input_required"
    assert task.owner == '[null,"app","ada"]'
