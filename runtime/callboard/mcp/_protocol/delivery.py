"""Sending what is stored through the server's middleware, under the request of whoever reads it.

The middleware sees an ordinary call. Where that would reach the function, the adapter asks
`delivery_for`, and gives the server what `Delivery.arrive` returns or raises.
"""

import contextlib
import contextvars
import secrets
from collections.abc import Iterator
from dataclasses import replace

import attrs
from mcp import MCPError
from mcp.server.context import CallNext
from mcp.types import INVALID_PARAMS

from .callers import Request
from .wire import DELIVERY, JsonObject, TaskEnd, dump, text_of

# The request that is being served, as it came, and the way into the server's middleware.
_entrance: contextvars.ContextVar[tuple[Request, CallNext] | None]
_entrance = contextvars.ContextVar("entrance", default=None)
current_delivery: contextvars.ContextVar["Delivery | None"]
current_delivery = contextvars.ContextVar("delivery", default=None)


@contextlib.contextmanager
def entering(request: Request, call_next: CallNext) -> Iterator[None]:
    """Around each request, outside the application's middleware."""
    token = _entrance.set((request, call_next))
    try:
        yield
    finally:
        _entrance.reset(token)


def current_request() -> Request:
    """The request that is being served, as it came."""
    entrance = _entrance.get()
    assert entrance is not None
    return entrance[0]


def leave_request() -> None:
    """For a job that outlives its request, and must not keep that in memory."""
    _entrance.set(None)


def unmarked(request: Request) -> Request:
    """Middleware may let a delivery pass free of charge, so no client may call its request one."""
    if DELIVERY not in (request.meta or ()):
        return request
    params = dict(request.params or {})
    params["_meta"] = {key: value for key, value in params["_meta"].items() if key != DELIVERY}
    meta = {key: value for key, value in (request.meta or {}).items() if key != DELIVERY}
    return replace(request, params=params, meta=meta)  # type: ignore[arg-type]


def delivery_for(server: object, method: str) -> "Delivery | None":
    delivery = current_delivery.get()
    return delivery if delivery and (delivery.server, delivery.method) == (server, method) else None


def unwrapped(output: JsonObject, error: MCPError | None) -> JsonObject:
    """FastMCP makes a result of any error. Raises `error` again, if middleware left it as it is."""
    if error is not None and output.get("isError") and text_of(output).endswith(error.message):
        raise MCPError(error.code, error.message, error.data)
    return output


class _Allowed(BaseException):
    """Ends a delivery of nothing. Middleware must neither cache it nor count it as a failure."""


@attrs.define(eq=False)
class Delivery:
    """One call through the middleware. With no `ending`, it only asks whether that is allowed."""

    server: object
    task: str
    method: str
    name: str  # of the tool or prompt, or the resource's URI
    params: JsonObject
    ending: TaskEnd | None = None
    component: object = None
    arrived: bool = False

    def is_for(self, name: str) -> bool:
        return name.partition(f"#{DELIVERY}")[0] == self.name

    def arrive(self) -> JsonObject:
        """In place of the function."""
        self.arrived = True
        if self.ending is None:
            raise _Allowed
        if self.ending.result is None:
            raise MCPError(**self.ending.error or {})
        return self.ending.result

    def withheld(self) -> MCPError:
        """Also for a call that middleware sends to another function, which a read must not run."""
        return MCPError(INVALID_PARAMS, "The server's middleware withholds the task.")

    async def send(self) -> JsonObject:
        """What comes out of the middleware. If that is a refusal, `arrived` stays false."""
        output = await self._send(self.params)
        if not (self.arrived or output.get("isError")):
            # A cache, whose entry may be another task's result. No cache has seen this call.
            output = await self._send(self._unique())
        if not self.arrived:
            refusal = text_of(output) if output.get("isError") else ""
            raise MCPError(INVALID_PARAMS, refusal) if refusal else self.withheld()
        error = self.ending and self.ending.error
        return unwrapped(output, MCPError(**error) if error else None)

    def _unique(self) -> JsonObject:
        params, nonce = self.params, secrets.token_hex(8)
        if "uri" in params:
            return params | {"uri": f"{params['uri']}#{DELIVERY}-{nonce}"}
        return params | {"arguments": {**(params.get("arguments") or {}), DELIVERY: nonce}}

    async def _send(self, params: JsonObject) -> JsonObject:
        entrance = _entrance.get()
        assert entrance is not None
        request, call_next = entrance
        meta = {**params.get("_meta", {}), DELIVERY: self.task}
        # FastMCP's cache leaves alone a call that brings answers, even none.
        params = {**params, "inputResponses": {}, "_meta": (request.params or {}).get("_meta", {})}
        request = replace(request, method=self.method, params=params).with_meta(meta)
        output, token = {}, current_delivery.set(self)
        try:
            output = dump(await call_next(request))
        except* _Allowed:
            pass
        finally:
            current_delivery.reset(token)
        return output
