"""Calling the tools of a server with Tasks as remote tasks, which a resumed run waits for again."""

from typing import Any

from agents import Agent, FunctionTool, RunContextWrapper, Tool, default_tool_error_function
from agents.mcp import MCPServer, MCPServerStreamableHttp, MCPUtil
from agents.tool import get_function_tool_origin
from mcp import Client, types

from .. import StepInterrupted
from .._agents import INTERRUPTED, Run
from ..mcp import TasksClient
from ._recorder import Recorder


class Servers:
    """One agent's MCP servers, in one run."""

    def __init__(self, agent: Agent[Any], recorder: Recorder) -> None:
        self._agent, self._recorder = agent, recorder
        self._used: list[Any] | None = None
        self._remote: set[str | None] = set()  # servers, by the name that their tools give

    async def tools(self, context: RunContextWrapper[Any]) -> list[Tool]:
        agent, config = self._agent, self._agent.mcp_config
        if self._used is None and any(map(_is_stock, agent.mcp_servers)):
            await self._choose()
        if not (self._used and self._remote):
            return await agent.get_mcp_tools(context)
        return await MCPUtil.get_all_function_tools(
            self._used,
            config.get("convert_schemas_to_strict", False),
            context,
            agent,
            config.get("failure_error_function", default_tool_error_function),
            config.get("include_server_in_tool_names", False),
        )

    def is_remote(self, tool: Tool) -> bool:
        return isinstance(tool, FunctionTool) and _server_of(tool) in self._remote

    async def _choose(self) -> None:
        """On record, or a call that began as a plain one could be started again as a task."""
        run, servers = self._recorder.run, self._agent.mcp_servers
        sample = types.Tool(name="any", input_schema={})
        names = [_server_of(MCPUtil.to_function_tool(sample, each, False)) for each in servers]

        async def which() -> list[int]:
            return [index for index, each in enumerate(servers) if _has_tasks(each)]

        found = await run.task.step(run.step_name("servers with tasks"), which)
        self._used = [
            _TaskServer(each, run) if index in found and _is_stock(each) else each
            for index, each in enumerate(servers)
        ]
        plain = {name for name, each in zip(names, self._used, strict=True) if each in servers}
        self._remote = {*names} - plain


def _server_of(tool: FunctionTool) -> str | None:
    origin = get_function_tool_origin(tool)
    return origin.mcp_server_name if origin else None


def _is_stock(server: MCPServer) -> bool:
    """A second connection would pass by a subclass's checks, or start a second stdio process."""
    return type(server).call_tool is MCPServerStreamableHttp.call_tool


def _has_tasks(server: Any) -> bool:
    if not _is_stock(server) or server.session is None or server.session.initialize_result:
        return False
    return TasksClient.identifier in (server.session.server_capabilities.extensions or {})


class _TaskServer:
    """The SDK's own connection declares no extension, so each call makes one that does."""

    def __init__(self, server: Any, run: Run) -> None:
        self.__server, self.__run = server, run

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__server, name)

    async def call_tool(self, name: str, arguments: Any, meta: Any = None) -> Any:
        async with Client(self.create_streams(), extensions=[TasksClient()]) as client:
            try:
                return await self.__run.call_remote(
                    client.extension(TasksClient), name, arguments, meta=meta
                )
            except StepInterrupted:
                return types.CallToolResult(content=[types.TextContent(text=INTERRUPTED)])
