"""A recorded task, cut into the calls of its handler that a rerun makes again.

A handler that returns questions is called once for each round. Within a round, crashes and retries
make more attempts, but the last one replays the others. So a rerun repeats each round's last
attempt, on a log that holds all that this attempt found or went on to record.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, TypeAlias

import attrs
from msgspec.structs import replace

from callboard_statemachine import events as e
from callboard_statemachine.events import Record
from callboard_statemachine.fold import fold
from callboard_statemachine.state import State

from ..._core.config import LONGEST
from ..sources import Source
from ..timeline import timeline

GRACE = 2.0  # for a handler that ignores the recorded cancel

Kind: TypeAlias = Literal["step", "question", "sleep"]
Place: TypeAlias = tuple[Kind, str]
Ending: TypeAlias = e.Completed | e.Failed | e.Cancelled | e.AttemptFailed | e.Suspended

_OVER = Ending | e.Interrupted | e.Abandoned
_FRESH_KEY = re.compile(r"~\d+$")  # what a question gets when a later attempt asks it again


@attrs.frozen
class Mark:
    """A step, question or sleep on record."""

    kind: Kind
    name: str
    seq: int
    attempt: int
    began_at: float

    def __str__(self) -> str:
        return f"the {self.kind} {self.name!r} (event {self.seq})"


@attrs.frozen(kw_only=True)
class Call:
    """One call of the handler."""

    attempt: int
    history: list[Record]  # leaves the task queued for this attempt, with no holder
    now: float
    known: dict[Place, Mark]  # from this round and the earlier ones
    expected: dict[Place, Mark]  # from this round
    answered: frozenset[str]  # before the attempt began
    gave_up_after: float | None  # how long the handler waited before it withdrew a question
    stop: Record | None  # the cancel or timeout that reached the attempt
    ending: Record | None  # None if it was cut off, or still runs
    returned_questions: dict[str, e.Json]


@attrs.frozen
class Script:
    state: State
    records: list[Record]
    children: list[list[Record]]

    def calls(self) -> Iterator[Call]:
        begin = 0
        for end, record in enumerate(self.records, 1):
            if isinstance(record.event, e.Suspended):
                yield _call(self.records[:begin], self.records[begin:end])
                begin = end
        before, rest = self.records[:begin], self.records[begin:]
        was_due = self.state.live and not self.state.open
        if not begin or was_due or any(isinstance(r.event, e.Started) for r in rest):
            yield _call(before, rest)

    def children_in(self, call: Call, holder: str) -> Iterator[list[Record]]:
        """The children as the call saw them. A live one stays with `holder`, and never runs."""
        for records in self.children:
            if call.stop is not None:
                records = [record for record in records if record.at < call.stop.at]
            if records:
                live = fold(records[0].task, records).live
                yield _extended(records, e.Claimed(holder)) if live else records


def script_of(source: Source, task: str) -> Script:
    """Raises `LogDamaged` if the events of the task or of a child do not fold."""
    records = source.records(task)
    children = [source.records(child.id) for child in source.children(task, limit=2**31)]
    for each in children:
        timeline(each)
    return Script(timeline(records)[-1].after, records, children)


def _call(before: list[Record], round: list[Record]) -> Call:
    starts = [n for n, record in enumerate(round) if isinstance(record.event, e.Started)]
    start = starts[-1] if starts else len(round)
    found = before + [r for r in round[:start] if not _ends_the_task(r.event)]
    own = round[start + 1 :]
    state = fold(found[0].task, found)

    length = next((n for n, r in enumerate(own) if isinstance(r.event, _OVER)), len(own))
    stops = [r for r in own[:length] if isinstance(r.event, e.CancelRequested | e.TimedOut)]
    ending = next((r for r in own[length : length + 1] if isinstance(r.event, Ending)), None)
    returned: dict[str, e.Json] = {}
    match own[-2:]:  # questions that the handler returns are committed with its suspension
        case [Record(at=at, event=e.Asked(asked)), Record(event=e.Suspended()) as last]:
            if at == last.at:
                returned, own = asked, own[:-2]

    spec = replace(state.spec, timeout=None, ttl=LONGEST, grace=GRACE, retries=0, trace=None)
    history = _extended(
        [replace(found[0], event=spec), *found[1:]],
        *(record.event for record in own if _is_replayed(record.event)),
        e.Suspended(state.memo),  # which clears a backoff
        e.Interrupted("shutdown"),
        e.Claimed(None),
    )
    marks = list(_marks([*before, *round[: start + 1], *own]))
    return Call(
        attempt=state.attempt + 1,
        history=history,
        now=(stops[:1] or round or before)[-1].at,
        known={(m.kind, m.name): m for m in marks},
        expected={(m.kind, m.name): m for m in marks if m.seq > len(before)},
        answered=frozenset(k for k, q in state.questions.items() if q.closed == "answered"),
        gave_up_after=max(_waits_given_up([*round[: start + 1], *own[:length]]), default=None),
        stop=stops[0] if stops else None,
        ending=ending,
        returned_questions=returned,
    )


def _ends_the_task(event: e.Event) -> bool:
    return isinstance(event, e.CancelRequested | e.TimedOut | e.Failed | e.Cancelled)


def _is_replayed(event: e.Event) -> bool:
    if isinstance(event, e.Withdrawn):
        return event.reason == "timeout"  # to give up is the handler's doing, so it must again
    return isinstance(event, e.StepRecorded | e.Asked | e.Answered | e.SleepBegun)


def _extended(records: list[Record], *events: e.Event) -> list[Record]:
    last = records[-1]
    return records + [replace(last, seq=last.seq + n, event=ev) for n, ev in enumerate(events, 1)]


def _marks(records: Sequence[Record]) -> Iterator[Mark]:
    attempt, keys = 0, set[str]()
    for record in records:
        match record.event:
            case e.Started(number):
                attempt = number
            case e.StepRecorded(name, began_at=began_at):
                yield Mark("step", name, record.seq, attempt, began_at)
            case e.SleepBegun(name):
                yield Mark("sleep", name, record.seq, attempt, record.at)
            case e.Asked(requests):
                for key in requests:
                    first = _FRESH_KEY.sub("", key)
                    name = first if first in keys else key
                    yield Mark("question", name, record.seq, attempt, record.at)
                keys.update(requests)


def _waits_given_up(records: Sequence[Record]) -> list[float]:
    """For each question that the last attempt gave up on, how long it had waited."""
    waits: list[float] = []
    since, asked = 0.0, dict[str, float]()
    for record in records:
        match record.event:
            case e.Started():
                waits, since, asked = [], record.at, {}
            case e.Asked(requests):
                asked.update(dict.fromkeys(requests, record.at))
            case e.Withdrawn(keys, "given_up"):
                waits += [record.at - asked.get(key, since) for key in keys]
    return waits
