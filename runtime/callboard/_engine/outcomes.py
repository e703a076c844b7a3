"""How a handler ends, and the command that each ending becomes."""

import logging
import traceback
from collections.abc import Callable, Mapping
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

import attrs
from msgspec.structs import replace

from callboard_statemachine import commands as c
from callboard_statemachine.effects import INTERNAL_ERROR
from callboard_statemachine.events import NULL, Error
from callboard_statemachine.state import State

from .._checks import pause_after
from .._config import Limits, TaskConfig, exceeded
from .._errors import (
    Crash,
    InvalidInput,
    LimitExceeded,
    StepInterrupted,
    TaskCancelled,
    TaskFailed,
    TaskFault,
    as_failure,
    sole_cause,
)
from .._values import (
    Returns,
    Stored,
    check_requests,
    meta_to_json,
    storable,
    to_json,
    to_message,
    without_inputs,
)
from . import telemetry

T = TypeVar("T")

OnError: TypeAlias = Callable[[BaseException, State | None], TaskFailed | None]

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
    """Return it from a handler to ask `{key: request}`, and be called again with the answers.

    The handler finds them in `task.answers`. Each round needs new keys.
    """

    requests: Mapping[str, Any]
    message: str | None = attrs.field(default=None, kw_only=True)


@attrs.frozen
class Continue:
    """Return it from a handler to begin again from the top, with these arguments and no journal.

    The task keeps its id, key and owner, its unread messages, what it published and its children.
    """

    arguments: Mapping[str, Any] = attrs.Factory(dict)


@attrs.frozen
class Round:
    """Like `InputRequired`, for a protocol layer: it may ask nothing, and keeps a memo."""

    requests: Mapping[str, Any]
    memo: object
    message: str | None = None


Again = Continue | InputRequired | Round  # what a handler returns to be called again


class Kind(Protocol):
    """A handler, as far as the end of its attempt depends on it."""

    @property
    def config(self) -> TaskConfig: ...

    @property
    def returns(self) -> Returns | None: ...

    @property
    def check(self) -> Callable[[Mapping[str, Any], Limits], tuple[Stored, object]]: ...


def returned(
    value: object, state: State, limits: Limits, handler: Kind
) -> c.Complete | c.Continue | c.Suspend:
    """The command for a return value. Raises `TaskFailed` if the value cannot be recorded."""
    try:
        match value:
            case _ if not isinstance(value, (Continue, InputRequired, Round, Result)):
                meta = NULL
            case Continue(arguments):
                try:
                    stored, _ = handler.check(arguments, limits)
                except InvalidInput as error:
                    raise InvalidInput(f"The task cannot continue. {error}") from None
                return c.Continue(state.attempt, *stored)
            case InputRequired() if not value.requests:
                raise InvalidInput("InputRequired needs at least one question.")
            case InputRequired() | Round():
                if state.seq - state.unasked >= limits.events_per_task:
                    raise too_many_events(limits)
                checked = check_requests(value.requests, state.spec.accepts, limits)
                requests = {state.in_round(key): checked[key] for key in checked}
                spent = [key for key in requests if key in state.questions]
                if spent and state.stop_by is None:  # or the cancel closed it with no answer
                    raise InvalidInput(f"The key {spent[0]!r} has been asked already.")
                message = value.message and to_message(value.message, "The message", limits)
                memo = to_json(getattr(value, "memo", None), "The request state", limits)
                return c.Suspend(state.attempt, requests, message, memo)
            case Result():
                value, meta = value.value, meta_to_json(value.meta, "The result's metadata", limits)
        if (returns := handler.returns) is None:
            return c.Complete(state.attempt, to_json(value, "The result", limits), meta)
        result, types = returns.dump(value, limits)
        return c.Complete(state.attempt, result, meta, types)
    except (InvalidInput, LimitExceeded) as error:
        raise as_failure(error) from None


def too_many_events(limits: Limits) -> LimitExceeded:
    return exceeded(limits, "events_per_task", "The task has too many events")


def raised(
    error: BaseException, state: State, attempt: int, limits: Limits, on_error: OnError
) -> c.Fail | c.Stop:
    """The command for an exception. This never raises, since the task must end."""
    reply, final = None, False
    if isinstance(error, Crash):
        reply, final, error = error.reply, error.final, error.cause
    error = sole_cause(error)
    trace = _traceback(error)
    try:
        shown = NULL if reply is None else to_json(reply, "The result", limits)
        match error:
            case TaskCancelled(message=message):
                return c.Stop(attempt, message and to_message(message, "The message", limits))
            case TaskFailed():
                return c.Fail(attempt, _error(error, limits), trace, False, shown)
        may_retry = not final and state.seq - state.unasked < limits.events_per_task
        if replacement := on_error(error, state):
            return c.Fail(attempt, _error(replacement, limits), trace, may_retry)
        why = GENERIC
        if isinstance(error, InvalidInput | LimitExceeded):  # ours, and so safe to show
            why = _error(as_failure(error), limits)
        return c.Fail(attempt, why, trace, may_retry, shown)
    except (InvalidInput, LimitExceeded) as unfit:
        return c.Fail(attempt, _error(as_failure(unfit), Limits()), trace)
    except BaseException as fault:  # such as from a subclass of TaskFailed that has no message
        telemetry.log(logging.ERROR, state, "raised an error that cannot be read.", error=fault)
        return c.Fail(attempt, GENERIC, trace)


def with_backoff(outcome: c.Fail, error: BaseException, state: State, config: TaskConfig) -> c.Fail:
    if not (outcome.unexpected and state.failures < state.spec.retries):
        return outcome
    try:
        return replace(outcome, backoff=pause_after(config.backoff, state.failures + 1, error))
    except InvalidInput as wrong:
        trace = f"{outcome.traceback}\n{_traceback(wrong)}"[-LONGEST_TRACEBACK:]
        return c.Fail(outcome.attempt, _error(as_failure(wrong), Limits()), trace)


def with_cleanup(outcome: c.Fail | c.Stop, cleanup: str, state: State) -> c.Fail | c.Stop:
    """Another attempt would only come to the same end, or else take both ways."""
    retries_left = state.failures < state.spec.retries
    if isinstance(outcome, c.Fail) and outcome.error == GENERIC and retries_left:
        why = f"It is not retried, since it went on to {cleanup!r}, which a retry cannot undo."
        outcome = replace(outcome, error=Error(INTERNAL_ERROR, f"{GENERIC.message} {why}"))
    return replace(outcome, cleanup=cleanup)


def _traceback(error: BaseException) -> str:
    """A long message is cut first, so that the frames and the exception's name are kept."""
    lines = map(without_inputs, traceback.format_exception(error))
    parts = [_abridged(part, LONGEST_TRACEBACK // 2) for part in lines]
    return storable("".join(parts)[-LONGEST_TRACEBACK:])


def _abridged(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length // 2]}…{text[-length // 2 :]}"


def _error(failed: TaskFailed, limits: Limits) -> Error:
    if isinstance(failed.code, bool) or not isinstance(failed.code, int):
        raise InvalidInput("The code of a TaskFailed must be an integer.")
    message = str(failed.message)
    if isinstance(failed, TaskFault | StepInterrupted):
        message = _abridged(message, LONGEST_FAULT)  # it may quote something long
    elif len(message) > limits.message_length:
        message = f"{message[: limits.message_length]}… (cut at Limits.message_length)"
    data = NULL if failed.data is None else to_json(failed.data, "The error's data", limits)
    return Error(int(failed.code), storable(message), data)
