"""The tasks of MCP 2025-11-25."""

import contextvars
import hmac

import attrs
import msgspec
from mcp import MCPError
from mcp.types import INVALID_PARAMS, METHOD_NOT_FOUND

from callboard_statemachine.state import State
from callboard_storage.errors import CallboardError

from .._core import requests
from .._core.config import DAY, TaskConfig
from .._core.errors import UnknownTask
from .._core.telemetry import logger
from .._core.values import to_json
from .._core.watching import Watch
from . import _wire as wire
from ._callers import Request, can_be_told_apart, current_owner
from ._channel import notify_client
from ._desk import Desk, is_visible
from ._runs import Run
from ._waiting import ProgressRelay, attend
from ._wire import JsonObject, related_to

PAGE = 50
LONGEST_TTL = 30 * DAY
_FASTMCP_TASK = "modelcontextprotocol.io/task"


def capability(request: Request) -> JsonObject:
    offered: JsonObject = {"tools": {"call": {}}, "prompts": {"get": {}}, "resources": {"read": {}}}
    listing: JsonObject = {"list": {}} if can_be_told_apart(request) else {}
    return {**listing, "cancel": {}, "requests": offered}


def asked_for(request: Request) -> JsonObject | None:
    """The `task` of a request that asks to run as one."""
    if request.protocol_version != wire.REVISION_2025:
        return None
    task = (request.params or {}).get("task")
    if task is None:
        task = dict(request.meta or {}).get(_FASTMCP_TASK)
    if not isinstance(task, dict | None):
        raise MCPError(INVALID_PARAMS, "task must be an object.")
    return task


def ttl(task: JsonObject, config: TaskConfig) -> float:
    """A client may have its task kept for longer, but never for less."""
    asked = task.get("ttl")
    if asked is None:
        return config.ttl
    if isinstance(asked, bool) or not isinstance(asked, int | float) or not asked >= 0:
        raise MCPError(INVALID_PARAMS, "task.ttl must be a number of milliseconds.")
    return max(config.ttl, min(asked, LONGEST_TTL * 1000) / 1000)


async def task_for_reply(
    desk: Desk, run: Run, reply: JsonObject, asked: JsonObject | None
) -> State:
    """A request with `task` gets a task or an error, also if it never reached the function."""
    if reply.get("isError"):
        raise MCPError(INVALID_PARAMS, wire.text_of(reply))
    engine, offer, origin = desk.engine, run.offer, run.origin
    # The result is in the first commit, so no crash can leave a task that would call the function.
    origin.result = wire.to_stored(reply, origin.version, origin.wrapped, desk.stamp)
    handler = engine.handlers[offer.handler_name]
    start = requests.Start(
        handler=attrs.evolve(handler, config=attrs.evolve(offer.config, prepare=None)),
        arguments=to_json({}, "The input", engine.limits),
        checked={},
        owner=current_owner(),
        ttl=ttl(asked or {}, offer.config),
        origin=to_json(msgspec.to_builtins(origin), "The result", engine.limits),
    )
    return await requests.start(engine, start)


def created(desk: Desk, request: Request, state: State) -> JsonObject:
    """The reply to a request with `task`. From here on, the client hears of each new status."""
    engine = desk.engine
    # The SDK gives no sign when a client has gone, so this lasts as long as the task does. It is
    # optional, and must leave subscriptions for the requests that wait.
    if engine.subscriptions < engine.limits.subscriptions // 2:
        engine.host.spawn(lambda: _announce(desk, request, state), contextvars.copy_context())
    task = wire.task_2025(state, desk.poll(state))
    return {"task": task, "_meta": {**task.pop("_meta", {}), **related_to(state.id)}}


async def _announce(desk: Desk, request: Request, state: State) -> None:
    progress = ProgressRelay(request, related=False, meta=related_to(state.id))
    try:
        with Watch(desk.engine, [desk.find(state.id)]) as watch:
            while state.live:
                before, state = state, await watch.next()
                if state.live:
                    await progress.send(state)
                if state.seq and state.status != before.status:
                    task = wire.task_2025(state, desk.poll(state))
                    await notify_client(request, "notifications/tasks/status", task, related=False)
    except CallboardError:
        pass  # the client still polls, and learns of it then
    except Exception:  # from the application's outgoing middleware
        logger.exception("The status notifications of task %s have stopped.", state.id)


async def get(desk: Desk, request: Request, task: str) -> JsonObject:
    state = await desk.get(task)
    return wire.task_2025(state, desk.poll(state))


async def result(desk: Desk, request: Request, task: str) -> JsonObject:
    state = await attend(desk, request, task, patience=None, meta=related_to(task))
    reply = wire.reply(state, request.protocol_version, desk.stamp)
    return {**reply, "_meta": {**reply.get("_meta", {}), **related_to(task)}}


async def cancel(desk: Desk, request: Request, task: str) -> JsonObject:
    # This revision wants `cancelled` before the reply, so the handler unwinds after the fact.
    decision = await desk.cancel(task, grace=0)
    if not decision.state.seq:
        raise UnknownTask
    shown = wire.task_2025(decision.state, desk.poll(decision.state))
    if not decision.records:
        raise MCPError(INVALID_PARAMS, f"The task cannot be cancelled: it is {shown['status']}.")
    return shown


async def list_tasks(desk: Desk, request: Request, cursor: str | None) -> JsonObject:
    if not can_be_told_apart(request):
        raise MCPError(METHOD_NOT_FOUND, "tasks/list needs auth, or stdio.", "tasks/list")
    after = None if cursor is None else cursor.partition(".")[0]
    if after is not None and not (after.isascii() and cursor == _cursor(desk, after)):
        raise MCPError(INVALID_PARAMS, "The cursor is not one that this server gave out.")
    found = await requests.page(
        desk.engine, current_owner(), None, None, after, PAGE + 1, is_visible
    )
    page: JsonObject = {
        "tasks": [wire.task_2025(state, desk.poll(state)) for state in found[:PAGE]]
    }
    return page | {"nextCursor": _cursor(desk, found[PAGE - 1].id)} if len(found) > PAGE else page


def _cursor(desk: Desk, task: str) -> str:
    """Signed and not looked up, so that it holds in every process and after its task is pruned."""
    signature = hmac.digest(desk.engine.log.secret, f"cursor:{task}".encode(), "sha256")
    return f"{task}.{signature[:8].hex()}"
