"""The fold that makes a task's state out of its events, in linear time."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from msgspec.structs import replace

from . import events as e
from .events import Record
from .maps import EMPTY
from .outlines import digest, size
from .state import (
    HANDLED,
    Ending,
    Letter,
    Mailbox,
    Output,
    Phase,
    Question,
    State,
    Taken,
    Tries,
)

Changes: TypeAlias = dict[str, Any]

_UNASKED = (
    e.StepFailed
    | e.Woke
    | e.Joined
    | e.Waiting
    | e.GaveUp
    | e.Kept
    | e.Unwound
    | e.PassedOver
    | e.Emitted
)


def fold(task: str, records: Iterable[Record]) -> State:
    """The state of a task after all of `records`."""
    state = State(task)
    for record in records:
        state = evolve(state, record)
    return state


def evolve(state: State, record: Record) -> State:
    """The state after one more event. Raises ValueError if it is not the task's next event."""
    if record.seq != state.seq + 1:
        raise ValueError(f"event {state.seq + 1} is missing")
    if (state.seq == 0) != isinstance(record.event, e.Created) or state.end is not None:
        raise ValueError(f"event {record.seq} ({record.event.kind()}) cannot follow {state.phase}")
    if isinstance(record.event, e.Inherited):
        return replace(_inherit(state, record.event), seq=record.seq, updated_at=record.at)
    return replace(state, seq=record.seq, updated_at=record.at, **_life(state, record))


def is_unasked(event: e.Event) -> bool:
    """Whether it is left out of the events that a task's limit counts."""
    if isinstance(event, e.StepBegun):
        return not event.once
    return isinstance(event, _UNASKED)


def _life(state: State, record: Record) -> Changes:
    match event := record.event:
        case e.Created():
            return {
                "phase": Phase.QUEUED,
                "spec": event,
                "created_at": record.at,
                "holder": event.holder,
                "parent": event.parent,
                "waiting": "time" if event.at else "turn" if event.queue else None,
            }
        case e.Started():
            phase = Phase.ASKING if state.open else Phase.RUNNING
            phase = phase if state.stop_by is None else Phase.STOPPING
            return {
                "phase": phase,
                "attempt": event.attempt,
                "caught_up": False,
                "fresh_from": state.fresh_from or record.seq,
            }
        case e.Completed():
            return {"phase": Phase.COMPLETED, "end": event, **_stop_asking(state)}
        case e.Failed():
            return {"phase": Phase.FAILED, "end": event, **_stop_asking(state)}
        case e.Cancelled():
            return {"phase": Phase.CANCELLED, "end": event, **_stop_asking(state)}
        case e.Claimed():
            return {"holder": event.holder}
        case e.FellDue():
            return {"waiting": "turn" if state.spec.queue else None}
        case e.Admitted():
            return {"waiting": None, "holder": event.holder}
        case e.Adopted():
            return {"parent": event.parent}
        case e.StatusSet():
            return {"said": event}
        case e.CaughtUp():
            return {"crashes": 0, "caught_up": True}
        case e.Suspended():
            return {
                "phase": Phase.SUSPENDED if state.open else Phase.QUEUED,
                "memo": event.memo,
                "fresh_from": None,
                "not_before": event.not_before or 0.0,
                **_forget(state, event.forgets),
            }
        case e.AttemptFailed():
            return {
                "phase": Phase.QUEUED,
                "failures": state.failures + 1,
                "fresh_from": None if event.forgets else state.fresh_from,
                "not_before": event.not_before,
                **_forget(state, event.forgets),
            }
        case e.Interrupted():
            if event.cause != "crash" or not state.is_suspect(record.at):
                return {"phase": Phase.QUEUED}
            return {"phase": Phase.QUEUED, "crashes": state.crashes + 1, "suspects": event.suspects}
        case e.CancelRequested() | e.TimedOut():
            return {
                "phase": Phase.STOPPING if state.phase in HANDLED else Phase.QUEUED,
                "cancel_requested": isinstance(event, e.CancelRequested),
                "stop_by": event.deadline,
                "grace": getattr(event, "grace", None),
                "not_before": 0.0,
                **_stop_asking(state),
            }
        case e.Abandoned():
            return {}
    return {"unasked": state.unasked + is_unasked(event), **_calls(state, record)}


def _until(state: State, deadline: float | None) -> Changes:
    return {"waits_until": max(state.waits_until, deadline or 0.0)}


def _calls(state: State, record: Record) -> Changes:
    """For the events that begin and end a handler's calls."""
    progress = {"crashes": 0, "active_at": record.at}
    parked = {**progress, "caught_up": True}
    match event := record.event:
        case e.Asked():
            questions, open = state.questions, state.open
            for key, request in event.requests.items():
                question = Question(request, event.deadline, after=event.after, twin=event.twin)
                questions = questions.set(key, question)
                open = open.set(key, math.inf if event.deadline is None else event.deadline)
            said = None if event.message is None else e.StatusSet(event.message)
            asked = {"questions": questions, "open": open, "said": said}
            return {"phase": Phase.ASKING, **asked, **parked, **_until(state, event.deadline)}
        case e.Answered():
            answers = {k: {"closed": "answered", "response": v} for k, v in event.responses.items()}
            calls = [f"question:{key}" for key in answers]
            return {**_close(state, answers), **_end(state, record, *calls)}
        case e.Withdrawn():
            calls = [f"question:{key}" for key in event.keys if event.reason == "timeout"]
            closing = {key: {"closed": event.reason} for key in event.keys}
            return {**_close(state, closing), **_end(state, record, *calls, failed=True)}
        case e.StepBegun(name):
            tries = state.tries.set(name, replace(state.tries_of(name), under_way=True))
            steps = state.steps.set(name, None) if event.once else state.steps
            kept = _keep_unsaid(state, name, record.at) if event.once else {}
            return {"steps": steps, "tries": tries, "active_at": record.at, **kept}
        case e.StepRecorded(name):
            step = {
                "steps": state.steps.set(name, event.result),
                "tries": state.tries.without(name),
            }
            kept = _keep_unsaid(state, name, event.began_at)
            return {**step, **_end(state, record, f"step:{name}"), **progress, **kept}
        case e.StepFailed(name):
            tries = state.tries.set(name, Tries(state.tries_of(name).failed + 1, event.retry_at))
            if event.retry_at is None:
                failed = {"tries": tries, "output": _set_back(state.output, f"step:{name}")}
                return {**failed, **_end(state, record, f"step:{name}", failed=True), **progress}
            return {
                "tries": tries,
                "sleeps_until": max(state.sleeps_until, event.retry_at),
                **parked,
            }
        case e.SleepBegun(name, until):
            asleep = state.asleep if state.sleeps_until > record.at else EMPTY
            return {
                "sleeps": state.sleeps.set(name, until),
                "asleep": asleep.set(name, until),
                "sleeps_until": max(state.sleeps_until, until),
                **_until(state, until),
                **parked,
            }
        case e.Woke(names):
            return _end(state, record, *(f"sleep:{name}" for name in names))
        case e.Joined(call):
            return {**_end(state, record, call, failed=event.failed), "active_at": record.at}
        case e.Waiting(call, None):
            return {"waits": state.waits.without(call)}
        case e.Waiting(call):
            on_record = parked if call.startswith("message:") else {}
            return {
                "waits": state.waits.set(call, event),
                **on_record,
                **_until(state, event.deadline),
            }
        case e.GaveUp(call):
            ending = Ending((event.after, record.seq), event, attempt=state.attempt)
            cut = _cut_short(state, ending, call) | {"failed": state.failed.set(call, record.at)}
            return {**cut, "output": _set_back(state.output, call), "active_at": record.at}
        case e.Kept(calls, by):
            return _keep(state, calls, by)
        case e.Unwound(calls):
            return {**_cut_short(state, Ending((record.seq, 0), event), *calls), **progress}
        case e.Sent(name):
            box, keys = state.mailbox(name), state.message_keys
            letter = Letter(event.value, record.by, record.at, event.key, event.types)
            if event.key is not None and (taken := keys.get(event.key)) is not None:
                return {"message_keys": keys.set(event.key, Taken(taken.digest, letter))}
            box = Mailbox(box.first, box.letters.set(box.first + len(box.letters), letter))
            keys = keys if event.key is None else keys.set(event.key, Taken(digest(event.value)))
            mail = {"inbox": state.inbox.set(name, box), "unread": state.unread + 1}
            return {**mail, "message_keys": keys}
        case e.Received(call, missed=True):
            return {**_end(state, record, call, failed=True), **progress}
        case e.PassedOver(call):
            return _pass_over(state, call)
        case e.Received(call, name):
            if (oldest := (box := state.mailbox(name)).oldest) is None:
                raise ValueError(f"event {record.seq} takes a message {name!r} that is not there")
            box = Mailbox(box.first + 1, box.letters.without(box.first))
            mail = {"inbox": state.inbox.set(name, box), "unread": state.unread - 1}
            return {**mail, **_end(state, record, call, letter=oldest), **progress}
        case e.Emitted():
            return {"output": _more_output(state.output, event)}
    raise ValueError(f"event {record.seq} ({event.kind()}) cannot follow {state.phase}")


def _end(
    state: State, record: Record, *calls: str, letter: Letter | None = None, failed: bool = False
) -> Changes:
    ended, cut_short, failures = state.ended, state.cut_short, state.failed
    for number, call in enumerate(calls, -len(calls)):
        failures = failures.set(call, record.at) if failed else failures.without(call)
        ended = ended.set(call, Ending((record.seq, number), record.event, letter))
        if call in cut_short and isinstance(cut_short[call].event, e.GaveUp):
            cut_short = cut_short.without(call)  # a later attempt did not give it up
    ends = {"ended": ended, "cut_short": cut_short, "failed": failures}
    return {**ends, **_stop_waiting(state, calls)}


def _keep(state: State, calls: Iterable[str], by: str) -> Changes:
    failed, kept = state.failed, state.kept
    for call in calls:
        failed, kept = failed.without(call), kept.set(call, by)
    return {"failed": failed, "kept": kept}


def _keep_unsaid(state: State, step: str, began_at: float) -> Changes:
    """Before format 3 the log did not say, so a step keeps every failure that came before it."""
    if state.spec.format >= 3 or not state.failed:
        return {}
    call = f"step:{step}"
    return _keep(state, [c for c, at in state.failed.items() if at <= began_at and c != call], call)


def _pass_over(state: State, call: str) -> Changes:
    ending, keys = state.ended.get(call), state.message_keys
    if ending is None or ending.letter is None or not isinstance(ending.event, e.Received):
        raise ValueError(f"event {state.seq + 1} passes over a message that was not taken")
    changes = {"ended": state.ended.set(call, replace(ending, passed_over=True))}
    if (key := ending.letter.key) is None:
        return changes
    if (standby := keys[key].standby) is None:
        return {**changes, "message_keys": keys.without(key)}
    box = state.mailbox(name := ending.event.name)
    box = Mailbox(box.first - 1, box.letters.set(box.first - 1, standby))
    mail = {"inbox": state.inbox.set(name, box), "unread": state.unread + 1}
    return {**changes, **mail, "message_keys": keys.set(key, Taken(digest(standby.value)))}


def _cut_short(state: State, ending: Ending, *calls: str) -> Changes:
    ended, cut_short, inbox, unread = state.ended, state.cut_short, state.inbox, state.unread
    tries = state.tries
    for call in calls:
        cut_short = cut_short.set(call, ending)
        match ended.get(call):
            case Ending(event=e.Received(name=name), letter=Letter() as letter):  # it never saw it
                box = inbox[name]
                box = Mailbox(box.first - 1, box.letters.set(box.first - 1, letter))
                ended, inbox, unread = ended.without(call), inbox.set(name, box), unread + 1
        if (step := call.removeprefix("step:")) != call and step in tries:
            tries = tries.set(step, replace(tries[step], under_way=False))
    mail = {"ended": ended, "inbox": inbox, "unread": unread}
    return {"cut_short": cut_short, "tries": tries, **mail, **_stop_waiting(state, calls)}


def _stop_waiting(state: State, calls: Iterable[str]) -> Changes:
    waits, asleep = state.waits, state.asleep
    for call in calls:
        waits = waits.without(call)
        if call.startswith("sleep:"):
            asleep = asleep.without(call.removeprefix("sleep:"))
    return {"waits": waits, "asleep": asleep}


def _forget(state: State, calls: Iterable[str]) -> Changes:
    """The steps that have no outcome get their tries anew, too."""
    ended, cut_short, output, failed = state.ended, state.cut_short, state.output, state.failed
    for call in calls:
        failed = failed.without(call)
        if (before := output.at_setbacks.get(call, math.inf)) < output.outside_steps:
            output = replace(output, outside_steps=before)
        if call in cut_short and isinstance(cut_short[call].event, e.GaveUp):
            cut_short = cut_short.without(call)
        if call in ended and isinstance(ended[call].event, e.StepFailed | e.Joined):
            ended = ended.without(call)
    ends = {"ended": ended, "cut_short": cut_short, "failed": failed}
    return {**ends, "tries": EMPTY, "output": output}


def _set_back(output: Output, call: str) -> Output:
    return replace(output, at_setbacks=output.at_setbacks.set(call, output.outside_steps))


def _more_output(output: Output, event: e.Emitted) -> Output:
    count, step = len(event.values), event.step
    return replace(
        output,
        count=output.count + count,
        events=output.events + 1,
        size=output.size + sum(map(size, event.values)),
        outside_steps=output.outside_steps + count * (step is None),
        attempts=output.attempts if step is None else output.attempts.set(step, event.attempt),
    )


def _inherit(state: State, inherited: e.Inherited) -> State:
    """The earlier events are numbered below zero, so that their endings come before any new one."""
    for seq, earlier in enumerate(inherited.events, -len(inherited.events)):
        record = Record(state.id, seq, earlier.at, earlier.by, earlier.event)
        state = replace(state, **_calls(state, record))
    if state.open:
        raise ValueError(f"event {state.seq + 1} leaves a question open")
    return replace(state, phase=Phase.QUEUED, caught_up=False)


def _close(state: State, closing: Mapping[str, Mapping[str, Any]]) -> Changes:
    questions, open = state.questions, state.open
    for key, how in closing.items():
        if key not in open:
            raise ValueError(f"event {state.seq + 1} closes {key!r}, which is not open")
        questions, open = questions.set(key, replace(questions[key], **how)), open.without(key)
    if open:
        return {"questions": questions, "open": open}
    phase = Phase.RUNNING if state.phase is Phase.ASKING else Phase.QUEUED
    return {"questions": questions, "open": open, "phase": phase, "said": None}


def _stop_asking(state: State) -> Changes:
    if not state.open:
        return {}
    closed = _close(state, {key: {"closed": "stopped"} for key in state.open})
    return {"questions": closed["questions"], "open": EMPTY, "said": None}
