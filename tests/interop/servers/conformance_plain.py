"""The tools of conformance.py, as far as a server with no tasks can have them. For the proxy."""

import anyio
from conformance import Confirmation, Person, form
from mcp import MCPError, types
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("conformance", log_level="CRITICAL")


@server.tool()
async def greet(name: str) -> str:
    return f"Hello, {name}!"


@server.tool()
async def slow_compute(seconds: float, label: str = "") -> str:
    await anyio.sleep(seconds)
    return f"Computed {label}"


@server.tool()
async def failing_job() -> str:
    await anyio.sleep(1)
    raise ToolError("The job failed.")


@server.tool()
async def protocol_error_job() -> str:
    await anyio.sleep(1)
    raise MCPError(types.INTERNAL_ERROR, "The job broke.")


@server.tool()
async def confirm_delete(filename: str, ctx: Context) -> str | types.InputRequiredResult:
    asked = {"sure": form(f"Delete {filename}?", Confirmation)}
    return "Done" if ctx.input_responses else types.InputRequiredResult(input_requests=asked)


@server.tool()
async def multi_input(ctx: Context) -> str | types.InputRequiredResult:
    asked = {"who": form("Who are you?", Person), "sure": form("Are you sure?", Confirmation)}
    return "Done" if ctx.input_responses else types.InputRequiredResult(input_requests=asked)


server.run()
