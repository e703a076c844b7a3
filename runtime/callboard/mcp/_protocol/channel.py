"""The session that a task sees, in which a request to the client is a durable question."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import anyio
from mcp import MCPError, RequestTimeoutError, ServerSession, types
from mcp.server.connection import Connection
from mcp.shared.dispatcher import CallOptions
from mcp.shared.exceptions import NoBackChannelError
from mcp.shared.message import ServerMessageMetadata
from pydantic import RootModel

from callboard_statemachine.events import StatusSet

from ..._core.errors import InvalidInput, TaskFailed, failure
from ..._core.protocol import context_of
from ..._core.values import Refused, Unaskable, refusal_in, storable
from .callers import Request
from .wire import JsonObject, Origin, is_modern, related_to, with_meta

if TYPE_CHECKING:
    from ..._core.protocol import Attempt

_AnyRequest = types.Request[JsonObject | None, str]
_AnyNotification = types.Notification[JsonObject | None, str]
_AnyResult = RootModel[JsonObject]


class _CannotAsk(NoBackChannelError, InvalidInput):
    """Caught by a tool that was written for the SDK, and by one that was written for a task."""

    def __init__(self, method: str, message: str) -> None:
        super().__init__(method)
        self.error = types.ErrorData(code=self.code, message=message)


def refusal(error: MCPError) -> JsonObject:
    """A client's error reply, as it is recorded. Raises `error` if the client is merely gone."""
    # The SDK raises subclasses for trouble of its own, and a client that closes sends this code.
    if type(error) is not MCPError or error.code == types.CONNECTION_CLOSED:
        raise error
    return {"error": error.error.model_dump(mode="json", exclude_none=True)}


async def ask_client(request: Request, question: JsonObject) -> JsonObject:
    """Send a request to the client, on the stream of `request`."""
    result = await request.session.send_request(
        _AnyRequest(method=question["method"], params=question.get("params")),  # type: ignore[arg-type]
        _AnyResult,
        metadata=ServerMessageMetadata(related_request_id=request.request_id),
    )
    return result.root


async def notify_client(
    request: Request, method: str, params: JsonObject | None, *, related: bool
) -> None:
    """Send a notification on the stream of `request`, or else on the connection's own."""
    await request.session.send_notification(
        _AnyNotification(method=method, params=params),  # type: ignore[arg-type]
        related_request_id=request.request_id if related else None,
    )


class Channel:
    """Stands where the SDK has the way back to the client.

    Until the task exists, it passes messages on to the request, or replays what the client said
    to the first one. After that, they go to the task.
    """

    # With a token, progress passes through the user's outgoing middleware on its way here.
    progress_token = "task"

    def __init__(self, origin: Origin, request: Request | None) -> None:
        self._origin = origin
        self._request = request
        self.request_open = request is not None
        self.as_task = False  # the client gets the task's id, and not the result, as its reply
        self.attempt: Attempt | None = None

    def session(self, id: str | None = None) -> ServerSession:
        connection = Connection(self, protocol_version=self._origin.version, session_id=id)
        if self._request is not None:
            connection.client_params = self._request.session.client_params
            connection.client_capabilities = self._request.session.client_capabilities
        elif self._origin.capabilities is not None:
            declared = types.ClientCapabilities.model_validate(self._origin.capabilities)
            connection.client_capabilities = declared
        meta = None if self._request is None else self._request.meta
        return ServerSession(self, connection, request_meta=meta)  # type: ignore[arg-type]

    @property
    def can_send_request(self) -> bool:
        if self.attempt is None and self._request is not None:
            return self._request.session.can_send_request
        return True

    async def send_raw_request(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> JsonObject:
        question: JsonObject = {"method": method, "params": dict(params or {})}
        if self.attempt is None:
            return await self._ask_before_the_task(question)
        if method == "ping":
            return {}
        try:
            _, reply = await context_of(self.attempt)._ask_one(
                question, None, question["params"].get("message"), (opts or {}).get("timeout")
            )
        except Unaskable as error:
            raise _CannotAsk(method, str(error)) from None
        except Refused as refused:
            raise MCPError(**refused.error) from None
        except TimeoutError:
            message = f"Request {method!r} timed out"
            raise RequestTimeoutError(types.REQUEST_TIMEOUT, message) from None
        response: JsonObject = reply
        return response

    async def _ask_before_the_task(self, question: JsonObject) -> JsonObject:
        if self._request is not None:
            try:
                response = await ask_client(self._request, question)
            except MCPError as error:
                self._origin.replies.append((question, refusal(error)))
                raise
            self._origin.replies.append((question, response))
            return response
        for asked, response in self._origin.replies:
            if asked == question:
                if (refused := refusal_in(response)) is not None:
                    raise MCPError(**refused)
                return response
        missing = unanswered_resolver()
        raise MCPError(missing.code, missing.message, missing.data)

    async def notify(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> None:
        if method == "notifications/progress" and params is not None:
            await self.progress(params["progress"], params.get("total"), params.get("message"))
        elif self._request is not None:
            # A task outlives its request and perhaps its connection, and must not fail for that.
            with contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                await self._pass_on(self._request, method, None if params is None else dict(params))

    async def _pass_on(self, request: Request, method: str, params: JsonObject | None) -> None:
        if method.endswith(("list_changed", "updated")):  # news of the server, not of this call
            return await notify_client(request, method, params, related=False)
        task = self.attempt.state.id if self.as_task and self.attempt is not None else None
        if is_modern(request.protocol_version):
            if task is not None or not self.request_open:
                return None  # this revision has no stream for it
        elif task is not None:
            params = with_meta(params or {}, related_to(task))
        return await notify_client(request, method, params, related=self.request_open and not task)

    async def progress(
        self, progress: float, total: float | None = None, message: str | None = None
    ) -> None:
        if self.attempt is not None:
            amount = f"{progress:.12g}" if total is None else f"{progress:.12g}/{total:.12g}"
            text = storable(message or amount)[: self.attempt.limits.message_length]
            said = StatusSet(text, _finite(progress), _finite(total))
            await context_of(self.attempt)._say(said)
        elif self._request is not None:
            await self._request.session.report_progress(progress, total, message)


def _finite(number: float | None) -> float | None:
    return float(number) if number is not None and math.isfinite(number) else None


def unanswered_resolver() -> TaskFailed:
    return failure(
        "changed",
        "A resolver asks a question that has no answer on record, and there is no request to ask"
        " it in.",
    )
