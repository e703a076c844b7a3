"""`callboard replay` knows the records of both adapters, which follow their libraries' formats."""

import agents
import pydantic_ai
import pytest
from click.testing import CliRunner
from pydantic_ai.models.test import TestModel as PydanticModel

from callboard._cli import main
from callboard.openai_agents import DurableRunner
from callboard.pydantic_ai import CallboardDurability

from .openai_agents_kit import Script, board_for


@pytest.fixture
def anyio_backend():
    return "asyncio"


async def stock(shelf: int) -> str:
    return "3 left"


async def with_openai_agents():
    model, tool = Script([("stock", {"shelf": 0})], "Yes."), agents.function_tool(stock)
    await DurableRunner.run(agents.Agent("shop", model=model, tools=[tool]), "Tea?")


async def with_pydantic_ai():
    model, durable = PydanticModel(custom_output_text="Yes."), CallboardDurability()
    await pydantic_ai.Agent(model, name="shop", tools=[stock], capabilities=[durable]).run("Tea?")


@pytest.mark.parametrize("job", [with_openai_agents, with_pydantic_ai])
async def test_a_run_reads_as_its_turns_and_tool_calls(log, job):
    async with board_for(log, job) as board:
        await board.result(await board.start("job"))
    shown = CliRunner().invoke(main, ["replay", str(log)]).output
    assert "shop/turn 1 = stock(shelf=0) in " in shown
    assert ' = "3 left" in ' in shown
    assert 'shop/turn 2 = "Yes." in ' in shown
