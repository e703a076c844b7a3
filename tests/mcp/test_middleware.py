"""Middleware and interceptors treat a task's call as they treat an inline one."""

import collections
from dataclasses import replace
from typing import Annotated

import anyio
import pytest
from mcp import MCPError, types
from mcp.server import OutgoingMiddleware
from mcp.server.mcpserver import Context, Extension, Resolve

from callboard import Board, TaskConfig, TaskContext
from callboard.mcp import TasksClient, TaskServer
from tests.builders import accept
from tests.mcp.clients import KINDS, connect, error_of, only_task, saying
from tests.mcp.peer_2025 import RELATED, peer


@pytest.fixture
def calls():
    return collections.Counter()


@pytest.fixture
def guarded(log, calls):
    async def middleware(ctx, call_next):
        if ctx.method != "tools/call":
            return await call_next(ctx)
        calls["middleware"] += 1
        arguments = ctx.params["arguments"]
        if arguments["text"] == "denied by middleware":
            raise MCPError(-32001, "no")
        rewritten = {**ctx.params, "arguments": {"text": arguments["text"].upper()}}
        return await call_next(replace(ctx, params=rewritten))

    class Redactor(Extension):
        identifier = "com.example/redactor"

        async def intercept_tool_call(self, params, ctx, call_next):
            calls["interceptor"] += 1
            if params.arguments["text"] == "DENIED BY INTERCEPTOR":
                return types.CallToolResult(content=[types.TextContent(text="no")], is_error=True)
            result = await call_next(ctx)
            result.content[0].text = result.content[0].text.replace("hunter2", "***")
            return result

    def password() -> str:
        calls["resolver"] += 1
        return "hunter2"

    server = TaskServer(
        "test", board=log, middleware=[middleware], extensions=[Redactor()], log_level=None
    )

    @server.tool(task=TaskConfig(retries=1), structured_output=False)
    async def echo(text: str, secret: Annotated[str, Resolve(password)], task: TaskContext) -> str:
        calls["tool"] += 1
        if text == "FLAKY" and task.attempt == 1:
            raise OSError
        await task.ask("Sure?", bool)
        return f"{text} {secret}"

    return server


@pytest.mark.parametrize("kind", KINDS)
async def test_redaction_shows_in_the_result_and_each_layer_runs_once(guarded, calls, kind, log):
    async with connect(guarded, kind, elicitation_callback=saying({"value": True})) as client:
        assert (await client.call_tool("echo", {"text": "hi"})).content[0].text == "HI ***"
        task = await only_task(guarded.board)
        created = (await guarded.board.history(task.id))[0]
    assert calls == {"middleware": 1, "interceptor": 1, "resolver": 1, "tool": 1}
    assert created.data["arguments"] == {"text": "HI"}
    assert b"hunter2" not in log.read_bytes()


async def test_retry_stays_inside_the_one_pass_through_the_layers(guarded, calls):
    async with connect(guarded, elicitation_callback=saying({"value": True})) as client:
        assert (await client.call_tool("echo", {"text": "flaky"})).content[0].text == "FLAKY ***"
    assert calls == {"middleware": 1, "interceptor": 1, "resolver": 1, "tool": 2}


@pytest.mark.parametrize("kind", KINDS)
async def test_denial_leaves_no_task(guarded, calls, kind):
    async with connect(guarded, kind) as client:
        denied = await error_of(client.call_tool("echo", {"text": "denied by middleware"}))
        assert denied.code == -32001
        assert (await client.call_tool("echo", {"text": "denied by interceptor"})).is_error
        assert await guarded.board.list() == []
    assert calls == {"middleware": 2, "interceptor": 1}


async def test_layers_treat_a_request_with_task_as_they_do_an_inline_one(guarded, calls):
    async with peer(guarded) as client:
        for layer, code in ("middleware", -32001), ("interceptor", -32602):
            denied = await error_of(client.start("echo", {"text": f"denied by {layer}"}))
            assert (denied.code, denied.message) == (code, "no")
        assert await guarded.board.list() == []
        calls.clear()
        task = await client.start("echo", {"text": "hi"})
        waiting = await client.begin("tasks/result", taskId=task)
        await client.respond(await client.next("elicitation/create"), accept(value=True))
        assert (await client.reply_to(waiting))["content"][0]["text"] == "HI ***"
    assert calls == {"middleware": 1, "interceptor": 1, "resolver": 1, "tool": 1}


@pytest.mark.parametrize("runs", [True, False], ids=["here", "in a later process"])
async def test_request_with_task_gets_a_task_also_when_middleware_has_the_result(log, runs):
    cached = {"content": [], "structuredContent": {"result": 7}, "_meta": {"cache": "hit"}}
    called = []

    async def cache(ctx, call_next):
        return cached if ctx.method == "tools/call" else await call_next(ctx)

    def serving(board, **options):
        server = TaskServer("test", board=board, log_level=None, **options)
        config = TaskConfig(prepare=lambda *_: called.append("prepare"))
        server.add_tool(lambda: called.append("tool"), "count", task=config)
        return server

    async with peer(serving(Board(log, run=runs), middleware=[cache])) as client:
        task = await client.start("count")
    async with peer(serving(log)) as client:
        result = await client.request("tasks/result", taskId=task)
    assert result == cached | {"_meta": {"cache": "hit", RELATED: {"taskId": task}}}
    assert called == []


async def test_middleware_that_cuts_a_call_short_stops_the_tool_and_gives_the_result(log):
    scope, stopped = anyio.CancelScope(), []

    async def impatient(ctx, call_next):
        if ctx.method != "tools/call":
            return await call_next(ctx)
        with scope:
            return await call_next(ctx)
        raise MCPError(-32001, "too slow")

    server = TaskServer("test", board=log, middleware=[impatient], log_level=None)

    @server.tool(task=True)
    async def slow() -> None:
        try:
            scope.cancel()
            await anyio.sleep_forever()
        finally:
            stopped.append(True)

    async with connect(server) as client:
        assert (await error_of(client.call_tool("slow"))).message == "too slow"
    assert stopped == [True]


async def test_outgoing_middleware_sees_progress_before_the_log_does(log):
    async def redact(message, call_next):
        return await call_next(replace(message, params={**message.params, "message": "***"}))

    server = TaskServer("test", board=log, middleware=[OutgoingMiddleware(redact)], log_level=None)

    @server.tool(task=True)
    async def talks(ctx: Context) -> None:
        await ctx.report_progress(1, message="hunter2")

    async with connect(server) as client:
        task = await client.extension(TasksClient).start("talks")
        await server.board.wait(task.id)
        history = await server.board.history(task.id)
    assert [event.data["message"] for event in history if event.kind == "status_set"] == ["***"]
