"""The facts that a task's log is made of.

These classes are the stored format. A new field needs a default, and a field is never renamed or
given a new meaning. Values that users own stay encoded (`Json`), so no one can change them in
place. Times are seconds since the Unix epoch and durations are seconds.
"""

import re
from typing import Literal, TypeAlias

import msgspec

from . import format_2
from .calls import CallId, Path, call_id

Json: TypeAlias = msgspec.Raw
NULL = Json(b"null")


def _kind(class_name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", class_name).lower()


class Fact(msgspec.Struct, frozen=True, omit_defaults=True, tag_field="kind", tag=_kind, gc=False):
    """What every event has in common."""

    @classmethod
    def kind(cls) -> str:
        """The event's name in the log, such as `cancel_requested`."""
        return str(cls.__struct_config__.tag)


class Error(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Why a task failed, as its owner may see it."""

    code: int
    message: str
    data: Json = NULL


class Created(Fact, frozen=True):
    """The task exists. Its policy is recorded so that any process can enforce it."""

    name: str
    arguments: Json
    timeout: float | None
    ttl: float
    grace: float
    resume: bool = False
    retries: int = 0
    owner: str | None = None
    parent: str | None = None
    key: str | None = None
    holder: str | None = None
    meta: Json = NULL
    accepts: tuple[str, ...] | None = None  # the kinds of question its caller can answer; None: all
    origin: Json = NULL  # what the protocol layer needs to run the request again
    trace: str | None = None  # the W3C traceparent of the request that started it
    types: Json = NULL  # what it takes, beyond the annotations, to get the arguments back
    unwind: bool = False  # a cancel or the timeout is raised in the handler, which resumes for it
    spared: bool = False  # its parent started it while unwinding, so that cancel does not reach it
    at: float | None = None  # it does not start before then
    queue: str | None = None
    group: str = ""
    kept_by: str | None = None  # while this holder lives, only it takes the task from its queue
    priority: int = 0
    replaces: str | None = None  # the task whose key it takes over
    if_exists: str = "join"  # what its start was to do about a used key
    behind: tuple[str, ...] = ()  # earlier tasks with its key, which are cancelled and end first
    call: str | None = None  # a handler's start, which the key alone would not find again
    # The tasks that it is a retry of, oldest first. It finds the children that each had by then.
    lineage: dict[str, float] | None = None
    first: str | None = None  # the one of those whose effects it carries on
    idle: float | None = None  # its author set no timeout: how long it may work and record nothing
    format: int = 2  # before 3, no `Kept` said which failures a handler had acted on
    unkeyed: bool = False  # its starter gave no key, and finds it again by one that was made for it
    began_at: float | None = None  # its handler's first `now()`, if that is not when it starts
    parents_round: int = 0
    # What a round after the first begins with, and so does a retry of it.
    round: int = 0
    started_with: tuple[Json, Json] | None = None  # the first `arguments` and `types`
    published: Json = NULL
    read_keys: dict[str, bytes] | None = None  # of messages, each with its value's digest
    secrets: dict[str, tuple[str, ...]] | None = None  # as in `Received`


class Claimed(Fact, frozen=True):
    """The task has a new holder, or none until a process that has its handler comes."""

    holder: str | None


class Started(Fact, frozen=True):
    """The holder is calling the handler. Any attempt after the first replays what is recorded."""

    attempt: int


class StatusSet(Fact, frozen=True):
    """The handler said what it is doing."""

    message: str
    progress: float | None = None
    total: float | None = None


class Asked(Fact, frozen=True):
    """The handler opened questions, by key."""

    requests: dict[str, Json]
    message: str | None = None
    deadline: float | None = None
    after: str | None = None  # for a default key: the call before it in its branch, or ""
    twin: bool = False  # another branch asks the same, and may come first in a later attempt
    inside: Path = ()
    for_operator: bool = False  # the task's owner can neither see nor answer them


class Answered(Fact, frozen=True):
    """Open questions got their answers: MCP results, by key.

    One whose only field is `error` holds the JSON-RPC error that a client sent in its place.
    """

    responses: dict[str, Json]


class Withdrawn(Fact, frozen=True):
    """Questions closed with no answer."""

    keys: tuple[str, ...]
    reason: Literal["timeout", "given_up"]


class _StepFact(Fact, frozen=True, kw_only=True):
    inside: Path = ()

    @property
    def call(self) -> CallId:
        return call_id("step", (*self.inside, self.name))  # type: ignore[attr-defined]


class StepBegun(_StepFact, frozen=True):
    """A step is about to run. It says so only if a later attempt may need to know."""

    name: str
    once: bool = True


class StepRecorded(_StepFact, frozen=True):
    """A step returned."""

    name: str
    result: Json
    began_at: float
    types: Json = NULL


class SleepBegun(Fact, frozen=True):
    """The handler sleeps until a deadline."""

    name: str
    until: float
    inside: Path = ()

    @property
    def call(self) -> CallId:
        return CallId("sleep", (*self.inside, self.name))


class CaughtUp(Fact, frozen=True):
    """A resumed handler is waiting again, so it is not what killed the last process."""


class Suspended(Fact, frozen=True):
    """The handler returned, to be called again when its questions are answered."""

    memo: Json = NULL
    not_before: float | None = None
    forgets: tuple[CallId, ...] = ()  # calls that failed or were given up, and are to be made anew


class AttemptFailed(Fact, frozen=True):
    """The handler raised, and will be tried again."""

    traceback: str | None
    not_before: float
    forgets: tuple[CallId, ...] = ()


class Interrupted(Fact, frozen=True):
    """The handler was cut off by the end of its process or its board, or to replay anew."""

    cause: Literal["crash", "shutdown", "replay"]
    suspects: int = 1  # how many tasks that process had at work after an earlier crash


class CancelRequested(Fact, frozen=True):
    """Someone asked for the task to stop. Its open questions close."""

    deadline: float
    grace: float | None = None  # for each attempt of a task that unwinds


class TimedOut(Fact, frozen=True):
    """The task passed its timeout and must stop. Its open questions close."""

    deadline: float


class Abandoned(Fact, frozen=True):
    """The handler had not stopped by the deadline. What it does from here on is ignored."""


class Completed(Fact, frozen=True):
    """The task ended with a result. A tool's is its `CallToolResult`."""

    result: Json
    meta: Json = NULL
    types: Json = NULL


class Failed(Fact, frozen=True):
    """The task ended with an error."""

    error: Error
    traceback: str | None = None
    reply: Json = NULL  # what the protocol shows in place of the error, if it has its own way
    cleanup: str | None = None  # what it went on to from its failure, which a retry cannot undo


class Cancelled(Fact, frozen=True):
    """The task ended because it was cancelled."""

    message: str | None = None
    cleanup: str | None = None


class StepFailed(_StepFact, frozen=True):
    """A step raised. With no `retry_at`, that is its outcome."""

    name: str
    error: Json  # its `type`, its `message` and what it takes to rebuild it
    began_at: float
    retry_at: float | None = None
    earlier: int | None = None  # how many tries had failed before
    forgets: tuple[CallId, ...] = ()  # calls inside it that failed, unless they are kept


class Woke(Fact, frozen=True):
    """Sleeps ended, in this order."""

    calls: tuple[CallId, ...]


class ChildStarted(Fact, frozen=True):
    """The handler started a task, or found it by its key."""

    call: CallId
    handler: str
    task: str
    keyed: bool = False
    detached: bool = False


class Joined(Fact, frozen=True):
    """A wait for another task ended."""

    call: CallId
    failed: bool = False  # or was cancelled
    start: CallId | None = None  # if it failed: the call that started it, to be forgotten with this


class Waiting(Fact, frozen=True):
    """What a call waits for, or in format 2, with no `message`, that it no longer says."""

    call: CallId
    message: str | None = None
    deadline: float | None = None
    secrets: dict[str, tuple[str, ...]] | None = None  # as in `Received`


class GaveUp(Fact, frozen=True):
    """The handler stopped waiting for a call, having seen the outcomes up to event `after`."""

    call: CallId
    waited: float
    after: int


class Kept(Fact, frozen=True):
    """The handler went on from these failures to the call `by`, so no retry may forget them."""

    calls: tuple[CallId, ...]
    by: CallId


class Unwound(Fact, frozen=True):
    """The task's cancel or timeout is raised in these calls."""

    calls: tuple[CallId, ...]


class Sent(Fact, frozen=True):
    """A message came. If its key is taken, it stands by in case the first does not fit."""

    name: str
    value: Json
    key: str | None = None
    types: Json = NULL


class Received(Fact, frozen=True):
    """A call took the oldest message of a name, or with `missed` found none by its deadline."""

    call: CallId
    name: str
    deadline: float | None = None
    missed: bool = False
    # For the message's name: the JSON keys that the receiving type says are secret. "" is all.
    secrets: dict[str, tuple[str, ...]] | None = None


class PassedOver(Fact, frozen=True):
    """The message that a call took did not fit, so it gives up its key."""

    call: CallId


class Emitted(Fact, frozen=True):
    """The task's output grew. `first` is the position of the first value, from 1."""

    first: int
    values: tuple[Json, ...]
    attempt: int
    step: str | None = None
    inside: Path = ()
    round: int = 0

    @property
    def path(self) -> Path:
        """That of the step that emitted it, if any."""
        return () if self.step is None else (*self.inside, self.step)


class Published(Fact, frozen=True):
    """The handler showed its owner a value, having seen the events up to `after`."""

    call: CallId
    value: Json
    after: int = 0


class Patched(Fact, frozen=True):
    """Whether the task takes a change of its code."""

    name: str
    applies: bool

    @property
    def call(self) -> CallId:
        return CallId("patch", (self.name,))


class FellDue(Fact, frozen=True):
    """The time before which the task was not to start has come, or those before it have ended."""


class Admitted(Fact, frozen=True):
    """The task's turn in its queue has come. It counts there until it ends."""

    holder: str


class Adopted(Fact, frozen=True):
    """A retry of the task's parent is its parent from here on."""

    parent: str


Progress: TypeAlias = (
    StepBegun
    | StepRecorded
    | StepFailed
    | SleepBegun
    | Woke
    | Asked
    | Answered
    | Withdrawn
    | Sent
    | Received
    | Joined
    | GaveUp
    | Kept
    | ChildStarted
    | PassedOver
    | Published
    | Patched
)


class Earlier(msgspec.Struct, frozen=True, gc=False):
    """An event of an earlier task, or of an earlier round."""

    at: float
    by: str
    event: Progress


class Inherited(Fact, frozen=True):
    """A retry begins with what the task before it had got done."""

    events: tuple[Earlier, ...]


class Continued(Fact, frozen=True):
    """The task begins a new round. This is all that it keeps, so a fold may begin here."""

    spec: Created  # with the round's arguments, and the task's present holder
    created_at: float
    attempt: int
    parent: str | None = None
    emitted: int = 0
    unread: tuple[Earlier, ...] = ()  # a large one is a stub, which keeps its event in the log
    stop: CancelRequested | TimedOut | None = None  # that came too late to unwind the last round


Event: TypeAlias = (
    Created
    | Claimed
    | Started
    | StatusSet
    | Asked
    | Answered
    | Withdrawn
    | StepBegun
    | StepRecorded
    | SleepBegun
    | CaughtUp
    | Suspended
    | AttemptFailed
    | Interrupted
    | CancelRequested
    | TimedOut
    | Abandoned
    | Completed
    | Failed
    | Cancelled
    | StepFailed
    | Woke
    | Joined
    | Waiting
    | ChildStarted
    | GaveUp
    | Kept
    | PassedOver
    | Unwound
    | Sent
    | Received
    | Emitted
    | FellDue
    | Admitted
    | Adopted
    | Inherited
    | Published
    | Patched
    | Continued
)


OfHandler: TypeAlias = (
    StatusSet
    | StepBegun
    | StepRecorded
    | StepFailed
    | SleepBegun
    | Woke
    | ChildStarted
    | Waiting
    | Joined
    | GaveUp
    | Kept
    | PassedOver
    | Emitted
    | Published
    | Patched
)
"""What a handler reports, and the table only checks for being new."""


class Record(msgspec.Struct, frozen=True, gc=False):
    """An event in its place: whose it is, its number from 1, when, and who caused it."""

    task: str
    seq: int
    at: float
    by: str
    event: Event


encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Event).decode


def decode(data: bytes | str | Json) -> Event:
    try:
        return _decode(data)
    except msgspec.ValidationError:
        return _decode(format_2.respelled(data))
