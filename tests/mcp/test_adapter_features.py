"""Start keys, unwinding, output, queues and quick replies, on each kind of server."""

import json

import anyio
import pytest
from mcp.client.oauth import BearerAuth

from callboard import Board, Limits, Queue, TaskCancelled, current_task
from callboard.mcp import NotATask, TasksClient
from tests.builders import accept
from tests.mcp.adapters import ADAPTERS, text, token_of, until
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


@pytest.fixture
def anyio_backend():
    return "asyncio"  # FastMCP's and uvicorn's


@pytest.fixture(params=ADAPTERS.values(), ids=list(ADAPTERS))
def adapter(request):
    return request.param


# Start keys


async def test_second_start_with_a_clients_key_joins_its_owners_first_task(adapter, log):
    runs = []

    async def deploy(service: str):
        runs.append(service)
        return service

    served = adapter(log, {deploy: {}}, token_of)
    async with over_http(served) as url:

        async def start(user, key, service="api"):
            async with connect(url, auth=BearerAuth(user)) as client:
                tasks = client.extension(TasksClient)
                task = await tasks.start("deploy", {"service": service}, key=key)
                assert text(await tasks.wait(task.id)) == service
                return task.id

        first = await start("ada", "one")
        assert await start("ada", "one") == first
        assert len({first, await start("ada", "two"), await start("bob", "one")}) == 3
        async with connect(url, auth=BearerAuth("ada")) as client:
            with pytest.raises(Exception, match="other arguments"):
                await client.extension(TasksClient).start("deploy", {"service": "db"}, key="one")
            refused = await error_of(client.extension(TasksClient).start("deploy", key=7))
            assert "must be a string" in refused.message
    assert runs == ["api"] * 3


async def test_clients_key_does_not_replace_the_tools_own(adapter, log):
    async def deploy(service: str):
        return service

    served = adapter(log, {deploy: {"start_key": lambda given: given["service"]}})
    async with connect(served.server) as client:
        start = client.extension(TasksClient).start
        assert len({(await start("deploy", {"service": "a"}, key=key)).id for key in "xy"}) == 1


@every_client
async def test_call_that_is_given_up_and_made_again_joins_its_first_task(adapter, log, kind):
    began, go, runs = anyio.Event(), anyio.Event(), []

    async def deploy(service: str):
        runs.append(service)
        began.set()
        await go.wait()
        return f"{service} is live"

    served = adapter(log, {deploy: {"start_key": lambda arguments: arguments["service"]}})
    async with connect(served.server, kind) as client:
        async with anyio.create_task_group() as group:
            group.start_soon(client.call_tool, "deploy", {"service": "api"})
            await began.wait()
            await anyio.wait_all_tasks_blocked()
            group.cancel_scope.cancel()
        await client.list_tools()  # after any cancel that the client has sent
        go.set()
        assert text(await client.call_tool("deploy", {"service": "api"})) == "api is live"
        assert not (await only_task(served.board)).cancel_requested
        await client.call_tool("deploy", {"service": "web"})
    assert runs == ["api", "web"]


async def test_start_key_does_not_join_a_task_that_was_cancelled(adapter, log):
    async def deploy():
        await anyio.sleep_forever()

    served = adapter(Board(log, shutdown_grace=0), {deploy: {"start_key": lambda _: "one"}})
    async with connect(served.server) as client:
        tasks = client.extension(TasksClient)
        first = await tasks.start("deploy")
        await tasks.cancel(first.id)
        assert (await tasks.start("deploy")).id != first.id


# Unwinding


@pytest.fixture
def shop(adapter, log):
    async def refund():
        await served.may_refund.wait()
        served.story.append("refunded")

    async def order():
        task = current_task()
        await task.step("charge", served.story.append, "charged")
        try:
            return await adapter.elicit("Where to?")
        except TaskCancelled:
            await task.step("refund", refund)
            raise

    served = adapter(Board(log, shutdown_grace=0), {order: {"on_cancel": "unwind"}})
    served.story, served.may_refund = [], anyio.Event()
    return served


async def test_cancel_unwinds_a_tool_also_across_a_restart(shop):
    async with connect(shop.server, elicitation_callback=never_answers) as client:
        await client.extension(TasksClient).start("order")
        task = await until(shop.board, "input_required")
        await client.extension(TasksClient).cancel(task.id)
    shop.may_refund.set()
    async with connect(shop.server):
        assert (await shop.board.wait(task.id)).status == "cancelled"
    assert shop.story == ["charged", "refunded"]


async def test_cancel_of_2025_replies_cancelled_and_the_tool_still_gets_its_refund(shop):
    async with peer(shop.server) as client:
        task = await client.start("order")
        await until(shop.board, "input_required")
        assert (await client.request("tasks/cancel", taskId=task))["status"] == "cancelled"
        assert (await client.request("tasks/get", taskId=task))["status"] == "cancelled"
        assert (await error_of(client.request("tasks/cancel", taskId=task))).code == -32602
        assert shop.story == ["charged"]
        shop.may_refund.set()
        error = await error_of(client.request("tasks/result", taskId=task))
        assert (await shop.board.wait(task)).status == "cancelled"
    assert (error.data, shop.story) == ({"reason": "cancelled"}, ["charged", "refunded"])


# Resuming


async def test_steps_failure_that_a_tool_caught_is_the_same_after_a_restart(adapter, log):
    paid = []

    async def by_card():
        if paid:
            paid.append("card")
        raise ConnectionError("declined")

    async def order():
        try:
            await current_task().step("card", by_card)
        except ConnectionError:
            await current_task().step("invoice", paid.append, "invoice")
        return await adapter.elicit("Where to?")

    served = adapter(log, {order: {"resume": True}})
    async with connect(served.server, elicitation_callback=never_answers) as client:
        await client.extension(TasksClient).start("order")
        task = await until(served.board, "input_required")
    async with connect(served.server, elicitation_callback=saying({"value": "Oslo"})) as client:
        assert text(await client.extension(TasksClient).wait(task.id)) == "Oslo"
    assert paid == ["invoice"]


async def test_branches_that_elicit_get_their_own_answers_after_a_restart(adapter, log):
    asked_first = anyio.Event()

    async def order():
        answers = {}

        async def branch(name, wait):
            await current_task().step(name, wait)
            answers[name] = await adapter.elicit(f"Which {name}?")

        async def slowly():
            await asked_first.wait()

        async def at_once(): ...

        async with anyio.create_task_group() as group:
            group.start_soon(branch, "bread", slowly)
            group.start_soon(branch, "topping", at_once)
        return f"{answers['bread']} with {answers['topping']}"

    served = adapter(log, {order: {"resume": True}})
    async with connect(served.server, elicitation_callback=never_answers) as client:
        tasks = client.extension(TasksClient)
        async for task in tasks.watch((await tasks.start("order")).id):
            if task.questions:
                asked_first.set()
            if len(task.questions) == 2:
                break
    async with connect(served.server) as client:
        tasks = client.extension(TasksClient)
        await tasks.answer(task.id, {"q1": accept(value="seeds"), "q2": accept(value="rye")})
        assert text(await tasks.wait(task.id)) == "rye with seeds"


# Output


@pytest.fixture
def writer(adapter, log):
    async def write():
        await current_task().emit("one")
        await served.go.wait()
        await current_task().emit({"two": "é"})
        return "done"

    served = adapter(Board(log, shutdown_grace=0), {write: {}}, verify=token_of)
    served.go = anyio.Event()
    return served


async def read_output(client, uri):
    page = json.loads((await client.read_resource(uri)).contents[0].text)
    return [(chunk["position"], chunk["value"]) for chunk in page["chunks"]], page["next"]


@every_client
async def test_any_client_reads_a_tasks_output_from_where_it_left_off(writer, kind):
    async with connect(writer.server) as starter, connect(writer.server, kind) as client:
        tasks = starter.extension(TasksClient)
        async for task in tasks.watch((await tasks.start("write")).id):
            if uri := (task.meta or {}).get("callboard/output"):
                break
        chunks, later = await read_output(client, uri)
        assert chunks == [(1, "one")]
        writer.go.set()
        await writer.board.wait(task.id)
        assert await read_output(client, later) == ([(2, {"two": "é"})], None)
        assert (await error_of(client.read_resource(f"{uri}?after=-1"))).code == -32602


async def test_long_output_is_read_in_pages(adapter, log):
    long = "x" * 2**20

    async def write():
        for value in long, "more":
            await current_task().emit(value)
        return "done"

    async with connect((served := adapter(log, {write: {}})).server) as client:
        await client.call_tool("write")
        uri = f"callboard://tasks/{(await only_task(served.board)).id}/output"
        assert await read_output(client, uri) == ([(1, long)], f"{uri}?after=1")


async def test_output_whose_last_chunk_was_replaced_has_a_last_page(adapter, log):
    runs = []

    async def draft():
        runs.append(True)
        if len(runs) == 1:
            await current_task().emit("a first try")
            raise ConnectionError

    async def write():
        await current_task().step("draft", draft, retries=1, backoff=0)
        return "done"

    async with connect((served := adapter(log, {write: {}})).server) as client:
        await client.call_tool("write")
        uri = f"callboard://tasks/{(await only_task(served.board)).id}/output"
        assert await read_output(client, uri) == ([], None)


async def test_output_is_for_the_tasks_owner_alone(writer):
    writer.go.set()
    async with (
        over_http(writer) as url,
        connect(url, auth=BearerAuth("ada")) as ada,
        connect(url, auth=BearerAuth("bob")) as bob,
    ):
        await ada.call_tool("write")
        uri = f"callboard://tasks/{(await only_task(writer.board)).id}/output"
        assert len((await read_output(ada, uri))[0]) == 2
        unknown = await error_of(bob.read_resource("callboard://tasks/unknown/output"))
        assert await error_of(bob.read_resource(uri)) == unknown


async def test_listening_client_hears_of_new_output(writer):
    heard, hear = anyio.create_memory_object_stream(10)
    async with (
        connect(writer.server, message_handler=heard.send) as client,
        anyio.create_task_group() as group,
    ):
        uri = f"callboard://tasks/{(await client.extension(TasksClient).start('write')).id}/output"
        wanted = {"resourceSubscriptions": [uri]}
        group.start_soon(lambda: send(client, "subscriptions/listen", notifications=wanted))
        assert (await hear.receive()).params.notifications.resource_subscriptions == [uri]
        assert (await hear.receive()).params.uri == uri
        writer.go.set()
        assert (await hear.receive()).params.uri == uri
        assert len((await read_output(client, uri))[0]) == 2
        group.cancel_scope.cancel()


async def test_subscribed_client_of_2025_hears_of_new_output(writer):
    async with peer(writer.server) as client:
        assert "resources" in client.hello["capabilities"]
        uri = f"callboard://tasks/{await client.start('write')}/output"
        await client.request("resources/subscribe", uri=uri)
        assert (await client.next("notifications/resources/updated"))["params"] == {"uri": uri}
        writer.go.set()
        await client.next("notifications/resources/updated")
        assert "two" in (await client.request("resources/read", uri=uri))["contents"][0]["text"]


# Queues


@every_client
async def test_tool_with_a_queue_runs_where_there_is_a_worker(adapter, log, kind):
    async def render():
        return f"{await adapter.elicit('Which page?')} rendered"

    tools = {render: {"queue": Queue("renders", concurrency=1)}}
    front, worker = adapter(Board(log, run=False), tools), adapter(log, tools)
    async with (
        connect(worker.server),
        connect(front.server, kind, elicitation_callback=saying({"value": "index"})) as client,
    ):
        assert text(await client.call_tool("render")) == "index rendered"


async def test_queue_lets_one_tool_run_at_a_time_and_says_so_of_the_next(adapter, log):
    async def render():
        return await adapter.elicit("Which page?")

    served = adapter(log, {render: {"queue": Queue("renders", concurrency=1)}})
    async with connect(served.server, elicitation_callback=saying(*[{"value": "a"}] * 2)) as client:
        tasks = client.extension(TasksClient)
        first, second = await tasks.start("render"), await tasks.start("render")
        await served.board.wait(first.id, until="input_required")
        assert "queue 'renders'" in (await tasks.get(second.id)).message
        assert [text(await tasks.wait(task.id)) for task in (first, second)] == ["a", "a"]


# Quick replies


async def test_task_that_ends_soon_is_answered_by_its_call_and_logged(adapter, log):
    async def quick():
        return adapter.with_meta("at once", {"shop/took": 0})

    served = adapter(log, {quick: {"inline_within": 60}})
    async with connect(served.server) as client, peer(served.server) as older:
        with pytest.raises(NotATask) as replied:
            await client.extension(TasksClient).start("quick")
        assert (await only_task(served.board)).status == "completed"
        assert await older.start("quick")
    assert (text(replied.value.result), replied.value.result.meta["shop/took"]) == ("at once", 0)


async def test_task_that_takes_longer_or_asks_is_returned_as_a_task(adapter, log):
    async def slow():
        await anyio.sleep_forever()

    async def asks():
        return await adapter.elicit("Why?")

    tools = {slow: {"inline_within": 0.01}, asks: {"inline_within": 600}}
    served = adapter(Board(log, shutdown_grace=0), tools)
    async with connect(served.server, elicitation_callback=saying({"value": "so"})) as client:
        assert (await client.extension(TasksClient).start("slow")).status == "working"
        assert text(await client.call_tool("asks")) == "so"


async def test_watch_learns_of_a_question_and_an_end_without_waiting_for_a_poll(adapter, log):
    go = anyio.Event()

    async def asks():
        await go.wait()
        return await adapter.elicit("Why?")

    served, seen = adapter(log, {asks: {"poll_interval": 600}}), []
    async with connect(served.server, elicitation_callback=never_answers) as client:
        tasks = client.extension(TasksClient)
        async for task in tasks.watch((await tasks.start("asks")).id):
            seen.append(task.status)
            go.set()
            await tasks.answer(task.id, dict.fromkeys(task.questions, accept(value="so")))
    assert (seen.count("input_required"), seen[-1]) == (1, "completed")


# Sizes


async def test_value_that_fits_the_limit_is_returned_though_mcp_has_it_twice(adapter, log):
    async def export(size: int) -> str:
        return "x" * size

    served = adapter(Board(log, limits=Limits(value_size=4000)), {export: {}})
    async with connect(served.server) as client:
        assert len(text(await client.call_tool("export", {"size": 3000}))) == 3000
        assert len((await only_task(served.board)).result["content"][0]["text"]) == 3000
        error = await error_of(client.call_tool("export", {"size": 4000}))
    assert "Limits.value_size" in error.message
