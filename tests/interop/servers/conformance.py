"""The tools that the official conformance suite's `tasks-*` scenarios call."""

from typing import Annotated

import anyio
from mcp.server.mcpserver import Elicit, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel

from callboard import TaskConfig, TaskContext, TaskFailed, current_task
from callboard.mcp import TaskServer


class Confirmation(BaseModel):
    confirm: bool


class Person(BaseModel):
    name: str


def form(message, model):
    params = {"mode": "form", "message": message, "requestedSchema": model.model_json_schema()}
    return {"method": "elicitation/create", "params": params}


def user_name() -> Elicit[Person]:
    return Elicit("What is your name?", Person)


def add_tools(server, config, tool_error):
    """Those that are written alike for the SDK and for FastMCP."""

    @server.tool()
    def greet(name: str) -> str:
        return f"Hello, {name}!"

    @server.tool(task=True)
    async def slow_compute(seconds: float, label: str = "") -> str:
        await anyio.sleep(seconds)
        return f"Computed {label}"

    @server.tool(task=config(mode="required"))
    async def failing_job() -> str:
        raise tool_error("The job failed.")

    @server.tool(task=True)
    async def protocol_error_job() -> str:
        raise TaskFailed("The job broke.")

    @server.tool(task=True)
    async def multi_input() -> str:
        answers = await current_task().require_input(
            {"who": form("Who are you?", Person), "sure": form("Are you sure?", Confirmation)}
        )
        return f"{answers['who']['content']['name']} said {answers['sure']['content']['confirm']}"


def build(log):
    server = TaskServer("conformance", board=log, log_level="WARNING")
    add_tools(server, TaskConfig, ToolError)

    @server.tool(task=True)
    async def confirm_delete(filename: str, task: TaskContext) -> str:
        answer = await task.ask(f"Delete {filename}?", Confirmation)
        return f"Deleted {filename}" if answer.confirm else f"Kept {filename}"

    @server.tool(task=TaskConfig(mode="required"))
    async def test_tool_with_task(person: Annotated[Person, Resolve(user_name)]) -> str:
        return f"Hello, {person.name}!"

    return server
