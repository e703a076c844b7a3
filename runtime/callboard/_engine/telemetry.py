"""Logging and OpenTelemetry spans. Neither costs much unless the application has set it up."""

import contextlib
import logging
import sys
import traceback
from collections.abc import Awaitable, Iterator
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from callboard_statemachine.calls import CallId
from callboard_statemachine.events import Error
from callboard_statemachine.state import State
from callboard_storage.errors import CallboardError

from .._errors import Crash, TaskCancelled, sole_cause
from .._text import escaped
from .._values import from_json, storable

T = TypeVar("T")

logger = logging.getLogger("callboard")

LONGEST_CAUSE = 500
REASONS = (
    *("ambiguous", "cancelled", "changed", "crashed", "deadlock", "declined", "internal"),
    *("interrupted", "invalid", "limit", "step_interrupted", "timeout", "unanswered"),
)

_NO_SPAN = contextlib.nullcontext()


def log(
    level: int, state: State, text: str, *args: object, error: BaseException | None = None
) -> None:
    """Log about a task. The record has the attributes `task_id` and `task_name`."""
    if logger.isEnabledFor(level):
        name = state.spec.name
        extra = {"task_id": state.id, "task_name": name}
        raised = None if error is None else (type(error), error, error.__traceback__)
        text, args = f"Task %s (%r) {text}", (state.id, name, *args)
        record = logger.makeRecord(logger.name, level, __file__, 0, text, args, raised, extra=extra)
        if error is not None:  # as the log has it, so that any handler can write it
            record.exc_text = storable("".join(traceback.format_exception(error)).rstrip())
        logger.handle(record)


def reason_of(error: Error) -> str | None:
    """Its `data.reason` if that is one of Callboard's own, of which there are few."""
    match from_json(error.data):
        case {"reason": str(reason)} if reason in REASONS:
            return reason
    return None


def log_failure(state: State, cause: str, unexpected: BaseException | None) -> None:
    """The cause is a user's text, and must not forge a line or steer a terminal."""
    line = escaped(cause[:LONGEST_CAUSE]) + "…" * (len(cause) > LONGEST_CAUSE)
    level = logging.WARNING if unexpected is None else logging.ERROR
    log(level, state, "failed: %s", line, error=unexpected)


class FaultLog:
    """Logs each fault once, for a loop that would meet it again at every turn."""

    def __init__(self) -> None:
        self._logged: set[str] = set()

    def log(self, error: Exception) -> None:
        if str(error) not in self._logged:
            if len(self._logged) > 1000:
                self._logged.clear()
            self._logged.add(str(error))
            logger.error("%s", error, exc_info=None if isinstance(error, CallboardError) else error)


def _tracing() -> Any:
    """The tracing API if there is a provider behind it. Whoever set one has imported it."""
    trace = sys.modules.get("opentelemetry.trace")
    if trace is None or isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        return None
    return trace


def _propagator() -> Any:
    """Always W3C's, whichever the application uses, since the log keeps what it writes."""
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    return TraceContextTextMapPropagator()


def traceparent() -> str | None:
    """The span that is current, in a form that the log can keep."""
    headers: dict[str, str] = {}
    if _tracing() is not None:
        _propagator().inject(headers)
    return headers.get("traceparent")


def attempt_span(state: State) -> AbstractContextManager[Any]:
    """A trace of its own, since a task outlives its request, with a link to that request."""
    if (trace := _tracing()) is None:
        return _NO_SPAN
    from opentelemetry.context import Context

    request = _propagator().extract({"traceparent": state.spec.trace or ""})
    cause = trace.get_current_span(request).get_span_context()
    links = [trace.Link(cause)] if cause.is_valid else []
    return _span(trace, f"task {state.spec.name}", state, context=Context(), links=links)


def in_step_span(state: State, step: CallId, run: Awaitable[T]) -> Awaitable[T]:
    return run if (trace := _tracing()) is None else _traced(trace, state, step, run)


async def _traced(trace: Any, state: State, step: CallId, run: Awaitable[T]) -> T:
    with _span(trace, f"step {step.full_name}", state):
        return await run


@contextlib.contextmanager
def _span(trace: Any, name: str, state: State, **options: Any) -> Iterator[None]:
    attributes = {
        "callboard.task.id": state.id,
        "callboard.task.name": state.spec.name,
        "callboard.task.attempt": state.attempt,
    }
    with trace.get_tracer("callboard").start_as_current_span(
        name,
        attributes=attributes,
        record_exception=False,
        set_status_on_exception=False,
        **options,
    ) as span:
        try:
            yield
        except Exception as raised:
            error = sole_cause(raised.cause if isinstance(raised, Crash) else raised)
            if not isinstance(error, TaskCancelled):  # a cancel is no one's fault
                span.set_status(trace.StatusCode.ERROR, type(error).__name__)
                with contextlib.suppress(Exception):  # its __str__ may raise
                    span.record_exception(error)
            raise
