"""A task's events as a story: what each one changed, and where the time went."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, TypeAlias

import attrs
import msgspec

from callboard_statemachine import events as e
from callboard_statemachine.events import Json, Record
from callboard_statemachine.fold import evolve
from callboard_statemachine.state import HANDLED, Phase, State
from callboard_storage.errors import LogDamaged
from callboard_storage.sqlite.locks import pid_of

SpanKind: TypeAlias = Literal["queued", "attempt", "step", "question", "sleep"]

# The frames of the machinery that open a traceback, if another frame follows them.
_MACHINERY = "callboard/_core|callboard/mcp|mcp/server/mcpserver|-packages/outcome"
_CALLERS = re.compile(
    r"^(Traceback \(most recent call last\):\n)"
    rf'(?:  File "[^"\n]*(?:{_MACHINERY})/.*\n(?:    .*\n)*)++(?=  File ")'.replace("/", r"[/\\]"),
    re.MULTILINE,
)


@attrs.frozen
class Entry:
    """One event, with the state on each side of it."""

    record: Record
    before: State
    after: State

    @property
    def gap(self) -> float:
        """Seconds since the event before."""
        return self.record.at - self.before.updated_at if self.before.seq else 0.0

    @property
    def description(self) -> str:
        return describe(self.record)

    @property
    def traceback(self) -> str | None:
        event = self.record.event
        if isinstance(event, e.Failed | e.AttemptFailed) and event.traceback:
            return from_the_handler(event.traceback)
        return None


@attrs.frozen
class Span:
    """A stretch of a task's life. `seq` is the event that tells of it; no `end` means not yet."""

    kind: SpanKind
    label: str
    start: float
    end: float | None
    seq: int


def timeline(records: Sequence[Record]) -> list[Entry]:
    """An entry for each of one task's events. Raises `LogDamaged` if they do not fold."""
    return list(unfold(records))


def unfold(records: Iterable[Record]) -> Iterator[Entry]:
    """The same one at a time, for a reader that need not keep every state."""
    state = None
    for record in records:
        before = state or State(record.task)
        try:
            state = evolve(before, record)
        except ValueError as error:
            raise LogDamaged(f"Task {record.task} is damaged: {error}.") from error
        yield Entry(record, before, state)


def spans(entries: Sequence[Entry]) -> list[Span]:
    """The task's attempts, steps and waits, in the order in which they began."""
    done: list[Span] = []
    under_way: dict[tuple[SpanKind, str], Span] = {}
    for entry in entries:
        record, after = entry.record, entry.after
        current = _under_way(entry, under_way)
        for key in [key for key in under_way if key not in current]:
            done.append(attrs.evolve(under_way.pop(key), end=record.at))
        for key in current:
            under_way.setdefault(key, Span(*key, record.at, None, record.seq))
        match record.event:
            case e.StepRecorded(name, _, began_at) if name not in entry.before.steps:
                done.append(Span("step", name, began_at, record.at, record.seq))
            case e.SleepBegun(name, until):
                done.append(Span("sleep", name, record.at, until, record.seq))
        if not after.live:  # a sleep is cut short by the task's end
            done = [attrs.evolve(s, end=min(s.end or record.at, record.at)) for s in done]
    return sorted([*done, *under_way.values()], key=lambda span: (span.start, span.seq))


def _under_way(
    entry: Entry, so_far: Mapping[tuple[SpanKind, str], Span]
) -> list[tuple[SpanKind, str]]:
    state = entry.after
    keys: list[tuple[SpanKind, str]] = [("question", key) for key in state.open]
    if state.phase is Phase.QUEUED:
        keys.append(("queued", "queued"))
    elif state.phase in HANDLED:
        keys.append(("attempt", f"attempt {state.attempt}"))
        keys += [key for key in so_far if key[0] == "step" and state.steps[key[1]] is None]
        if isinstance(entry.record.event, e.StepBegun):
            keys.append(("step", entry.record.event.name))
    return keys


def describe(record: Record) -> str:
    """What an event says beyond its kind, in a line. It holds users' text, not yet escaped."""
    match event := record.event:
        case e.Created():
            return f"{event.name} {preview(event.arguments)}"
        case e.Claimed(None):
            return "no process has its handler"
        case e.Claimed(str(holder)):
            return f"by {holder_name(holder)}"
        case e.Started(attempt):
            return f"attempt {attempt}"
        case e.StatusSet(message, progress, total):
            share = "/".join(f"{n:g}" for n in (progress, total) if n is not None)
            return clip(f"{message} ({share})" if share else message)
        case e.Asked(requests):
            return "; ".join(f"{key}: {clip(question_text(q))}" for key, q in requests.items())
        case e.Answered(responses):
            return "; ".join(f"{key}: {_answer_text(each)}" for key, each in responses.items())
        case e.Withdrawn(keys, reason):
            return f"{', '.join(keys)}: {'timed out' if reason == 'timeout' else 'given up'}"
        case e.StepBegun(name):
            return name
        case e.StepRecorded(name, result, began_at):
            return f"{name} = {preview(result)} in {duration(record.at - began_at)}"
        case e.SleepBegun(name, until):
            return f"{name} for {duration(until - record.at)}"
        case e.CaughtUp():
            return "waiting where it left off"
        case e.Suspended():
            return "the handler returned, to be called again"
        case e.AttemptFailed(traceback, not_before):
            return (
                f"{_last_line(traceback) or 'raised'}; retry in {duration(not_before - record.at)}"
            )
        case e.Interrupted(cause):
            return f"its process {'died' if cause == 'crash' else 'shut down'}"
        case e.CancelRequested(deadline) | e.TimedOut(deadline):
            return f"{duration(deadline - record.at)} to stop"
        case e.Abandoned():
            return "the handler had not stopped"
        case e.Completed(result):
            return result_text(result)
        case e.Failed(error, traceback):
            return _last_line(traceback) or clip(error.message)
        case e.Cancelled(message):
            return clip(message or "")
    return ""


def duration(seconds: float) -> str:
    """A length of time, to the precision that a person wants."""
    seconds = max(seconds, 0.0)
    if seconds < 0.00995:
        return f"{seconds * 1000:.1f}ms" if seconds else "0s"
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d{hours:02}h"
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m{rest:02}s"


def holder_name(holder: str) -> str:
    pid = pid_of(holder)
    return holder if pid is None else f"process {pid}"


def preview(value: Json) -> str:
    """The start of a JSON value."""
    return clip(bytes(memoryview(value)[:800]).decode(errors="ignore"))


def result_text(result: Json) -> str:
    """The start of a result. Of a tool's, what it says rather than the protocol around that."""
    match msgspec.json.decode(result):
        case {"content": [{"type": str()}, *_] as blocks} as whole:
            text = clip(" ".join(map(_block_text, blocks)))
            return f"isError: {text}" if whole.get("isError") is True else text
    return preview(result)


def _block_text(block: object) -> str:
    match block:
        case {"type": "text", "text": str(text)}:
            return preview(Json(e.encode(text)))
        case {"type": str(kind)}:
            return f"<{kind}>"
    return preview(Json(e.encode(block)))


def from_the_handler(traceback: str) -> str:
    """A traceback without the frames that only led to the handler."""
    return _CALLERS.sub(r"\1", traceback)


def question_text(request: Json) -> str:
    match msgspec.json.decode(request):
        case {"params": {"message": str(message)}}:
            return message
        case {"method": str(method)}:
            return method
    return preview(request)


def _answer_text(response: Json) -> str:
    match msgspec.json.decode(response):
        case {"action": "accept", "content": {"value": value, **others}} if not others:
            return preview(Json(e.encode(value)))
        case {"action": "accept", "content": dict(content)}:
            return preview(Json(e.encode(content)))
        case {"action": str(action)}:
            return clip(action)
    return preview(response)


def _last_line(traceback: str | None) -> str:
    """The exception itself: the first line after the last frame."""
    lines = (traceback or "").splitlines()
    frames = [n for n, line in enumerate(lines) if line.startswith('  File "')] or [0]
    found = (line for line in lines[frames[-1] :] if line and not line.startswith(" "))
    return clip(next(found, "").removeprefix("callboard._core.errors."))


def clip(text: str, width: int = 120) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."
