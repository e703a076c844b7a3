"""The adapter for the SDK's low-level `Server`."""

import functools
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mcp import MCPError
from mcp.server import Server
from mcp.server.context import HandlerResult
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.types import (
    CallToolRequestParams,
    ErrorData,
    ListResourcesResult,
    PaginatedRequestParams,
    SubscriptionsListenRequestParams,
)

from ... import Board, InvalidInput, TaskConfig
from .._protocol.callers import Request
from .._protocol.components import TOOL, Component
from .._protocol.methods import bindings
from .._protocol.middleware import TaskMiddleware, is_the_applications
from .._protocol.resumed import register
from .._protocol.runs import Attempt, Call, Inputs, Run, current_run, recorded_arguments
from .._protocol.tasks import Tasks
from .._protocol.wire import EXTENSION
from .lifespans import Lifespans

_LISTEN, _LIST = "subscriptions/listen", "resources/list"


def add_tasks(
    server: Server[Any],
    board: Board | str | os.PathLike[str],
    *,
    tools: Mapping[str, TaskConfig],
) -> None:
    """Run some tools of the SDK's low-level `Server` as durable tasks.

    The server's `tools/call` handler serves them as before, and gets its `TaskContext` from
    `callboard.current_task()`. The board opens inside the server's lifespan.

    Args:
        server: A server that has its `tools/call` handler and its lifespan already.
        board: The path of the log, or a `Board`.
        tools: How each tool runs, by name. Other tools stay as they are.
    """
    if not isinstance(server, Server):
        raise InvalidInput(f"add_tasks takes the SDK's low-level Server, not {server!r}.")
    if EXTENSION in server.extensions:
        raise InvalidInput(f"{server.name!r} has tasks already. Name all its tools in one call.")
    if (entry := server.get_request_handler(TOOL)) is None:
        raise InvalidInput(f"{server.name!r} has no tools. Give it on_call_tool before add_tasks.")
    if not isinstance(tools, Mapping) or not all(isinstance(c, TaskConfig) for c in tools.values()):
        raise InvalidInput(f"tools is a mapping from a tool's name to a TaskConfig, not {tools!r}.")

    tasks = Tasks.of(board)
    tasks.identify(server.server_info)
    lifespans = Lifespans(tasks.board, functools.partial(server.lifespan, server))
    served = {
        name: _Tool(name, config, server, entry.handler, lifespans)
        for name, config in tools.items()
    }
    for tool in served.values():
        register(tasks, tool, tool.resume)

    async def find(request: Request, method: str, name: str) -> Component | None:
        return served.get(name)

    async def call_tool(request: Request, params: Any) -> Any:
        run, tool = current_run.get(), served.get(params.name)
        if tool and run and run.tasks is tasks and not run.entered:
            return await tool.enter(run, request, params)
        return await entry.handler(request, params)

    server.extensions[EXTENSION] = {}
    server.lifespan = lambda _: tasks.serving(lifespans.enter(), lambda: tasks.without_http)
    TaskMiddleware(tasks, find, lifespans.hold).install(server.middleware)
    server.add_request_handler(TOOL, entry.params_type, call_tool)
    for method, serve, _ in bindings(tasks):
        server.add_method(method, serve)
    if server.get_request_handler(_LISTEN) is None:  # tasks are pushed on the SDK's stream
        listen = ListenHandler(InMemorySubscriptionBus())
        server.add_request_handler(_LISTEN, SubscriptionsListenRequestParams, listen)
    if server.get_request_handler(_LIST) is None:  # so that it says it has resources: tasks' output
        server.add_request_handler(_LIST, PaginatedRequestParams, _no_resources)


async def _no_resources(request: Request, params: PaginatedRequestParams) -> ListResourcesResult:
    return ListResourcesResult(resources=[])


class _Tool(Component):
    def __init__(
        self, name: str, config: TaskConfig, server: Server[Any], handler: Any, lifespans: Lifespans
    ) -> None:
        super().__init__(TOOL, name, config)
        self._server = server
        self._handler = handler
        self._lifespans = lifespans

    @property
    def has_middleware(self) -> bool:
        return any(map(is_the_applications, self._server.middleware))

    async def enter(self, run: Run, request: Request, params: CallToolRequestParams) -> Any:
        async def once(attempt: Attempt, inputs: Inputs) -> HandlerResult:
            sent = {**(request.params or {}), **inputs.params()}
            sent["arguments"] = recorded_arguments(attempt)
            given = type(params).model_validate(sent)
            result: HandlerResult = await self._handler(replace(request, params=sent), given)
            if isinstance(result, ErrorData):
                raise MCPError.from_error_data(result)
            return result

        run.component = self  # middleware may have changed the name
        arguments = params.arguments or {}
        inputs = Inputs.of(params.input_responses, params.request_state)
        return await run.enter(Call(arguments, arguments, inputs, once))

    async def resume(self, run: Run, arguments: dict[str, Any]) -> Any:
        sent = {"name": self.name, "arguments": arguments, **run.inputs.params()}
        lifespan, release = await self._lifespans.lease()
        try:
            request = run.request_from_log(lifespan, sent)
            return await self.enter(run, request, CallToolRequestParams.model_validate(sent))
        finally:
            release()
