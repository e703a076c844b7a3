"""The SDK's low-level server, with a tool that waits for a file and goes on after a restart.

python examples/lowlevel_server.py    # serves over stdio, with its log beside this file
"""

from pathlib import Path

import anyio
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from callboard import TaskConfig, current_task
from callboard.mcp import add_tasks

WAIT_FOR_FILE = types.Tool(
    name="wait_for_file",
    description="Wait until a file exists, for up to a day, and return its size.",
    input_schema={
        "type": "object",
        "properties": {"path": {"type": "string"}},
        "required": ["path"],
    },
)


async def list_tools(
    ctx: ServerRequestContext, params: types.PaginatedRequestParams | None
) -> types.ListToolsResult:
    return types.ListToolsResult(tools=[WAIT_FOR_FILE])


async def call_tool(
    ctx: ServerRequestContext, params: types.CallToolRequestParams
) -> types.CallToolResult:
    name = (params.arguments or {}).get("path")
    if params.name != WAIT_FOR_FILE.name or not isinstance(name, str):
        raise MCPError(types.INVALID_PARAMS, "The one tool is wait_for_file, which takes a path.")
    path = anyio.Path(name)
    await current_task().working(f"waiting for {path.name}")
    while not await path.exists():
        await anyio.sleep(0.2)
    text = f"{path.name} has {(await path.stat()).st_size} bytes."
    return types.CallToolResult(content=[types.TextContent(text=text)])


server = Server("files", on_list_tools=list_tools, on_call_tool=call_tool)
add_tasks(
    server,
    Path(__file__).with_name("files.db"),
    # With the start key, a client that calls again for the same path joins the first task.
    tools={
        "wait_for_file": TaskConfig(
            resume=True, timeout=86_400, start_key=lambda arguments: arguments.get("path")
        )
    },
)


async def main() -> None:
    async with stdio_server() as (read, write):
        await server.run(read, write, server.create_initialization_options())


if __name__ == "__main__":
    anyio.run(main)
