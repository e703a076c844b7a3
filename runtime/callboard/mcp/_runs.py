"""One pass of a request through the SDK, with a task at the point where it reaches the function."""

from __future__ import annotations

import abc
import functools
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, NoReturn

from mcp import MCPError
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import (
    ResourceError,
    ToolError,
    UnexpectedResourceError,
    UnexpectedToolError,
)
from mcp.types import INVALID_PARAMS, InputRequiredResult, InputResponseRequestParams
from pydantic import BaseModel, ValidationError

from callboard_statemachine.events import NULL
from callboard_statemachine.state import State

from .._core import attempt as attempts
from .._core.errors import TaskCancelled, TaskFailed
from .._core.outcomes import Crash, Result, Round, sole_cause
from .._core.values import from_json, spellings
from . import _wire as wire
from ._callers import Request
from ._channel import Channel
from ._desk import as_mcp_error
from ._offers import Offer, current_run, without_meta
from ._threads import in_worker
from ._wire import JsonObject, Origin

if TYPE_CHECKING:
    from .._core.attempt import Attempt
    from ._server import TaskServer

Chain = Callable[[], Awaitable[Any]]


def is_unexpected(error: BaseException) -> bool:
    if isinstance(error, UnexpectedToolError | UnexpectedResourceError):
        return True
    return not isinstance(error, ToolError | ResourceError | MCPError | TaskFailed | TaskCancelled)


def dump(result: Any) -> JsonObject:
    """A result as the SDK would send it."""
    if isinstance(result, BaseModel):
        return result.model_dump(mode="json", by_alias=True, exclude_none=True)
    return dict(result or {})


class Run(abc.ABC):
    """The SDK's way from a request to its result is the chain. Its output is the task's result."""

    def __init__(
        self, server: TaskServer[Any], offer: Offer, origin: Origin, request: Request | None
    ) -> None:
        self.server = server
        self.offer = offer
        self.origin = origin
        self.channel = Channel(origin, request)
        self.arguments: Mapping[str, Any] | None = None  # as they were after all middleware
        self.context: Context[Any, Any] | None = None
        self.entered = False
        self.raised: BaseException | None = None  # by the function, or in converting its value
        self._output: Any = None
        self._error: BaseException | None = None
        # Only a result that went through the SDK's dispatch is in the form of its revision.
        self._version = origin.version if request is not None else wire.REVISION_2026

    def awaits(self, offer: Offer) -> bool:
        """Whether a call of `offer`'s function is the one that this run is for."""
        return offer is self.offer and self.arguments is not None and not self.entered

    @abc.abstractmethod
    async def enter(self, arguments: dict[str, Any]) -> Any:
        """Called in place of the function, with its checked arguments."""

    async def _run_chain(self, chain: Chain) -> None:
        current_run.set(self)
        try:
            self._output = await chain()
        except BaseException as error:  # it is raised again in the handler's own job
            self._error = error
            if isinstance(error, GeneratorExit):
                raise

    async def _call(self, attempt: Attempt, arguments: dict[str, Any]) -> Any:
        """Call the function as this attempt. Questions that it returns come back as a `Round`."""
        offer = self.offer
        self.channel.attempt = attempt
        arguments = arguments | dict.fromkeys(offer.task_parameters, attempt.context)
        if attempt.state.memo != NULL:
            arguments |= dict.fromkeys(offer.context_parameters, self._next_round(attempt.state))
        token = attempts.current.set(attempt)
        try:
            if offer.threaded:
                value = await in_worker(attempt, functools.partial(offer.fn, **arguments))
            else:
                value = await offer.fn(**arguments)
        finally:
            attempts.current.reset(token)
        if isinstance(value, InputRequiredResult):
            return _round(attempt.state, value.input_requests or {}, value.request_state)
        return without_meta(value)

    def _next_round(self, state: State) -> Context[Any, Any]:
        memo = from_json(state.memo)
        responses = {
            key: from_json(state.questions[logged].response) for key, logged in memo["keys"].items()
        }
        assert self.context is not None
        return self.server._context(self.context.request_context, responses or None, memo["state"])

    def _raise_in_chain(self, error: Exception) -> NoReturn:
        """The SDK hides the text of any exception but its own, so ours travel as `MCPError`s."""
        self.raised = cause = sole_cause(error)
        if isinstance(cause, TaskFailed):
            raise as_mcp_error(cause) from cause
        if isinstance(cause, TaskCancelled):
            raise MCPError(**wire.cancelled_error(cause.message)) from cause
        raise error

    def _outcome(self, *, final: bool) -> object:
        """Return or raise, as a handler would, what came out of the chain.

        With `final`, no retry follows a crash.
        """
        raised, error = self.raised, self._error
        if isinstance(raised, TaskCancelled):
            raise raised
        if isinstance(error, MCPError):
            raise TaskFailed(error.message, code=error.code, data=error.data) from raised or error
        if isinstance(error, ValidationError):
            raise TaskFailed("Invalid request parameters", code=INVALID_PARAMS, data="") from error
        if error is not None:
            error = raised if raised and isinstance(error, Exception) else error
            raise Crash(error, final=True) if final else error
        stamp = self.server._desk.stamp
        result = wire.to_stored(dump(self._output), self._version, self.origin.wrapped, stamp)
        if raised is not None and is_unexpected(raised):
            raise Crash(raised, result, final=final)
        return Result(result, meta=result.get("_meta"))


def _round(state: State, requests: Mapping[str, Any], request_state: str | None) -> Round:
    """A function may use a key again in a later round, but on the wire a key is used once."""
    keys = {}
    for key in requests:
        keys[key] = next(
            each
            for each in spellings(key)
            if each not in state.questions and (each == key or each not in requests)
        )
    asked = {keys[key]: request for key, request in requests.items()}
    return Round(asked, {"keys": keys, "state": request_state})


def input_params(responses: JsonObject | None, state: str | None) -> InputResponseRequestParams:
    fields = {"inputResponses": responses, "requestState": state}
    return InputResponseRequestParams.model_validate(fields)
