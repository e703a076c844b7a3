"""`TasksClient` against a server that is not Callboard, follows a script and offers no push."""

import dataclasses
import itertools

import pytest
import trio
import trio.testing
from mcp import InputRequiredRoundsExceededError, MCPError, types
from mcp.server.mcpserver import MCPServer
from pydantic import ValidationError

from callboard import InvalidInput, TaskContext
from callboard.mcp import TasksClient
from tests.builders import accept
from tests.mcp.clients import connect, error_of, only_task, saying

DONE = {"status": "completed", "result": {"resultType": "complete", "content": []}}


def scripted(views, asked):
    """Replies to a call with the first of `views`, and to each `tasks/get` with the next."""
    remaining = iter(views)
    at = "2026-01-01T00:00:00Z"
    task = {"taskId": "t", "status": "working", "createdAt": at, "lastUpdatedAt": at, "ttlMs": None}

    async def reply(ctx, call_next):
        if ctx.method not in ("tools/call", "prompts/get", "tasks/get"):
            return await call_next(ctx)
        asked.append(trio.current_time())
        kind = "complete" if ctx.method == "tasks/get" else "task"
        if isinstance(view := next(remaining), MCPError):
            raise view
        return task | view | {"resultType": kind}

    return MCPServer("scripted", middleware=[reply], subscriptions=False, log_level=None)


def run(views, use):
    """Return what `use(client)` gave, and when the server was asked, by a mock clock."""
    asked = []

    async def main():
        async with connect(scripted(views, asked)) as client:
            return await use(client)

    return trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0)), asked


def test_polls_at_the_interval_that_the_server_last_gave():
    views = [{"pollIntervalMs": 2000}, {"pollIntervalMs": 7000}, {}, DONE]
    result, asked = run(views, lambda client: client.call_tool("job"))
    assert (result.content, asked) == ([], [0, 2, 9, 10])


def test_task_that_has_ended_by_its_creation_is_read_at_once():
    failed = {"status": "failed", "error": {"code": 7, "message": "no"}}
    error, asked = run([{"status": "failed"}, failed], lambda c: error_of(c.call_tool("job")))
    assert (error.code, error.message, asked) == (7, "no", [0, 0])


def test_server_that_says_to_try_again_is_asked_after_longer_and_longer_pauses():
    busy = MCPError(types.INTERNAL_ERROR, "Try again later.", {"reason": "log"})
    result, asked = run([{}, busy, busy, busy, DONE], lambda client: client.call_tool("job"))
    assert (result.content, asked) == ([], [0, 1, 1.25, 1.75, 2.75])


def test_task_that_the_server_does_not_know_is_not_asked_for_again():
    unknown = MCPError(types.INVALID_PARAMS, "There is no such task.")
    error, asked = run([{}, unknown], lambda client: error_of(client.call_tool("job")))
    assert (error.code, asked) == (types.INVALID_PARAMS, [0, 1])


async def test_tool_that_asks_without_end_is_stopped_at_the_clients_limit(server):
    @server.tool(task=True)
    async def nag(task: TaskContext) -> None:
        for number in itertools.count():
            await task.ask(f"Sure? ({number})", bool)

    seen = []
    yes = saying(*[{"value": True}] * 9, seen=seen)
    async with connect(server, elicitation_callback=yes, input_required_max_rounds=3) as client:
        with pytest.raises(InputRequiredRoundsExceededError):
            await client.call_tool("nag")
        task = await server.board.wait((await only_task(server.board)).id)
    assert (len(seen), task.status) == (3, "cancelled")


def test_remote_task_is_a_dataclass():
    task, _ = run([{}], lambda client: client.extension(TasksClient).start("job"))
    assert dataclasses.asdict(task)["id"] == "t"


@pytest.mark.parametrize("responses", [accept(value=True), {"q1": True}, [accept()]])
def test_answer_of_the_wrong_shape_is_shown_the_right_one(responses):
    async def answer(client):
        with pytest.raises(InvalidInput, match="from key to response, such as"):
            await client.extension(TasksClient).answer("t", responses)

    run([], answer)


def test_task_in_reply_to_a_prompt_is_an_invalid_response():
    async def get(client):
        with pytest.raises(ValidationError):
            await client.get_prompt("review")

    assert run([{}], get)[1] == [0]
