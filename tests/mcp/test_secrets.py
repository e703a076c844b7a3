"""A tool's `SecretStr` reaches the tool, and no command but `export --with-secrets`."""

from functools import partial

import anyio.to_thread
import pytest
from click.testing import CliRunner
from mcp import types
from mcp.server import Server
from pydantic import BaseModel, Field, SecretStr

from callboard import Board, InvalidInput, TaskConfig, TaskContext, current_task
from callboard._cli import main
from callboard.mcp import TasksClient, TaskServer, add_tasks
from tests.core.rig import logged
from tests.mcp.adapters import OnFastMCP, OnTaskServer, text
from tests.mcp.clients import connect, only_task


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("adapter", [OnTaskServer, OnFastMCP])  # the low-level server has no types
async def test_secret_argument_is_stored_and_masked(adapter, log, anyio_backend):
    async def log_in(user: str, password: SecretStr):
        return str(len(password.get_secret_value()))

    async def printed(*command):
        done = await anyio.to_thread.run_sync(CliRunner().invoke, main, [*command, str(log), id])
        return done.output

    served = adapter(log, {log_in: {}})
    async with connect(served.server) as client:
        assert text(await client.call_tool("log_in", {"user": "ada", "password": "s3cret"})) == "6"
        id = (await only_task(served.board)).id
    for command in ("show", "replay", "export"):
        assert "ada" in (shown := await printed(command))
        assert "s3cret" not in shown
    assert "s3cret" in await printed("export", "--with-secrets")


@pytest.mark.parametrize("way", ["start", "call_tool"])
async def test_secret_from_the_servers_own_code_is_what_a_resumed_tool_gets(log, way):
    server = TaskServer("vault", board=log)

    @server.tool(task=TaskConfig(resume=True))
    async def log_in(password: SecretStr, task: TaskContext) -> str:
        await task.receive("go", bool)
        return str(len(password.get_secret_value()))

    start = server.board.start if way == "start" else partial(server.call_tool, task=True)
    async with server.board as board:
        id = (await start("log_in", {"password": SecretStr("s3cret")})).id
        await logged(board, id, "waiting")
    async with server.board as board:
        await board.send(id, "go", True)
        assert (await board.result(id))["content"][0]["text"] == "6"
        assert "s3cret" not in str(await board.history(id))


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("adapter", [OnTaskServer, OnFastMCP])
async def test_no_refusal_of_arguments_quotes_a_secret(adapter, log, anyio_backend, caplog):
    async def log_in(password: SecretStr):
        await current_task().receive("go", bool)

    def changed():
        async def log_in(password: SecretStr, user: str): ...

        return adapter(log, {log_in: {"resume": True}})

    sent, old = {"password": "s3cret"}, adapter(log, {log_in: {"resume": True}})
    async with connect(old.server) as client:
        id = (await client.extension(TasksClient).start("log_in", sent)).id
        await logged(old.board, id, "waiting")
    async with connect((new := changed()).server) as client:
        with pytest.raises(InvalidInput) as started:
            await new.board.start("log_in", sent)
        called, resumed = await client.call_tool("log_in", sent), await new.board.wait(id)
        for refusal in str(started.value), text(called), resumed.error.message:
            assert "user: " in refusal
            assert "s3cret" not in refusal
        assert "s3cret" not in str(await new.board.history(id)) + caplog.text


async def test_low_level_tools_secrets_are_masked_where_its_schema_marks_them(log):
    class Login(BaseModel):
        user: str
        password: SecretStr | None

    class Arguments(BaseModel):
        logins: list[Login]
        pin: int = Field(json_schema_extra={"writeOnly": True})

    async def list_tools(ctx, params):
        if params.cursor is None:
            return types.ListToolsResult(tools=[], next_cursor="more")
        tool = types.Tool(name="log_in", input_schema=Arguments.model_json_schema())
        return types.ListToolsResult(tools=[tool])

    async def call_tool(ctx, params):
        assert params.arguments == sent
        return types.CallToolResult(content=[])

    sent = {"logins": [{"user": "ada", "password": "s3cret"}], "pin": 97531}
    server = Server("vault", on_list_tools=list_tools, on_call_tool=call_tool)
    add_tasks(server, board := Board(log), tools={"log_in": TaskConfig()})
    async with connect(server) as client:
        await client.call_tool("log_in", sent)
        created, *_ = await board.history((await only_task(board)).id)
    mask = "**********"
    assert created.data["arguments"] == {"logins": [{"user": "ada", "password": mask}], "pin": mask}


async def test_low_level_tool_runs_for_a_caller_who_may_not_list_tools(log):
    async def list_tools(ctx, params):
        raise PermissionError

    async def call_tool(ctx, params):
        return types.CallToolResult(content=[])

    server = Server("vault", on_list_tools=list_tools, on_call_tool=call_tool)
    add_tasks(server, board := Board(log), tools={"log_in": TaskConfig()})
    async with connect(server) as client:
        task = await client.extension(TasksClient).start("log_in")
        assert (await board.wait(task.id)).status == "completed"
