"""An agent as an MCP tool. Its refund waits for a person's approval, through any restart.

    pip install 'callboard[pydantic-ai]'
    python agent_server.py 8000

Call `support` at http://127.0.0.1:8000/mcp with the request "Refund order 7". Kill the server while
it asks, start it again, and then say yes. `callboard replay agent_server.db` shows the turns.

It needs no key, since a script stands in for the model. For a real one, install its extra of
pydantic-ai and set its name, as in MODEL=openai:gpt-6.1-sol.
"""

import os
import re
import sys
from pathlib import Path

from pydantic_ai import Agent, ModelMessage, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import AgentInfo, FunctionModel

from callboard import TaskConfig
from callboard.mcp import TaskServer
from callboard.pydantic_ai import CallboardDurability


def script(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    """Looks the order up, refunds it, and says what came of that."""
    match messages[-1].parts[-1]:
        case ToolReturnPart(tool_name="find_order", content=dict(order)):
            return ModelResponse([ToolCallPart("refund", order)])
        case ToolReturnPart(content=outcome):
            return ModelResponse([TextPart(str(outcome))])
        case request if number := re.search(r"\d+", str(getattr(request, "content", ""))):
            return ModelResponse([ToolCallPart("find_order", {"order": int(number[0])})])
    return ModelResponse([TextPart("Please give the order's number.")])


agent = Agent(
    os.environ.get("MODEL") or FunctionModel(script),
    name="support",
    instructions="You handle refunds for a shop. Look an order up before you refund it.",
    capabilities=[CallboardDurability(repeatable={"find_order"})],
)


@agent.tool_plain
def find_order(order: int) -> dict[str, int]:
    """What was paid for an order."""
    return {"order": order, "euros": 25}


@agent.tool_plain(requires_approval=True)
def refund(order: int, euros: int) -> str:
    """Pay an order back."""
    with Path("refunds.txt").open("a") as ledger:
        print(order, euros, file=ledger)
    return f"Refunded {euros} euros for order {order}."


server = TaskServer("shop", board="agent_server.db")


@server.tool(task=TaskConfig(resume=True))
async def support(request: str) -> str:
    """Ask the shop's support agent for something."""
    return (await agent.run(request)).output


if __name__ == "__main__":
    server.run("streamable-http", port=int(sys.argv[1]) if sys.argv[1:] else 8000)
