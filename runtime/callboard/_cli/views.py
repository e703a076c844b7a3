"""A task and its events, as several commands show them: to a person, and as JSON."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from callboard_statemachine import events as e
from callboard_statemachine.events import NULL, Json, Record
from callboard_statemachine.state import State

from .._debug.timeline import (
    call_text,
    clip,
    duration,
    exception_text,
    inheritance,
    question_text,
)
from .._debug.tracebacks import from_the_handler
from .._debug.traffic import last_output, messages
from .._snapshots import event_of, task_of
from .._values import from_json
from .terminal import FAINT, Cell, local_time, say_block, say_table, status_cell

MESSAGES_SHOWN = 20
OUTPUT_SHOWN = 5

_EVENT_COLOURS = {
    **dict.fromkeys((e.Asked, e.Answered, e.Withdrawn, e.Sent, e.Received, e.Waiting), "yellow"),
    **dict.fromkeys((e.StepBegun, e.StepRecorded, e.SleepBegun, e.Woke, e.Joined), "cyan"),
    **dict.fromkeys((e.AttemptFailed, e.Interrupted, e.TimedOut, e.Abandoned, e.Failed), "red"),
    **dict.fromkeys((e.CancelRequested, e.Cancelled, e.Unwound, e.GaveUp), "magenta"),
    **dict.fromkeys((e.Published, e.Patched, e.Continued), "blue"),
    e.StepFailed: "red",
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
        "round": state.spec.round,
        "attempt": state.attempt - state.round.attempt,
        "steps": {
            c.full_name: each.result for c, each in state.calls.items() if each.result is not None
        },
        "failed_steps": {
            failed.call.full_name: exception_text(failed) for failed in _failures(state)
        },
        "waits": {str(waiting.call): waiting.message for waiting in _waits(state)},
        "unread": {
            name: len(line.messages) for name, line in state.inbox.lines.items() if line.messages
        },
        "output": state.output.count,
        "answers": {k: q.response for k, q in state.questions.items() if q.closed == "answered"},
        "traceback": state.end.traceback if isinstance(state.end, e.Failed) else None,
    }


def say_state(state: State, records: Sequence[Record], now: float, *more: tuple[str, Cell]) -> None:
    """Print all that is known of a task at the time `now`, with `more` rows."""
    records = [record for record in records if record.seq <= state.seq]
    facts = _facts(state, now), _calls(state, records, now), _traffic(state, records), _end(state)
    rows = [*itertools.chain(*facts), *more]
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
    unwinding = state.stop_by is not None and state.unwinds
    if state.live:
        stop = "a cancel" if state.cancel_requested else "its timeout"
        if unwinding:
            yield "phase", f"{phase}, unwinding after {stop}"
        else:
            yield "phase", f"{phase}, with a cancel requested" if state.cancel_requested else phase
    optional = {
        "message": state.message,
        "waiting": state.waiting_for if state.said else None,
        "owner": spec.owner,
        "parent": state.parent,
    }
    optional |= {"retry of" if spec.lineage else "replaces": spec.replaces, "queue": spec.queue}
    optional |= {"key": spec.key, "meta": None if spec.meta == NULL else _text(spec.meta)}
    yield from ((label, text) for label, text in optional.items() if text is not None)
    yield "created", local_time(state.created_at)
    age = duration(state.updated_at - state.created_at)
    yield "updated" if state.live else "ended", f"{local_time(state.updated_at)}, after {age}"
    if state.due_at is not None and not (unwinding and spec.timeout is None):
        due = "must stop" if state.stop_by else "starts" if state.waiting == "time" else "timeout"
        yield due, _due(state.due_at, now)
    if state.expires_at is not None:
        yield "expires", _due(state.expires_at, now)
    if spec.round:
        yield "round", str(spec.round)
    yield "attempts", str(state.attempt - state.round.attempt)
    if state.published != NULL:
        yield "published", _text(state.published)


def _calls(state: State, records: Sequence[Record], now: float) -> Iterator[tuple[str, Cell]]:
    newest_failures = {}
    for event in (record.event for record in records):
        if isinstance(event, e.Inherited):
            yield "inherited", inheritance(event)
        elif isinstance(event, e.StepFailed):
            newest_failures[event.call] = event
    for call, entry in state.calls.items():
        name = call.full_name
        if entry.result is not None:
            yield "step", f"{name} = {_text(entry.result)}"
        elif entry.tries and (failed := newest_failures.get(call)) is not None:
            raised = f"{name} raised {clip(exception_text(failed), 500)}"
            due = entry.retry_at if state.live and entry.ending is None else None
            again = "" if due is None else f"; next try {_due(due, now)}"
            yield (
                "step",
                (raised, "red")
                if entry.outcome
                else (f"{raised} (try {entry.tries}{again})", "yellow"),
            )
        elif entry.outcome is None and (entry.under_way or entry.began_once):
            yield "step", f"{name} (begun, no result)"
        elif isinstance(began := entry.began, e.SleepBegun) and call in state.waits:
            yield from [("sleep", f"{name} ends {_due(began.until, now)}")] * (
                state.live and began.until > now
            )
        elif isinstance(began, e.Patched):
            yield "patch", f"{name}: the {'new' if began.applies else 'old'} code"
        if entry.cut is not None:
            yield "gave up" if entry.given_up else "unwound", call_text(call)
    for waiting in _waits(state) if state.live else ():
        yield (
            "waits for",
            (f"{call_text(waiting.call)}{_deadline(waiting.deadline, now)}", "yellow"),
        )
    for key, question in state.questions.items():
        asked = f"{key}: {question_text(question.request)}"
        if question.closed is None:
            yield "question", (f"{asked} (open{_deadline(question.deadline, now)})", "yellow")
        else:
            how = _text(question.response) if question.closed == "answered" else question.closed
            yield "question", f"{asked} -> {how}"


def _failures(state: State) -> Iterator[e.StepFailed]:
    outcomes = (entry.outcome.event for entry in state.calls.values() if entry.outcome)
    return (event for event in outcomes if isinstance(event, e.StepFailed))


def _waits(state: State) -> Iterator[e.Waiting]:
    began = (state.calls[call].began for call in state.waits)
    return (event for event in began if isinstance(event, e.Waiting))


def _traffic(state: State, records: Sequence[Record]) -> Iterator[tuple[str, Cell]]:
    if len(sent := messages(state, records)) > MESSAGES_SHOWN:
        yield "messages", f"{len(sent):,}, {state.inbox.unread:,} unread; `replay` has all"
    for each in sent[-MESSAGES_SHOWN:]:
        yield "unread" if each.unread else "received", f"{each.name} = {each.text}, from {each.by}"
    for chunk in last_output(state, records, OUTPUT_SHOWN):
        source = (
            "" if chunk.step is None else f", from {chunk.step}" + " (replaced)" * chunk.replaced
        )
        yield "output", f"{chunk.position} of {state.output.count}: {chunk.text}{source}"


def _end(state: State) -> Iterator[tuple[str, Cell]]:
    match state.end:
        case e.Completed(result):
            yield "result", _text(result)
        case e.Failed(error):
            data = "" if error.data == NULL else f", data {_text(error.data)}"
            yield "error", f"code {error.code}{data}"


def _text(value: Json) -> str:
    return msgspec.json.format(msgspec.json.encode(from_json(value)), indent=0).decode()


def _deadline(moment: float | None, now: float) -> str:
    return "" if moment is None else f", deadline {_due(moment, now)}"


def _due(moment: float, now: float) -> str:
    return f"in {duration(moment - now)}" if moment > now else f"{duration(now - moment)} ago"
