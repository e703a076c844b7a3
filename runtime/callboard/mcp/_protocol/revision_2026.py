"""The Tasks extension of MCP 2026-07-28."""

import contextlib
from dataclasses import replace
from typing import Any

import anyio
import anyio.lowlevel
from mcp import MCPError
from mcp.server import MCPMessage, OutgoingMiddleware, SendNext
from mcp.server.context import CallNext, HandlerResult
from mcp.server.mcpserver import require_client_extension
from mcp.server.subscriptions import SUBSCRIPTION_ID_META_KEY
from mcp.types import INVALID_PARAMS

from ... import BoardClosed, UnknownTask
from ..._api.protocol import State, exceeded
from ..._api.tasks import Watch
from . import output, wire
from .callers import Request
from .channel import notify_client
from .groups import ungrouped
from .tasks import ServedTasks
from .wire import EXTENSION, JsonObject

LAST_PUSHES = 1.0  # how long a stalled stream may hold up a shutdown


async def get(tasks: ServedTasks, request: Request, task: str) -> JsonObject:
    require_client_extension(request, EXTENSION)
    state = await tasks.get(request, task)
    return wire.task_2026(state, await tasks.show(request, state), tasks.poll(state), tasks.stamp)


async def update(tasks: ServedTasks, request: Request, task: str) -> JsonObject:
    require_client_extension(request, EXTENSION)
    responses = (request.params or {}).get("inputResponses")
    if not isinstance(responses, dict):
        raise MCPError(INVALID_PARAMS, "inputResponses must be an object, by question key.")
    await tasks.answer(request, task, responses)
    return {}


async def cancel(tasks: ServedTasks, request: Request, task: str) -> JsonObject:
    require_client_extension(request, EXTENSION)
    await tasks.cancel(request, await tasks.find(request, task))
    return {}


async def listen(tasks: ServedTasks, request: Request, call_next: CallNext) -> HandlerResult:
    """Serve `taskIds` on the SDK's own stream, and end any stream at shutdown."""
    meta = {SUBSCRIPTION_ID_META_KEY: request.request_id}
    states = await _tasks_to_follow(tasks, request)
    outputs = await output.Listener.of(tasks, request, _listed(request, "resourceSubscriptions"))
    followed = {state.id: state for state in states or ()}
    acknowledged = anyio.Event()

    async def amend(message: MCPMessage, send: SendNext) -> JsonObject:
        if message.method != "notifications/subscriptions/acknowledged":
            return await send(message)
        if states is not None:
            agreed = {**message.params["notifications"], "taskIds": [state.id for state in states]}
            message = replace(message, params={**message.params, "notifications": agreed})
        sent = await send(message)
        acknowledged.set()
        return sent

    async def push(watch: Watch, scope: anyio.CancelScope) -> None:
        await acknowledged.wait()
        with contextlib.suppress(BoardClosed, UnknownTask, MCPError):
            while True:
                state = await watch.next()
                await outputs.tell(state, meta)
                if state.seq and state.id in followed:
                    ending = None if state.live else await tasks.show(request, state)
                    task = wire.task_2026(state, ending, tasks.poll(state), tasks.stamp)
                    task["_meta"] = {**task.get("_meta", {}), **meta}
                    await notify_client(request, "notifications/tasks", task, related=True)
        scope.cancel()  # the board has closed, or a guard has refused and a poll will say why

    async def end_at_shutdown(scope: anyio.CancelScope) -> None:
        await tasks.drained()
        scope.deadline = anyio.current_time() + LAST_PUSHES

    result: HandlerResult = {"resultType": "complete", "_meta": {**tasks.stamp, **meta}}
    with tasks.watch((followed | outputs.states).values()) as watch, ungrouped():
        async with anyio.create_task_group() as group:
            group.start_soon(push, watch, group.cancel_scope)
            group.start_soon(end_at_shutdown, group.cancel_scope)
            result = await OutgoingMiddleware(amend)(request, call_next)
            group.cancel_scope.cancel()
    return result


def _listed(request: Request, key: str) -> Any:
    wanted = (request.params or {}).get("notifications")
    return wanted.get(key) if isinstance(wanted, dict) else None


async def _tasks_to_follow(tasks: ServedTasks, request: Request) -> list[State] | None:
    """Ids that are unknown, or someone else's, are simply not among those acknowledged."""
    ids = _listed(request, "taskIds")
    if ids is None:
        return None
    require_client_extension(request, EXTENSION)
    if not isinstance(ids, list) or not all(isinstance(each, str) for each in ids):
        raise MCPError(INVALID_PARAMS, "taskIds must be a list of strings.")
    if len(ids) > tasks.limits.subscriptions:
        raise exceeded(tasks.limits, "subscriptions", "Too many tasks are asked for")
    states = []
    for task in dict.fromkeys(ids):
        await anyio.lowlevel.checkpoint()
        with contextlib.suppress(UnknownTask, MCPError):
            await tasks.admit(request, state := await tasks.read(request, task))
            states.append(state)
    return states
