"""How the events of a handler's calls change its task's journal."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from . import events as e
from .calls import CallId
from .entries import Ending, Entry
from .events import Record
from .maps import EMPTY
from .state import Phase, State


def calls_in(state: State, event: e.Event) -> Sequence[CallId]:
    """The calls that an event begins, moves on or ends. `state` is any one that follows it."""
    match event:
        case e.StepRecorded() | e.ChildStarted() | e.Joined() | e.Waiting() | e.Received():
            return (event.call,)
        case e.StepFailed() | e.StepBegun() | e.SleepBegun() | e.GaveUp():
            return (event.call,)
        case e.Asked(keys) | e.Answered(keys) | e.Withdrawn(keys):
            return [state.keys[key] for key in keys]
        case e.Woke(calls) | e.Unwound(calls):
            return calls
    return ()


def is_new(state: State, event: e.OfHandler) -> bool:
    """False if it has been recorded, or comes too late. So any may be sent again in safety."""
    match event:
        case e.StepRecorded():
            return (entry := state.calls.get(event.call)) is None or entry.result is None
        case e.ChildStarted(call) | e.Joined(call):
            entry = state.calls.get(call)
            return entry is None or not (entry.outcome or entry.is_past(state.attempt))
        case e.StepBegun():
            entry = state.entry(event.call)
            return entry.result is None and not (entry.under_way or entry.is_past(state.attempt))
        case e.StepFailed(earlier=earlier):
            entry = state.entry(event.call)
            return entry.outcome is None and earlier in (None, entry.tries)
        case e.SleepBegun():
            return state.entry(event.call).began is None
        case e.Woke(calls):
            return all(each.began and not each.outcome for each in map(state.entry, calls))
        case e.Waiting(call, None):
            return call in state.waits
        case e.Waiting(call):
            return call not in state.waits or state.calls[call].began != event
        case e.GaveUp(call):
            return not state.entry(call).is_past(state.attempt)
        case e.Kept(calls):
            return any(call in state.failed for call in calls)
        case e.PassedOver(call):
            return state.entry(call).message is not None and not state.calls[call].passed_over
        case e.Emitted(first):
            return first == state.output.count + 1
        case e.Published(call, _, after):
            return call not in state.calls or state.calls[call].since <= after
        case e.Patched():
            return event.call not in state.calls
    return True


def apply(state: State, record: Record) -> State:
    """The state after one such event. Raises ValueError if it cannot follow."""
    if type(event := record.event) is e.StepRecorded:  # the commonest, and `match` is slow
        call = event.call
        if state.spec.format < 3:
            state = _keep_unsaid(state, call, event.began_at)
        if state.output.steps is not EMPTY:
            output = state.output.with_replaced(call, unless_from=state.attempt)
            state = replace(state, output=output)
        return _progressed(_end(state, record, call), record)
    if isinstance(event, (e.Waiting, e.Received)) and event.secrets:
        state = replace(state, inbox=state.inbox.with_secrets(event.secrets))
    match event:
        case e.ChildStarted(call):
            return _progressed(_end(state, record, call, began=event), record)
        case e.Joined(call, failed):
            return replace(_end(state, record, call, failed=failed), active_at=record.at)
        case e.StepBegun(once=once):
            began_once = once or state.entry(event.call).began_once
            state = _keep_unsaid(state, event.call, record.at) if once else state
            state = _update(state, record, event.call, under_way=True, began_once=began_once)
            return replace(state, active_at=record.at)
        case e.StepFailed():
            return _step_failed(state, record, event)
        case e.SleepBegun(until=until):
            return _wait(_update(state, record, event.call, began=event), record, event.call, until)
        case e.Waiting(call, None):
            return replace(state, waits=state.waits.without(call))
        case e.Waiting(call, deadline=deadline):
            return _wait(_update(state, record, call, began=event), record, call, deadline)
        case e.Woke(calls):
            for place, call in enumerate(calls, -len(calls)):
                state = _end(state, record, call, place=place)
            return state
        case e.Asked():
            return _asked(state, record, event)
        case e.Answered(keys) | e.Withdrawn(keys):
            return _closed(state, record, keys)
        case e.Sent():
            return replace(state, inbox=state.inbox.with_new(record))
        case e.Received(call, missed=True):
            return _progressed(_end(state, record, call, failed=True), record)
        case e.Received(call, name):
            if (message := state.inbox.oldest(name)) is None:
                raise ValueError(f"event {record.seq} takes a message {name!r} that is not there")
            state = replace(state, inbox=state.inbox.without_oldest(name))
            return _progressed(_end(state, record, call, message=message), record)
        case e.PassedOver(call):
            if not is_new(state, event) or (message := state.calls[call].message) is None:
                raise ValueError(f"event {record.seq} passes over a message that was not taken")
            state = replace(state, inbox=state.inbox.with_key_freed(message))
            return _update(state, record, call, passed_over=True)
        case e.GaveUp(call, after=after):
            state = _cut(state, record, call, (after, record.seq))
            failures, output = state.failed.set(call, record.at), state.output.with_failure(call)
            return replace(state, failed=failures, output=output, active_at=record.at)
        case e.Unwound(calls):
            for call in calls:
                state = _cut(state, record, call, (record.seq, 0))
            return _progressed(state, record)
        case e.Kept(calls, by):
            return _keep(state, calls, by)
        case e.Emitted():
            return replace(state, output=state.output.with_more(event, state.attempt))
        case e.Published(call, value):
            return replace(state, calls=state.calls.set(call, Entry(record.seq)), published=value)
        case e.Patched():
            return _update(state, record, event.call, began=event)
    raise ValueError(f"event {record.seq} ({event.kind()}) cannot follow {state.phase}")


def _update(state: State, record: Record, call: CallId, **changes: Any) -> State:
    if (entry := state.calls.get(call)) is None:
        if len(call.path) > 1:
            state = _update(state, record, CallId("step", call.inside), holds=True)
        entry = Entry(record.seq, **changes)
    else:
        if changes.get("outcome") and entry.given_up:  # a later attempt went on with it
            changes |= {"cut": None, "kept_by": None}
        entry = replace(entry, **changes)
    return replace(state, calls=state.calls.set(call, entry))


def _progressed(state: State, record: Record) -> State:
    waits = state.waits
    while state.spec.format < 3 and waits and (call := waits.first()).kind == "sleep":
        if (state.calls[call].wakes_at or 0) > record.at:
            break
        waits = waits.without(call)  # before format 3, a lone sleep ended with no event
    return replace(state, crashes=0, active_at=record.at, waits=waits)


def _wait(state: State, record: Record, call: CallId | None, deadline: float | None) -> State:
    state = _progressed(state, record)
    waits = state.waits if call is None else state.waits.set(call, None)
    waits_until = max(state.waits_until, deadline or 0.0)
    return replace(state, waits=waits, waits_until=waits_until, caught_up=True)


def _end(
    state: State,
    record: Record,
    call: CallId,
    *,
    place: int = -1,
    failed: bool = False,
    **changes: Any,
) -> State:
    """`place` orders the calls that one event ends."""
    outcome = Ending((record.seq, place), record.at, record.event, state.attempt)
    state = _update(state, record, call, outcome=outcome, under_way=False, **changes)
    if not failed and state.failed is state.waits is EMPTY:
        return state
    failures = state.failed.set(call, record.at) if failed else state.failed.without(call)
    return replace(state, failed=failures, waits=state.waits.without(call))


def _cut(state: State, record: Record, call: CallId, order: tuple[int, int]) -> State:
    entry, cut = state.entry(call), Ending(order, record.at, record.event, state.attempt)
    if entry.message is not None and not entry.passed_over:  # the handler never saw it
        state = replace(state, inbox=state.inbox.with_oldest(entry.message))
        state = _update(state, record, call, outcome=None, message=None)
    state = _update(state, record, call, cut=cut, under_way=False)
    return replace(state, waits=state.waits.without(call))


def _step_failed(state: State, record: Record, event: e.StepFailed) -> State:
    call = event.call
    state = forget(state, [each for each in event.forgets if each in state.failed], tries=False)
    tried: Any = {"tries": state.entry(call).tries + 1, "retry_at": event.retry_at}
    if event.retry_at is not None:
        state = replace(state, output=state.output.with_replaced(call))
        state = _update(state, record, call, under_way=False, **tried)
        return _wait(state, record, call, event.retry_at)
    output = state.output.with_replaced(call, unless_from=state.attempt).with_failure(call)
    state = _end(replace(state, output=output), record, call, failed=True, **tried)
    return _progressed(state, record)


def _asked(state: State, record: Record, event: e.Asked) -> State:
    keys, open = state.keys, state.open
    for key in event.requests:
        keys = keys.set(key, call := CallId("question", (*event.inside, key)))
        open = open.set(key, math.inf if event.deadline is None else event.deadline)
        state = _update(state, record, call, began=event)
    said = None if event.message is None else e.StatusSet(event.message)
    state = replace(state, phase=Phase.ASKING, keys=keys, open=open, said=said)
    return _wait(state, record, None, event.deadline)


def _closed(state: State, record: Record, keys: Iterable[str]) -> State:
    event, keys = record.event, list(keys)
    for place, key in enumerate(keys, -len(keys)):
        if key not in state.open:
            raise ValueError(f"event {record.seq} closes {key!r}, which is not open")
        state, call = replace(state, open=state.open.without(key)), state.keys[key]
        if isinstance(event, e.Withdrawn) and event.reason == "given_up":
            state = _update(state, record, call, withdrawn=True)
        else:
            state = _end(state, record, call, place=place, failed=isinstance(event, e.Withdrawn))
    if state.open:
        return state
    phase = Phase.RUNNING if state.phase is Phase.ASKING else Phase.QUEUED
    return replace(state, phase=phase, said=None)


def stop_asking(state: State) -> State:
    return replace(state, open=EMPTY, said=None) if state.open is not EMPTY else state


def _keep(state: State, calls: Iterable[CallId], by: CallId) -> State:
    for call in filter(state.failed.__contains__, calls):
        entry = replace(state.calls[call], kept_by=by)
        state = replace(
            state, calls=state.calls.set(call, entry), failed=state.failed.without(call)
        )
    return state


def _keep_unsaid(state: State, step: CallId, began_at: float) -> State:
    """Before format 3 the log did not say, so a step keeps every failure that came before it."""
    if state.spec.format >= 3 or not state.failed:
        return state
    earlier = [call for call, at in state.failed.items() if at <= began_at and call != step]
    return _keep(state, earlier, step)


def forget(state: State, calls: Iterable[CallId], *, tries: bool = True) -> State:
    """Have these calls made anew. With `tries`, steps that are between two get all theirs again."""
    entries, waits, failed, output = state.calls, state.waits, state.failed, state.output
    for call in [call for call in waits if call.kind == "step"] if tries else ():
        entries = entries.set(call, replace(entries[call], tries=0, retry_at=None))
        waits = waits.without(call)
    for call in filter(entries.__contains__, calls):
        entry = entries[call]
        match outcome := entry.outcome:
            case Ending(event=e.Joined(failed=True, start=start)):
                outcome = None
                if start is not None and start in entries:  # its `began` names the child to replace
                    entries = entries.set(start, replace(entries[start], outcome=None))
            case Ending(event=e.StepFailed()):
                outcome = None
        cut = None if entry.given_up else entry.cut
        entry = replace(entry, outcome=outcome, cut=cut, kept_by=None, tries=0, retry_at=None)
        entries, failed = entries.set(call, entry), failed.without(call)
        output = output.without_what_followed(call)
    return replace(state, calls=entries, waits=waits, failed=failed, output=output)
