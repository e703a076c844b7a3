"""A task's state: all that is known of it."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from enum import StrEnum
from typing import Literal

from msgspec import Struct

from . import events as e
from .calls import CallId
from .entries import BLANK, Entry, Question
from .events import NULL, Json
from .inbox import Inbox
from .maps import EMPTY, Map
from .output import Output

CENTURY = 36_500 * 86_400.0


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
_NOT_CREATED = e.Created(name="", arguments=NULL, timeout=None, ttl=0, grace=0)


class Round(Struct, frozen=True, gc=False):
    """How the task stood when its present round began."""

    seq: int = 1
    at: float = 0.0
    attempt: int = 0
    emitted: int = 0
    stopping: bool = False


class State(Struct, frozen=True, gc=False):
    """Everything that is known about a task: the fold of its events."""

    id: str
    seq: int = 0
    unasked: int = 0  # events that the task's limit leaves out
    allowed: int = 0  # those of them that have an allowance of their own
    phase: Phase = Phase.NEW
    spec: e.Created = _NOT_CREATED
    created_at: float = 0.0
    updated_at: float = 0.0
    holder: str | None = None
    parent: str | None = None
    waiting: Literal["earlier", "time", "turn"] | None = None  # then it lives in the log alone

    round: Round = Round()
    began_at: float | None = None  # when its handler was first called in this round
    attempt: int = 0
    failures: int = 0
    retrying: bool = False  # its last attempt failed, and the next has not begun
    crashes: int = 0  # in a row, while working, with no progress between them
    suspects: int = 1  # how many shared the blame for the last
    caught_up: bool = False  # this attempt has asked, slept or waited
    not_before: float = 0.0
    memo: Json = NULL
    fresh_from: int | None = None  # the first event since it last returned questions or forgot

    said: e.StatusSet | None = None
    calls: Map[CallId, Entry] = EMPTY  # the journal
    # Indexes of the journal.
    keys: Map[str, CallId] = EMPTY  # of every question. None is ever used again
    open: Map[str, float] = EMPTY  # the deadline of each open question, which may be infinity
    waits: Map[CallId, None] = EMPTY  # the other calls that wait
    failed: Map[CallId, float] = EMPTY  # when each call failed or was given up, unless it is kept
    waits_until: float = 0.0  # the latest deadline that the handler has given any wait
    active_at: float = 0.0  # when the handler last made progress

    inbox: Inbox = Inbox()
    output: Output = Output()
    published: Json = NULL

    cancel_requested: bool = False
    stop_by: float | None = None
    grace: float | None = None  # for each attempt, if a cancel that unwinds has set it
    end: e.Completed | e.Failed | e.Cancelled | None = None

    @property
    def live(self) -> bool:
        return self.phase in LIVE

    @property
    def status(self) -> Status:
        if self.phase in ENDED:
            return _FINAL_STATUS[self.phase]
        return Status.WORKING if self.open is EMPTY else Status.INPUT_REQUIRED

    @property
    def message(self) -> str | None:
        match self.end:
            case None if self.said is None or (self.open and self.holder is None):
                return self.waiting_for  # a question's text would hide that no process can go on
            case None:
                return self.said.message if self.said else None
            case e.Completed():
                return self.inbox.left_unread
            case e.Failed(error):
                return error.message
        return self.end.message

    @property
    def waiting_for(self) -> str | None:
        if self.end is not None:
            return None
        if self.waiting == "earlier":
            return f"Waiting for what it replaces to end: {', '.join(self.spec.behind)}."
        if self.waiting == "time":
            return f"Waiting until {_clock(self.spec.at or 0)}."
        if self.waiting == "turn":
            return f"Waiting for its turn in the queue {self.spec.queue!r}."
        if self.holder is None:
            return f"Waiting for a process that has the handler {self.spec.name!r}."
        if self.phase is Phase.QUEUED and self.resumes_in_groups:
            return (
                f"Waiting for its turn to resume, since it was at work in {self.crashes} crashes."
            )
        if self.open is not EMPTY:
            return f"Waiting for an answer to {self.open.first()!r}."
        if self.retrying and self.spec.queue is not None and self.stop_by is None:
            turn = f"then for its turn in the queue {self.spec.queue!r}"
            return f"Waiting until {_clock(self.not_before)} to try again, and {turn}."
        if self.phase is Phase.QUEUED and self.failures and self.not_before > self.updated_at:
            return f"Waiting until {_clock(self.not_before)} to try again."
        if self.waits is EMPTY:
            return None
        entry = self.calls[call := self.waits.first()]
        if isinstance(entry.began, e.Waiting):
            return entry.began.message
        what = "in the sleep" if call.kind == "sleep" else "to try again the step"
        return f"Waiting until {_clock(entry.wakes_at or 0)} {what} {call.full_name!r}."

    @property
    def admitted(self) -> bool:
        """Whether it counts in its queue."""
        return self.spec.queue is not None and self.waiting is None and self.live

    @property
    def resumes_in_groups(self) -> bool:
        """Whether it resumes only in a group, so that the task that kills is found out."""
        return self.crashes >= 2

    @property
    def unwinds(self) -> bool:
        """Whether a cancel or the timeout is for the handler to deal with, in any attempt."""
        return self.spec.unwind and (self.attempt > 0 or (bool(self.calls) and not self.waiting))

    @property
    def time_to_unwind(self) -> float:
        return CENTURY if self.spec.timeout is None else self.spec.timeout

    @property
    def resumable(self) -> bool:
        """Whether its author allowed the handler to run twice."""
        return self.spec.resume or self.spec.retries > 0 or self.spec.unwind

    @property
    def cancelling(self) -> bool:
        """Whether its children must be cancelled."""
        return self.cancel_requested or type(self.end) is e.Cancelled

    @property
    def due_at(self) -> float | None:
        """When a live task must next be seen to: its start, its timeout, the end of its grace."""
        if self.phase not in LIVE:
            return None
        if self.stop_by is not None:
            return self.stop_by
        spec = self.spec
        if self.waiting == "time":
            return spec.at
        if spec.timeout is None:
            lapses = self.phase is Phase.SUSPENDED and self.question_timeout
            return self.updated_at + lapses if lapses else None
        renewed = spec.idle is not None and self.round.at  # the default is for each round
        deadline = (renewed or spec.at or self.created_at) + spec.timeout
        if spec.idle is not None and self.waits_until >= deadline:  # its code asked for longer
            return self.waits_until + spec.idle
        return deadline

    @property
    def question_timeout(self) -> float | None:
        """For a question with none of its own. An MCP client may have gone for good."""
        return self.spec.idle if self.spec.origin != NULL and self.spec.timeout is None else None

    @property
    def expires_at(self) -> float | None:
        """When a finished task may be removed."""
        return None if self.end is None else self.updated_at + self.spec.ttl

    def entry(self, call: CallId) -> Entry:
        return self.calls.get(call, BLANK)

    def in_round(self, name: str) -> str:
        """A question's key or a step's name as outsiders see it, which no other round has."""
        return in_round(name, self.spec.round)

    def as_given(self, key: str) -> str:
        """The reverse."""
        return "".join(key.rsplit(f"@{self.spec.round}", 1)) if self.spec.round else key

    @property
    def questions(self) -> Mapping[str, Question]:
        """Every question that the task has asked, by key."""
        return _Questions(self)

    def is_for_operator(self, key: str) -> bool:
        asked = self.calls[self.keys[key]].began
        return isinstance(asked, e.Asked) and asked.for_operator

    @property
    def open_to_owner(self) -> list[str]:
        """The keys of the open questions that the task's owner may answer."""
        return [key for key in self.open if not self.is_for_operator(key)]

    @property
    def status_to_owner(self) -> Status:
        """While only the operator can help it on, a task is working."""
        return Status.WORKING if self.open and not self.open_to_owner else self.status

    def has_reason_to_wait(self, now: float) -> bool:
        times = (self.calls[call].wakes_at for call in self.waits)
        return bool(self.open) or any(at is None or at > now for at in times)

    def sleeps_due(self, now: float) -> tuple[CallId, ...]:
        """The sleeps that have run out and not yet ended, earliest first."""
        times = {
            call: self.calls[call].wakes_at or 0 for call in self.waits if call.kind == "sleep"
        }
        return tuple(sorted((call for call in times if times[call] <= now), key=times.__getitem__))

    @property
    def forgettable(self) -> tuple[CallId, ...]:
        """The calls that the next attempt makes anew."""
        return tuple(call for call in self.failed if not self.calls[call].timed_out)

    def is_suspect(self, now: float) -> bool:
        """Whether a crash at this moment could be this task's doing."""
        return not (self.caught_up and self.has_reason_to_wait(now))


class _Questions(Mapping[str, Question]):
    def __init__(self, state: State) -> None:
        self._state = state

    def __getitem__(self, key: str) -> Question:
        state = self._state
        return state.calls[state.keys[key]].question(key, is_open=key in state.open)

    def __contains__(self, key: object) -> bool:
        return key in self._state.keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._state.keys)

    def __len__(self) -> int:
        return len(self._state.keys)


def in_round(name: str, round: int) -> str:
    return f"{name}@{round}" if round else name


def _clock(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M:%S} UTC"
