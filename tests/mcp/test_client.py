"""`TasksClient` against a server that is not Callboard, follows a script and offers no push."""

import dataclasses

import pytest
import trio
import trio.testing
from mcp.server.mcpserver import MCPServer
from pydantic import ValidationError

from callboard import InvalidInput
from callboard.mcp import TasksClient
from tests.mcp.clients import accept, connect, error_of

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
        return task | next(remaining) | {"resultType": kind}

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
