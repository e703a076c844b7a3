"""Calling a tool of an `MCPToolset` as a remote task, which a resumed run waits for again."""

import contextvars
import itertools
import types
from typing import Any

from fastmcp.client.extension_hooks import register_internal_client_extension_factory
from fastmcp.client.transports import StdioTransport
from pydantic_ai.mcp import MCPToolset

from . import _agents
from .mcp import TasksClient

# A FastMCP client takes extensions only as it is made. This hook lets our own copy of the user's
# client have one more, and keep the user's handlers and credentials. Other clients get nothing.
_extension = contextvars.ContextVar[TasksClient | None]("extension", default=None)
register_internal_client_extension_factory(lambda *_: _extension.get())


async def has_tasks(params: Any) -> bool:
    toolset = await params.tool.toolset.for_run(params.ctx)
    if isinstance(toolset.client.transport, StdioTransport):
        return False  # a copy of the client would share the one session, which has no Tasks
    async with toolset:
        offered = toolset.client.server_capabilities
        is_modern = toolset.client.initialize_result is None
        return is_modern and TasksClient.identifier in (offered.extensions or {})


async def call_as_task(run: _agents.Run, params: Any) -> Any:
    given = await params.tool.toolset.for_run(params.ctx)
    token = _extension.set(extension := TasksClient())
    try:
        client = given.client.new()
    finally:
        _extension.reset(token)
    send, calls = client.call_tool_mcp, itertools.count(1)  # `process_tool_call` may make several

    async def call_tool_mcp(name: str, arguments: Any, *, meta: Any = None, **options: Any) -> Any:
        async def start(name: str, arguments: Any, **key: Any) -> Any:
            return await send(name, arguments, meta={**(meta or {}), **key["meta"]}, **options)

        # All that `RemoteTasks` uses of the SDK's client, which FastMCP's is not.
        facade: Any = types.SimpleNamespace(
            session=client.session,
            call_tool=start,
            input_required_max_rounds=client.input_required_max_rounds,
        )
        step = f"start {next(calls)}"
        return await run.call_remote(extension.bind(facade), name, arguments, step=step)

    client.call_tool_mcp = call_tool_mcp  # so that pydantic-ai reads the result in its own way
    toolset = MCPToolset[Any](
        client,
        tool_error_behavior=given.tool_error_behavior,
        process_tool_call=given.process_tool_call,
    )
    return await toolset.call_tool(params.name, params.tool_args, params.ctx, params.tool)
