"""All that a protocol uses of the core, besides the public names and `tasks.py`."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from callboard_statemachine.events import NULL, Cancelled, Completed, Failed, Json, StatusSet
from callboard_statemachine.state import Phase, State
from callboard_statemachine.table import Decision
from callboard_storage.store import Selection

from .._config import DAY, Duration, exceeded, optional_seconds, poll_interval, seconds, without
from .._engine.actor import Body, Handler
from .._engine.attempt import Attempt, current, running_on
from .._engine.loops.collector import collecting_rarely
from .._engine.loops.guest import current_host
from .._engine.loops.hosts import Host, Job
from .._engine.loops.signals import die_of, go_first, step_aside
from .._engine.outcomes import Again, Round
from .._engine.telemetry import logger
from .._errors import Crash, ShuttingDown, arguments_changed, failure, sole_cause
from .._handler.context import context_of
from .._handler.journal.calls import forget_caller
from .._snapshots import task_of
from .._values import (
    Refused,
    Returns,
    Stored,
    Unaskable,
    from_json,
    is_async,
    kind_of,
    mentions,
    problems_in,
    refusal_in,
    secrets_in,
    spellings,
    storable,
    to_json,
)
from .board import add_handler, setup_of, tasks_of, users_of

__all__ = [
    "DAY",
    "NULL",
    "Again",
    "Attempt",
    "Body",
    "Cancelled",
    "Completed",
    "Crash",
    "Decision",
    "Duration",
    "Failed",
    "Handler",
    "Host",
    "Job",
    "Json",
    "Phase",
    "Refused",
    "Returns",
    "Round",
    "Selection",
    "ShuttingDown",
    "State",
    "StatusSet",
    "Stored",
    "Unaskable",
    "add_handler",
    "arguments_changed",
    "ask",
    "ask_operator",
    "call_as",
    "calling_attempt",
    "collecting_rarely",
    "context_of",
    "current_host",
    "die_of",
    "exceeded",
    "failure",
    "from_json",
    "go_first",
    "is_async",
    "kind_of",
    "logger",
    "may_retry",
    "mentions",
    "open_questions",
    "optional_seconds",
    "poll_interval",
    "problems_in",
    "refusal_in",
    "response_to",
    "say",
    "seconds",
    "secrets_in",
    "setup_of",
    "sole_cause",
    "spellings",
    "step_aside",
    "task_of",
    "tasks_of",
    "to_json",
    "users_of",
    "was_asked",
    "without",
]

T = TypeVar("T")


# A task's questions


def open_questions(state: State) -> dict[str, Any]:
    """Those that a client may see and answer."""
    return {key: from_json(state.questions[key].request) for key in state.open_to_owner}


def was_asked(state: State, key: str) -> bool:
    return state.in_round(key) in state.questions


def response_to(state: State, key: str) -> Any:
    return from_json(state.questions[state.in_round(key)].response)


# For a function that runs in a job of the protocol's, on behalf of an attempt


def calling_attempt() -> Attempt | None:
    """The attempt that this code is part of, on any board. What outlasts one is part of none."""
    attempt = current.get()
    return None if attempt is None else running_on(attempt.services.router)


async def call_as(attempt: Attempt, fn: Callable[[], Awaitable[T]]) -> T:
    """Call `fn` as the attempt's handler. The job may have served an earlier attempt."""
    forget_caller()
    token = current.set(attempt)
    try:
        return await (fn() if attempt.threaded else attempt.call_on_loop(fn))
    finally:
        current.reset(token)


def may_retry(attempt: Attempt) -> bool:
    """Whether another attempt would follow an unexpected exception."""
    state = attempt.state
    return (
        state.failures < state.spec.retries
        and state.phase in (Phase.RUNNING, Phase.ASKING)
        and attempt.fault is None
        and attempt.stop_reason is None
    )


async def ask(attempt: Attempt, request: dict[str, Any], timeout: float | None) -> Any:
    """Ask under a default key, and return the response."""
    message = request["params"].get("message")
    return (await context_of(attempt)._ask_one(request, None, message, timeout))[1]


async def ask_operator(attempt: Attempt, key: str, request: dict[str, Any], status: str) -> Any:
    """Ask what no client may answer, whatever it has declared, and return the response."""
    requests = {key: to_json(request, "The question", attempt.limits)}
    pending = context_of(attempt)._pending(requests, status, None, for_operator=True)
    return (await pending.wait())[key]


async def say(attempt: Attempt, text: str, progress: float | None, total: float | None) -> None:
    """Set the status message, which is cut to fit."""
    said = StatusSet(storable(text)[: attempt.limits.message_length], progress, total)
    await context_of(attempt)._say(said)
