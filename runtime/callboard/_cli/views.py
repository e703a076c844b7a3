"""A task and its events, as several commands show them: to a person, and as JSON."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import msgspec

from callboard_statemachine import events as e
from callboard_statemachine.events import NULL, Json, Record
from callboard_statemachine.state import State

from .._core.snapshots import event_of, task_of
from .._core.values import from_json
from .._debug.timeline import duration, from_the_handler, question_text
from .terminal import FAINT, Cell, local_time, say_block, say_table, status_cell

_EVENT_COLOURS = {
    **dict.fromkeys((e.Asked, e.Answered, e.Withdrawn), "yellow"),
    **dict.fromkeys((e.StepBegun, e.StepRecorded, e.SleepBegun), "cyan"),
    **dict.fromkeys((e.AttemptFailed, e.Interrupted, e.TimedOut, e.Abandoned, e.Failed), "red"),
    **dict.fromkeys((e.CancelRequested, e.Cancelled), "magenta"),
    e.Completed: "green",
}


def kind_cell(record: Record) -> Cell:
    return record.event.kind(), _EVENT_COLOURS.get(type(record.event))


def event_json(record: Record) -> dict[str, Any]:
    return {"task": record.task, **dataclasses.asdict(event_of(record))}


def client_json(state: State) -> dict[str, Any]:
    """The task as its owner gets it from a board."""
    return dataclasses.asdict(task_of(state))


def state_json(state: State) -> dict[str, Any]:
    """That, and what only the operator sees."""
    return {
        **client_json(state),
        "arguments": state.spec.arguments,
        "phase": state.phase,
        "events": state.seq,
        "attempt": state.attempt,
        "steps": {name: result for name, result in state.steps.items() if result is not None},
        "answers": {k: q.response for k, q in state.questions.items() if q.closed == "answered"},
        "traceback": state.end.traceback if isinstance(state.end, e.Failed) else None,
    }


def say_state(state: State, now: float, *more: tuple[str, Cell]) -> None:
    """Print all that is known of a task at the time `now`, with `more` rows."""
    rows = [*_facts(state, now), *more]
    say_table([[(label, FAINT), value] for label, value in rows])
    if isinstance(state.end, e.Failed) and state.end.traceback:
        say_block(f"\n{from_the_handler(state.end.traceback)}", colour="red")


def say_value(value: object) -> None:
    say_block(msgspec.json.format(msgspec.json.encode(value), indent=2).decode())


def _facts(state: State, now: float) -> Iterator[tuple[str, Cell]]:
    spec = state.spec
    status, phase = state.status, state.phase
    yield "task", state.id
    yield "handler", spec.name
    yield "arguments", _text(spec.arguments)
    yield "status", status_cell(status)
    if state.live:
        yield "phase", f"{phase}, with a cancel requested" if state.cancel_requested else phase
    optional = {"message": state.message, "owner": spec.owner, "parent": spec.parent}
    optional |= {"key": spec.key, "meta": None if spec.meta == NULL else _text(spec.meta)}
    yield from ((label, text) for label, text in optional.items() if text is not None)
    yield "created", local_time(state.created_at)
    age = duration(state.updated_at - state.created_at)
    yield "updated" if state.live else "ended", f"{local_time(state.updated_at)}, after {age}"
    if state.due_at is not None:
        yield "timeout" if state.stop_by is None else "must stop", _due(state.due_at, now)
    if state.expires_at is not None:
        yield "expires", _due(state.expires_at, now)
    yield "attempts", str(state.attempt)
    for name, result in state.steps.items():
        yield (
            "step",
            f"{name} (begun, no result)" if result is None else f"{name} = {_text(result)}",
        )
    for name, until in state.sleeps.items():
        if state.live and until > now:
            yield "sleep", f"{name} ends {_due(until, now)}"
    for key, question in state.questions.items():
        asked = f"{key}: {question_text(question.request)}"
        if question.closed is None:
            due = "" if question.deadline is None else f", deadline {_due(question.deadline, now)}"
            yield "question", (f"{asked} (open{due})", "yellow")
        else:
            how = _text(question.response) if question.closed == "answered" else question.closed
            yield "question", f"{asked} -> {how}"
    match state.end:
        case e.Completed(result):
            yield "result", _text(result)
        case e.Failed(error):
            data = "" if error.data == NULL else f", data {_text(error.data)}"
            yield "error", f"code {error.code}{data}"


def _text(value: Json) -> str:
    return msgspec.json.format(msgspec.json.encode(from_json(value)), indent=0).decode()


def _due(moment: float, now: float) -> str:
    return f"in {duration(moment - now)}" if moment > now else f"{duration(now - moment)} ago"
