"""The tasks of MCP 2025-11-25."""

import contextlib

from mcp import MCPError
from mcp.types import INVALID_PARAMS, METHOD_NOT_FOUND

from ... import CallboardError, TaskConfig, UnknownTask
from ..._api.protocol import DAY, State, logger
from . import wire
from .callers import Request, can_be_told_apart
from .channel import notify_client
from .live import LiveRun
from .tasks import ServedTasks
from .waiting import ProgressRelay, attend
from .wire import JsonObject, related_to

PAGE = 50
LONGEST_TTL = 30 * DAY
_FASTMCP_TASK = "modelcontextprotocol.io/task"


def capability(request: Request, methods: tuple[str, ...]) -> JsonObject:
    requests: JsonObject = {
        kind: {verb: {}} for kind, verb in (each.split("/") for each in methods)
    }
    listing: JsonObject = {"list": {}} if can_be_told_apart(request) else {}
    return {**listing, "cancel": {}, "requests": requests}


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
    run: LiveRun, request: Request, reply: JsonObject, asked: JsonObject | None
) -> State:
    """A request with `task` gets a task or an error, also if it never reached the function."""
    if reply.get("isError"):
        raise MCPError(INVALID_PARAMS, wire.text_of(reply))
    tasks, component, origin = run.tasks, run.component, run.origin
    # The result is in the first commit, so no crash can leave a task that would call the function.
    origin.result = wire.to_stored(reply, origin.version, origin.wrapped, tasks.stamp)
    kept = ttl(asked or {}, component.config)
    origin.sent = tasks.seal(run.sent)
    return await tasks.start(component, {}, {}, origin, owner=tasks.owner(request), ttl=kept)


async def _shown(tasks: ServedTasks, request: Request, state: State) -> JsonObject:
    return wire.task_2025(state, await tasks.show(request, state, result=False), tasks.poll(state))


async def created(tasks: ServedTasks, request: Request, state: State) -> JsonObject:
    """The reply to a request with `task`. From here on, the client hears of each new status."""
    # The SDK gives no sign when a client has gone, so this lasts as long as the task does.
    if tasks.has_spare_subscriptions:
        tasks.spawn(lambda: _announce(tasks, request, state))
    ending = None if state.live else await tasks.show(request, state, result=False)
    task = wire.task_2025(state, ending, tasks.poll(state))
    return {"task": task, "_meta": {**task.pop("_meta", {}), **related_to(state.id)}}


async def _announce(tasks: ServedTasks, request: Request, state: State) -> None:
    progress = ProgressRelay(request, related=False, meta=related_to(state.id))
    announced = state.status_to_owner.value
    try:
        with tasks.watch([state]) as watch:
            while state.live:
                state = await watch.next()
                if state.live:
                    await progress.send(state)
                    task = wire.task_2025(state, None, tasks.poll(state))
                elif state.seq:
                    task = await _shown(tasks, request, state)
                if state.seq and task["status"] != announced:
                    announced = task["status"]
                    await notify_client(request, "notifications/tasks/status", task, related=False)
    except (CallboardError, MCPError):
        pass  # the client still polls, and learns of it then
    except Exception:  # from the application's outgoing middleware
        logger.exception("The status notifications of task %s have stopped.", state.id)


async def get(tasks: ServedTasks, request: Request, task: str) -> JsonObject:
    return await _shown(tasks, request, await tasks.get(request, task))


async def result(tasks: ServedTasks, request: Request, task: str) -> JsonObject:
    state = await attend(tasks, request, task, timeout=None, meta=related_to(task))
    ending = await tasks.show(request, state)
    if wire.unwinds_after_cancel(state):
        raise MCPError(**wire.cancelled_error(None))
    reply = wire.reply(state, ending, request.protocol_version, tasks.stamp)
    return {**reply, "_meta": {**reply.get("_meta", {}), **related_to(task)}}


async def cancel(tasks: ServedTasks, request: Request, task: str) -> JsonObject:
    # This revision wants `cancelled` before the reply, so the handler stops after the fact. One
    # that unwinds keeps its grace, or it could record no refund.
    before = await tasks.find(request, task)
    decision = await tasks.cancel(request, before, grace=None if before.spec.unwind else 0)
    if not decision.state.seq:
        raise UnknownTask
    shown = await _shown(tasks, request, decision.state)
    if not decision.records or wire.unwinds_after_cancel(before):
        raise MCPError(INVALID_PARAMS, f"The task cannot be cancelled: it is {shown['status']}.")
    return shown


async def list_tasks(tasks: ServedTasks, request: Request, cursor: str | None) -> JsonObject:
    if not can_be_told_apart(request):
        raise MCPError(METHOD_NOT_FOUND, "tasks/list needs auth, or stdio.", "tasks/list")
    # Signed and not looked up, so that a cursor holds after its task is pruned.
    after = None if cursor is None else tasks.verify("cursor", cursor)
    if cursor is not None and after is None:
        raise MCPError(INVALID_PARAMS, "The cursor is not one that this server gave out.")
    found = await tasks.page(request, after, PAGE + 1)
    page: JsonObject = {"tasks": []}
    for state in found[:PAGE]:
        with contextlib.suppress(UnknownTask, MCPError):  # a guard keeps this one from the caller
            page["tasks"].append(await _shown(tasks, request, state))
    if len(found) > PAGE:
        page["nextCursor"] = tasks.sign("cursor", found[PAGE - 1].id)
    return page
