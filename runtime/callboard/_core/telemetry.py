"""Logging and OpenTelemetry spans. Neither costs much unless the application has set it up."""

import contextlib
import logging
import sys
from contextlib import AbstractContextManager
from typing import Any

from callboard_statemachine.state import State

logger = logging.getLogger("callboard")

_NO_SPAN = contextlib.nullcontext()


def log(
    level: int, state: State, text: str, *args: object, error: BaseException | None = None
) -> None:
    """Log about a task. The record has the attributes `task_id` and `task_name`."""
    if logger.isEnabledFor(level):
        name = state.spec.name
        extra = {"task_id": state.id, "task_name": name}
        logger.log(
            level, f"Task %s (%r) {text}", state.id, name, *args, exc_info=error, extra=extra
        )


def _tracing() -> Any:
    """The tracing API if there is a provider behind it. Whoever set one has imported it."""
    trace = sys.modules.get("opentelemetry.trace")
    if trace is None or isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        return None
    return trace


def traceparent() -> str | None:
    """The span that is current, in a form that the log can keep."""
    trace = _tracing()
    if trace is None or not (span := trace.get_current_span().get_span_context()).is_valid:
        return None
    return f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}"


def attempt_span(state: State) -> AbstractContextManager[Any]:
    """A trace of its own, since a task outlives its request, with a link to that request."""
    if (trace := _tracing()) is None:
        return _NO_SPAN
    from opentelemetry.context import Context
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    request = TraceContextTextMapPropagator().extract({"traceparent": state.spec.trace or ""})
    cause = trace.get_current_span(request).get_span_context()
    links = [trace.Link(cause)] if cause.is_valid else []
    return _span(trace, f"task {state.spec.name}", state, context=Context(), links=links)


def step_span(state: State, name: str) -> AbstractContextManager[Any]:
    trace = _tracing()
    return _NO_SPAN if trace is None else _span(trace, f"step {name}", state)


def _span(trace: Any, name: str, state: State, **options: Any) -> AbstractContextManager[Any]:
    attributes = {
        "callboard.task.id": state.id,
        "callboard.task.name": state.spec.name,
        "callboard.task.attempt": state.attempt,
    }
    tracer = trace.get_tracer("callboard")
    span: AbstractContextManager[Any] = tracer.start_as_current_span(
        name, attributes=attributes, **options
    )
    return span
