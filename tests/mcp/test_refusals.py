"""A question that gets no answer raises in the tool what it would have raised inline."""

from typing import Annotated

import pytest
from mcp import MCPError, RequestTimeoutError, types
from mcp.server.mcpserver import Context, MCPServer, Resolve
from mcp.shared.exceptions import NoBackChannelError
from mcp.types import ElicitResult
from pydantic import BaseModel

from callboard import Declined, InvalidInput, TaskConfig, TaskContext
from tests.builders import accept
from tests.mcp.clients import KINDS, connect, error_of, only_task, send
from tests.mcp.peer_2025 import peer

REJECTED = {"code": -1, "message": "User rejected it", "data": {"why": "cost"}}


class Name(BaseModel):
    name: str


async def rejects(context, params):
    return types.ErrorData(**REJECTED)


async def falls_back(ctx: Context) -> str:
    try:
        return (await ctx.elicit("Who?", Name)).action
    except MCPError as error:
        return f"{error.code} {error.data}"


async def gives_up(ctx: Context) -> str:
    return (await ctx.elicit("Who?", Name)).action


@pytest.mark.parametrize(
    ("kind", "callback"), [*((kind, None) for kind in KINDS), ("waits-2025", rejects)]
)
async def test_tool_gets_the_error_that_it_gets_inline(server, kind, callback):
    inline = MCPServer("test", log_level=None)
    for fn in (falls_back, gives_up):
        inline.add_tool(fn)
        server.add_tool(fn, task=True)

    async def outcomes(target):
        async with connect(target, kind, elicitation_callback=callback) as client:
            error = await error_of(client.call_tool("gives_up"))
            return (await client.call_tool("falls_back")).content, error.code, error.data

    assert await outcomes(server) == await outcomes(inline)


async def test_question_that_cannot_be_asked_is_an_error_of_both_libraries(server):
    @server.tool(task=True)
    async def asks(ctx: Context, task: TaskContext) -> None:
        with pytest.raises(InvalidInput, match="did not declare") as undeclared:
            await gives_up(ctx)
        assert isinstance(undeclared.value, NoBackChannelError)

    async with connect(server) as client:
        assert not (await client.call_tool("asks")).is_error


async def test_context_may_ask_inside_a_step(server):
    @server.tool(task=True)
    async def asks(ctx: Context, task: TaskContext) -> str:
        return await task.step("asking", falls_back, ctx)

    async def declines(context, question):
        return ElicitResult(action="decline")

    async with connect(server, elicitation_callback=declines) as client:
        assert (await client.call_tool("asks")).content[0].text == "decline"


async def test_question_that_times_out_raises_the_sdks_error(server):
    @server.tool(task=True)
    async def asks(ctx: Context) -> None:
        with pytest.raises(RequestTimeoutError):
            await ctx.session.send_request(types.ListRootsRequest(), types.ListRootsResult, 0.01)

    async with peer(server, capabilities={"roots": {}}) as client:
        assert not (await client.request("tools/call", name="asks"))["isError"]


async def test_error_replies_are_there_again_after_a_restart(server):
    async def resolver(ctx: Context) -> str:
        return await falls_back(ctx)

    @server.tool(task=TaskConfig(resume=True))
    async def asks(
        first: Annotated[str, Resolve(resolver)], ctx: Context, task: TaskContext
    ) -> list[str]:
        second = await falls_back(ctx)
        with pytest.raises(Declined, match="User rejected it") as third:
            await task.ask("Sure?", bool)
        await task.ask("Go on?", bool, key="last")
        return [first, second, third.value.action, *task.answers, str(task.attempt)]

    async def reject(client):
        await client.send(id=(await client.next("elicitation/create"))["id"], error=REJECTED)

    async with peer(server) as client:
        call = await client.begin("tools/call", name="asks", task={})
        await reject(client)
        task = (await client.reply_to(call))["task"]["taskId"]
        await client.begin("tasks/result", taskId=task)
        await reject(client)
        await reject(client)
        await client.next("elicitation/create")
    async with peer(server) as client:
        waiting = await client.begin("tasks/result", taskId=task)
        await client.respond(await client.next("elicitation/create"), accept(value=True))
        result = (await client.reply_to(waiting))["structuredContent"]["result"]
        history = await server.board.history(task)
    assert result == ["-1 {'why': 'cost'}", "-1 {'why': 'cost'}", "cancel", "last", "2"]
    answered = next(event for event in history if event.kind == "answered")
    assert (answered.by, answered.data) == ("client", {"responses": {"q1": {"error": REJECTED}}})


async def test_error_reply_to_a_round_of_questions_goes_to_the_call(server):
    @server.tool(task=True)
    async def rounds(ctx: Context) -> str | types.InputRequiredResult:
        params = {"message": "?", "requestedSchema": Name.model_json_schema()}
        requests = {"k": {"method": "elicitation/create", "params": params}}
        return types.InputRequiredResult(input_requests=requests)

    async with connect(server, "waits-2025", elicitation_callback=rejects) as client:
        assert (await error_of(client.call_tool("rounds"))).message == REJECTED["message"]
        assert (await server.board.wait((await only_task(server.board)).id)).status == "cancelled"


async def test_error_cannot_be_passed_off_as_an_answer(server):
    server.add_tool(falls_back, task=True)
    responses = {"q1": {"error": REJECTED}}
    async with peer(server) as starter, connect(server) as client:
        task = await starter.start("falls_back")
        await server.board.wait(task, until="input_required")
        with pytest.raises(InvalidInput, match="does not fit"):
            await server.board.answer(task, responses)
        update = send(client, "tasks/update", taskId=task, inputResponses=responses)
        assert (await error_of(update)).code == -32602
