"""The tools of bakery.py, on FastMCP."""

import anyio
from fastmcp import Context, FastMCP
from fastmcp.exceptions import ToolError

from callboard import TaskContext, TaskFailed
from callboard.fastmcp import CurrentTask, TasksExtension


def build(log):
    server = FastMCP("bakery")
    server.add_extension(TasksExtension(log))
    oven_on, oven_off = anyio.Event(), anyio.Event()

    @server.tool(task=True)
    async def count(trays: int) -> int:
        return trays * 12

    @server.tool(task=True)
    async def refuse() -> str:
        raise ToolError("Out of flour.")

    @server.tool(task=True)
    async def fail() -> str:
        raise TaskFailed("The oven broke.", code=4711)

    @server.tool(task=True)
    async def order(ctx: Context, task: TaskContext = CurrentTask()) -> str:
        bread = await task.ask("Which bread?", str)
        topping = (await ctx.elicit("Which topping?", str)).data
        return f"{bread} with {topping}"

    @server.tool(task=True)
    async def bake(task: TaskContext = CurrentTask()) -> str:
        """Runs until it is cancelled."""
        try:
            await task.working("baking")
            oven_on.set()
            await anyio.sleep_forever()
        finally:
            if task.is_cancelled:
                oven_off.set()

    @server.tool()
    async def heated() -> str:
        """Returns once `bake` runs, for a client that hears of no progress."""
        await oven_on.wait()
        return "on"

    @server.tool()
    async def oven() -> str:
        """Returns once a cancel has reached the handler of `bake`."""
        await oven_off.wait()
        return "off"

    return server
