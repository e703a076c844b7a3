"""What a retry inherits from the task that failed or was cancelled."""

import bisect
import math
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from callboard_statemachine import events as e
from callboard_statemachine.calls import CallId
from callboard_statemachine.entries import Entry
from callboard_statemachine.fold import fold
from callboard_statemachine.journal import calls_in
from callboard_statemachine.state import CENTURY, State, Status

from .._config import TaskConfig, policy_of
from .._errors import InvalidInput, UnknownTask, quoted
from .._snapshots import Secrets


def successor(
    state: State, records: Sequence[e.Record], from_step: str | None, config: TaskConfig | None
) -> tuple[e.Created, tuple[e.Earlier, ...]]:
    """The first two events of the new task. With no `config`, it keeps the old one's policy."""
    if state.status not in (Status.FAILED, Status.CANCELLED):
        raise InvalidInput(
            f"Task {state.id} is {state.status}. Only a failed or cancelled task can be retried."
        )
    if not records:  # it was pruned this instant
        raise UnknownTask
    state = fold(state.id, records)  # so that its calls hold these very events
    numbers, history = zip(*_flattened(records), strict=True)
    cut, cut_at = len(history), state.updated_at + CENTURY
    if from_step is not None:
        cut, cut_at = _first_of(from_step, history, state)
    elif cleanup := _cleanup(state, records):
        raise InvalidInput(
            f"Task {state.id} ran {cleanup!r} on its way out, which a retry cannot undo."
            f" Pass from_step to say where to begin again. Its steps: {_steps(state)}."
        )
    old = state.spec
    spec = replace(
        old,
        holder=None,
        kept_by=None,
        at=None,
        behind=old.behind if state.waiting == "earlier" else (),
        spared=False,
        format=3,
        began_at=state.began_at,
        replaces=state.id,
        lineage={**(old.lineage or {}), state.id: cut_at},
        first=(old.first or state.id) if from_step is None else None,
    )
    if config is not None:
        spec = replace(spec, **policy_of(config))
    messages = [each for each in history[cut:] if isinstance(each.event, e.Sent)]
    cut_off = any(isinstance(r.event, e.Interrupted | e.Abandoned) for r in records[-2:])
    inherited = _inherited(history[:cut], numbers, state, keeps_all=cut_off and not from_step)
    return spec, _renumbered([*inherited, *((math.inf, each) for each in messages)])


def _flattened(records: Sequence[e.Record]) -> Iterator[tuple[int, e.Earlier]]:
    secrets = Secrets(records)  # the retry does not inherit the events that name them
    for record in records:
        if isinstance(record.event, e.Sent):
            yield record.seq, e.Earlier(record.at, record.by, secrets.marked(record.event))
        elif isinstance(event := record.event, e.Inherited | e.Continued):
            earlier = event.events if isinstance(event, e.Inherited) else event.unread
            for number, each in enumerate(earlier, -len(earlier)):
                if isinstance(each.event, e.Sent):
                    each = replace(each, event=secrets.marked(each.event))
                yield number, each
        else:
            yield record.seq, e.Earlier(record.at, record.by, record.event)  # type: ignore[arg-type]


def _steps(state: State) -> str:
    names = [call.full_name for call in state.calls if call.kind == "step"]
    return ", ".join(map(quoted, names[:20])) + ", ..." * (len(names) > 20) or "none"


def _first_of(step: str, history: Sequence[e.Earlier], state: State) -> tuple[int, float]:
    """Where that step begins, the calls inside it included, and when."""
    for call in state.calls:
        if call.kind == "step" and call.full_name == step:
            place = next(n for n, each in enumerate(history) if _is_of(call, each.event, state))
            return place, getattr(history[place].event, "began_at", history[place].at)
    raise InvalidInput(f"Task {state.id} has no step {quoted(step)}. Its steps: {_steps(state)}.")


def _is_of(step: CallId, event: e.Event, state: State) -> bool:
    calls = calls_in(state, event)
    return any(each == step or each.inside[: len(step.path)] == step.path for each in calls)


def _cleanup(state: State, records: Sequence[e.Record]) -> str | None:
    stopping = state.round.stopping
    for record in records:
        stopping |= isinstance(record.event, e.CancelRequested | e.TimedOut)
        if stopping and isinstance(record.event, e.StepRecorded):
            return record.event.call.full_name
    return state.end.cleanup if isinstance(state.end, e.Failed | e.Cancelled) else None


def _inherited(
    history: Sequence[e.Earlier], numbers: Sequence[int], state: State, keeps_all: bool
) -> Iterator[tuple[float, e.Earlier]]:
    """What succeeded, and the failures that the handler acted on.

    A handler that was cut off had not said which those are, so with `keeps_all` it is all of them.
    """
    events = {id(each.event) for each in history}
    standing = {
        call: entry
        for call, entry in state.calls.items()
        if entry.ending and id(entry.ending.event) in events
        if keeps_all or call not in state.failed
    }
    stands = {id(entry.ending.event) for entry in standing.values() if entry.ending}
    keys = {call.name for call, entry in standing.items() if isinstance(entry.began, e.Asked)}
    keys -= {key for key in keys if state.questions[key].closed == "stopped"}
    keys |= {
        key
        for each in history
        if isinstance(each.event, e.Answered)
        for key in each.event.responses
    }
    # A child that came to nothing is started anew, unless the handler has acted on that. Others are
    # found by their keys, which for a detached task do not last through `from_step`.
    anew = {call.name for call in state.failed if call.kind == "task" and call not in standing}
    acted_on = {
        call.name for call in standing if call.kind == "task" and _has_failed(standing[call])
    }
    # A message that went back or did not fit is read again, and so are the others of its name,
    # unless a step took one, which would not read it again.
    reread = {
        each.event.name
        for each in history
        if isinstance(each.event, e.Received) and not each.event.missed
        if id(each.event) not in stands or state.calls[each.event.call].passed_over
    }

    reread -= {call.name for call in standing if call.kind == "message" and call.inside}

    def renamed(key: str) -> str:
        """What was given up and forgotten leaves its key to the question that was asked again."""
        first = state.questions.get(stem := key.rpartition("~")[0])
        forgotten = first and first.closed == "given_up" and stem not in keys
        return stem if forgotten and f"{stem}~2" == key else key

    for number, each in zip(numbers, history, strict=False):
        match event := each.event:
            case e.StepBegun(once=True) | e.StepRecorded() | e.SleepBegun() | e.Woke() | e.Sent():
                yield number, each
            case e.Published() | e.Patched():
                yield number, each
            case e.ChildStarted(task=child, detached=detached):
                if child in acted_on or (detached and child not in anew):
                    yield number, each
            case e.Asked(requests) if not keys.isdisjoint(requests):
                kept = {renamed(key): requests[key] for key in requests if key in keys}
                yield number, replace(each, event=replace(event, requests=kept))
            case e.Answered(responses):
                answered = e.Answered({renamed(key): value for key, value in responses.items()})
                yield number, replace(each, event=answered)
            case e.Withdrawn(closed, why) if not keys.isdisjoint(closed):
                withdrawn = e.Withdrawn(tuple(renamed(key) for key in closed if key in keys), why)
                yield number, replace(each, event=withdrawn)
            case e.Received(name=name, missed=False) if name in reread:
                pass
            case e.PassedOver(call) if call.name not in reread:
                yield number, each
            case e.StepFailed() | e.Received() | e.Joined() | e.GaveUp():
                if id(event) in stands:
                    yield number, each
    for call, entry in standing.items():
        if entry.kept_by is not None:
            yield math.inf, e.Earlier(state.updated_at, "handler", e.Kept((call,), entry.kept_by))


def _has_failed(entry: Entry) -> bool:
    event = entry.outcome and entry.outcome.event
    return entry.given_up or (isinstance(event, e.Joined) and event.failed)


def _renumbered(inherited: Sequence[tuple[float, e.Earlier]]) -> tuple[e.Earlier, ...]:
    """A give-up names the event that it came after, and inherited events count up to zero."""
    numbers = [number for number, _ in inherited]

    def moved(each: e.Earlier) -> e.Earlier:
        if not isinstance(event := each.event, e.GaveUp):
            return each
        after = bisect.bisect_right(numbers, event.after) - 1 - len(numbers)
        return replace(each, event=replace(event, after=after))

    return tuple(moved(each) for _, each in inherited)
