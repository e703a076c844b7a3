"""The Tasks extension on the wire, and the client that follows it."""

import math

import anyio
import pytest
from mcp import Client, Method, types
from mcp.client._memory import InMemoryTransport
from mcp.client.extension import ClientExtension
from mcp.server import OutgoingMiddleware
from mcp.server.mcpserver import Context

from callboard import Board, Limits, TaskConfig, TaskContext
from callboard._api.board import parts_of
from callboard.mcp import NotATask, TasksClient, TaskServer
from tests.builders import accept
from tests.mcp.clients import Params, connect, error_of, never_answers, only_task, saying, send
from tests.mcp.peer_2025 import Peer

YES_NO = {
    "method": "elicitation/create",
    "params": {
        "message": "?",
        "requestedSchema": {"type": "object", "properties": {"ok": {"type": "boolean"}}},
    },
}


async def two(task: TaskContext) -> list[bool]:
    answers = await task.require_input({"a": YES_NO, "b": YES_NO})
    return [answers[key]["content"]["ok"] for key in "ab"]


@pytest.fixture
def server(server):
    server.add_tool(two, task=TaskConfig(timeout=100, ttl=50, poll_interval=0.01))
    return server


async def parked(client, server):
    task = await client.extension(TasksClient).start("two")
    await server.board.wait(task.id, until="input_required")
    return task.id


class Listener(ClientExtension):
    """Declares the extension, and collects what is pushed."""

    identifier = TasksClient.identifier

    def __init__(self):
        self._send, self.pushed = anyio.create_memory_object_stream(math.inf)

    def notifications(self):
        async def handler(params):
            self._send.send_nowait(params.model_dump(by_alias=True))

        return [Method("notifications/tasks", Params).client_binding(handler)]


async def test_partial_answers_and_the_fields_of_each_view(server):
    async with connect(server, elicitation_callback=never_answers) as client:
        task = await parked(client, server)
        ack = await send(
            client, "tasks/update", taskId=task, inputResponses={"b": accept(ok=False), "z": 1}
        )
        assert ack.keys() == {"resultType", "_meta"}
        live = await send(client, "tasks/get", taskId=task)
        await client.extension(TasksClient).answer(task, {"a": accept(ok=True)})
        ended = await server.board.wait(task)
        done = await send(client, "tasks/get", taskId=task)
    assert (live["status"], live["inputRequests"]) == ("input_required", {"a": YES_NO})
    assert (live["ttlMs"], live["pollIntervalMs"]) == (150_000, 10)
    assert done["result"]["structuredContent"] == {"result": [True, False]}
    assert done["result"]["resultType"] == done["resultType"] == "complete"
    age = (ended.updated_at - ended.created_at).total_seconds()
    assert done["ttlMs"] == pytest.approx(50_000 + age * 1000, abs=1)
    assert None not in [*live.values(), *done.values()]


async def test_ttl_is_null_with_no_timeout(server):
    server.add_tool(two, "forever", task=TaskConfig(timeout=None))
    async with connect(server, elicitation_callback=never_answers) as client:
        task = await client.extension(TasksClient).start("forever")
        assert (await send(client, "tasks/get", taskId=task.id))["ttlMs"] is None


async def test_bad_input_is_refused_and_changes_nothing(server):
    async with connect(server, elicitation_callback=never_answers) as client:
        task = await parked(client, server)
        before = await server.board.history(task)
        for method in ("tasks/get", "tasks/update", "tasks/cancel"):
            error = await error_of(send(client, method, taskId="nope", inputResponses={}))
            assert (error.code, "no such task" in error.message) == (-32602, True)
        responses = {"a": accept(ok=True), "b": accept(ok="maybe")}
        error = await error_of(send(client, "tasks/update", taskId=task, inputResponses=responses))
        assert (error.code, "'b' does not fit" in error.message) == (-32602, True)
        assert (await error_of(send(client, "tasks/update", taskId=task))).code == -32602
        for method in ("tasks/list", "tasks/result"):
            assert (await error_of(send(client, method, taskId=task))).code == -32601
        assert await server.board.history(task) == before


async def test_methods_need_the_capability(server):
    async with connect(server, "waits-2026") as client:
        for method in ("tasks/get", "tasks/update", "tasks/cancel"):
            assert (await error_of(send(client, method, taskId="any"))).code == -32021
        listen = send(client, "subscriptions/listen", notifications={"taskIds": ["any"]})
        assert (await error_of(listen)).code == -32021


async def test_capability_counts_only_on_the_request_that_declares_it(server):
    server.add_tool(lambda: "now", "quick", task=True)
    async with InMemoryTransport(server) as (read, write), anyio.create_task_group() as group:
        client, kinds = Peer(write), []
        group.start_soon(client._read, read)
        for declared in {"extensions": {TasksClient.identifier: {}}}, {}:
            meta = {
                types.PROTOCOL_VERSION_META_KEY: "2026-07-28",
                types.CLIENT_CAPABILITIES_META_KEY: declared,
            }
            reply = await client.request("tools/call", name="quick", task={}, _meta=meta)
            kinds.append(reply["resultType"])
        group.cancel_scope.cancel()
    assert kinds == ["task", "complete"]


async def test_prompts_and_resources_are_inline(server):
    server.prompt("review", task=TaskConfig(mode="required"))(lambda: "Review this")
    server.resource("data://all", name="all", task=True)(lambda: "everything")
    async with connect(server) as client:
        prompt = await send(client, "prompts/get", name="review", task={})
        resource = await send(client, "resources/read", uri="data://all", task={})
        assert await server.board.list() == []
    assert prompt["messages"][0]["content"]["text"] == "Review this"
    assert resource["contents"][0]["text"] == "everything"


async def test_cancel_is_acknowledged_also_when_the_task_has_ended(server):
    async with connect(server, elicitation_callback=never_answers) as client:
        tasks, task = client.extension(TasksClient), await parked(client, server)
        await tasks.cancel(task)
        assert (await error_of(tasks.wait(task))).data == {"reason": "cancelled"}
        await tasks.cancel(task)
        assert [each.status async for each in tasks.watch(task)] == ["cancelled"]


async def test_tasks_of_the_board_itself_are_hidden_from_clients(server):
    server.board.task(name="internal")(two)
    async with connect(server) as client:
        task = await server.board.start("internal")
        assert (await error_of(send(client, "tasks/get", taskId=task.id))).code == -32602


async def test_listen_starts_with_the_current_state_and_shares_the_sdks_stream(server):
    @server.tool()
    async def change_tools(ctx: Context) -> None:
        await ctx.notify_tools_changed()

    listener, (heard, hear) = Listener(), anyio.create_memory_object_stream(math.inf)
    async with (
        connect(server, elicitation_callback=never_answers) as starter,
        Client(server, extensions=[listener], message_handler=heard.send) as client,
        anyio.create_task_group() as group,
    ):
        task = await parked(starter, server)
        wanted = {"taskIds": [task, "unknown"], "toolsListChanged": True}
        group.start_soon(lambda: send(client, "subscriptions/listen", notifications=wanted))
        agreed = (await hear.receive()).params.notifications
        assert (agreed.taskIds, agreed.tools_list_changed) == ([task], True)
        assert (await listener.pushed.receive())["inputRequests"].keys() == {"a", "b"}

        await client.call_tool("change_tools")
        assert isinstance(await hear.receive(), types.ToolListChangedNotification)
        await server.board.answer(task, {"a": accept(ok=True), "b": accept(ok=True)})
        while (last := await listener.pushed.receive())["status"] == "working":
            pass
        assert last["result"] == (await send(client, "tasks/get", taskId=task))["result"]
        group.cancel_scope.cancel()


async def test_stalled_listener_skips_to_the_newest_state_and_delays_nobody(log):
    stalled, unstall, pushed = anyio.Event(), anyio.Event(), []
    server = TaskServer("test", board=log, log_level=None)

    async def stall(message, call_next):
        if message.method == "notifications/tasks":
            pushed.append(message.params["status"])
            stalled.set()
            await unstall.wait()
        return await call_next(message)

    server.middleware.insert(0, OutgoingMiddleware(stall))

    @server.tool(task=True)
    async def chatty(task: TaskContext) -> None:
        await stalled.wait()
        for n in range(15):
            await task.working(str(n))

    async with connect(server) as client, anyio.create_task_group() as group:
        tasks = client.extension(TasksClient)
        task = await tasks.start("chatty")
        group.start_soon(tasks.wait, task.id)
        await server.board.wait(task.id)
        unstall.set()
    assert pushed[0] == "working"
    assert "working" not in pushed[1:]


async def test_listen_past_the_limit_is_refused(log):
    server = TaskServer("test", board=Board(log, limits=Limits(subscriptions=1)), log_level=None)
    async with connect(server) as client:
        listen = send(client, "subscriptions/listen", notifications={"taskIds": ["a", "b"]})
        assert "Limits.subscriptions" in (await error_of(listen)).message


@pytest.mark.parametrize("push", [True, False])
async def test_client_uses_push_where_offered_and_polls_elsewhere(log, push):
    methods = []

    async def record(ctx, call_next):
        methods.append(ctx.method)
        return await call_next(ctx)

    server = TaskServer(
        "test",
        board=log,
        middleware=[record],
        subscriptions=None if push else False,
        log_level=None,
    )
    server.add_tool(two, task=TaskConfig(poll_interval=1000 if push else 0.001))
    seen = []
    async with connect(
        server, elicitation_callback=saying({"ok": True}, {"ok": True}, seen=seen)
    ) as client:
        assert (await client.call_tool("two")).structured_content == {"result": [True, True]}
    assert len(seen) == 2  # however many times it saw them
    assert push or "tasks/get" in methods


async def test_callback_that_refuses_cancels_the_task(server):
    async def refuse(context, params):
        return types.ErrorData(code=-1, message="no forms today")

    async with connect(server, elicitation_callback=refuse) as client:
        assert (await error_of(client.call_tool("two"))).message == "no forms today"
        assert (await server.board.wait((await only_task(server.board)).id)).status == "cancelled"


async def test_start_says_so_when_the_server_starts_no_task(server):
    server.add_tool(lambda: "now", "plain")
    async with connect(server) as client:
        with pytest.raises(NotATask, match="It replied: now") as caught:
            await client.extension(TasksClient).start("plain")
    assert caught.value.result.content[0].text == "now"


async def test_answer_that_the_server_refuses_cancels_the_task_of_a_call(server):
    callback = saying({"ok": "perhaps"}, {"ok": "perhaps"})
    async with connect(server, elicitation_callback=callback) as client:
        assert "does not fit" in (await error_of(client.call_tool("two"))).message
        assert (await only_task(server.board)).cancel_requested


async def test_starting_a_task_does_not_change_the_calls_of_another_client(server, tmp_path):
    backend = TaskServer("backend", board=tmp_path / "backend.db", log_level=None)
    backend.add_tool(lambda: "from behind", "job", task=True)

    @server.tool(task=True)
    async def proxy() -> str:
        async with connect(backend) as client:
            return (await client.call_tool("job")).content[0].text

    async with connect(server) as client:
        tasks = client.extension(TasksClient)
        result = await tasks.wait((await tasks.start("proxy")).id)
    assert result.content[0].text == "from behind"


async def test_push_is_what_tasks_get_returns_and_tells_of_a_task_that_ends_in_a_shutdown(server):
    go, listener = anyio.Event(), Listener()

    async def slowly(message, call_next):
        if message.params.get("status") == "completed":
            await parts_of(server.board).shutdown.drained.wait()
            await anyio.wait_all_tasks_blocked()
        return await call_next(message)

    @server.tool(task=TaskConfig(timeout=None, poll_interval=1))
    async def job() -> None:
        await go.wait()

    server.middleware.insert(0, OutgoingMiddleware(slowly))
    async with (
        connect(server) as starter,
        Client(server, extensions=[listener]) as client,
        anyio.create_task_group() as group,
    ):
        task = (await starter.extension(TasksClient).start("job")).id
        wanted = {"taskIds": [task]}
        group.start_soon(lambda: send(client, "subscriptions/listen", notifications=wanted))
        pushed, got = await listener.pushed.receive(), await send(client, "tasks/get", taskId=task)
        parts_of(server.board).begin_shutdown()
        go.set()
    assert pushed | {"_meta": 0, "resultType": 0} == got | {"_meta": 0, "resultType": 0}
    assert listener.pushed.receive_nowait()["status"] == "completed"


@pytest.mark.filterwarnings("ignore::mcp.MCPDeprecationWarning")
async def test_task_sends_no_log_messages_and_no_progress(server):
    go, sent = anyio.Event(), []

    async def record(message, call_next):
        sent.append(message.method)
        return await call_next(message)

    @server.tool(task=True)
    async def talks(ctx: Context) -> None:
        await go.wait()
        await ctx.info("hello")
        await ctx.report_progress(1)

    server.middleware.insert(0, OutgoingMiddleware(record))
    async with connect(server, log_level="debug") as client:
        task = await client.extension(TasksClient).start("talks")
        go.set()
        assert (await server.board.wait(task.id)).status == "completed"
    assert sent == []


async def test_request_state_that_the_server_did_not_seal_answers_nothing(server):
    async with connect(server, elicitation_callback=never_answers) as client:
        task = await parked(client, server)
        retry = {"requestState": f"callboard:task:{task}", "inputResponses": {"a": accept(ok=True)}}
        assert (await error_of(send(client, "tools/call", name="two", **retry))).code == -32602
        assert (await server.board.get(task)).questions.keys() == {"a", "b"}


async def test_waiting_call_brings_its_answers_to_another_worker(server, log):
    other = TaskServer("test", board=log, log_level=None)
    other.add_tool(two, task=True)
    options = {"kind": "waits-2026", "elicitation_callback": never_answers}
    async with connect(server, **options) as first, connect(other, **options) as second:
        asked = await first.session.call_tool("two", allow_input_required=True)
        answers = {key: accept(ok=key == "a") for key in asked.input_requests}
        retry = {"requestState": asked.request_state, "inputResponses": answers}
        result = await send(second, "tools/call", name="two", **retry)
    assert result["structuredContent"] == {"result": [True, False]}
