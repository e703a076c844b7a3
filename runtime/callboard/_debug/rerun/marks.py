"""The places on record that a handler is to come to: its steps, questions and other waits."""

import re
from collections.abc import Container, Iterator, Sequence

import attrs

from callboard_statemachine import events as e
from callboard_statemachine.calls import CallId
from callboard_statemachine.events import Record

from ..timeline import call_text

_FRESH_KEY = re.compile(r"~\d+(?=(@\d+)?$)")  # what a question gets when it is asked again


@attrs.frozen
class Mark:
    call: CallId
    seq: int
    attempt: int  # 0 if a retry inherited it
    began_at: float

    def __str__(self) -> str:
        return f"{call_text(self.call)} (event {self.seq})"


def first_spelling(call: CallId, known: Container[CallId]) -> CallId:
    """A question that is asked again is the same place."""
    first = CallId("question", (*call.inside, _FRESH_KEY.sub("", call.name)))
    return first if call.kind == "question" and first in known else call


def marks_of(records: Sequence[Record]) -> tuple[dict[CallId, Mark], set[CallId]]:
    """What is on record, and which of that a handler may rightly pass over.

    Once a failure is forgotten, what followed it lies on a path that need not be taken again. Nor
    does a handler come to the calls inside a step that has its outcome.
    """
    marks: dict[CallId, Mark] = {}
    optional: set[CallId] = set()
    attempt = 0
    for record in records:
        events = [(record.event, record.at)]
        match record.event:
            case e.Started(number):
                attempt = number
            case e.Inherited(earlier):
                events = [(each.event, each.at) for each in earlier]
            case e.AttemptFailed(forgets=forgets) | e.Suspended(forgets=forgets):
                forgotten = {p: marks[p] for p in forgets if p in marks}
                since = min((mark.seq for mark in forgotten.values()), default=record.seq)
                optional.update(place for place, mark in marks.items() if mark.seq >= since)
                marks = {p: m for p, m in marks.items() if p not in forgotten or p.kind != "step"}
        for event, at in events:
            for place in (first_spelling(call, marks) for call in _calls_in(event)):
                if place not in marks:
                    marks[place] = Mark(place, record.seq, attempt, getattr(event, "began_at", at))
                (optional.discard if attempt and not place.inside else optional.add)(place)
    return marks, optional


def _calls_in(event: e.Event) -> Iterator[CallId]:
    match event:
        case e.StepRecorded() | e.StepFailed(retry_at=None) | e.SleepBegun():
            yield event.call
        case e.Asked(requests):
            yield from (CallId("question", (*event.inside, key)) for key in requests)
        case e.Waiting(call, str()) | e.Received(call) | e.Joined(call) | e.GaveUp(call):
            yield call
        case e.ChildStarted(call):
            yield call
        case e.Unwound(calls):
            yield from calls
