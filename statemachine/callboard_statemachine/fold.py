"""The fold that makes a task's state out of its events, in linear time."""

from collections.abc import Iterable
from typing import Literal, get_args

from msgspec.structs import replace

from . import events as e
from . import journal
from .events import Record
from .inbox import Inbox
from .maps import EMPTY
from .output import Output
from .state import HANDLED, Phase, Round, State

_FINAL = {e.Completed: Phase.COMPLETED, e.Failed: Phase.FAILED, e.Cancelled: Phase.CANCELLED}
_OF_CALLS = frozenset({*get_args(e.Progress), e.Waiting, e.Unwound, e.Emitted})
# A task's limit counts only the events that its code asks for. Some others have an allowance, and
# the rest cannot outnumber the calls that they are about.
_ALLOWED = frozenset({e.StepFailed, e.ChildStarted, e.GaveUp})
_UNASKED = _ALLOWED | {e.Woke, e.Waiting, e.Joined, e.Kept, e.Unwound, e.PassedOver, e.Emitted}


def fold(task: str, records: Iterable[Record]) -> State:
    """The state of a task after all of `records`."""
    state = State(task)
    for record in records:
        state = evolve(state, record)
    return state


def evolve(state: State, record: Record) -> State:
    """The state after one more event. Raises ValueError if it is not the task's next event.

    A `Continued` needs none of the events before it.
    """
    event, seq = record.event, record.seq
    if type(event) is e.Continued and seq > state.seq and state.end is None:
        return _new_round(record, event)
    if seq != state.seq + 1:
        raise ValueError(f"event {state.seq + 1} is missing")
    if (seq == 1) != ((kind := type(event)) is e.Created) or state.end is not None:
        raise ValueError(f"event {seq} ({event.kind()}) cannot follow {state.phase}")
    state = journal.apply(state, record) if kind in _OF_CALLS else _after(state, record)
    if kind in _UNASKED or (type(event) is e.StepBegun and not event.once):
        unasked, allowed = state.unasked + 1, state.allowed + (kind in _ALLOWED)
        state = replace(state, unasked=unasked, allowed=allowed)
    return replace(state, seq=seq, updated_at=record.at)


def _time_or_turn(spec: e.Created) -> Literal["time", "turn"] | None:
    return "time" if spec.at else "turn" if spec.queue else None


def _new_round(record: Record, event: e.Continued) -> State:
    state = replace(
        _created(State(record.task), event.spec, event.created_at),
        seq=record.seq,
        unasked=record.seq,
        updated_at=record.at,
        parent=event.parent,
        waiting=None,
        round=Round(record.seq, record.at, event.attempt, event.emitted, event.stop is not None),
        attempt=event.attempt,
        output=Output(event.emitted),
    )
    for each in event.unread:
        state = journal.apply(state, Record(state.id, record.seq, each.at, each.by, each.event))
    return state if event.stop is None else _after(state, replace(record, event=event.stop))


def _created(blank: State, spec: e.Created, at: float) -> State:
    return replace(
        blank,
        phase=Phase.QUEUED,
        spec=spec,
        created_at=at,
        began_at=spec.began_at,
        holder=spec.holder,
        parent=spec.parent,
        waiting="earlier" if spec.behind else _time_or_turn(spec),
        published=spec.published,
        inbox=Inbox.of(spec) if spec.round else blank.inbox,
    )


def _after(state: State, record: Record) -> State:
    match event := record.event:
        case e.Created():
            return _created(state, event, record.at)
        case e.Started():
            phase = Phase.ASKING if state.open is not EMPTY else Phase.RUNNING
            phase = phase if state.stop_by is None else Phase.STOPPING
            return replace(
                state,
                phase=phase,
                attempt=event.attempt,
                retrying=False,
                caught_up=False,
                fresh_from=state.fresh_from or record.seq,
                began_at=state.began_at or record.at,
            )
        case e.Completed() | e.Failed() | e.Cancelled():
            return replace(journal.stop_asking(state), phase=_FINAL[type(event)], end=event)
        case e.Claimed(holder):
            return replace(state, holder=holder)
        case e.FellDue() if state.waiting == "earlier":
            return replace(state, waiting=_time_or_turn(state.spec))
        case e.FellDue():
            return replace(state, waiting="turn" if state.spec.queue else None)
        case e.Admitted(holder):
            return replace(state, waiting=None, holder=holder)
        case e.Adopted(parent):
            return replace(state, parent=parent)
        case e.StatusSet():
            return replace(state, said=event)
        case e.CaughtUp():
            return replace(state, crashes=0, caught_up=True)
        case e.Suspended():
            return replace(
                journal.forget(state, event.forgets),
                phase=Phase.SUSPENDED if state.open else Phase.QUEUED,
                memo=event.memo,
                fresh_from=None,
                not_before=event.not_before or 0.0,
            )
        case e.AttemptFailed():
            return replace(
                journal.forget(state, event.forgets),
                phase=Phase.QUEUED,
                failures=state.failures + 1,
                retrying=True,
                fresh_from=None if event.forgets else state.fresh_from,
                not_before=event.not_before,
            )
        case e.Interrupted(cause, suspects):
            if cause != "crash" or not state.is_suspect(record.at):
                return replace(state, phase=Phase.QUEUED)
            return replace(state, phase=Phase.QUEUED, crashes=state.crashes + 1, suspects=suspects)
        case e.CancelRequested(deadline) | e.TimedOut(deadline):
            return replace(
                journal.stop_asking(state),
                phase=Phase.STOPPING if state.phase in HANDLED else Phase.QUEUED,
                cancel_requested=isinstance(event, e.CancelRequested),
                stop_by=deadline,
                grace=getattr(event, "grace", None),
                not_before=0.0,
            )
        case e.Inherited(events):
            # They are numbered below zero, so that their endings come before any new one.
            for seq, each in enumerate(events, -len(events)):
                state = journal.apply(state, Record(state.id, seq, each.at, each.by, each.event))
            if state.open:
                raise ValueError(f"event {record.seq} leaves a question open")
            return replace(state, phase=Phase.QUEUED, caught_up=False)
        case e.Abandoned():
            return state
    raise ValueError(f"event {record.seq} ({event.kind()}) cannot follow {state.phase}")
