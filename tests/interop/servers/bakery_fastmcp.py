"""The tools of bakery.py, on FastMCP."""

from bakery import add_tools
from fastmcp import Context, FastMCP
from fastmcp.exceptions import ToolError

from callboard import TaskContext
from callboard.fastmcp import CurrentTask, TasksExtension


def build(log):
    server = FastMCP("bakery")
    server.add_extension(TasksExtension(log))
    add_tools(server, ToolError)

    @server.tool(task=True)
    async def order(ctx: Context, task: TaskContext = CurrentTask()) -> str:
        bread = await task.ask("Which bread?", str)
        topping = (await ctx.elicit("Which topping?", str)).data
        return f"{bread} with {topping}"

    return server
