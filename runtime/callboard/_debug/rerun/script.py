"""A recorded task, cut into the calls of its handler that a rerun makes again.

Only the newest round counts. In that, a handler that returns questions is called again once they
are answered. Between two such returns, crashes and retries make more attempts, but the last one
replays the others. So a rerun repeats each last attempt, on a log that holds all that this attempt
found or went on to record.
"""

import collections
from collections.abc import Iterator, Sequence
from typing import TypeAlias, cast

import attrs
from msgspec.structs import replace

from callboard_statemachine import events as e
from callboard_statemachine.calls import CallId
from callboard_statemachine.events import Record
from callboard_statemachine.fold import fold
from callboard_statemachine.outlines import large_values, stub_of
from callboard_statemachine.state import CENTURY, Phase, State
from callboard_storage.errors import damaged

from ..._errors import UnknownTask
from ..sources import ALL, LIVE, Filter, Source
from ..successors import successor
from ..timeline import exception_text, unfold
from .marks import Mark, marks_of
from .tracebacks import ends_with

GRACE = 2.0  # for a handler that ignores the recorded cancel

LastEvent: TypeAlias = e.Completed | e.Failed | e.Cancelled | e.AttemptFailed | e.Suspended

_STOP = e.CancelRequested | e.TimedOut
_OVER = LastEvent | e.Interrupted | e.Abandoned
# It takes the place of an event that is left out, since the order of outcomes is by their numbers.
_BLANK = e.Claimed(None)


@attrs.frozen(kw_only=True)
class Take:
    """One run of the handler."""

    attempt: int
    history: list[Record]  # leaves the task queued for this attempt, with no holder
    now: float
    known: dict[CallId, Mark]  # also from before it last returned questions
    expected: dict[CallId, Mark]  # from since then
    answered: frozenset[str]  # before the attempt began
    stop: Record | None  # the cancel or timeout that reached the attempt
    unwinds: bool  # then that is in the history, and otherwise it is to be sent again
    ending: Record | None  # None if it was cut off, or still runs
    fatal_step: Mark | None  # the step whose exception ended it
    returned_questions: dict[str, e.Json]
    live: bool = False  # it is over as soon as the handler has caught up


@attrs.frozen
class Script:
    state: State
    records: list[Record]
    children: list[list[Record]]
    masked: bool = False  # it is from an export that lacks their secrets

    def calls(self, run_steps: bool) -> Iterator[Take]:
        """With `run_steps`, a step whose exception ended a call is left to run again."""
        begin = 0
        for end, record in enumerate(self.records, 1):
            if isinstance(record.event, e.Suspended):
                yield _call(self.records[:begin], self.records[begin:end], run_steps)
                begin = end
        before, rest = self.records[:begin], self.records[begin:]
        was_due = self.state.live and not self.state.open
        if not begin or was_due or any(isinstance(r.event, e.Started) for r in rest):
            yield _call(before, rest, run_steps)

    def resumed(self) -> Take:
        """The call that a live task would get after a restart, with its clock stopped."""
        state, last = self.state, self.records[-1]
        if state.phase is Phase.SUSPENDED:  # the next call needs answers, so it is the last again
            return attrs.evolve([*self.calls(run_steps=False)][-1], live=True)
        # A step that is under way may well end before the deploy, so it is not in doubt.
        records = [
            replace(r, event=_replayed(r)) if isinstance(r.event, e.StepBegun) else r
            for r in self.records
        ]
        begin = max(
            (n for n, r in enumerate(records, 1) if type(r.event) is e.Suspended), default=0
        )
        at, started = max(last.at, state.not_before), e.Started(state.attempt + 1)
        records.append(replace(last, seq=last.seq + 1, at=at, event=started))
        take = _call(records[:begin], records[begin:], run_steps=False)
        # The record also goes on to a step that has begun, or that is between two tries.
        begun = {
            call: Mark(call, entry.since, state.attempt, at)
            for call, entry in state.calls.items()
            if (entry.under_way or entry.tries or entry.holds) and not (entry.ending or call.inside)
        }
        known, expected = begun | take.known, begun | take.expected
        return attrs.evolve(take, known=known, expected=expected, live=True)

    def children_in(self, call: Take, holder: str) -> Iterator[list[Record]]:
        """The children as the call saw them. A live one stays with `holder`, and never runs."""
        for records in self.children:
            if call.stop is not None and not call.unwinds:
                records = [record for record in records if record.at < call.stop.at]
            if records:
                records = _undisturbed(records, GRACE)
                live = fold(records[0].task, records).live
                yield _extended(records, e.Claimed(holder)) if live else records


def script_of(source: Source, task: str) -> Script:
    """Raises `LogDamaged` if the events of the task or of a child do not fold."""
    if not (records := _round_of(source, task)):
        raise UnknownTask(f"Task {task} has been pruned from {source.path}.")
    state = _state_of(records)
    # A retry finds the children of the tasks before it, and takes the live ones away from them.
    parents, later = [*(state.spec.lineage or ()), task], state
    while (retry := successor(source, later)) is not None:
        if task not in ((later := source.state(retry)).spec.lineage or ()):
            break  # it only took over the key
        parents.append(retry)
    # Of the children of earlier rounds, it can find only those that are live.
    filters = (
        attrs.evolve(which, parent=parent)
        for parent in parents
        for which in (LIVE, Filter(created_after=state.round.at))
    )
    listed = (source.listed(which, None, ALL) for which in filters)
    related = {child.id for each in listed for child in each} | {*_tasks_in(state)}
    children = [each for id in sorted(related - {task}) if (each := _round_of(source, id))]
    for each in children:
        _state_of(each)
    return Script(state, records, children, not source.masked.keys().isdisjoint({task, *related}))


def _round_of(source: Source, task: str) -> list[Record]:
    """Its newest round, with the large messages that this has left in earlier ones."""

    def whole(message: e.Earlier) -> e.Earlier:
        sent = cast(e.Sent, message.event)
        if (stub := stub_of(sent.value)) is None:
            return message
        match source.reader.records(task, stub.seq - 1, 1):
            case [Record(seq=stub.seq, event=event)]:
                return replace(message, event=replace(sent, value=large_values(event)[stub.place]))
        raise damaged(str(source.path), f"event {stub.seq} has gone", task)

    records = source.round(task)
    if records and isinstance(first := records[0].event, e.Continued):
        unread = tuple(map(whole, first.unread))
        records[0] = replace(records[0], event=replace(first, unread=unread))
    return records


def _state_of(records: Sequence[Record]) -> State:
    return collections.deque(unfold(records), maxlen=1)[0].after


def _tasks_in(state: State) -> Iterator[str]:
    """Those that it has started or waited for, which need not be its children."""
    for call, entry in state.calls.items():
        if call.kind == "task":
            yield call.name
        elif entry.outcome and isinstance(started := entry.outcome.event, e.ChildStarted):
            yield started.task


def _call(before: list[Record], since: list[Record], run_steps: bool) -> Take:
    starts = [n for n, record in enumerate(since) if isinstance(record.event, e.Started)]
    start = starts[-1] if starts else len(since)
    unwinds = bool(starts) and _spec(before or since).unwind
    left_out = e.Failed | e.Cancelled if unwinds else e.Failed | e.Cancelled | _STOP
    found = before + [_blank(r) if isinstance(r.event, left_out) else r for r in since[:start]]
    own = since[start:]
    state = fold(found[0].task, found)

    length = next((n for n, r in enumerate(own) if isinstance(r.event, _OVER)), len(own))
    stops = [r for r in own[:length] if isinstance(r.event, _STOP)]
    ending = next((r for r in own[length : length + 1] if isinstance(r.event, LastEvent)), None)
    returned: dict[str, e.Json] = {}
    match own[-2:]:  # questions that the handler returns are committed with its suspension
        case [Record(at=at, event=e.Asked(asked)), Record(event=e.Suspended()) as last]:
            if at == last.at:
                returned, own = asked, own[:-2]

    kept = {record.seq for record in stops if unwinds}
    records = found + [r if r.seq in kept else replace(r, event=_replayed(r)) for r in own]
    known, optional = marks_of(found + own[:1] + records[len(found) + 1 :])
    fatal = _fatal_step(records, ending, known)
    if fatal is not None and run_steps:
        records = _without(fatal, records)
        known = {place: mark for place, mark in known.items() if mark is not fatal}
        optional.update(place for place, mark in known.items() if mark.seq > fatal.seq)
    returned_at = before[-1].seq if before else 0
    abandoned = any(isinstance(record.event, e.Abandoned) for record in own)
    records = _undisturbed(records, CENTURY if unwinds and not abandoned else GRACE)
    return Take(
        attempt=state.attempt + 1,
        history=_extended(records, *_unsaid(own), e.Interrupted("shutdown"), e.Claimed(None)),
        now=(stops[0] if stops and not unwinds else (since or before)[-1]).at,
        known=known,
        expected={p: m for p, m in known.items() if m.seq > returned_at and p not in optional},
        answered=frozenset(k for k, q in state.questions.items() if q.closed == "answered"),
        stop=stops[0] if stops else None,
        unwinds=unwinds,
        ending=ending,
        fatal_step=None if run_steps else fatal,
        returned_questions=returned,
    )


def _spec(records: Sequence[Record]) -> e.Created:
    spec = first.spec if isinstance(first := records[0].event, e.Continued) else first
    assert isinstance(spec, e.Created)
    return spec


def _blank(record: Record) -> Record:
    return replace(record, event=_BLANK)


def _replayed(record: Record) -> e.Event:
    """One of the attempt's own events, as if the attempt before it had recorded that."""
    match event := record.event:
        case e.Started(attempt):
            return e.Started(attempt - 1)
        case e.StepBegun():  # it was not in doubt to the attempt that began it
            return replace(event, once=False)
    return _BLANK if isinstance(event, _OVER | _STOP) else event


def _undisturbed(records: Sequence[Record], grace: float) -> list[Record]:
    """With nothing for the board to see to: no timeout, expiry, queue, retry or backoff."""
    spec = replace(
        _spec(records),
        timeout=None,
        idle=None,
        ttl=CENTURY,
        grace=grace,
        retries=0,
        trace=None,
        at=None,
        behind=(),
        queue=None,
    )
    # Before format 3 a child was found only by its key, which a first attempt does not look up.
    if spec.format < 3 and not spec.lineage:
        spec = replace(spec, lineage={records[0].task: 0.0})

    def event_of(record: Record) -> e.Event:
        match event := record.event:
            case e.Created():
                return spec
            case e.Continued(stop=stop):
                return replace(event, spec=spec, stop=stop and type(stop)(record.at + CENTURY))
            case e.CancelRequested() | e.TimedOut():
                return type(event)(record.at + CENTURY)
            case e.StepFailed(retry_at=float()):
                return replace(event, retry_at=record.at)
        return event

    return [replace(record, event=event_of(record)) for record in records]


def _fatal_step(
    records: Sequence[Record], ending: Record | None, known: dict[CallId, Mark]
) -> Mark | None:
    if trace := ending and getattr(ending.event, "traceback", None):
        for record in reversed(records):
            if isinstance(failed := record.event, e.StepFailed):
                mark = known.get(failed.call)
                if mark and mark.seq == record.seq and ends_with(trace, exception_text(failed)):
                    return mark
    return None


def _without(step: Mark, records: Sequence[Record]) -> list[Record]:
    """Less a step's failed tries, and the waits that were given up once it had failed."""

    def goes(event: e.Event) -> bool:
        if isinstance(event, e.GaveUp):
            return event.after >= step.seq
        return isinstance(event, e.StepFailed) and event.call == step.call

    return [_blank(record) if goes(record.event) else record for record in records]


def _unsaid(own: Sequence[Record]) -> Iterator[e.GaveUp]:
    """Release 1.0 recorded only that a question was withdrawn, and not the wait for it."""
    said = {record.event.call.name for record in own if isinstance(record.event, e.GaveUp)}
    for record in own:
        match record.event:
            case e.Withdrawn([key, *_], "given_up") if key not in said:
                yield e.GaveUp(CallId("question", (key,)), record.at - own[0].at, record.seq)


def _extended(records: list[Record], *events: e.Event) -> list[Record]:
    last = records[-1]
    return records + [replace(last, seq=last.seq + n, event=ev) for n, ev in enumerate(events, 1)]
