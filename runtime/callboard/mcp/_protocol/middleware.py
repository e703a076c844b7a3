"""The outermost of the server's middleware, where a request becomes a task."""

import functools
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from mcp import MCPError
from mcp.server.context import CallNext, HandlerResult
from mcp.server.mcpserver import require_client_extension
from mcp.server.request_state import RequestStateBoundary
from mcp.types import INVALID_PARAMS, METHOD_NOT_FOUND

from ..._api.protocol import State
from . import output, wire
from . import revision_2025 as v2025
from . import revision_2026 as v2026
from .callers import Request, declares_extension, question_kinds
from .components import RESOURCE, TOOL, Component
from .delivery import Delivery, entering, unmarked
from .intake import Intake
from .live import LiveRun
from .methods import GET
from .tasks import ServedTasks
from .waiting import (
    WAIT_TOOL,
    briefly,
    cancelling_if_given_up,
    request_state,
    resumed_task,
    wait_in_call,
)
from .wire import JsonObject, Origin, dump

Find = Callable[[Request, str, str], Awaitable[Component | None]]
Hold = Callable[[Request], Callable[[], None]]


def _is_the_applications(layer: object) -> bool:
    """Whether a piece of middleware is neither the SDK's nor ours."""
    return not type(layer).__module__.startswith(("mcp.", "callboard."))


def _start_key(request: Request) -> str | None:
    """The prefix keeps a client from finding tasks by the keys that the application gave them."""
    if (key := dict(request.meta or {}).get(wire.KEY)) is None:
        return None
    if not (isinstance(key, str) and key):
        raise MCPError(INVALID_PARAMS, f"{wire.KEY} must be a string that is not empty.")
    return f"client:{key}"


class TaskMiddleware:
    """`find` looks a component up by method and name, for the `methods` that may become tasks.

    `hold` keeps a request's lifespan open, and returns the call that lets go of it.
    """

    def __init__(
        self,
        tasks: ServedTasks,
        find: Find,
        hold: Hold = lambda _: lambda: None,
        methods: tuple[str, ...] = (TOOL,),
    ) -> None:
        self._methods = methods
        self._tasks = tasks
        self._find = find
        self._hold = hold
        self._output = output.Resources(tasks)
        self._intake: Intake | None = None

    def install(self, layers: list[Any]) -> None:
        """Go outside all but the SDK's tracing: also outside its seal on `requestState`."""
        inner = (
            index
            for index, layer in enumerate(layers)
            if isinstance(layer, RequestStateBoundary) or _is_the_applications(layer)
        )
        layers.insert(next(inner, len(layers)), self)

    async def __call__(self, ctx: Request, call_next: CallNext) -> HandlerResult:
        if ctx.request_id is None:
            return await call_next(ctx)
        self._tasks.without_http = ctx.request is None
        ctx = unmarked(ctx)
        with entering(ctx, call_next):
            return await self._serve(ctx, call_next)

    async def _serve(self, ctx: Request, call_next: CallNext) -> HandlerResult:
        if self._output.serves(ctx):
            with self._tasks.errors():
                return await self._output.serve(ctx)
        if ctx.method in self._methods:
            return await self._call(ctx, call_next)
        if ctx.method == "subscriptions/listen" and wire.is_modern(ctx.protocol_version):
            with self._tasks.errors():
                return await v2026.listen(self._tasks, ctx, call_next)
        result = await call_next(ctx)
        # The SDK leaves the task fields of 2025-11-25 out of its results, so they go in here.
        if ctx.method == "tools/list":
            listing = dump(result)
            return listing | {"tools": [await self._listed(ctx, tool) for tool in listing["tools"]]}
        if ctx.method == "initialize" and dump(result)["protocolVersion"] == wire.REVISION_2025:
            result = dump(result)
            result["capabilities"] = {
                **result["capabilities"],
                "tasks": v2025.capability(ctx, self._methods),
            }
        return result

    async def _listed(self, request: Request, tool: JsonObject) -> JsonObject:
        component = await self._find(request, TOOL, tool["name"])
        if component is None:
            return tool
        mode = component.config.mode
        may_wait = mode == "forbidden" or (mode == "optional" and not declares_extension(request))
        if may_wait and self._tasks.fallback_after is not None:
            # The call may end in a line of text, which a client would hold against the schema.
            tool = {key: value for key, value in tool.items() if key != "outputSchema"}
        if request.protocol_version == wire.REVISION_2025:
            tool = {**tool, "execution": {"taskSupport": mode}}
        return tool

    async def _call(self, request: Request, call_next: CallNext) -> HandlerResult:
        params = request.params or {}
        name = params.get("uri" if request.method == RESOURCE else "name")
        component = (
            await self._find(request, request.method, name) if isinstance(name, str) else None
        )
        asked = v2025.asked_for(request)
        mode = "forbidden" if component is None else component.config.mode
        if mode == "forbidden" and asked is not None and request.method == TOOL:
            raise MCPError(METHOD_NOT_FOUND, f"{params.get('name')!r} cannot be called as a task.")
        if request.method == TOOL and name == WAIT_TOOL and self._tasks.fallback_after is not None:
            return await self._wait_tool(request, call_next)
        if component is None:
            return await call_next(request)

        wanted = asked is not None or (request.method == TOOL and declares_extension(request))
        as_task = wanted and mode != "forbidden"
        modern = wire.is_modern(request.protocol_version)
        if mode == "required" and not as_task and (request.method == TOOL or not modern):
            if modern:
                require_client_extension(request, wire.EXTENSION)
            raise MCPError(METHOD_NOT_FOUND, f"{component.name!r} can only be called as a task.")
        if not as_task and request.method != TOOL and not component.needs_task:
            return await call_next(request)

        with self._tasks.errors():
            if resumed := await self._take_answers(request):
                return await self._wait(request, resumed)
            owner = self._tasks.owner(request)
            if self._intake is None or self._intake.host is not self._tasks.host:
                self._intake = Intake(self._tasks.host)  # a server may be run again, on a new loop
            await self._intake.wait(self._tasks.limits, owner)
            run = self._run(request, component, owner, asked if as_task else None)
            run.channel.as_task = as_task
            try:
                inner = await component.inner_request(run.channel, request)
                started = await run.begin(functools.partial(call_next, inner))
                if not isinstance(started, State):
                    # A denial, bad arguments, a resolver's questions, or a cache's result.
                    if modern or not as_task:
                        return dump(started)
                    started = await v2025.task_for_reply(run, request, dump(started), asked)
                if not as_task:
                    return await self._wait(request, started)
            finally:
                run.channel.close_request(let_go=run.entered)
            if not modern:
                return await v2025.created(self._tasks, request, started)
            if (timeout := run.component.config.inline_within) is not None:
                wait = functools.partial(briefly, self._tasks, started, timeout)
                started = await cancelling_if_given_up(self._tasks, started, wait)
                if not started.live:
                    ending = await self._tasks.show(request, started)
                    return wire.reply(started, ending, request.protocol_version, self._tasks.stamp)
            created = wire.created_2026(started, self._tasks.poll(started))
            return wire.with_meta(created, self._tasks.stamp)

    def _run(
        self, request: Request, component: Component, owner: str | None, asked: JsonObject | None
    ) -> LiveRun:
        declared, version = request.session.client_capabilities, request.protocol_version
        origin = Origin(component.method, version, declared and dump(declared), component.wrapped)  # type: ignore[arg-type]
        origin.rights = self._tasks.rights(request)
        # Before 2026-07-28 a question needs a way back to the client, which stateless HTTP lacks.
        can_ask = wire.is_modern(version) or request.session.can_send_request
        ttl = None if asked is None else v2025.ttl(asked, component.config)
        key = _start_key(request)
        return LiveRun(
            self._tasks,
            component,
            origin,
            request,
            self._hold(request),
            owner=owner,
            ttl=ttl,
            key=key,
            accepts=question_kinds(declared) if can_ask else (),
        )

    async def _take_answers(self, request: Request) -> State | None:
        """If a call has come back to its task, commit its answers and return the task."""
        params = request.params or {}
        if (task := resumed_task(self._tasks, params.get("requestState"))) is None:
            return None
        # The middleware has seen the call once. To it, this is one more request about the task.
        await Delivery(self._tasks, task, GET.name, task, {"taskId": task}).send()
        await self._tasks.answer(request, task, params.get("inputResponses") or {})
        return await self._tasks.read(request, task)

    async def _wait(self, request: Request, state: State) -> JsonObject:
        tasks = self._tasks
        timeout = tasks.fallback_after if request.method == TOOL else None
        wait = functools.partial(wait_in_call, tasks, request, state.id, timeout)
        return self._with_way_back(await cancelling_if_given_up(tasks, state, wait), state.id)

    async def _wait_tool(self, request: Request, call_next: CallNext) -> HandlerResult:
        """Answers count only beside our state, so they come from the client and not the model."""
        params = dict(request.params or {})
        with self._tasks.errors():
            if await self._take_answers(request):
                del params["requestState"]
        reply = dump(await call_next(replace(request, params=params)))
        if "requestState" in reply or "inputRequests" not in reply:
            return reply
        return self._with_way_back(reply, params["arguments"]["task_id"])

    def _with_way_back(self, reply: JsonObject, task: str) -> JsonObject:
        if reply.get("resultType") != "input_required":
            return reply
        return reply | {"requestState": request_state(self._tasks, task)}
