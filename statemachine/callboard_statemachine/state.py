"""A task's state: all that is known of it."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Literal

from msgspec import Struct

from . import events as e
from .events import NULL, Json
from .maps import EMPTY, Map
from .outlines import digest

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


class Question(Struct, frozen=True, gc=False):
    """One key's whole story. A key stays here for the task's life, so it is never used again."""

    request: Json
    deadline: float | None = None
    closed: Literal["answered", "timeout", "given_up", "stopped"] | None = None
    response: Json = NULL
    after: str | None = None
    twin: bool = False


class Letter(Struct, frozen=True, gc=False):
    """A message, with who sent it and when."""

    value: Json
    by: str
    at: float
    key: str | None = None
    types: Json = e.NULL


class Taken(Struct, frozen=True, gc=False):
    """A message's key that is in use."""

    digest: bytes  # of the value that has it
    standby: Letter | None = None  # the newest other value that came with it


class Mailbox(Struct, frozen=True, gc=False):
    """The unread messages of one name, numbered from `first`."""

    first: int = 0
    letters: Map[int, Letter] = EMPTY

    @property
    def oldest(self) -> Letter | None:
        return self.letters.get(self.first)


class Ending(Struct, frozen=True, gc=False):
    """How a call ended. Every attempt is handed its calls' endings by their `order`."""

    order: tuple[int, int]
    event: e.Event
    letter: Letter | None = None
    passed_over: bool = False
    attempt: int = 0  # the one that gave it up


class Tries(Struct, frozen=True, gc=False):
    """Where a step stands that has no outcome yet."""

    failed: int = 0
    retry_at: float | None = None
    under_way: bool = False


class Output(Struct, frozen=True, gc=False):
    """How much the task has emitted. The values themselves stay in the log."""

    count: int = 0
    events: int = 0
    size: int = 0
    outside_steps: int = 0  # on the path that the next attempt takes again, and so skips
    at_setbacks: Map[str, int] = EMPTY  # that number when each call failed or was given up
    attempts: Map[str, int] = EMPTY  # for each step, the `attempt` of its newest values


_NO_TRIES, _NO_MAIL = Tries(), Mailbox()


class State(Struct, frozen=True, gc=False):
    """Everything that is known about a task: the fold of its events."""

    id: str
    seq: int = 0
    unasked: int = 0  # events that have an allowance of their own
    phase: Phase = Phase.NEW
    spec: e.Created = _NOT_CREATED
    created_at: float = 0.0
    updated_at: float = 0.0
    holder: str | None = None
    parent: str | None = None
    waiting: Literal["time", "turn"] | None = None  # then it lives in the log alone

    attempt: int = 0
    failures: int = 0
    crashes: int = 0  # in a row, while working, with no progress between them
    suspects: int = 1  # how many shared the blame for the last
    caught_up: bool = False  # this attempt has asked, slept or waited
    not_before: float = 0.0
    memo: Json = NULL
    fresh_from: int | None = None  # the first event since it last returned questions or forgot

    said: e.StatusSet | None = None
    waits: Map[str, e.Waiting] = EMPTY
    questions: Map[str, Question] = EMPTY
    open: Map[str, float] = EMPTY  # the deadline of each open question, which may be infinity
    steps: Map[str, Json | None] = EMPTY  # None: begun, and not recorded
    tries: Map[str, Tries] = EMPTY
    sleeps: Map[str, float] = EMPTY
    asleep: Map[str, float] = EMPTY  # those that may yet need an event for their end
    sleeps_until: float = 0.0
    waits_until: float = 0.0  # the latest deadline that the handler has given any wait
    ended: Map[str, Ending] = EMPTY  # by call
    cut_short: Map[str, Ending] = EMPTY  # the handler saw these instead: given up, or unwound
    failed: Map[str, float] = EMPTY  # when each call failed, was given up or timed out, unless kept
    kept: Map[str, str] = EMPTY  # the call that followed each of the others
    active_at: float = 0.0  # when the handler last made progress

    inbox: Map[str, Mailbox] = EMPTY
    unread: int = 0
    message_keys: Map[str, Taken] = EMPTY
    output: Output = Output()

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
        return Status.INPUT_REQUIRED if self.open else Status.WORKING

    @property
    def message(self) -> str | None:
        if (end := self.end) is not None:
            if isinstance(end, e.Completed):
                return self.left_unread
            return end.error.message if isinstance(end, e.Failed) else end.message
        if self.waiting == "time":
            start = datetime.fromtimestamp(self.spec.at or 0, UTC)
            return f"Waiting until {start:%Y-%m-%d %H:%M:%S} UTC."
        if self.waiting == "turn":
            return f"Waiting for its turn in the queue {self.spec.queue!r}."
        if self.holder is None:
            return f"Waiting for a process that has the handler {self.spec.name!r}."
        if self.phase is Phase.QUEUED and self.on_probation:
            return (
                f"Waiting for its turn to resume, since it was at work in {self.crashes} crashes."
            )
        if self.waits and not self.open:
            return self.waits[self.waits.first()].message
        return self.said.message if self.said else None

    @property
    def left_unread(self) -> str | None:
        """For a task that has ended: what to tell people of messages that it never read."""
        if not self.unread:
            return None
        names = [repr(name[:100]) for name, box in self.inbox.items() if box.letters]
        return f"It ended with {self.unread} unread of the messages {', '.join(names[:5])}."

    @property
    def admitted(self) -> bool:
        """Whether it counts in its queue."""
        return self.spec.queue is not None and self.waiting is None and self.live

    @property
    def on_probation(self) -> bool:
        """Whether it resumes only in a group, so that the task that kills is found out."""
        return self.crashes >= 2

    @property
    def unwinds(self) -> bool:
        """Whether a cancel or the timeout is for the handler to deal with, in any attempt."""
        return self.spec.unwind and (self.attempt > 0 or (bool(self.steps) and not self.waiting))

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
        return self.cancel_requested or self.phase is Phase.CANCELLED

    @property
    def due_at(self) -> float | None:
        """When a live task must next be seen to: its start, its timeout, the end of its grace."""
        if not self.live:
            return None
        if self.stop_by is not None:
            return self.stop_by
        spec = self.spec
        if self.waiting == "time":
            return spec.at
        if spec.timeout is None:
            lapses = self.phase is Phase.SUSPENDED and self.question_timeout
            return self.updated_at + lapses if lapses else None
        deadline = (spec.at or self.created_at) + spec.timeout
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

    def has_reason_to_wait(self, now: float) -> bool:
        return bool(self.open or self.waits) or self.sleeps_until > now

    def sleeps_due(self, now: float) -> tuple[str, ...]:
        """The sleeps that have run out since the handler last made progress, earliest first."""
        due = [name for name, until in self.asleep.items() if self.active_at < until <= now]
        return tuple(sorted(due, key=self.asleep.__getitem__))

    @property
    def forgettable(self) -> tuple[str, ...]:
        """The calls that the next attempt makes anew. A wait's own timeout stands."""
        timed_out = e.Withdrawn | e.Received
        ends = ((call, self.cut_short.get(call) or self.ended[call]) for call in self.failed)
        return tuple(call for call, end in ends if not isinstance(end.event, timed_out))

    def is_repeat(self, message: e.Sent) -> bool:
        taken = None if message.key is None else self.message_keys.get(message.key)
        if taken is None:
            return False
        standby = taken.standby
        return taken.digest == digest(message.value) or bool(
            standby and digest(standby.value) == digest(message.value)
        )

    def tries_of(self, step: str) -> Tries:
        return self.tries.get(step, _NO_TRIES)

    def mailbox(self, name: str) -> Mailbox:
        return self.inbox.get(name, _NO_MAIL)

    def is_suspect(self, now: float) -> bool:
        """Whether a crash at this moment could be this task's doing."""
        return not (self.caught_up and self.has_reason_to_wait(now))
