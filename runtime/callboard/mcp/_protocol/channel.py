"""The session that a task sees, in which a request to the client is a durable question."""

from __future__ import annotations

import contextlib
import functools
import math
import time
from collections.abc import Mapping
from typing import Any

import anyio
import anyio.to_thread
from mcp import MCPError, RequestTimeoutError, ServerSession, types
from mcp.server.connection import Connection
from mcp.shared.dispatcher import CallOptions
from mcp.shared.exceptions import NoBackChannelError
from mcp.shared.message import ServerMessageMetadata
from pydantic import RootModel
from starlette.requests import Request as HTTPRequest
from starlette.types import Message

from ... import InvalidInput, TaskFailed
from ..._api.protocol import Attempt, Refused, Unaskable, ask, failure, refusal_in, say
from .callers import Request
from .wire import JsonObject, Origin, is_modern, related_to, with_meta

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


async def reply_written(request: Request) -> None:
    """Wait until the reply that is on its way to the client no longer needs the event loop."""
    if isinstance(http := request.request, HTTPRequest):
        with anyio.move_on_after(1):  # by ASGI, a disconnect follows the response
            while (await http.receive())["type"] != "http.disconnect":
                pass
    else:  # stdio gives no sign. Its writer goes to a thread twice, and so is done before this is
        for _ in range(4):
            await anyio.to_thread.run_sync(time.sleep, 1e-4, limiter=anyio.CapacityLimiter(1))


class _Connection(Connection):
    """Two parts that a task seldom uses take 2 KB, so they are made when they are asked for.

    The SDK's constructor has no way to leave them out, so they are deleted after it.
    """

    initialized = functools.cached_property(lambda _: anyio.Event())
    exit_stack = functools.cached_property(lambda _: contextlib.AsyncExitStack())

    def __init__(self, channel: Channel, version: str, id: str | None) -> None:
        super().__init__(channel, protocol_version=version, session_id=id)
        del self.initialized, self.exit_stack


class Channel:
    """Stands where the SDK has the way back to the client.

    Until the task exists, it passes messages on to the request, or replays what the client said
    to the first one. After that, they go to the task.
    """

    # With a token, progress passes through the user's outgoing middleware on its way here.
    progress_token = "task"

    def __init__(self, origin: Origin, request: Request | None) -> None:
        self._origin = origin
        self.request = request
        self._request_open = request is not None
        self.as_task = request is None  # no request waits for the result as its reply
        self.attempt: Attempt | None = None
        self._unread: bytes | None = None

    def session(self, id: str | None = None) -> ServerSession:
        connection = _Connection(self, self._origin.version, id)
        if self.request is not None:
            connection.client_params = self.request.session.client_params
            connection.client_capabilities = self.request.session.client_capabilities
        elif self._origin.capabilities is not None:
            declared = types.ClientCapabilities.model_validate(self._origin.capabilities)
            connection.client_capabilities = declared
        meta = None if self.request is None else self.request.meta
        return ServerSession(self, connection, request_meta=meta)  # type: ignore[arg-type]

    async def http_request(self) -> Any:
        """The transport's request. A copy does not keep the web server's side of the exchange."""
        if (original := self._exchange) is None:
            return self.request and self.request.request
        self._unread = await original.body()
        copy = HTTPRequest(original.scope, self._receive)
        await copy.body()
        return copy

    async def _receive(self) -> Message:
        if (body := self._unread) is not None:
            self._unread = None
            return {"type": "http.request", "body": body}
        original = self._exchange
        return {"type": "http.disconnect"} if original is None else await original.receive()

    @property
    def _exchange(self) -> HTTPRequest | None:
        """The HTTP request, if its reply is the only way to the client."""
        http = self.request and self.request.request
        return http if isinstance(http, HTTPRequest) and is_modern(self._origin.version) else None

    def close_request(self, *, let_go: bool) -> None:
        """It has its reply. With `let_go`, it is kept only if it still leads to the client."""
        self._request_open = False
        if let_go and self._exchange is not None:
            self.request = None

    @property
    def can_send_request(self) -> bool:
        if self.attempt is None and self.request is not None:
            return self.request.session.can_send_request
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
            response: JsonObject = await ask(self.attempt, question, (opts or {}).get("timeout"))
        except Unaskable as error:
            raise _CannotAsk(method, str(error)) from None
        except Refused as refused:
            raise MCPError(**refused.error) from None
        except TimeoutError:
            message = f"Request {method!r} timed out"
            raise RequestTimeoutError(types.REQUEST_TIMEOUT, message) from None
        return response

    async def _ask_before_the_task(self, question: JsonObject) -> JsonObject:
        if self.request is not None:
            try:
                response = await ask_client(self.request, question)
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
        elif self.request is not None:
            # A task outlives its request and perhaps its connection, and must not fail for that.
            with contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                await self._pass_on(self.request, method, None if params is None else dict(params))

    async def _pass_on(self, request: Request, method: str, params: JsonObject | None) -> None:
        if method.endswith(("list_changed", "updated")):  # news of the server, not of this call
            return await notify_client(request, method, params, related=False)
        task = self.attempt.state.id if self.as_task and self.attempt is not None else None
        if is_modern(request.protocol_version):
            if task is not None or not self._request_open:
                return None  # this revision has no stream for it
        elif task is not None:
            params = with_meta(params or {}, related_to(task))
        return await notify_client(request, method, params, related=self._request_open and not task)

    async def progress(
        self, progress: float, total: float | None = None, message: str | None = None
    ) -> None:
        if self.attempt is not None:
            amount = f"{progress:.12g}" if total is None else f"{progress:.12g}/{total:.12g}"
            await say(self.attempt, message or amount, _finite(progress), _finite(total))
        elif self.request is not None:
            await self.request.session.report_progress(progress, total, message)


def _finite(number: float | None) -> float | None:
    return float(number) if number is not None and math.isfinite(number) else None


def unanswered_resolver() -> TaskFailed:
    return failure(
        "changed",
        "A resolver asks a question that has no answer on record, and there is no request to ask"
        " it in.",
    )
