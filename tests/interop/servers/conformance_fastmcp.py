"""The tools of conformance.py, on FastMCP."""

import anyio
from conformance import Confirmation, Person, form
from fastmcp import Context, FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.server.middleware import Middleware
from fastmcp.tools.base import InputRequiredToolResult
from mcp.types import InputRequiredResult

from callboard import TaskContext, TaskFailed
from callboard.fastmcp import CurrentTask, TaskConfig, TasksExtension


class AskFirst(Middleware):
    """The suite wants this question before the task exists, and a tool's own would come after."""

    async def on_call_tool(self, context, call_next):
        if context.message.name != "test_tool_with_task" or context.message.input_responses:
            return await call_next(context)
        asked = {"user_name": form("What is your name?", Person)}
        return InputRequiredToolResult(InputRequiredResult(input_requests=asked))


def build(log):
    server = FastMCP("conformance", middleware=[AskFirst()])
    server.add_extension(TasksExtension(log))

    @server.tool
    def greet(name: str) -> str:
        return f"Hello, {name}!"

    @server.tool(task=True)
    async def slow_compute(seconds: float, label: str = "") -> str:
        await anyio.sleep(seconds)
        return f"Computed {label}"

    @server.tool(task=TaskConfig(mode="required"))
    async def failing_job() -> str:
        raise ToolError("The job failed.")

    @server.tool(task=True)
    async def protocol_error_job() -> str:
        raise TaskFailed("The job broke.")

    @server.tool(task=True)
    async def confirm_delete(filename: str, ctx: Context) -> str:
        answer = await ctx.elicit(f"Delete {filename}?", Confirmation)
        return f"Deleted {filename}" if answer.data.confirm else f"Kept {filename}"

    @server.tool(task=True)
    async def multi_input(task: TaskContext = CurrentTask()) -> str:
        answers = await task.require_input(
            {"who": form("Who are you?", Person), "sure": form("Are you sure?", Confirmation)}
        )
        return f"{answers['who']['content']['name']} said {answers['sure']['content']['confirm']}"

    @server.tool(task=TaskConfig(mode="required"))
    async def test_tool_with_task(ctx: Context) -> str:
        return f"Hello, {ctx.input_responses['user_name'].content['name']}!"

    return server
