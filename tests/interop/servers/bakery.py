"""The server that every client is run against: one tool for each way that a task can go."""

import anyio
from mcp.server.mcpserver.exceptions import ToolError

from callboard import TaskContext, TaskFailed, current_task
from callboard.mcp import TaskServer


def add_tools(server, tool_error):
    """Those that are written alike for the SDK and for FastMCP."""
    oven_on, oven_off = anyio.Event(), anyio.Event()

    @server.tool(task=True)
    async def count(trays: int) -> int:
        return trays * 12

    @server.tool(task=True)
    async def refuse() -> str:
        raise tool_error("Out of flour.")

    @server.tool(task=True)
    async def fail() -> str:
        raise TaskFailed("The oven broke.", code=4711)

    @server.tool(task=True)
    async def bake() -> str:
        """Runs until it is cancelled."""
        task = current_task()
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


def build(log):
    server = TaskServer("bakery", board=log, log_level="WARNING")
    add_tools(server, ToolError)

    @server.tool(task=True)
    async def order(task: TaskContext) -> str:
        bread = await task.ask("Which bread?", str)
        topping = await task.ask("Which topping?", str)
        return f"{bread} with {topping}"

    @server.prompt(task=True)
    async def recipe(bread: str) -> str:
        return f"How do I bake {bread}?"

    @server.resource("bakery://hours", task=True)
    async def hours() -> str:
        return "6 to 14"

    @server.resource("bakery://prices/{bread}", task=True)
    async def price(bread: str) -> str:
        return f"{bread}: 4"

    return server
