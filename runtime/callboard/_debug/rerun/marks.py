"""The places on record that a handler is to come to: its steps, questions and other waits."""

import re
from collections.abc import Container, Iterator, Sequence
from typing import TypeAlias

import attrs

from callboard_statemachine import events as e
from callboard_statemachine.events import Record

Place: TypeAlias = tuple[str, str]  # a kind of call, and its name

_FRESH_KEY = re.compile(r"~\d+$")  # what a question gets when it is asked again


@attrs.frozen
class Mark:
    kind: str
    name: str
    seq: int
    attempt: int  # 0 if a retry inherited it
    began_at: float

    def __str__(self) -> str:
        return f"the {self.kind} {self.name!r} (event {self.seq})"


def place_of(call: str) -> Place:
    kind, _, name = call.partition(":")
    return kind, name


def question_place(key: str, known: Container[Place]) -> Place:
    """A question that is asked again is the same place."""
    first = "question", _FRESH_KEY.sub("", key)
    return first if first in known else ("question", key)


def marks_of(records: Sequence[Record]) -> tuple[dict[Place, Mark], set[Place]]:
    """What is on record, and which of that a handler may rightly pass over.

    Once a failure is forgotten, what followed it lies on a path that need not be taken again.
    """
    marks: dict[Place, Mark] = {}
    optional: set[Place] = set()
    attempt = 0
    for record in records:
        events = [(record.event, record.at)]
        match record.event:
            case e.Started(number):
                attempt = number
            case e.Inherited(earlier):
                events = [(each.event, each.at) for each in earlier]
            case e.AttemptFailed(forgets=forgets) | e.Suspended(forgets=forgets):
                forgotten = {p: marks[p] for p in map(place_of, forgets) if p in marks}
                since = min((mark.seq for mark in forgotten.values()), default=record.seq)
                optional.update(place for place, mark in marks.items() if mark.seq >= since)
                marks = {p: m for p, m in marks.items() if p not in forgotten or p[0] != "step"}
        for event, at in events:
            for kind, name in _places_in(event):
                place = question_place(name, marks) if kind == "question" else (kind, name)
                if place not in marks:
                    marks[place] = Mark(*place, record.seq, attempt, getattr(event, "began_at", at))
                (optional.discard if attempt else optional.add)(place)
    return marks, optional


def _places_in(event: e.Event) -> Iterator[Place]:
    match event:
        case e.StepRecorded(name) | e.StepFailed(name, retry_at=None):
            yield "step", name
        case e.SleepBegun(name):
            yield "sleep", name
        case e.Asked(requests):
            yield from (("question", key) for key in requests)
        case e.Waiting(call, str()) | e.Received(call) | e.Joined(call) | e.GaveUp(call):
            yield place_of(call)
        case e.Unwound(calls):
            yield from map(place_of, calls)
