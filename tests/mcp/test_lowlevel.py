"""What is particular to the SDK's low-level server."""

import contextlib

import pytest
from mcp import types
from mcp.client.oauth import BearerAuth
from mcp.server import Server
from mcp.server.auth.middleware.bearer_auth import BearerAuthBackend
from mcp.server.mcpserver import MCPServer
from starlette.middleware.authentication import AuthenticationMiddleware

from callboard import Board, InvalidInput, TaskConfig, current_task
from callboard.mcp import TasksClient, add_tasks
from tests.mcp.adapters import OnLowLevel, text, token_of, until
from tests.mcp.clients import connect, never_answers, only_task, over_http, saying


async def list_tools(ctx, params):
    return types.ListToolsResult(tools=[])


async def echo(ctx, params):
    return OnLowLevel.with_meta(params.name, None)


def test_mistakes_are_refused_with_what_to_do(log):
    server = Server("test", on_call_tool=echo)
    with pytest.raises(InvalidInput, match="low-level Server"):
        add_tasks(MCPServer("test"), log, tools={})
    with pytest.raises(InvalidInput, match="on_call_tool before add_tasks"):
        add_tasks(Server("test"), log, tools={})
    with pytest.raises(InvalidInput, match="name to a TaskConfig"):
        add_tasks(server, log, tools=["deploy"])
    add_tasks(server, log, tools={})
    with pytest.raises(InvalidInput, match="in one call"):
        add_tasks(server, log, tools={})


async def test_middleware_that_is_added_later_still_wraps_the_task_and_other_tools_get_none(log):
    async def shout(ctx, call_next):
        result = await call_next(ctx)
        for block in result.get("content", ()):
            block["text"] = block["text"].upper()
        return result

    server, board = Server("test", on_list_tools=list_tools, on_call_tool=echo), Board(log)
    add_tasks(server, board, tools={"slow": TaskConfig()})
    server.middleware.append(shout)
    async with connect(server) as client:
        assert [text(await client.call_tool(name)) for name in ("slow", "quick")] == [
            "SLOW",
            "QUICK",
        ]
        assert (await only_task(board)).result["content"][0]["text"] == "SLOW"


async def test_resumed_handler_gets_the_new_lifespans_state(log):
    pools = iter(["first", "second"])

    @contextlib.asynccontextmanager
    async def lifespan(server):
        yield next(pools)

    async def call_tool(ctx, params):
        await current_task().ask("Go?", bool)
        return OnLowLevel.with_meta(ctx.lifespan_context, None)

    server, board = Server("test", on_call_tool=call_tool, lifespan=lifespan), Board(log)
    add_tasks(server, board, tools={"work": TaskConfig(resume=True)})
    async with connect(server, elicitation_callback=never_answers) as client:
        await client.extension(TasksClient).start("work")
        task = await until(board, "input_required")
    async with connect(server, elicitation_callback=saying({"value": True})) as client:
        assert text(await client.extension(TasksClient).wait(task.id)) == "second"


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_app_that_authenticates_with_starlette_alone_has_owners(log, anyio_backend):
    async def work():
        return "done"

    class Verifier:
        async def verify_token(self, token):
            return token_of(token)

    served = OnLowLevel(log, {work: {}})
    app = AuthenticationMiddleware(served.streamable_http_app(), BearerAuthBackend(Verifier()))
    served.streamable_http_app = lambda: app
    async with over_http(served) as url, connect(url, auth=BearerAuth("ada")) as client:
        await client.call_tool("work")
        assert (await only_task(served.board)).owner == '[null,"app","ada"]'


async def test_tools_come_and_go_with_the_mapping(log):
    async def call_tool(ctx, params):
        await current_task().receive("go", bool)
        return types.CallToolResult(content=[])

    server, tools = Server("test", on_call_tool=call_tool), {}
    add_tasks(server, board := Board(log), tools=tools)
    async with connect(server) as client:
        tools["late"] = TaskConfig(resume=True)
        id = (await client.extension(TasksClient).start("late")).id
        tools["late"] = TaskConfig(ttl=5)
        other = (await client.extension(TasksClient).start("late")).id
        assert (await board.history(other))[0].data["ttl"] == 5
    del tools["late"]
    async with connect(server):
        assert (await board.wait(id)).error.data == {"reason": "disabled"}
