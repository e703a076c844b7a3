"""pydantic-ai's real clients for OpenAI, against a server on loopback."""

import email.utils
import time

import pytest
from openai import AsyncOpenAI
from pydantic_ai import Agent, ModelHTTPError
from pydantic_ai.capabilities import ModelFallback
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from callboard import Board, TaskConfig, TaskFailed
from callboard.pydantic_ai import CallboardDurability

from .provider import COOKIE, KEY, Call, Provider
from .pydantic_ai_rig import output_of, replayed, running, scripted

TEXT = "The refund of order 7 is on its way to you now."


@pytest.fixture(autouse=True)
def anyio_backend():
    return "asyncio"


@pytest.fixture
def provider():
    with Provider(lambda results: TEXT if results else [Call("refund", {})]) as provider:
        yield provider


@pytest.fixture(params=[OpenAIChatModel, OpenAIResponsesModel])
async def model(request, provider):
    async with AsyncOpenAI(base_url=provider.url, api_key=KEY, max_retries=0) as client:
        yield request.param("scripted", provider=OpenAIProvider(openai_client=client))


@pytest.fixture
def agent(model, provider):
    agent = Agent(model, name="support", capabilities=[CallboardDurability()])

    @agent.tool_plain
    def refund() -> str:
        provider.faults += getattr(provider, "after_the_tool", [])
        return "done"

    return agent


async def until_failures(rig, count):
    async for _ in rig.board.watch(rig.id):
        failures = [each for each in await rig.board.history(rig.id) if each.kind == "step_failed"]
        if len(failures) >= count:
            return


async def test_broken_stream_is_tried_again_and_its_text_replaced(agent, provider):
    provider.faults, provider.after_the_tool = [429, 503], ["broken"]

    async def work(task):
        async with agent.run_stream("go") as result:
            return await result.get_output()

    async with running(work) as rig:
        chunks = [each async for each in rig.board.stream(rig.id)]
        assert await rig.result() == TEXT
    broken, whole = ("".join(c.value for c in chunks if c.attempt == n) for n in (1, 2))
    assert {each.step for each in chunks} == {"support/turn 2"}
    assert whole == TEXT
    assert TEXT.startswith(broken)
    assert 0 < len(broken) < len(TEXT)
    assert len(provider.requests) == 5


@pytest.mark.parametrize("as_date", [False, True])
async def test_retry_after_is_waited_out_through_a_crash(agent, provider, as_date):
    date = email.utils.formatdate(time.time() + 3600, usegmt=True)
    provider.faults, provider.retry_after = [429], date if as_date else "3600"
    async with running(output_of(agent)) as rig:
        await until_failures(rig, 1)
        await rig.crash()
        await rig.sandbox.advance(3500)
        assert len(provider.requests) == 1
        await rig.sandbox.advance(101)
        assert await rig.result() == TEXT


async def test_refusal_is_not_tried_again_and_a_replay_meets_it_too(agent, provider):
    provider.faults = [400]

    async def work(task):
        with pytest.raises(ModelHTTPError) as raised:
            await agent.run("go")
        return raised.value.status_code

    assert (await replayed(work))[:2] == (400, 400)
    assert len(provider.requests) == 1


async def test_fallback_model_takes_over_at_once(model, provider):
    provider.faults, spare = [503], scripted()
    capabilities = [ModelFallback(spare), CallboardDurability(models={"spare": spare})]
    agent = Agent(model, name="support", capabilities=capabilities)
    assert (await replayed(output_of(agent)))[:2] == ("-", "-")
    assert len(provider.requests) == 1


async def test_no_key_or_header_reaches_the_log(agent, provider, tmp_path):
    provider.faults, provider.after_the_tool = [429], [401]
    board, settings = Board(tmp_path / "tasks.db"), {"extra_headers": {"X-Team": "team-" + "x9"}}

    @board.task(config=TaskConfig(resume=True))
    async def support() -> None:
        await agent.run("go", model_settings=settings)

    async with board:
        with pytest.raises(TaskFailed):
            await board.result(await board.start(support))
    stored = b"".join(each.read_bytes() for each in tmp_path.glob("tasks.db*") if each.is_file())
    assert provider.requests[-1].headers["authorization"] == f"Bearer {KEY}"
    assert b"Status 401." in stored
    assert [each for each in (KEY, COOKIE, "team-x9") if each.encode() in stored] == []
