"""A task's state, and the fold that makes it out of events."""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from types import MappingProxyType
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from . import events as e
from .events import NULL, Json


class Status(StrEnum):
    """Where a task stands. The last three are final."""

    WORKING = "working"
    INPUT_REQUIRED = "input_required"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Phase(StrEnum):
    """The states of the transition table: the statuses, and what they hide."""

    NEW = "new"  # no event yet
    QUEUED = "queued"  # no handler is running; one will
    RUNNING = "running"
    ASKING = "asking"  # running, with a question open
    SUSPENDED = "suspended"  # the handler returned questions, and runs again once they are answered
    STOPPING = "stopping"  # running, after a cancel or a timeout
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


ENDED = frozenset({Phase.COMPLETED, Phase.FAILED, Phase.CANCELLED})
HANDLED = frozenset({Phase.RUNNING, Phase.ASKING, Phase.STOPPING})
LIVE = HANDLED | {Phase.QUEUED, Phase.SUSPENDED}

_FINAL_STATUS = {phase: Status(phase.value) for phase in ENDED}
_EMPTY: Mapping[str, Any] = MappingProxyType({})
_NOT_CREATED = e.Created(name="", arguments=NULL, timeout=None, ttl=0, grace=0)


class Question(Struct, frozen=True, gc=False):
    """One key's whole story. A key stays here for the task's life, so it is never used again."""

    request: Json
    deadline: float | None = None
    closed: Literal["answered", "timeout", "given_up", "stopped"] | None = None
    response: Json = NULL


class State(Struct, frozen=True, gc=False):
    """Everything that is known about a task: the fold of its events."""

    id: str
    seq: int = 0
    phase: Phase = Phase.NEW
    spec: e.Created = _NOT_CREATED
    created_at: float = 0.0
    updated_at: float = 0.0
    holder: str | None = None

    attempt: int = 0
    failures: int = 0
    crashes: int = 0  # in a row, while working, with no progress between them
    caught_up: bool = False  # this attempt has asked, slept or waited
    not_before: float = 0.0
    memo: Json = NULL

    said: e.StatusSet | None = None
    questions: Mapping[str, Question] = _EMPTY
    open: tuple[str, ...] = ()
    steps: Mapping[str, Json | None] = _EMPTY  # None: begun, and not recorded
    sleeps: Mapping[str, float] = _EMPTY

    cancel_requested: bool = False
    stop_by: float | None = None
    end: e.Completed | e.Failed | e.Cancelled | None = None

    @property
    def live(self) -> bool:
        return self.phase in LIVE

    @property
    def status(self) -> Status:
        if self.phase in ENDED:
            return _FINAL_STATUS[self.phase]
        return Status.INPUT_REQUIRED if self.open else Status.WORKING

    @property
    def message(self) -> str | None:
        match self.end:
            case e.Failed(error):
                return error.message
            case e.Cancelled(message):
                return message
            case e.Completed():
                return None
        if self.holder is None:
            return f"Waiting for a process that has the handler {self.spec.name!r}."
        return self.said.message if self.said else None

    @property
    def resumable(self) -> bool:
        """Whether its author allowed the handler to run twice."""
        return self.spec.resume or self.spec.retries > 0

    @property
    def cancelling(self) -> bool:
        """Whether its children must be cancelled."""
        return self.cancel_requested or self.phase is Phase.CANCELLED

    @property
    def due_at(self) -> float | None:
        """When a live task must next be stopped: at its timeout, then at the end of its grace."""
        if not self.live:
            return None
        if self.stop_by is not None:
            return self.stop_by
        return None if self.spec.timeout is None else self.created_at + self.spec.timeout

    @property
    def expires_at(self) -> float | None:
        """When a finished task may be removed."""
        return None if self.end is None else self.updated_at + self.spec.ttl

    def has_reason_to_wait(self, now: float) -> bool:
        return bool(self.open) or any(until > now for until in self.sleeps.values())

    def is_suspect(self, now: float) -> bool:
        """Whether a crash at this moment could be this task's doing."""
        return not (self.caught_up and self.has_reason_to_wait(now))


def fold(task: str, records: Iterable[e.Record]) -> State:
    """The state of a task after all of `records`."""
    state = State(task)
    for record in records:
        state = evolve(state, record)
    return state


def evolve(state: State, record: e.Record) -> State:
    """The state after one more event. Raises ValueError if it is not the task's next event."""
    if record.seq != state.seq + 1:
        raise ValueError(f"event {state.seq + 1} is missing")
    if (state.seq == 0) != isinstance(record.event, e.Created) or state.end is not None:
        raise ValueError(f"event {record.seq} ({record.event.kind()}) cannot follow {state.phase}")
    return replace(state, seq=record.seq, updated_at=record.at, **_changes(state, record))


def _changes(state: State, record: e.Record) -> dict[str, Any]:
    match event := record.event:
        case e.Created():
            return {
                "phase": Phase.QUEUED,
                "spec": event,
                "created_at": record.at,
                "holder": event.holder,
            }
        case e.Started():
            phase = Phase.ASKING if state.open else Phase.RUNNING
            return {"phase": phase, "attempt": event.attempt, "caught_up": False}
        case e.Completed():
            return {"phase": Phase.COMPLETED, "end": event, **_stop_asking(state)}
        case e.Failed():
            return {"phase": Phase.FAILED, "end": event, **_stop_asking(state)}
        case e.Cancelled():
            return {"phase": Phase.CANCELLED, "end": event, **_stop_asking(state)}
        case e.Claimed():
            return {"holder": event.holder}
        case e.StatusSet():
            return {"said": event}
        case e.Asked():
            asked = {key: Question(each, event.deadline) for key, each in event.requests.items()}
            return {
                "phase": Phase.ASKING,
                "questions": {**state.questions, **asked},
                "open": (*state.open, *asked),
                "said": None if event.message is None else e.StatusSet(event.message),
                "crashes": 0,
                "caught_up": True,
            }
        case e.Answered():
            answers = event.responses.items()
            return _close(state, {k: {"closed": "answered", "response": v} for k, v in answers})
        case e.Withdrawn():
            return _close(state, {key: {"closed": event.reason} for key in event.keys})
        case e.StepBegun():
            return {"steps": {**state.steps, event.name: None}}
        case e.StepRecorded():
            return {"steps": {**state.steps, event.name: event.result}, "crashes": 0}
        case e.SleepBegun():
            sleeps = {**state.sleeps, event.name: event.until}
            return {"sleeps": sleeps, "crashes": 0, "caught_up": True}
        case e.CaughtUp():
            return {"crashes": 0, "caught_up": True}
        case e.Suspended():
            return {
                "phase": Phase.SUSPENDED if state.open else Phase.QUEUED,
                "memo": event.memo,
                "not_before": event.not_before or 0.0,
            }
        case e.AttemptFailed():
            return {
                "phase": Phase.QUEUED,
                "failures": state.failures + 1,
                "not_before": event.not_before,
            }
        case e.Interrupted():
            counts = event.cause == "crash" and state.is_suspect(record.at)
            return {"phase": Phase.QUEUED, "crashes": state.crashes + counts}
        case e.CancelRequested() | e.TimedOut():
            return {
                "phase": Phase.STOPPING if state.phase in HANDLED else state.phase,
                "cancel_requested": isinstance(event, e.CancelRequested),
                "stop_by": event.deadline,
                **_stop_asking(state),
            }
        case e.Abandoned():
            return {}


def _close(state: State, closing: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    if stray := [key for key in closing if key not in state.open]:
        raise ValueError(f"event {state.seq + 1} closes {stray[0]!r}, which is not open")
    closed = {key: replace(state.questions[key], **how) for key, how in closing.items()}
    still_open = tuple(key for key in state.open if key not in closed)
    changes = {"questions": {**state.questions, **closed}, "open": still_open}
    if still_open:
        return changes
    phase = Phase.RUNNING if state.phase is Phase.ASKING else Phase.QUEUED
    return {**changes, "phase": phase, "said": None}


def _stop_asking(state: State) -> dict[str, Any]:
    if not state.open:
        return {}
    closed = {key: replace(state.questions[key], closed="stopped") for key in state.open}
    return {"questions": {**state.questions, **closed}, "open": (), "said": None}
