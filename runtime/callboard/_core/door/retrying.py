"""What a retry inherits from the task that failed or was cancelled."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from callboard_statemachine import events as e
from callboard_statemachine.state import CENTURY, State, Status

from ..config import TaskConfig, policy_of
from ..errors import InvalidInput, quoted

_STEP = e.StepBegun | e.StepRecorded | e.StepFailed


def successor(
    state: State, records: Sequence[e.Record], from_step: str | None, config: TaskConfig | None
) -> tuple[e.Created, tuple[e.Earlier, ...]]:
    """The first two events of the new task. With no `config`, it keeps the old one's policy."""
    if state.status not in (Status.FAILED, Status.CANCELLED):
        raise InvalidInput(
            f"Task {state.id} is {state.status}. Only a failed or cancelled task can be retried."
        )
    history = list(_flattened(records))
    cut, cut_at = len(history), state.updated_at + CENTURY
    if from_step is not None:
        cut, cut_at = _first_of(from_step, history, state)
    elif cleanup := _cleanup(state, records):
        raise InvalidInput(
            f"Task {state.id} ran the step {cleanup!r} on its way out, which may have undone its"
            f" work. Pass from_step to say where to begin again. Its steps: {_steps(history)}."
        )
    old = state.spec
    spec = replace(
        old,
        holder=None,
        at=None,
        spared=False,
        replaces=state.id,
        lineage={**(old.lineage or {}), state.id: cut_at},
        first=(old.first or state.id) if from_step is None else None,
    )
    if config is not None:
        spec = replace(spec, **policy_of(config))
    messages = [each for each in history[cut:] if isinstance(each.event, e.Sent)]
    return spec, (*_kept(history[:cut], state), *messages)


def _flattened(records: Sequence[e.Record]) -> Iterator[e.Earlier]:
    for record in records:
        if isinstance(record.event, e.Inherited):
            yield from record.event.events
        else:
            yield e.Earlier(record.at, record.by, record.event)  # type: ignore[arg-type]


def _steps(history: Sequence[e.Earlier]) -> str:
    names = dict.fromkeys(each.event.name for each in history if isinstance(each.event, _STEP))
    return ", ".join(map(repr, list(names)[:20])) + ", ..." * (len(names) > 20) or "none"


def _first_of(step: str, history: Sequence[e.Earlier], state: State) -> tuple[int, float]:
    for place, each in enumerate(history):
        if isinstance(each.event, _STEP) and each.event.name == step:
            return place, getattr(each.event, "began_at", each.at)
    raise InvalidInput(f"Task {state.id} has no step {quoted(step)}. Its steps: {_steps(history)}.")


def _cleanup(state: State, records: Sequence[e.Record]) -> str | None:
    stopping = False
    for record in records:
        stopping |= isinstance(record.event, e.CancelRequested | e.TimedOut)
        if stopping and isinstance(record.event, e.StepRecorded):
            return record.event.name
    return state.end.cleanup if isinstance(state.end, e.Failed | e.Cancelled) else None


def _kept(history: Sequence[e.Earlier], state: State) -> Iterator[e.Earlier]:
    """Messages are all unread again, so the new run receives them in the same order."""
    answered = {
        key
        for each in history
        if isinstance(each.event, e.Answered)
        for key in each.event.responses
    }

    def renamed(key: str) -> str:
        """What was given up is not inherited, so a question asked again takes its first key."""
        first = state.questions.get(stem := key.rpartition("~")[0])
        return stem if first and first.closed == "given_up" and f"{stem}~2" == key else key

    for each in history:
        match event := each.event:
            case e.StepBegun(once=True) | e.StepRecorded() | e.SleepBegun() | e.Woke() | e.Sent():
                yield each
            case e.Asked(requests) if not answered.isdisjoint(requests):
                kept = {renamed(key): requests[key] for key in requests if key in answered}
                yield replace(each, event=replace(event, requests=kept))
            case e.Answered(responses):
                yield replace(each, event=e.Answered({renamed(k): v for k, v in responses.items()}))
