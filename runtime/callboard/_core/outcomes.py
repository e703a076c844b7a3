"""How a handler ends, and the command that each ending becomes."""

from __future__ import annotations

import logging
import traceback
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import attrs

from callboard_statemachine import commands as c
from callboard_statemachine.effects import INTERNAL_ERROR
from callboard_statemachine.events import NULL, Error
from callboard_statemachine.state import State

from . import telemetry
from .config import Limits, exceeded
from .errors import (
    BoardClosed,
    InvalidInput,
    LimitExceeded,
    StepInterrupted,
    TaskCancelled,
    TaskFailed,
    TaskFault,
    failure,
)
from .values import check_requests, meta_to_json, storable, to_json, to_message

if TYPE_CHECKING:
    from .engine import Engine

T = TypeVar("T")

GENERIC = Error(INTERNAL_ERROR, "The task failed with an unexpected error.")
LONGEST_TRACEBACK = 100_000
LONGEST_FAULT = 2000


@attrs.frozen
class Result(Generic[T]):
    """Return it from a handler to attach metadata, which is kept apart from the value."""

    value: T
    meta: Mapping[str, Any] | None = attrs.field(default=None, kw_only=True)


@attrs.frozen
class InputRequired:
    """Return it from a handler to ask `{key: request}`, and be called again with the answers."""

    requests: Mapping[str, Any]
    message: str | None = attrs.field(default=None, kw_only=True)


@attrs.frozen
class Round:
    """Like `InputRequired`, for a protocol layer: it may ask nothing, and keeps a memo."""

    requests: Mapping[str, Any]
    memo: object
    message: str | None = None


class Crash(Exception):
    """An unexpected exception, with the reply that a protocol shows in its place."""

    def __init__(self, cause: BaseException, reply: object = None, *, final: bool = False) -> None:
        self.final = final  # it cannot be retried
        self.cause = cause
        self.reply = reply


def returned(value: object, state: State, attempt: int, limits: Limits) -> c.Command:
    """The command for a return value. Raises `TaskFailed` if the value cannot be recorded."""
    try:
        match value:
            case InputRequired() if not value.requests:
                raise InvalidInput("InputRequired needs at least one question.")
            case InputRequired() | Round():
                if state.seq >= limits.events_per_task:
                    raise too_many_events(limits)
                requests = check_requests(value.requests, state.spec.accepts, limits)
                if spent := [key for key in requests if key in state.questions]:
                    raise InvalidInput(f"The key {spent[0]!r} has been asked already.")
                message = value.message and to_message(value.message, "The message", limits)
                memo = to_json(getattr(value, "memo", None), "The request state", limits)
                return c.Suspend(attempt, requests, message, memo)
            case Result():
                meta = meta_to_json(value.meta, "The result's metadata", limits)
                return c.Complete(attempt, to_json(value.value, "The result", limits), meta)
        return c.Complete(attempt, to_json(value, "The result", limits))
    except (InvalidInput, LimitExceeded) as error:
        raise as_failure(error) from None


def too_many_events(limits: Limits) -> LimitExceeded:
    return exceeded(limits, "events_per_task", "The task has too many events")


def as_failure(error: InvalidInput | LimitExceeded) -> TaskFailed:
    return failure("limit" if isinstance(error, LimitExceeded) else "invalid", str(error))


def raised(error: BaseException, state: State, attempt: int, engine: Engine) -> c.Command:
    """The command for an exception. This never raises, since the task must end."""
    limits, reply, final = engine.limits, None, False
    if isinstance(error, Crash):
        reply, final, error = error.reply, error.final, error.cause
    error = sole_cause(error)
    trace = storable("".join(traceback.format_exception(error))[-LONGEST_TRACEBACK:])
    try:
        match error:
            case TaskCancelled(message=message):
                return c.Stop(attempt, message and to_message(message, "The message", limits))
            case BoardClosed() if engine.shutdown is not None:  # another board, by the same signal
                return c.Interrupt(attempt, "shutdown")
            case TaskFailed():
                return c.Fail(attempt, _error(error, limits), trace)
        telemetry.log(logging.ERROR, state, "raised an unexpected exception.", error=error)
        may_retry = not final and state.seq < limits.events_per_task
        if replacement := engine.on_error(error, state):
            return c.Fail(attempt, _error(replacement, limits), trace, may_retry)
        shown = NULL if reply is None else to_json(reply, "The result", limits)
        why = GENERIC
        if isinstance(error, InvalidInput | LimitExceeded):  # ours, and so safe to show
            why = _error(as_failure(error), limits)
        return c.Fail(attempt, why, trace, may_retry, shown)
    except (InvalidInput, LimitExceeded) as unfit:
        return c.Fail(attempt, _error(as_failure(unfit), Limits()), trace)
    except BaseException as fault:  # such as from a subclass of TaskFailed that has no message
        telemetry.log(logging.ERROR, state, "raised an error that cannot be read.", error=fault)
        return c.Fail(attempt, GENERIC, trace)


def sole_cause(error: BaseException) -> BaseException:
    """Look through the groups that nurseries and task groups put around a single exception."""
    while isinstance(error, BaseExceptionGroup) and (
        len(error.exceptions) == 1 or error.split(TaskCancelled)[1] is None
    ):
        error = error.exceptions[0]
    return error


def _error(failed: TaskFailed, limits: Limits) -> Error:
    if isinstance(failed.code, bool) or not isinstance(failed.code, int):
        raise InvalidInput("The code of a TaskFailed must be an integer.")
    message = str(failed.message)
    if isinstance(failed, TaskFault | StepInterrupted):
        if len(message) > LONGEST_FAULT:  # it quotes something long, and ends with what is wrong
            message = f"{message[: LONGEST_FAULT // 2]}…{message[-LONGEST_FAULT // 2 :]}"
    elif len(message) > limits.message_length:
        message = f"{message[: limits.message_length]}… (cut at Limits.message_length)"
    data = NULL if failed.data is None else to_json(failed.data, "The error's data", limits)
    return Error(int(failed.code), storable(message), data)
