"""The outermost of the server's middleware, where a request becomes a task."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from mcp import MCPError
from mcp.server.context import CallNext, HandlerResult
from mcp.server.mcpserver import require_client_extension
from mcp.types import METHOD_NOT_FOUND

from callboard_statemachine.state import State

from . import _revision_2025 as v2025
from . import _revision_2026 as v2026
from . import _wire as wire
from ._callers import Request, current_owner, declares_extension, question_kinds
from ._live import LiveRun
from ._offers import PROMPT, RESOURCE, TOOL, Offer
from ._runs import dump
from ._waiting import cancelling_if_given_up, resumed_task, wait_in_call
from ._wire import JsonObject, Origin

if TYPE_CHECKING:
    from ._server import TaskServer


class TaskMiddleware:
    def __init__(self, server: TaskServer[Any]) -> None:
        self._server = server
        self._desk = server._desk

    async def __call__(self, ctx: Request, call_next: CallNext) -> HandlerResult:
        if ctx.request_id is None:
            return await call_next(ctx)
        if ctx.method in (TOOL, PROMPT, RESOURCE):
            return await self._call(ctx, call_next)
        if ctx.method == "subscriptions/listen" and wire.is_modern(ctx.protocol_version):
            with self._desk.errors():
                return await v2026.listen(self._desk, ctx, call_next)
        result = await call_next(ctx)
        # The SDK leaves the task fields of 2025-11-25 out of its results, so they go in here.
        if ctx.method == "tools/list":
            listing = dump(result)
            return listing | {"tools": [self._listed(ctx, tool) for tool in listing["tools"]]}
        if ctx.method == "initialize" and dump(result)["protocolVersion"] == wire.REVISION_2025:
            result = dump(result)
            result["capabilities"] = {**result["capabilities"], "tasks": v2025.capability(ctx)}
        return result

    def _listed(self, request: Request, tool: JsonObject) -> JsonObject:
        offer = self._server._offer(TOOL, tool.get("name"))
        if offer is None:
            return tool
        mode = offer.config.mode
        may_wait = mode == "forbidden" or (mode == "optional" and not declares_extension(request))
        if may_wait and self._desk.fallback_after is not None:
            # The call may end in a line of text, which a client would hold against the schema.
            tool = {key: value for key, value in tool.items() if key != "outputSchema"}
        if request.protocol_version == wire.REVISION_2025:
            tool = {**tool, "execution": {"taskSupport": mode}}
        return tool

    async def _call(self, request: Request, call_next: CallNext) -> HandlerResult:
        params = request.params or {}
        offer = self._server._offer(
            request.method, params.get("uri" if request.method == RESOURCE else "name")
        )
        asked = v2025.asked_for(request)
        mode = "forbidden" if offer is None else offer.config.mode
        if mode == "forbidden" and asked is not None and request.method == TOOL:
            raise MCPError(METHOD_NOT_FOUND, f"{params.get('name')!r} cannot be called as a task.")
        if offer is None:
            return await call_next(request)

        wanted = asked is not None or (request.method == TOOL and declares_extension(request))
        as_task = wanted and mode != "forbidden"
        modern = wire.is_modern(request.protocol_version)
        if mode == "required" and not as_task and (request.method == TOOL or not modern):
            if modern:
                require_client_extension(request, wire.EXTENSION)
            raise MCPError(METHOD_NOT_FOUND, f"{offer.name!r} can only be called as a task.")
        if not as_task and request.method != TOOL and not offer.task_parameters:
            return await call_next(request)

        with self._desk.errors():
            if task := resumed_task(params.get("requestState")):
                return await self._wait(
                    request, self._desk.find(task), params.get("inputResponses")
                )
            run = self._run(request, offer, asked if as_task else None)
            run.channel.as_task = as_task
            try:
                inner = replace(request, session=run.channel.session())
                started = await run.begin(functools.partial(call_next, inner))
                if not isinstance(started, State):
                    # A denial, bad arguments, a resolver's questions, or a cache's result.
                    if modern or not as_task:
                        return dump(started)
                    started = await v2025.task_for_reply(self._desk, run, dump(started), asked)
                if not as_task:
                    return await self._wait(request, started, None)
            finally:
                run.channel.request_open = False
            if not modern:
                return v2025.created(self._desk, request, started)
            created = wire.created_2026(started, self._desk.poll(started))
            return wire.with_meta(created, self._desk.stamp)

    def _run(self, request: Request, offer: Offer, asked: JsonObject | None) -> LiveRun:
        declared, version = request.session.client_capabilities, request.protocol_version
        origin = Origin(offer.method, version, declared and dump(declared), offer.wrapped)  # type: ignore[arg-type]
        # Before 2026-07-28 a question needs a way back to the client, which stateless HTTP lacks.
        can_ask = wire.is_modern(version) or request.session.can_send_request
        ttl = None if asked is None else v2025.ttl(asked, offer.config)
        return LiveRun(
            self._server,
            offer,
            origin,
            request,
            self._server._lifespans.hold(request.lifespan_context),
            owner=current_owner(),
            ttl=ttl,
            accepts=question_kinds(declared) if can_ask else (),
        )

    async def _wait(
        self, request: Request, state: State, responses: JsonObject | None
    ) -> JsonObject:
        desk = self._desk
        patience = desk.fallback_after if request.method == TOOL else None
        wait = functools.partial(wait_in_call, desk, request, state.id, responses, patience)
        return await cancelling_if_given_up(desk, state.id, wait)
