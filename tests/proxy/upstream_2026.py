"""A server that speaks only 2026-07-28. One tool asks in rounds, and one runs only as a task."""

import anyio
from mcp import MCPError, types
from mcp.server import Server
from mcp.server.runner import modern_on_request
from mcp.server.stdio import stdio_server
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher

from callboard import TaskConfig, current_task
from callboard.mcp import add_tasks

FORM = {"type": "object", "properties": {"value": {"type": "string"}}}


async def call(ctx, params):
    if params.name == "as_task":
        said = await current_task().ask("Who?", str)
    elif params.request_state != "asked":
        asked = {
            "method": "elicitation/create",
            "params": {"message": "Who?", "requestedSchema": FORM},
        }
        return {
            "resultType": "input_required",
            "inputRequests": {"q": asked},
            "requestState": "asked",
        }
    else:
        said = params.input_responses["q"].content["value"]
    return types.CallToolResult(content=[types.TextContent(text=said)])


async def tools(ctx, params):
    return types.ListToolsResult(tools=[])


async def refuse(ctx, call_next):
    if ctx.method == "initialize":
        raise MCPError(-32022, "Too old")
    return await call_next(ctx)


async def main():
    server = Server("new", on_call_tool=call, on_list_tools=tools)
    server.middleware.append(refuse)
    add_tasks(server, "theirs.db", tools={"as_task": TaskConfig(mode="required")})
    async with server.lifespan(server) as state, stdio_server() as streams:
        await JSONRPCDispatcher(*streams).run(
            modern_on_request(server, state), lambda *_: anyio.sleep(0)
        )


anyio.run(main)
