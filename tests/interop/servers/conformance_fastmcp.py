"""The tools of conformance.py, on FastMCP."""

from conformance import Confirmation, Person, add_tools, form
from fastmcp import Context, FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.server.middleware import Middleware
from fastmcp.tools.base import InputRequiredToolResult
from mcp.types import InputRequiredResult

from callboard.fastmcp import TaskConfig, TasksExtension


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
    add_tools(server, TaskConfig, ToolError)

    @server.tool(task=True)
    async def confirm_delete(filename: str, ctx: Context) -> str:
        answer = await ctx.elicit(f"Delete {filename}?", Confirmation)
        return f"Deleted {filename}" if answer.data.confirm else f"Kept {filename}"

    @server.tool(task=TaskConfig(mode="required"))
    async def test_tool_with_task(ctx: Context) -> str:
        return f"Hello, {ctx.input_responses['user_name'].content['name']}!"

    return server
