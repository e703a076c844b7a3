"""How a stored result passes the middleware of whoever reads it."""

import json
from dataclasses import replace

import pytest
from fastmcp import Context, FastMCP
from fastmcp.server.middleware import Middleware
from fastmcp.server.middleware.caching import ResponseCachingMiddleware
from fastmcp.server.middleware.tool_injection import ToolInjectionMiddleware
from fastmcp.server.transforms import ToolTransform
from fastmcp.tools import Tool
from fastmcp.tools.tool_transform import ArgTransformConfig, ToolTransformConfig
from mcp import MCPError

from callboard import Board, Continue, TaskContext, TaskFailed, current_task
from callboard import fastmcp as for_fastmcp
from callboard.mcp import TasksClient, TaskServer
from tests.builders import accept
from tests.mcp.adapters import AUTH, text
from tests.mcp.clients import connect, error_of, over_http, send
from tests.mcp.guarded import Verifier, calling
from tests.mcp.peer_2025 import peer

MARK = "callboard/delivery"


@pytest.fixture
def anyio_backend():
    return "asyncio"  # uvicorn's


async def own_id(order: str = "") -> str:
    return f"secret of {current_task().id}"


async def hide(ctx, call_next):
    return json.loads(json.dumps(await call_next(ctx)).replace("secret", "nothing"))


def on_calls(layer):
    async def middleware(ctx, call_next):
        return await (layer(ctx, call_next) if ctx.method == "tools/call" else call_next(ctx))

    return middleware


def server_with(board, *layers, name="test", **options):
    server = TaskServer(name, board=board, middleware=layers, log_level=None, **options)
    server.add_tool(own_id, task=True)
    return server


def fastmcp_with(board, *layers):
    mcp = FastMCP("test", middleware=layers)
    mcp.add_extension(for_fastmcp.TasksExtension(board))
    mcp.streamable_http_app = mcp.http_app
    return mcp


async def left_for_a_worker(server, name="own_id", **arguments):
    async with connect(getattr(server, "_mcp_server", server)) as client:
        return (await client.extension(TasksClient).start(name, arguments)).id


async def test_only_a_caller_with_other_rights_makes_middleware_run_again_and_that_is_marked(log):
    marks = []

    async def bill(ctx, call_next):
        marks.append(ctx.meta.get(MARK))
        return await call_next(ctx)

    server = server_with(log, on_calls(bill), auth=AUTH, token_verifier=Verifier())

    @server.tool(task=True)
    async def fails() -> None:
        raise TaskFailed("No.")

    async with (
        over_http(server) as url,
        calling(url, "full") as full,
        calling(url, "refreshed") as refreshed,
        calling(url, "weak") as weak,
    ):
        for tool in "own_id", "fails":
            marks.clear()
            task = (await full.new("tools/call", name=tool, meta={MARK: "forged"}))["taskId"]
            await server.board.wait(task)
            shown = [await each.new("tasks/get", taskId=task) for each in (full, refreshed)]
            assert marks == [None]
            shown.append(await weak.new("tasks/get", taskId=task))
            assert marks == [None, task]
            assert len({json.dumps([each.get("result"), each.get("error")]) for each in shown}) == 1


async def test_guards_are_asked_about_the_first_arguments_of_any_size_in_a_later_round(log):
    asked = []

    async def note(ctx, call_next):
        asked.append(len(ctx.params["arguments"]["text"]))
        return await call_next(ctx)

    async def digest(text: str) -> Continue | str:
        return Continue({"text": ""}) if text else "done"

    def serving(board):
        server = server_with(board, on_calls(note))
        server.add_tool(digest, task=True)
        return server

    task = await left_for_a_worker(serving(Board(log, run=False)), "digest", text="a" * 100_000)
    async with connect(serving(log)) as client:
        assert text(await client.extension(TasksClient).wait(task)) == "done"
    assert len(asked) > 1
    assert set(asked) == {100_000}


async def test_refusal_of_a_delivery_fails_that_read_alone(log):
    refusals = [MCPError(-32029, "Too many calls.")]

    async def limit(ctx, call_next):
        if refusals:
            raise refusals.pop()
        return await call_next(ctx)

    task = await left_for_a_worker(server_with(Board(log, run=False)))
    async with connect(server := server_with(log, on_calls(limit))) as client:
        await server.board.wait(task)
        assert (await error_of(client.extension(TasksClient).get(task))).code == -32029
        assert text(await client.extension(TasksClient).wait(task)) == f"secret of {task}"


async def test_cache_hands_over_no_other_tasks_result(log):
    cache = {}

    async def cached(ctx, call_next):
        if (key := json.dumps(ctx.params["arguments"])) not in cache:
            cache[key] = await call_next(ctx)
        return cache[key]

    tasks = [await left_for_a_worker(server_with(Board(log, run=False))) for _ in range(2)]
    async with connect(server_with(log, on_calls(cached), on_calls(hide))) as client:
        for task in tasks * 2:
            assert text(await client.extension(TasksClient).wait(task)) == f"nothing of {task}"


async def test_middleware_that_answers_in_the_tools_place_withholds_the_result(log):
    async def polite(ctx, call_next):
        return {"content": [{"type": "text", "text": "Ask your manager."}]}

    task = await left_for_a_worker(server_with(Board(log, run=False)))
    async with connect(server := server_with(log, on_calls(polite))) as client:
        await server.board.wait(task)
        assert "withholds" in (await error_of(client.extension(TasksClient).get(task))).message


async def test_what_middleware_takes_out_of_the_arguments_is_not_readable_in_the_log(log):
    async def unlock(ctx, call_next):
        arguments = dict(ctx.params["arguments"])
        assert arguments.pop("password") == "hunter2"
        return await call_next(replace(ctx, params={**ctx.params, "arguments": arguments}))

    front = server_with(Board(log, run=False), on_calls(unlock))
    task = await left_for_a_worker(front, password="hunter2")
    async with connect(server_with(log, on_calls(unlock))) as client:
        assert text(await client.extension(TasksClient).wait(task)) == f"secret of {task}"
    assert b"hunter2" not in log.read_bytes()


async def test_another_server_on_the_log_does_not_give_out_an_unfiltered_result(log):
    task = await left_for_a_worker(server_with(Board(log, run=False), hide))
    async with server_with(log, hide).board as board:
        await board.wait(task)
    async with connect(TaskServer("other", board=log, log_level=None)) as client:
        assert (await error_of(client.extension(TasksClient).get(task))).code == -32602


async def test_child_that_a_client_reads_passes_middleware(log):
    async with connect(server := server_with(log, on_calls(hide))) as client:
        task = await server.call_tool("own_id", {}, task=True)
        assert text(await client.extension(TasksClient).wait(task.id)) == f"nothing of {task.id}"


@pytest.mark.parametrize(
    ("method", "params"), [("prompts/get", {"name": "brief"}), ("resources/read", {"uri": "a://b"})]
)
async def test_resumed_prompt_or_resource_passes_its_own_middleware(log, method, params):
    async def hide_its_own(ctx, call_next):
        return await (hide(ctx, call_next) if ctx.method == method else call_next(ctx))

    def serving(board):
        server = server_with(board, hide_its_own)
        server.prompt("brief", task=True)(lambda: "a secret")
        server.resource("a://b", name="b", task=True)(lambda: "a secret")
        return server

    async with peer(serving(Board(log, run=False))) as client:
        task = (await client.request(method, **params, task={}))["task"]["taskId"]
    async with peer(serving(log)) as client:
        assert "a nothing" in json.dumps(await client.request("tasks/result", taskId=task))


async def test_call_that_comes_back_with_answers_passes_what_guards_every_request(log):
    revoked = []

    async def gate(ctx, call_next):
        if revoked:
            raise MCPError(-32001, "Revoked.")
        return await call_next(ctx)

    server = server_with(log, gate)

    @server.tool(task=True)
    async def deploy(task: TaskContext) -> bool:
        return await task.ask("Go?", bool, key="go")

    async with over_http(server) as url, calling(url) as caller:
        asked = await caller.new("tools/call", name="deploy", tasks=False)
        again = {
            "requestState": asked["requestState"],
            "inputResponses": {"go": accept(value=True)},
        }
        revoked.append(True)
        refused = await caller.new("tools/call", name="deploy", tasks=False, **again)
        assert refused["error"]["message"] == "Revoked."
        assert (await server.board.list())[0].status == "input_required"


async def test_output_passes_the_middleware_of_resources(log):
    async def hide_in_resources(ctx, call_next):
        return await (hide(ctx, call_next) if ctx.method == "resources/read" else call_next(ctx))

    server = server_with(log, hide_in_resources)

    @server.tool(task=True)
    async def export(task: TaskContext) -> None:
        await task.emit("a secret")

    async with connect(server) as client:
        task = await server.board.wait((await client.extension(TasksClient).start("export")).id)
        read = await send(client, "resources/read", uri=f"callboard://tasks/{task.id}/output")
    assert json.loads(read["contents"][0]["text"])["chunks"][0]["value"] == "a nothing"


# FastMCP


class Hide(Middleware):
    async def on_call_tool(self, context, call_next):
        result = await call_next(context)
        result.content[0].text = result.content[0].text.replace("secret", "nothing")
        return result


async def test_fastmcps_cache_keeps_neither_a_delivery_nor_output(log):
    async def talks() -> str:
        for _ in range(2):
            await current_task().emit("word")
            await current_task().receive("go", bool)
        return current_task().id

    def serving(board):
        mcp = fastmcp_with(board, ResponseCachingMiddleware())
        mcp.tool(talks, task=True)
        return mcp

    tasks = [await left_for_a_worker(serving(Board(log, run=False)), "talks") for _ in range(2)]
    async with over_http(serving(board := Board(log))) as url, calling(url) as caller:
        for task in tasks:
            async for chunk in board.stream(task):
                read = await caller.new("resources/read", uri=f"callboard://tasks/{task}/output")
                assert len(json.loads(read["contents"][0]["text"])["chunks"]) == chunk.position
                await board.send(task, "go", True)
            shown = await caller.new("tasks/get", taskId=task)
            assert shown["result"]["content"][0]["text"] == task


async def test_tool_that_is_renamed_on_its_way_through_two_mounts_resumes_and_is_filtered(log):
    async def look_up(order: str) -> str:
        return f"secret of {order}"

    def serving(board):
        mcp, middle, inner = fastmcp_with(board), FastMCP("middle"), FastMCP("inner")
        middle.add_middleware(Hide())
        inner.tool(look_up, task=True)
        middle.mount(inner, tool_names={"look_up": "find"})
        mcp.mount(middle, namespace="shop")
        renamed = ToolTransformConfig(arguments={"order": ArgTransformConfig(name="id")})
        mcp.add_transform(ToolTransform({"shop_find": renamed}))
        return mcp

    task = await left_for_a_worker(serving(Board(log, run=False)), "shop_find", id="7")
    worker = serving(board := Board(log))
    async with connect(worker._mcp_server) as client:
        assert text(await client.extension(TasksClient).wait(task)) == "nothing of 7"
        assert text(await client.call_tool("shop_find", {"id": "8"})) == "nothing of 8"
        own = await board.result((await board.start("shop_find", {"id": "9"})).id)
    assert own["content"][0]["text"] == "nothing of 9"


async def test_tool_that_middleware_injects_is_a_task_and_is_filtered(log):
    def serving(board):
        injecting = ToolInjectionMiddleware([Tool.from_function(own_id, task=True)])
        return fastmcp_with(board, Hide(), injecting)

    task = await left_for_a_worker(serving(Board(log, run=False)))
    worker = serving(log)
    async with connect(worker._mcp_server) as client:
        assert text(await client.extension(TasksClient).wait(task)) == f"nothing of {task}"


async def test_tool_that_a_session_has_enabled_for_itself_resumes(log):
    def serving(board):
        mcp = fastmcp_with(board)
        mcp.tool(own_id, task=True)
        mcp.disable(names={"own_id"})

        @mcp.tool
        async def unlock(ctx: Context) -> None:
            await ctx.enable_components(names={"own_id"})

        return mcp

    front, worker = serving(Board(log, run=False)), serving(log)
    async with peer(front._mcp_server) as client:
        await client.request("tools/call", name="unlock")
        task = await client.start("own_id")
    async with peer(worker._mcp_server) as client:
        assert task in (await client.request("tasks/result", taskId=task))["content"][0]["text"]


async def test_reading_a_task_never_runs_the_tool_that_has_taken_its_name(log):
    front = fastmcp_with(board := Board(log))
    front.mount(own := FastMCP("own", middleware=[Hide()]))
    own.tool(own_id, task=True)
    ran = []
    async with over_http(front) as url, calling(url) as starter, calling(url, key="b") as other:
        await board.wait(task := (await starter.new("tools/call", name="own_id"))["taskId"])
        own.local_provider.remove_tool("own_id")
        front.tool(lambda: ran.append(True), name="own_id")
        assert "withholds" in (await other.new("tasks/get", taskId=task))["error"]["message"]
    assert ran == []
