"""A tool that goes on with no request behind it."""

import contextlib
import functools
import gc
from typing import Annotated

import pytest
from mcp import types
from mcp.server.mcpserver import Context, Elicit, Resolve
from pydantic import BaseModel

from callboard import Board, TaskConfig, TaskContext
from callboard.mcp import TasksClient, TaskServer
from tests.builders import accept
from tests.mcp.clients import connect, error_of, never_answers, only_task, saying, send
from tests.mcp.peer_2025 import peer

RESUME = TaskConfig(resume=True)


class Name(BaseModel):
    name: str


def who() -> Elicit[Name]:
    return Elicit("Who?", Name)


def deployed(log, fn, version="1", task=RESUME):
    @contextlib.asynccontextmanager
    async def lifespan(server):
        yield f"pool {version}"

    server = TaskServer("test", board=log, lifespan=lifespan, log_level=None)
    server.add_tool(fn, "job", task=task)
    return server


async def job(first: Annotated[Name, Resolve(who)], ctx: Context) -> str:
    second = await ctx.elicit("Who else?", Name)
    return f"{first.name}, {second.data.name}, {ctx.request_context.lifespan_context}"


async def park(server, arguments=None, callback=never_answers):
    async with connect(server, elicitation_callback=callback) as client:
        task = await client.extension(TasksClient).start("job", arguments)
        await server.board.wait(task.id, until="input_required")
    return task.id


@pytest.mark.parametrize("revision", ["2025", "2026"])
async def test_resolvers_questions_and_lifespan_work_after_a_restart(log, revision):
    server = deployed(log, job)
    if revision == "2026":
        task = await park(server, callback=saying({"name": "Ada"}))
    else:
        async with peer(server) as client:
            call = await client.begin("tools/call", name="job", task={})
            await client.respond(await client.next("elicitation/create"), accept(name="Ada"))
            task = (await client.reply_to(call))["task"]["taskId"]
            await server.board.wait(task, until="input_required")
    async with connect(
        deployed(log, job, "2"), elicitation_callback=saying({"name": "Bob"})
    ) as client:
        result = await client.extension(TasksClient).wait(task)
    assert result.structured_content == {"result": "Ada, Bob, pool 2"}


async def test_round_of_questions_outlives_a_restart_without_resume(log):
    async def rounds(ctx: Context) -> str | types.InputRequiredResult:
        if ctx.input_responses:
            return ctx.request_state + ctx.input_responses["k"].content["name"]
        params = {"message": "?", "requestedSchema": Name.model_json_schema()}
        requests = {"k": {"method": "elicitation/create", "params": params}}
        return types.InputRequiredResult(input_requests=requests, request_state="hello ")

    task = await park(deployed(log, rounds, task=True))
    async with connect(
        deployed(log, rounds, task=True), elicitation_callback=saying({"name": "Ada"})
    ) as client:
        assert (await client.extension(TasksClient).wait(task)).content[0].text == "hello Ada"


async def test_changed_parameters_fail_only_that_task_and_say_why(log):
    async def before(n: str, task: TaskContext) -> str:
        return n * await task.ask("?", int)

    async def after(n: int, task: TaskContext) -> int:
        return n * await task.ask("?", int)

    misfit, fits = [await park(deployed(log, before), {"n": n}) for n in ("x", "2")]
    server = deployed(log, after)
    async with connect(server, elicitation_callback=saying({"value": 3})) as client:
        tasks = client.extension(TasksClient)
        await server.board.wait(misfit)
        assert (await tasks.wait(fits)).structured_content == {"result": 6}
        error = await error_of(tasks.wait(misfit))
    assert "no longer fit" in error.message


async def test_renamed_tool_leaves_a_task_that_says_what_it_waits_for(log):
    task = await park(deployed(log, job), callback=saying({"name": "Ada"}))
    async with connect(TaskServer("test", board=log, log_level=None)) as client:
        assert "has the handler 'job'" in (await client.extension(TasksClient).get(task)).message


async def test_resumed_crash_shows_as_the_inline_one_does(log):
    async def crashes(task: TaskContext) -> str:
        await task.ask("?", bool)
        raise KeyError("secret")

    task, server = await park(deployed(log, crashes)), deployed(log, crashes)
    async with connect(server, elicitation_callback=saying({"value": True})) as client:
        result = await client.extension(TasksClient).wait(task)
        assert (await only_task(server.board)).status == "failed"
    assert (result.is_error, result.content[0].text) == (True, "Error executing tool job")


async def test_server_that_runs_nothing_hands_its_tasks_to_one_that_does(log):
    async def double(n: int) -> int:
        return n * 2

    front, worker = deployed(Board(log, run=False), double), deployed(log, double)
    async with connect(front) as client:
        tasks = client.extension(TasksClient)
        task = await tasks.start("job", {"n": 4})
        async with worker.board:
            assert (await tasks.wait(task.id)).structured_content == {"result": 8}


async def test_resumed_resource_gives_what_the_inline_read_does(log):
    def serving():
        server = TaskServer("test", board=log, log_level=None)

        @server.resource("data://{name}", task=RESUME, mime_type="image/png")
        async def picture(name: str, task: TaskContext) -> bytes:
            return name.encode() * await task.ask("?", int)

        return server

    async def read(client, method, **params):
        waiting = await client.begin(method, **params)
        await client.respond(await client.next("elicitation/create"), accept(value=2))
        return (await client.reply_to(waiting))["contents"]

    async with peer(server := serving()) as client:
        inline = await read(client, "resources/read", uri="data://a")
        task = (await client.request("resources/read", uri="data://a", task={}))["task"]["taskId"]
        await server.board.wait(task, until="input_required")
    async with peer(serving()) as client:
        assert await read(client, "tasks/result", taskId=task) == inline


async def test_resumed_resource_has_the_cache_hints_that_2026_requires(server):
    @server.resource("notes://today", task=TaskConfig(resume=True))
    async def today(task: TaskContext) -> str:
        return await task.ask("What happened?", str)

    options = {"kind": "waits-2026", "elicitation_callback": never_answers}
    async with connect(server, **options) as client:
        asked = await client.session.read_resource("notes://today", allow_input_required=True)
    async with connect(server, **options) as client:
        again = {"requestState": asked.request_state, "inputResponses": {"q1": accept(value="a")}}
        result = await send(client, "resources/read", uri="notes://today", **again)
    assert (result["ttlMs"], result["cacheScope"]) == (0, "private")
    assert result["contents"][0]["text"] == "a"


async def test_retry_gets_fresh_arguments_beside_what_its_resolver_gave_once(server):
    resolved = []

    def pool() -> list[str]:
        resolved.append("pool")
        return resolved

    @server.tool(task=TaskConfig(retries=1))
    async def upload(
        files: list[str], db: Annotated[list[str], Resolve(pool)], ctx: Context, task: TaskContext
    ) -> list[str]:
        if task.attempt == 1:
            raise ConnectionError(files.pop())
        return files + db

    async with connect(server) as client:
        result = await client.call_tool("upload", {"files": ["a", "b"]})
    assert result.structured_content == {"result": ["a", "b", "pool"]}


async def test_string_of_three_megabytes_is_returned_and_stored_in_its_usual_shape(server):
    @server.tool(task=True)
    async def export() -> str:
        return "x" * 3_000_000

    async with connect(server) as client:
        assert len((await client.call_tool("export")).content[0].text) == 3_000_000
        stored = (await only_task(server.board)).result
    assert stored["structuredContent"]["result"] == stored["content"][0]["text"]


async def test_board_starts_a_tool_by_its_function(server):
    @server.tool(task=True)
    async def double(n: int) -> int:
        return n * 2

    async with server.board as board:
        result = await board.result(await board.start(functools.partial(double, n=21)))
    assert result["structuredContent"] == {"result": 42}


def test_run_collects_garbage_rarely_and_only_while_it_serves(server, monkeypatch):
    async def serve():
        during.append(gc.get_threshold()[0])

    before, during = gc.get_threshold(), []
    monkeypatch.setattr(server, "run_stdio_async", serve)
    server.run()
    assert during[0] > before[0]
    assert gc.get_threshold() == before
