"""The tasks of MCP 2025-11-25, on the wire."""

import contextlib

import anyio
import pytest
from mcp.server import OutgoingMiddleware
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ResourceNotFoundError, ToolError
from pydantic import RootModel

from callboard import Board, Limits, TaskConfig, TaskContext
from callboard.mcp import TasksClient, TaskServer
from tests.builders import accept
from tests.mcp.clients import connect, error_of, never_answers
from tests.mcp.peer_2025 import RELATED, peer

DAY_MS = 86_400_000


async def confirm(task: TaskContext) -> RootModel[list[bool]]:
    return RootModel[list[bool]]([await task.ask("Sure?", bool)])


@pytest.fixture
def server(server):
    server.add_tool(confirm, task=TaskConfig(timeout=100, ttl=60))
    return server


async def test_capability_and_task_support_are_declared(server):
    server.add_tool(lambda: 1, "plain")
    server.add_tool(lambda: 1, "must", task=TaskConfig(mode="required"))
    async with peer(server) as client:
        tools = (await client.request("tools/list"))["tools"]
        assert (await error_of(client.start("plain"))).code == -32601
        assert (await error_of(client.request("tools/call", name="must"))).code == -32601
    declared = client.hello["capabilities"]["tasks"]
    assert declared.keys() == {"list", "cancel", "requests"}
    assert declared["requests"]["tools"] == {"call": {}}
    assert {tool["name"]: tool.get("execution") for tool in tools} == {
        "confirm": {"taskSupport": "optional"},
        "plain": None,
        "must": {"taskSupport": "required"},
    }


async def test_result_blocks_and_brings_the_question(server):
    async with peer(server) as client:
        task = await client.start("confirm")
        related = {RELATED: {"taskId": task}}
        told = await client.next("notifications/tasks/status")
        assert told["params"]["status"] == "input_required"
        assert (await client.request("tasks/get", taskId=task))["ttl"] == 160_000

        waiting = await client.begin("tasks/result", taskId=task)
        question = await client.next("elicitation/create")
        assert question["params"]["_meta"] == related
        await client.respond(question, accept(value=True) | {"_meta": related})
        result = await client.reply_to(waiting)
        assert await client.request("tasks/result", taskId=task) == result
    assert result["structuredContent"] == {"result": [True]}
    assert result["_meta"] == related
    assert "resultType" not in result


async def test_question_is_sent_again_after_a_reconnect(server):
    async with server.board:
        async with peer(server) as client:
            task = await client.start("confirm")
            await client.begin("tasks/result", taskId=task)
            first = await client.next("elicitation/create")
        async with peer(server) as client:
            waiting = await client.begin("tasks/result", taskId=task)
            again = await client.next("elicitation/create")
            await client.respond(again, accept(value=False))
            assert (await client.reply_to(waiting))["structuredContent"] == {"result": [False]}
    assert again["params"] == first["params"]


async def test_question_answered_elsewhere_is_taken_back(server):
    async with peer(server) as client:
        task = await client.start("confirm")
        waiting = await client.begin("tasks/result", taskId=task)
        question = await client.next("elicitation/create")
        await server.board.answer(task, {"q1": accept(value=True)})
        assert (await client.next("notifications/cancelled"))["params"]["requestId"] == question[
            "id"
        ]
        assert not (await client.reply_to(waiting))["isError"]


async def test_task_started_under_one_revision_is_read_under_the_other(server):
    async with peer(server) as old, connect(server, elicitation_callback=never_answers) as new:
        tasks = new.extension(TasksClient)
        for task in (await old.start("confirm"), (await tasks.start("confirm")).id):
            await server.board.wait(task, until="input_required")
            await tasks.answer(task, {"q1": accept(value=True)})
            assert (await tasks.wait(task)).structured_content == [True]
            result = await old.request("tasks/result", taskId=task)
            assert result["structuredContent"] == {"result": [True]}


async def test_error_result_is_a_failed_task(server):
    @server.tool(task=True)
    async def refuses(n: int) -> str:
        raise ToolError("not today")

    async with peer(server) as client:
        task = await client.start("refuses", {"n": 1})
        assert (await client.request("tasks/result", taskId=task))["isError"]
        shown = await client.request("tasks/get", taskId=task)
        assert (await error_of(client.start("refuses", {"n": "x"}))).code == -32602
    assert shown["status"] == "failed"
    assert "not today" in shown["statusMessage"]


async def test_cancel_ends_the_task_before_the_reply_and_the_handler_still_cleans_up(server):
    running, cleaned = anyio.Event(), anyio.Event()

    @server.tool(task=True)
    async def hangs() -> None:
        try:
            running.set()
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                await server.board.list()
            cleaned.set()

    async with peer(server) as client:
        task = await client.start("hangs")
        await running.wait()
        assert (await client.request("tasks/cancel", taskId=task))["status"] == "cancelled"
        await cleaned.wait()
        assert (await error_of(client.request("tasks/cancel", taskId=task))).code == -32602
        assert "cancelled" in (await error_of(client.request("tasks/result", taskId=task))).message


@pytest.mark.parametrize(
    ("asked", "kept"), [(1, 60_000), (DAY_MS, DAY_MS), (99 * DAY_MS, 30 * DAY_MS)]
)
async def test_client_may_lengthen_the_ttl_up_to_thirty_days(server, asked, kept):
    async with peer(server) as client:
        task = await client.start("confirm", ttl=asked)
        assert (await client.request("tasks/get", taskId=task))["ttl"] == 100_000 + kept


async def test_list_is_paged_and_leaves_out_the_boards_own_tasks(server, log):
    server.board.task(name="internal")(confirm)
    async with peer(server) as client:
        await server.board.start("internal")
        started = [await client.start("confirm") for _ in range(51)]
        first = await client.request("tasks/list")
        signature = first["nextCursor"].partition(".")[2]
        for cursor in ("nonsense", "", "é.é", started[0], f"{started[0]}.{signature}"):
            assert (await error_of(client.request("tasks/list", cursor=cursor))).code == -32602
        async with peer(TaskServer("another worker", board=log, log_level=None)) as other:
            second = await other.request("tasks/list", cursor=first["nextCursor"])
    assert [task["taskId"] for task in first["tasks"] + second["tasks"]] == started
    assert "nextCursor" not in second


async def test_progress_token_outlasts_the_request(server):
    @server.tool(task=True)
    async def copies(ctx: Context) -> None:
        await ctx.report_progress(1, 2)
        await anyio.sleep_forever()

    async with peer(server) as client:
        meta = {"progressToken": "p"}
        created = await client.request("tools/call", name="copies", task={}, _meta=meta)
        progress = (await client.next("notifications/progress"))["params"]
        await client.request("tasks/cancel", taskId=created["task"]["taskId"])
    assert (progress["progressToken"], progress["progress"], progress["total"]) == ("p", 1, 2)
    assert progress["_meta"] == created["_meta"]


async def test_prompts_and_resources_run_as_tasks_only_when_asked(server):
    @server.prompt(task=True)
    def review(code: str) -> str:
        return f"Review {code}"

    @server.resource("data://all", task=True)
    async def everything() -> bytes:
        return b"\xff"

    @server.resource("data://item/{n}", task=True)
    async def item(n: int) -> str:
        if n == 0:
            raise ResourceNotFoundError("no such item")
        return str(n + 1)

    requests = [
        ("prompts/get", {"name": "review", "arguments": {"code": "x"}}),
        ("resources/read", {"uri": "data://all"}),
        ("resources/read", {"uri": "data://item/1"}),
    ]
    async with peer(server) as client:
        for count, (method, params) in enumerate(requests):
            inline = await client.request(method, **params)
            assert len(await server.board.list()) == count
            task = (await client.request(method, **params, task={}))["task"]["taskId"]
            result = await client.request("tasks/result", taskId=task)
            assert result == {**inline, "_meta": {RELATED: {"taskId": task}}}
        inline = await error_of(client.request("resources/read", uri="data://item/0"))
        task = (await client.request("resources/read", uri="data://item/0", task={}))["task"]
        assert await error_of(client.request("tasks/result", taskId=task["taskId"])) == inline


@pytest.mark.filterwarnings("ignore::mcp.MCPDeprecationWarning")
async def test_log_message_names_its_task(server):
    @server.tool(task=True)
    async def talks(ctx: Context) -> None:
        await ctx.info("hello")

    async with peer(server) as client:
        task = await client.start("talks")
        said = (await client.next("notifications/message"))["params"]
    assert (said["data"], said["_meta"]) == ("hello", {RELATED: {"taskId": task}})


async def test_task_id_is_the_source_of_truth_and_views_carry_no_related_task(server):
    async with peer(server) as client:
        other = await client.start("confirm")
        created = (await client.request("tools/call", name="confirm", task={}))["task"]
        subject = {"taskId": created["taskId"], "_meta": {RELATED: {"taskId": other}}}
        views = [
            created,
            await client.request("tasks/get", **subject),
            await client.request("tasks/cancel", **subject),
            (await client.request("tasks/list"))["tasks"][1],
        ]
        views.append((await client.next("notifications/tasks/status"))["params"])
        assert not (await server.board.get(other)).cancel_requested
    assert (created["status"], views[2]["status"]) == ("working", "cancelled")
    assert {view["taskId"] for view in views[:4]} == {created["taskId"]}
    for view in views:
        assert view.keys() >= {"createdAt", "lastUpdatedAt", "ttl", "pollInterval"}
        assert "_meta" not in view


async def test_cancelled_task_stays_so_when_its_handler_returns_a_result(server):
    running, returned = anyio.Event(), anyio.Event()

    @server.tool(task=True)
    async def stubborn() -> str:
        running.set()
        with contextlib.suppress(anyio.get_cancelled_exc_class()):
            await anyio.sleep_forever()
        returned.set()
        return "done"

    async with peer(server) as client:
        task = await client.start("stubborn")
        await running.wait()
        await client.request("tasks/cancel", taskId=task)
        await returned.wait()
    async with peer(server) as client:
        assert (await client.request("tasks/get", taskId=task))["status"] == "cancelled"


@pytest.mark.parametrize("fault", ["undeclared", "closing", "misfit", "given up"])
async def test_result_that_gets_no_answer_leaves_the_question_open(server, fault):
    declared = {} if fault == "undeclared" else None
    async with peer(server) as starter, peer(server, capabilities=declared) as client:
        task = await starter.start("confirm")
        waiting = await client.begin("tasks/result", taskId=task)
        question = None if fault == "undeclared" else await client.next("elicitation/create")
        if fault == "closing":
            await client.send(id=question["id"], error={"code": -32000, "message": "closed"})
        elif fault == "misfit":
            await client.respond(question, accept(value="perhaps"))
        if fault == "given up":
            await client.send(method="notifications/cancelled", params={"requestId": waiting})
            await client.next("notifications/cancelled")
        else:
            cause = {"undeclared": "lacks", "closing": "closed", "misfit": "does not fit"}[fault]
            assert cause in (await error_of(client.reply_to(waiting))).message
        assert await server.board.answer(task, {"q1": accept(value=True)}) == ["q1"]
        assert not (await client.request("tasks/result", taskId=task))["isError"]


async def test_bad_input_is_refused_and_starts_nothing(server):
    async with peer(server) as client:
        for task in ("soon", {"ttl": "long"}, {"ttl": -1}, {"ttl": True}):
            refusal = await error_of(client.request("tools/call", name="confirm", task=task))
            assert (refusal.code, "task" in refusal.message) == (-32602, True)
        for method in ("tasks/get", "tasks/result", "tasks/cancel"):
            for params in ({}, {"taskId": 7}, {"taskId": ""}, {"taskId": "\0"}):
                assert (await error_of(client.request(method, **params))).code == -32602
        assert (await error_of(client.request("tasks/update", taskId="any"))).code == -32601
        assert await server.board.list() == []


async def test_earlier_revision_is_offered_no_tasks_and_its_task_field_is_ignored(server):
    server.add_tool(lambda: "now", "quick", task=True)
    async with peer(server, version="2025-06-18") as client:
        assert "tasks" not in client.hello["capabilities"]
        assert "execution" not in (await client.request("tools/list"))["tools"][0]
        result = await client.request("tools/call", name="quick", task={})
        assert (await error_of(client.request("tasks/get", taskId="any"))).code == -32601
    assert result["content"][0]["text"] == "now"


async def test_status_notifications_leave_room_for_calls_that_wait(log):
    server = TaskServer("test", board=Board(log, limits=Limits(subscriptions=2)), log_level=None)
    server.add_tool(confirm, task=True)
    server.add_tool(lambda: "now", "quick", task=True)
    async with peer(server) as client:
        for _ in range(3):
            await client.start("confirm")
        assert not (await client.request("tools/call", name="quick"))["isError"]


async def test_result_of_a_finished_task_is_read_also_at_the_limit_of_subscriptions(log):
    server = TaskServer("test", board=Board(log, limits=Limits(subscriptions=1)), log_level=None)
    server.add_tool(confirm, task=True)
    server.add_tool(lambda: "now", "quick", task=True)
    async with peer(server) as client:
        finished = await client.start("quick")
        await server.board.wait(finished)
        await client.begin("tools/call", name="confirm")
        await client.next("elicitation/create")
        assert not (await client.request("tasks/result", taskId=finished))["isError"]


async def test_middleware_that_raises_on_a_status_notification_harms_no_task(server, caplog):
    raised = anyio.Event()

    async def broken(message, call_next):
        raised.set()
        raise KeyError("broken")

    server.middleware.insert(0, OutgoingMiddleware(broken))
    async with peer(server) as client:
        task = await client.start("confirm")
        await raised.wait()
        await server.board.answer(task, {"q1": accept(value=True)})
        assert (await server.board.wait(task)).status == "completed"
    assert f"notifications of task {task}" in caplog.text


async def test_prompt_that_is_not_offered_as_a_task_replies_inline(server):
    server.prompt("review")(lambda: "Review this")
    async with peer(server) as client:
        reply = await client.request("prompts/get", name="review", task={})
    assert reply["messages"][0]["content"]["text"] == "Review this"


async def test_plain_resources_are_read_beside_a_template_that_requires_a_task(server):
    @server.resource("reports://daily/{day}")
    def daily(day: str) -> str:
        return day

    @server.resource("reports://{kind}/{name}", task=TaskConfig(mode="required"))
    async def report(kind: str, name: str) -> str:
        return "built"

    @server.resource("reports://all/index")
    def index() -> str:
        return "index"

    async with peer(server) as client:
        for uri in ("reports://all/index", "reports://daily/monday"):
            [read] = (await client.request("resources/read", uri=uri))["contents"]
            assert uri.endswith(read["text"])
        assert (
            await error_of(client.request("resources/read", uri="reports://a/b"))
        ).code == -32601
