"""One pass of a request through its server, with a task where it reaches the function."""

from __future__ import annotations

import abc
import contextvars
import functools
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NoReturn

import attrs
from mcp import MCPError
from mcp.server.context import ServerRequestContext
from mcp.types import INVALID_PARAMS, InputRequiredResult
from pydantic import ValidationError

from ... import Result, TaskCancelled, TaskFailed
from ..._api.protocol import (
    NULL,
    Attempt,
    Crash,
    Round,
    State,
    call_as,
    failure,
    from_json,
    response_to,
    sole_cause,
    spellings,
    was_asked,
)
from . import wire
from .callers import Request
from .channel import Channel
from .components import Component
from .delivery import leave_request, unwrapped
from .tasks import ServedTasks, as_mcp_error
from .wire import JsonObject, Origin, TaskEnd, dump

Chain = Callable[[], Awaitable[Any]]

# The run that the server is working through, which its adapter reports to.
current_run: contextvars.ContextVar[ChainRun | None] = contextvars.ContextVar("run", default=None)


def recorded_arguments(attempt: Attempt) -> JsonObject:
    """The arguments as they were sent, whatever an earlier attempt did to its own."""
    arguments: JsonObject = from_json(attempt.state.spec.arguments)
    return arguments


@attrs.frozen
class Inputs:
    """What a multi-round-trip call brings besides its arguments."""

    responses: JsonObject | None = None
    state: str | None = None

    @classmethod
    def of(cls, responses: Mapping[str, Any] | None, state: str | None) -> Inputs:
        return cls({key: dump(each) for key, each in (responses or {}).items()} or None, state)

    def params(self) -> JsonObject:
        return {"inputResponses": self.responses, "requestState": self.state}


@attrs.frozen
class Invocation:
    """A request that has passed all middleware, and is about to reach its function."""

    arguments: Mapping[str, Any]  # as JSON values
    checked: dict[str, Any]  # as the function gets them
    inputs: Inputs
    attempt: Callable[[Attempt, Inputs], Awaitable[Any]]  # calls the function once


class ChainRun(abc.ABC):
    """The server's way from a request to its result is the chain. Its output is the result."""

    def __init__(
        self, tasks: ServedTasks, component: Component, origin: Origin, request: Request | None
    ) -> None:
        self.tasks = tasks
        self.component = component
        self.origin = origin
        self.channel = Channel(origin, request)
        self.entered = False
        self.raised: BaseException | None = None  # by the function, or in converting its value
        self.protocol_error: MCPError | None = None  # which its server may make a result of
        self.has_request = request is not None
        self._output: Any = None
        self._error: BaseException | None = None
        # Only a result that went through the SDK's dispatch is in the form of its revision.
        self._version = origin.version if request is not None else wire.REVISION_2026

    @abc.abstractmethod
    async def enter(self, call: Invocation) -> Any:
        """Called in place of the function. Returns or raises what the task's last attempt did."""

    @property
    def inputs(self) -> Inputs:
        """Those of the request that started the task."""
        return Inputs(self.origin.input_responses, self.origin.request_state)

    def request_from_log(self, lifespan: Any, params: JsonObject | None = None) -> Request:
        """What stands for the request where there is none."""
        return ServerRequestContext(
            session=self.channel.session(),
            lifespan_context=lifespan,
            protocol_version=self.origin.version,
            method=self.component.method,
            params=params,
            request_id="task",
        )

    async def _run_chain(self, chain: Chain) -> None:
        current_run.set(self)
        leave_request()
        try:
            self._output = await chain()
            if self.protocol_error is not None:
                unwrapped(dump(self._output), self.protocol_error)
        except BaseException as error:  # it is raised again in the handler's own job
            self._error = error
            if isinstance(error, GeneratorExit):
                raise

    async def _call(self, attempt: Attempt, call: Invocation) -> Any:
        """Call the function as this attempt. Questions that it returns come back as a `Round`."""
        if not (self.origin.unlocked or await self.component.is_enabled(live=self.has_request)):
            raise failure("disabled", f"{self.component.name!r} has been disabled.")
        self.channel.attempt = attempt
        inputs = Inputs() if attempt.state.spec.round else call.inputs
        inputs = inputs if attempt.state.memo == NULL else _next_round(attempt.state)
        value = await call_as(attempt, functools.partial(call.attempt, attempt, inputs))
        if isinstance(value, InputRequiredResult):
            return _round(attempt.state, value.input_requests or {}, value.request_state)
        return value

    def _cause(self, error: BaseException) -> BaseException:
        return sole_cause(self.component.cause(error))

    def raise_in_chain(self, error: Exception) -> NoReturn:
        """A server hides the text of any exception but its own, so ours travel as `MCPError`s."""
        self.raised = cause = self._cause(error)
        if isinstance(cause, TaskFailed):
            self._raise_unmasked(as_mcp_error(cause), cause)
        if isinstance(cause, TaskCancelled):
            self._raise_unmasked(MCPError(**wire.cancelled_error(cause.message)), cause)
        if isinstance(cause, MCPError) and cause.message and self.channel.as_task:
            self.protocol_error = cause  # it fails the task, unless the server masks it
        raise error

    def _raise_unmasked(self, error: MCPError, cause: BaseException) -> NoReturn:
        self.protocol_error = error
        raise self.component.to_raise(error) from cause

    def _outcome(self, *, final: bool) -> object:
        """Return or raise, as a handler would, what came out of the chain.

        With `final`, no retry follows a crash.
        """
        raised, error = self.raised, self._error
        if isinstance(raised, TaskCancelled):
            raise raised
        marks = {"filtered": True} if self.has_request else {}
        if isinstance(error, MCPError):
            failed = TaskFailed(error.message, code=error.code, data=error.data)
            failed.__cause__ = raised or error
            raise Crash(failed, marks) if marks else failed
        if isinstance(error, ValidationError):
            raise TaskFailed("Invalid request parameters", code=INVALID_PARAMS, data="") from error
        if error is not None:
            error = raised if raised and isinstance(error, Exception) else error
            raise Crash(error, final=True) if final else error
        stamp = self.tasks.stamp
        result = wire.to_stored(dump(self._output), self._version, self.origin.wrapped, stamp)
        if isinstance(raised, TaskFailed) and result.get("isError"):  # middleware reworded it
            raise Crash(TaskFailed(wire.text_of(result), code=raised.code), result | marks)
        if raised is not None and self.component.is_unexpected(raised):
            raise Crash(raised, result | marks, final=final)
        returned = raised is None and bool(result.get("isError"))
        return Result(TaskEnd(result, None, self.has_request, returned), meta=result.get("_meta"))


def _round(state: State, requests: Mapping[str, Any], request_state: str | None) -> Round:
    """A function may use a key again in a later round, but on the wire a key is used once."""
    keys = {}
    for key in requests:
        keys[key] = next(
            each
            for each in spellings(key)
            if not was_asked(state, each) and (each == key or each not in requests)
        )
    asked = {keys[key]: request for key, request in requests.items()}
    return Round(asked, {"keys": keys, "state": request_state})


def _next_round(state: State) -> Inputs:
    memo = from_json(state.memo)
    responses = {key: response_to(state, logged) for key, logged in memo["keys"].items()}
    return Inputs(responses or None, memo["state"])
