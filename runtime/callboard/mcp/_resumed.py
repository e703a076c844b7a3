"""A task with no request behind it: it was resumed, or started by another process or the board."""

from __future__ import annotations

import base64
import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from mcp import MCPError, types
from mcp.server.auth.middleware.auth_context import auth_context_var
from mcp.server.context import ServerRequestContext
from mcp.server.mcpserver.exceptions import ResourceError, ResourceNotFoundError, ToolError

from callboard_statemachine.events import NULL

from .._core import telemetry
from .._core.handlers import misfit
from .._core.outcomes import InputRequired, Result, Round
from .._core.values import from_json
from ._channel import unanswered_resolver
from ._offers import PROMPT, TOOL, Offer
from ._runs import Run
from ._wire import REVISION_2026, JsonObject, Origin, origin_of

if TYPE_CHECKING:
    from .._core.attempt import Attempt
    from ._server import TaskServer


class _AnotherRound(BaseException):
    """Leaves the SDK's conversion of results, which has no part in a round of questions."""


class ResumedRun(Run):
    """The chain is the SDK's own part alone, and runs in the handler's job, once per attempt."""

    def __init__(self, server: TaskServer[Any], offer: Offer, attempt: Attempt) -> None:
        origin = origin_of(attempt.state) or Origin(
            offer.method, REVISION_2026, wrapped=offer.wrapped
        )
        super().__init__(server, offer, origin, None)
        self._attempt = attempt
        self._returned = False
        self._round: Round | InputRequired | None = None

    async def enter(self, arguments: dict[str, Any]) -> Any:
        self.entered = True
        try:
            value = await self._call(self._attempt, arguments)
        except Exception as error:
            self._raise_in_chain(error)
        if isinstance(value, Round | InputRequired):
            self._round = value
            raise _AnotherRound
        self._returned = True
        return value

    async def body(self) -> object:
        state, server = self._attempt.state, self.server
        if (result := self.origin.result) is not None:
            return Result(result, meta=result.get("_meta"))
        auth_context_var.set(None)  # the board may have been opened by some caller's connection
        if state.spec.origin != NULL and server._has_user_layers():
            telemetry.log(logging.WARNING, state, "runs with no middleware or interceptors.")
        lifespan, release = await server._lifespans.lease()
        try:
            arguments = from_json(state.spec.arguments)
            await self._run_chain(lambda: call_directly(self, lifespan, arguments))
        finally:
            release()
        if self._round is not None:
            return self._round
        if not self.entered:
            if isinstance(self._output, types.InputRequiredResult):
                raise unanswered_resolver()
            if isinstance(self._error, ToolError | ValueError):
                raise misfit(self._error) from self._error
        return self._outcome(final=self._returned)  # as in a first run


async def call_directly(run: Run, lifespan: Any, arguments: Mapping[str, Any]) -> Any:
    """What the SDK does with a request once it has passed all middleware and interceptors.

    A tool's error from before its function was reached is raised, rather than made a result.
    """
    server, offer, origin = run.server, run.offer, run.origin
    request = ServerRequestContext(
        session=run.channel.session(),
        lifespan_context=lifespan,
        protocol_version=origin.version,
        method=offer.method,
        request_id="task",
    )
    context = server._context(request, origin.input_responses, origin.request_state)
    if offer.method == TOOL:
        try:
            return await server.call_tool(offer.name, dict(arguments), context)
        except ToolError as error:
            if not run.entered:
                raise
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
    if offer.method == PROMPT:
        return await server.get_prompt(offer.name, dict(arguments), context)
    uri = arguments["uri"]
    try:
        contents = await server.read_resource(uri, context)
    except ResourceError as error:
        missing = isinstance(error, ResourceNotFoundError)
        code = types.INVALID_PARAMS if missing else types.INTERNAL_ERROR
        raise MCPError(code, str(error), {"uri": uri}) from error
    if isinstance(contents, types.InputRequiredResult):
        return contents
    return {"contents": [_resource_contents(uri, item) for item in contents]}


def _resource_contents(uri: str, item: Any) -> JsonObject:
    if isinstance(item.content, bytes):
        body = {
            "mimeType": "application/octet-stream",
            "blob": base64.b64encode(item.content).decode(),
        }
    else:
        body = {"mimeType": "text/plain", "text": item.content}
    extras = {"mimeType": item.mime_type, "_meta": item.meta}
    return {"uri": uri, **body, **{key: value for key, value in extras.items() if value}}
