"""Tools that the server's own code starts, through `call_tool`."""

import functools
from typing import Any

from mcp import MCPError
from mcp.server.mcpserver import Context
from mcp.types import MISSING_REQUIRED_CLIENT_CAPABILITY, CallToolResult

from .... import InvalidInput, UnknownTask
from ...._api.protocol import State, calling_attempt
from ..._protocol import wire
from ..._protocol.callers import Request, question_kinds
from ..._protocol.live import LiveRun
from ..._protocol.waiting import cancelling_if_given_up
from ..._protocol.wire import REVISION_2026, JsonObject, Origin, dump, origin_of
from .functions import Function


def _request_of(context: Context[Any, Any] | None) -> Request | None:
    try:
        return None if context is None else context.request_context
    except ValueError:  # the SDK's way to say that there is none
        return None


async def start(
    function: Function,
    arguments: JsonObject,
    context: Context[Any, Any] | None,
    options: JsonObject,
) -> State:
    """Start a tool's task. Bad arguments raise `ToolError`, as they do in an inline call."""
    tasks, arguments = function.parts.tasks, function.with_defaults(arguments)
    # A task on another board is no parent, but what it starts still belongs to its owner.
    caller, request = calling_attempt(), _request_of(context)
    declared = None if request is None else request.session.client_capabilities
    if caller is not None:
        owner, accepts = caller.state.spec.owner, caller.state.spec.accepts
    else:
        owner, accepts = tasks.owner(request), None if request is None else question_kinds(declared)
    origin = Origin(
        function.method,
        REVISION_2026,
        None if declared is None else dump(declared),
        function.wrapped,
    )
    if caller is not None and (parents := origin_of(caller.state)):
        origin.rights = parents.rights
    elif request is not None:
        origin.rights = tasks.rights(request)
    # The context may be another server's, so the tool gets one with this server's lifespan state.
    lifespan, release = await function.parts.lifespans.lease(with_variables=False)
    run = LiveRun(
        tasks,
        function,
        origin,
        None,
        release,
        owner=owner,
        accepts=accepts,
        **options,
    )
    try:
        started = await run.begin(
            functools.partial(function.call_directly, run, lifespan, arguments)
        )
    except MCPError as error:
        if run.refusal is not None:
            raise run.refusal from None
        if error.code != MISSING_REQUIRED_CLIENT_CAPABILITY:
            raise
        started = None  # a resolver found that there is no client to ask
    if not isinstance(started, State):
        raise InvalidInput(
            f"{function.name!r} has a resolver that asks, so only a client can start it."
        )
    return started


async def run_to_the_end(
    function: Function, arguments: JsonObject, context: Context[Any, Any] | None
) -> CallToolResult:
    """A plain call of a tool that needs a `TaskContext`: it gets a task, and the call waits."""
    tasks = function.parts.tasks
    task = await start(function, arguments, context, {})

    async def wait() -> JsonObject:
        with tasks.watch([task]) as watch:
            while (state := await watch.next()).live:
                pass
        if not state.seq:
            raise UnknownTask
        return wire.reply(state, wire.stored_ending(state), REVISION_2026, {})

    return CallToolResult.model_validate(await cancelling_if_given_up(tasks, task, wait))
