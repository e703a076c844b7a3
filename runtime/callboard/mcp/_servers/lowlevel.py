"""The adapter for the SDK's low-level `Server`."""

import functools
import os
from collections.abc import Awaitable, Callable, Container, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from typing import Any

from mcp import MCPError
from mcp.server import Server
from mcp.server.auth.provider import AccessToken
from mcp.server.context import HandlerResult
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.types import (
    INVALID_PARAMS,
    CallToolRequestParams,
    CallToolResult,
    ErrorData,
    ListResourcesResult,
    ListToolsResult,
    PaginatedRequestParams,
    ReadResourceRequestParams,
    ReadResourceResult,
    SubscriptionsListenRequestParams,
)

from ... import Board, InvalidInput, TaskConfig
from ..._api.protocol import Attempt, Duration, Json
from .._protocol import fallback
from .._protocol.callers import Request
from .._protocol.components import RESOURCE, TOOL, Component
from .._protocol.delivery import delivery_for
from .._protocol.methods import bindings
from .._protocol.middleware import TaskMiddleware
from .._protocol.resumed import register
from .._protocol.runs import ChainRun, Inputs, Invocation, current_run, recorded_arguments
from .._protocol.tasks import ServedTasks
from .._protocol.wire import EXTENSION, dump
from .lifespans import Lifespans
from .schemas import with_secrets

_LISTEN, _LIST = "subscriptions/listen", "resources/list"


def add_tasks(
    server: Server[Any],
    board: Board | str | os.PathLike[str],
    *,
    tools: Mapping[str, TaskConfig],
    owner: Callable[[AccessToken], str] | None = None,
    fallback_after: Duration | None = None,
) -> None:
    """Run some tools of the SDK's low-level `Server` as durable tasks.

    The server's `tools/call` handler serves them as before, and gets its `TaskContext` from
    `callboard.current_task()`. The board opens inside the server's lifespan.

    Args:
        server: A server that has its `tools/call` handler and its lifespan already.
        board: The path of the log, or a `Board`.
        tools: How each tool runs, by name. Other tools stay as they are. It is read at each
            call, so tools may come and go. One that has gone begins no further attempt.
        owner: Names the owner of a caller's tasks, as for `TaskServer`.
        fallback_after: For clients with no Tasks support, as for `TaskServer`.
    """
    if not isinstance(server, Server):
        raise InvalidInput(f"add_tasks takes the SDK's low-level Server, not {server!r}.")
    if EXTENSION in server.extensions:
        raise InvalidInput(f"{server.name!r} has tasks already. Name all its tools in one call.")
    if (entry := server.get_request_handler(TOOL)) is None:
        raise InvalidInput(f"{server.name!r} has no tools. Give it on_call_tool before add_tasks.")
    if not isinstance(tools, Mapping) or not all(isinstance(c, TaskConfig) for c in tools.values()):
        raise InvalidInput(f"tools is a mapping from a tool's name to a TaskConfig, not {tools!r}.")

    tasks = ServedTasks.of(board, owner, fallback_after)
    lifespans = Lifespans(tasks.board, functools.partial(server.lifespan, server))
    served: dict[str, Tool] = {}

    def tool_named(name: str) -> Tool | None:
        if (config := tools.get(name)) is None:
            return None
        if name not in served or served[name].config is not config:
            served[name] = Tool(name, config, server, entry.handler, lifespans, tools)
            served[name].register(tasks)
        return served[name]

    def register_all() -> None:
        for name in tools:
            tool_named(name)

    async def find(request: Request, method: str, name: str) -> Tool | None:
        return tool_named(name)

    register_all()
    install(server, tasks, lifespans, find, register_all)


def install(
    server: Server[Any],
    tasks: ServedTasks,
    lifespans: Lifespans,
    find: Callable[[Request, str, str], Awaitable["Tool | None"]],
    before_serving: Callable[[], None] = lambda: None,
) -> None:
    """Make a task of each call for which `find` has a tool."""
    entry = server.get_request_handler(TOOL)
    assert entry is not None
    tasks.identify(server.server_info)

    async def call_tool(request: Request, params: Any) -> Any:
        if delivery := delivery_for(tasks, TOOL):
            if not delivery.is_for(params.name):
                raise delivery.withheld()
            return CallToolResult.model_validate(delivery.arrive())
        if tasks.fallback_after is not None and params.name in fallback.DESCRIPTIONS:
            task = (params.arguments or {}).get("task_id")
            return await fallback.call(tasks, request, params.name, task)
        run = current_run.get()
        starts = run and run.tasks is tasks and not run.entered
        if run and starts and (tool := await find(request, TOOL, params.name)):
            return await tool.enter(run, request, params)
        return await entry.handler(request, params)

    @functools.cache
    def wrap_handlers() -> None:
        _serve_output(server, tasks)
        if tasks.fallback_after is not None:
            _list_fallback_tools(server)

    def lifespan(_: object) -> AbstractAsyncContextManager[Any]:
        wrap_handlers()  # once, and only now, or a handler that is added later would replace ours
        before_serving()
        return tasks.serving(lifespans.enter(), lambda: tasks.without_http)

    server.extensions[EXTENSION] = {}
    server.lifespan = lifespan
    TaskMiddleware(tasks, find, lifespans.hold).install(server.middleware)
    server.add_request_handler(TOOL, entry.params_type, call_tool)
    for method, serve, _ in bindings(tasks):
        server.add_method(method, serve)
    if server.get_request_handler(_LISTEN) is None:  # tasks are pushed on the SDK's stream
        listen = ListenHandler(InMemorySubscriptionBus())
        server.add_request_handler(_LISTEN, SubscriptionsListenRequestParams, listen)
    if server.get_request_handler(_LIST) is None:  # so that it says it has resources: tasks' output
        server.add_request_handler(_LIST, PaginatedRequestParams, _no_resources)


def _serve_output(server: Server[Any], tasks: ServedTasks) -> None:
    entry = server.get_request_handler(RESOURCE)

    async def read(request: Request, params: Any) -> Any:
        if (delivery := delivery_for(tasks, RESOURCE)) and delivery.is_for(str(params.uri)):
            return ReadResourceResult.model_validate(delivery.arrive())
        if entry is None:
            raise MCPError(INVALID_PARAMS, "Resource not found", {"uri": str(params.uri)})
        return await entry.handler(request, params)

    params_type = ReadResourceRequestParams if entry is None else entry.params_type
    server.add_request_handler(RESOURCE, params_type, read)


def _list_fallback_tools(server: Server[Any]) -> None:
    entry = server.get_request_handler("tools/list")
    ours = [
        {"name": name, "description": description, "inputSchema": fallback.SCHEMA}
        for name, description in fallback.DESCRIPTIONS.items()
    ]

    async def list_tools(request: Request, params: Any) -> Any:
        page = await entry.handler(request, params) if entry else ListToolsResult(tools=[])
        if isinstance(page, ErrorData):
            return page
        listed = [each for each in dump(page)["tools"] if each["name"] not in fallback.DESCRIPTIONS]
        listed += [] if dump(page).get("nextCursor") else ours
        if isinstance(page, ListToolsResult):  # a copy keeps which cache hints were left unset
            return page.model_copy(update={"tools": ListToolsResult(tools=listed).tools})
        return dump(page) | {"tools": listed}

    params_type = PaginatedRequestParams if entry is None else entry.params_type
    server.add_request_handler("tools/list", params_type, list_tools)


async def _no_resources(request: Request, params: PaginatedRequestParams) -> ListResourcesResult:
    return ListResourcesResult(resources=[])


class Tool(Component):
    """It begins an attempt only while its name is in `offered`."""

    def __init__(
        self,
        name: str,
        config: TaskConfig,
        server: Server[Any],
        handler: Any,
        lifespans: Lifespans,
        offered: Container[str],
    ) -> None:
        super().__init__(TOOL, name, config)
        self._server = server
        self._handler = handler
        self._lifespans = lifespans
        self._offered = offered
        self.schema: Mapping[str, Any] | None = None

    def register(self, tasks: ServedTasks) -> None:
        """In place of any earlier tool of its name."""
        if self.handler_name in tasks.components:
            tasks.unregister(self.handler_name)
        register(tasks, self, self.resume)

    async def is_enabled(self, *, live: bool) -> bool:
        return self.name in self._offered

    def secrets(self, checked: dict[str, Any], stored: Json) -> Json:
        return super().secrets(with_secrets(checked, self.schema or {}), stored)

    async def find_schema(self, request: Request) -> None:
        """A low-level server says what its tools take only when it is asked for the list."""
        if self.schema is None and self._server.get_tool_input_schema is not None:
            self.schema = self._server.get_tool_input_schema(self.name)
        entry, cursors = self._server.get_request_handler("tools/list"), [None]
        while entry is not None and self.schema is None:
            params = entry.params_type.model_validate({"cursor": cursors[-1]})
            try:
                page = dump(await entry.handler(replace(request, method="tools/list"), params))
            except Exception:  # the plain call works also for a caller who cannot list tools
                return
            schemas = {each["name"]: each["inputSchema"] for each in page.get("tools", ())}
            self.schema = schemas.get(self.name)
            if page.get("nextCursor") in cursors:
                return
            cursors.append(page["nextCursor"])

    async def enter(self, run: ChainRun, request: Request, params: CallToolRequestParams) -> Any:
        async def once(attempt: Attempt, inputs: Inputs) -> HandlerResult:
            sent = {**(request.params or {}), **inputs.params()}
            sent["arguments"] = recorded_arguments(attempt)
            given = type(params).model_validate(sent)
            result: HandlerResult = await self._handler(replace(request, params=sent), given)
            if isinstance(result, ErrorData):
                raise MCPError.from_error_data(result)
            return result

        await self.find_schema(request)
        run.component = self  # middleware may have changed the name
        arguments = params.arguments or {}
        inputs = Inputs.of(params.input_responses, params.request_state)
        return await run.enter(Invocation(arguments, arguments, inputs, once))

    async def resume(self, run: ChainRun, arguments: dict[str, Any]) -> Any:
        sent = {"name": self.name, "arguments": arguments, **run.inputs.params()}
        lifespan, release = await self._lifespans.lease(with_variables=True)
        try:
            request = run.request_from_log(lifespan, sent)
            return await self.enter(run, request, CallToolRequestParams.model_validate(sent))
        finally:
            release()
