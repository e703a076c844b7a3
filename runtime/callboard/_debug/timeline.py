"""A task's events as a story: what each one says, and what it changed."""

import collections
import re
from collections.abc import Iterable, Iterator, Sequence

import attrs
import msgspec

from callboard_statemachine import events as e
from callboard_statemachine.calls import CallId, Path
from callboard_statemachine.events import Json, Record
from callboard_statemachine.fold import evolve
from callboard_statemachine.inbox import sent_in
from callboard_statemachine.state import State
from callboard_storage.errors import LogDamaged
from callboard_storage.sqlite.locks import pid_of

from .tracebacks import from_the_handler, headline
from .turns import agent_result

_OWN_ERROR = re.compile(r"^callboard\._\w*\.?errors\.")

NAMED = 5  # how many of a list of names are spelled out


@attrs.frozen
class Moment:
    """One event, with the state on each side of it."""

    record: Record
    before: State
    after: State
    follows: Path = ()  # the step inside which the event before it happened

    @property
    def gap(self) -> float:
        """Seconds since the event before."""
        return self.record.at - self.before.updated_at if self.before.seq else 0.0

    @property
    def description(self) -> str:
        """What `describe` says, with what only the task's state can add."""
        said = describe(self.record)
        match event := self.record.event:
            case e.Created():
                return "; ".join([said, *_terms(event, self.record.at)])
            case e.StepFailed() | e.StepRecorded():
                failed = self.before.entry(event.call).tries
                return f"{said} (try {failed + 1})" if failed else said
            case e.Received(call) if message := self.after.calls[call].message:
                return f"{said} = {preview(sent_in(message).value)}, from {message.by}"
            case e.Admitted():
                return f"{said}, in the queue {self.after.spec.queue!r}"
            case e.CancelRequested(deadline) | e.TimedOut(deadline):
                unwinds = self.after.unwinds and deadline > self.record.at
                return "the handler is to unwind" if unwinds else said
            case e.Sent() if self.before.inbox.unread == self.after.inbox.unread:
                return f"{said}, in case the first with that key does not fit"
            case e.Completed() | e.Failed() | e.Cancelled() if self.after.inbox.unread:
                return f"{said}  {self.after.inbox.left_unread}"
        return said

    @property
    def line(self) -> str:
        """The description for a list, which names an outer step only as the list enters it."""
        said, inside = self.description, _inside(self.record.event)
        outer = "/".join(inside) + "/"
        if inside and inside == self.follows and said.startswith(outer):
            return ".../" + said.removeprefix(outer)
        return said

    @property
    def traceback(self) -> str | None:
        match self.record.event:
            case e.Failed(traceback=str(text)) | e.AttemptFailed(str(text)) if text:
                return from_the_handler(text)
            case e.StepFailed(error=error):
                match msgspec.json.decode(error):
                    case {"traceback": str(text)}:
                        return from_the_handler(text)
        return None


def timeline(records: Sequence[Record]) -> list[Moment]:
    """An entry for each of one task's events. Raises `LogDamaged` if they do not fold."""
    return list(unfold(records))


def unfold(records: Iterable[Record]) -> Iterator[Moment]:
    """The same one at a time, for a reader that need not keep every state."""
    state, follows = None, Path()
    for record in records:
        before = state or State(record.task)
        try:
            state = evolve(before, record)
        except ValueError as error:
            raise LogDamaged(f"Task {record.task} is damaged: {error}.") from error
        yield Moment(record, before, state, follows)
        follows = _inside(record.event)


def _inside(event: e.Event) -> Path:
    call = getattr(event, "call", None)
    return call.inside if isinstance(call, CallId) else getattr(event, "inside", ())


def describe(record: Record) -> str:
    """What an event says beyond its kind, in a line. It holds users' text, not yet escaped."""
    match event := record.event:
        case e.Created():
            return f"{event.name} {preview(event.arguments)}"
        case e.Claimed(holder):
            return "no process has its handler" if holder is None else f"by {holder_name(holder)}"
        case e.Started(attempt):
            return f"attempt {attempt}"
        case e.StatusSet(message, progress, total):
            share = "/".join(f"{n:g}" for n in (progress, total) if n is not None)
            return clip(f"{message} ({share})" if share else message)
        case e.Asked(requests):
            return "; ".join(f"{key}: {clip(question_text(q))}" for key, q in requests.items())
        case e.Answered(responses):
            return "; ".join(f"{key}: {answer_text(each)}" for key, each in responses.items())
        case e.Withdrawn(keys, reason):
            return f"{', '.join(keys)}: {'timed out' if reason == 'timeout' else 'given up'}"
        case e.StepBegun():
            return event.call.full_name
        case e.StepRecorded(name, result, began_at):
            value = clip(agent_result(name, result) or preview(result))
            return f"{event.call.full_name} = {value} in {duration(record.at - began_at)}"
        case e.SleepBegun(_, until):
            return f"{event.call.full_name} for {duration(until - record.at)}"
        case e.CaughtUp():
            return "waiting where it left off"
        case e.Suspended():
            return "the handler returned, to be called again"
        case e.AttemptFailed(traceback, not_before, forgets):
            retry = f"retry in {duration(not_before - record.at)}"
            anew = f", with {_listed(map(call_text, forgets))} anew" if forgets else ""
            return f"{_exception(traceback) or 'raised'}; {retry}{anew}"
        case e.Interrupted("replay"):
            return "to replay at the recorded pace, as another timeout ran out first"
        case e.Interrupted(cause):
            return f"its process {'died' if cause == 'crash' else 'shut down'}"
        case e.CancelRequested(grace=float()):
            return "the handler is to unwind"
        case e.CancelRequested(deadline) | e.TimedOut(deadline):
            return f"{duration(deadline - record.at)} to stop"
        case e.Abandoned():
            return "the handler had not stopped"
        case e.Completed(result):
            return result_text(result)
        case e.Failed(error, traceback):
            return _exception(traceback) or clip(error.message)
        case e.Cancelled(message):
            return clip(message or "")
        case e.StepFailed(_, _, began_at, retry_at):
            retry = "" if retry_at is None else f"; retry in {duration(retry_at - record.at)}"
            raised = clip(_OWN_ERROR.sub("", exception_text(event)))
            took = duration(record.at - began_at)
            return f"{event.call.full_name} raised {raised} after {took}{retry}"
        case e.Woke(calls):
            return f"{_listed(call.full_name for call in calls)} ended"
        case e.ChildStarted(_, handler, task):
            return f"{clip(handler)}, as {short_id(task)}"
        case e.Joined(call):
            return f"{call_text(call)} has ended"
        case e.Waiting(call, message, deadline):
            if message is None:
                return f"nothing more holds up {call_text(call)}"
            limit = "" if deadline is None else f" At most {duration(deadline - record.at)}."
            return clip(message) + limit
        case e.GaveUp(call):
            return f"the handler stopped waiting for {call_text(call)}"
        case e.Kept(calls, by):
            return f"{call_text(by)} follows {_listed(map(call_text, calls))}, so that stands"
        case e.PassedOver(call):
            return f"{call_text(call)} does not fit"
        case e.Unwound(calls):
            return f"TaskCancelled is raised in {_listed(map(call_text, calls))}"
        case e.Sent(name, value, key):
            return f"{name} = {preview(value)}" + ("" if key is None else f" (key {clip(key)})")
        case e.Received(name=name, missed=missed):
            return f"{name} did not come in time" if missed else name
        case e.Emitted(first, values):
            last = f" to {first + len(values) - 1}" if len(values) > 1 else ""
            source = f" from {'/'.join(event.path)}" if event.path else ""
            return f"output {first}{last}{source}: {clip(', '.join(map(preview, values[:40])))}"
        case e.Published(_, value):
            return preview(value)
        case e.Patched(name, applies):
            return f"{name}: {'the new code' if applies else 'the old code'}"
        case e.Continued(spec):
            return f"round {spec.round} {preview(spec.arguments)}"
        case e.FellDue():
            return "its wait to start is over"
        case e.Admitted(holder):
            return f"its turn has come, on {holder_name(holder)}"
        case e.Adopted(parent):
            return f"by {short_id(parent)}, a retry of its parent"
        case e.Inherited():
            return inheritance(event)


def _terms(spec: e.Created, now: float) -> Iterator[str]:
    if spec.lineage:
        yield f"a retry of {short_id(next(reversed(spec.lineage)))}"
    if spec.at is not None:
        yield f"starts in {duration(spec.at - now)}"
    if spec.queue is not None:
        yield f"waits its turn in the queue {spec.queue!r}"


def inheritance(inherited: e.Inherited) -> str:
    """What a retry begins with."""
    names = collections.defaultdict[str, list[str]](list)
    for each in inherited.events:
        match each.event:
            case e.StepRecorded() | e.SleepBegun():
                names[f"{each.event.call.kind}s"].append(each.event.call.full_name)
            case e.Answered(responses):
                names["answers"].extend(responses)
            case e.Sent(name):
                names["messages"].append(name)
    return "; ".join(f"{kind}: {_listed(each)}" for kind, each in names.items()) or "no result"


def call_text(call: CallId) -> str:
    """A call in words."""
    inside = f" in the step {'/'.join(call.inside)!r}" if call.inside else ""
    if call.kind == "task":
        return f"the task {short_id(call.name)}{inside}"
    if call.kind == "child":
        return f"the start of a task{inside}"
    number = f" (number {call.number})" if call.number > 1 else ""
    return f"the {call.kind} {call.name!r}{number}{inside}"


def exception_text(failed: e.StepFailed) -> str:
    """The class and the message of a step's exception, or of the last in its group."""
    error = msgspec.json.decode(failed.error)
    while isinstance(error, dict) and error.get("group"):
        error = error["group"][-1]
    match error:
        case {"type": str(kind), "message": str(message)}:
            return f"{kind}: {message}" if message else kind
    return preview(failed.error)


def short_id(task: str) -> str:
    """The microsecond of creation that begins an id, which is nearly always a unique prefix."""
    return task[:13]


def _listed(names: Iterable[str]) -> str:
    first = [*names]
    more = f" and {len(first) - NAMED:,} more" if len(first) > NAMED else ""
    return ", ".join(map(clip, first[:NAMED])) + more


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


def question_text(request: Json) -> str:
    match msgspec.json.decode(request):
        case {"params": {"message": str(message)}}:
            return message
        case {"method": str(method)}:
            return method
    return preview(request)


def answer_text(response: Json) -> str:
    match msgspec.json.decode(response):
        case {"action": "accept", "content": {"value": value, **others}} if not others:
            return preview(Json(e.encode(value)))
        case {"action": "accept", "content": dict(content)}:
            return preview(Json(e.encode(content)))
        case {"action": str(action)}:
            return clip(action)
    return preview(response)


def _exception(traceback: str | None) -> str:
    return clip(re.sub(r"^callboard[\w.]*\.", "", headline(traceback or "")))


def clip(text: str, width: int = 120) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."
