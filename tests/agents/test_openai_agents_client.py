"""The SDK's real models and client, against a server on loopback."""

import agents
import openai
import pytest
from agents import Agent, RunConfig, function_tool

from callboard.openai_agents import DurableRunner
from callboard.testing import rerun

from .openai_agents_kit import board_for
from .provider import COOKIE, KEY, Call, Provider

REPLY = "It is in stock today."


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def provider():
    with Provider(lambda results: REPLY if results else [Call("stock", {"item": "tea"})]) as served:
        yield served


@pytest.fixture(params=["responses", "chat completions"])
async def run(request, provider, log):
    """Runs an agent in a task, and returns the task and its output."""
    client = openai.AsyncOpenAI(base_url=provider.url, api_key=KEY, max_retries=0)
    models = agents.OpenAIProvider(openai_client=client, use_responses=request.param == "responses")

    @function_tool
    async def stock(item: str) -> int:
        return 3

    async def run(stream):
        async def job():
            agent = Agent("shop", model="gpt-test", tools=[stock])
            config = RunConfig(model_provider=models)
            result = await DurableRunner.run(agent, "Tea?", run_config=config, stream=stream)
            return result.final_output, result.context_wrapper.usage.total_tokens

        async with board_for(log, job) as run.board:
            id = (await run.board.start("job")).id
            return await run.board.wait(id), [chunk async for chunk in run.board.stream(id)]

    run.agent, run.config = Agent("shop", model="gpt-test", tools=[stock]), RunConfig(None, models)
    async with client:
        yield run


@pytest.mark.parametrize("stream", [False, True])
async def test_a_429_waits_as_long_as_it_says_and_no_secret_reaches_the_log(
    run, provider, log, stream
):
    provider.faults, provider.retry_after = [429, None, 503], "0.05"
    task, chunks = await run(stream)
    assert list(task.result) == [REPLY, 30]
    assert "".join(chunk.value for chunk in chunks) == REPLY * stream
    assert len(provider.requests) == 4
    assert provider.requests[1].at - provider.requests[0].at >= 0.05
    async with run.board as board:
        waits = [each for each in await board.history(task.id) if each.kind == "step_failed"]
    assert [each.data["retry_at"] - each.at.timestamp() < 0.06 for each in waits] == [True, True]
    stored = b"".join(file.read_bytes() for file in log.parent.glob("*") if file.is_file())
    assert b"Status 429" in stored
    assert KEY.encode() not in stored
    assert COOKIE.encode() not in stored
    assert (await rerun(run.board, log)).result == task.result
    assert len(provider.requests) == 4


async def test_the_text_of_a_broken_stream_is_replaced_by_the_next_trys(run, provider):
    provider.faults = [None, "broken"]
    task, chunks = await run(stream=True)
    assert task.result[0] == REPLY
    newest = max(chunk.attempt for chunk in chunks)
    assert "".join(chunk.value for chunk in chunks if chunk.attempt == newest) == REPLY


async def test_a_400_is_not_tried_again(run, provider):
    provider.faults = [400]
    task, _ = await run(stream=False)
    assert (task.status, len(provider.requests)) == ("failed", 1)


async def test_the_provider_gets_the_requests_that_the_sdks_runner_sends(run, provider):
    await run(stream=False)
    durable = [each.body for each in provider.requests]
    provider.requests.clear()
    await agents.Runner.run(run.agent, "Tea?", run_config=run.config)
    assert durable == [each.body for each in provider.requests]
