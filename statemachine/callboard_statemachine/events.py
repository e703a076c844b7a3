"""The facts that a task's log is made of.

These classes are the stored format. A new field needs a default, and a field is never renamed or
given a new meaning. Values that users own stay encoded (`Json`), so no one can change them in
place. Times are seconds since the Unix epoch and durations are seconds.
"""

import re
from typing import Literal, TypeAlias

import msgspec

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


class Answered(Fact, frozen=True):
    """Open questions got their answers, by key."""

    responses: dict[str, Json]


class Withdrawn(Fact, frozen=True):
    """Questions closed with no answer."""

    keys: tuple[str, ...]
    reason: Literal["timeout", "given_up"]


class StepBegun(Fact, frozen=True):
    """A step that must never run twice is about to run."""

    name: str


class StepRecorded(Fact, frozen=True):
    """A step returned."""

    name: str
    result: Json
    began_at: float
    types: Json = NULL


class SleepBegun(Fact, frozen=True):
    """The handler sleeps until a deadline."""

    name: str
    until: float


class CaughtUp(Fact, frozen=True):
    """A resumed handler is waiting again, so it is not what killed the last process."""


class Suspended(Fact, frozen=True):
    """The handler returned, to be called again when its questions are answered."""

    memo: Json = NULL
    not_before: float | None = None


class AttemptFailed(Fact, frozen=True):
    """The handler raised, and will be tried again."""

    traceback: str | None
    not_before: float


class Interrupted(Fact, frozen=True):
    """The handler was cut off by the end of its process or its board."""

    cause: Literal["crash", "shutdown"]


class CancelRequested(Fact, frozen=True):
    """Someone asked for the task to stop. Its open questions close."""

    deadline: float


class TimedOut(Fact, frozen=True):
    """The task passed its timeout and must stop. Its open questions close."""

    deadline: float


class Abandoned(Fact, frozen=True):
    """The handler had not stopped by the deadline. What it does from here on is ignored."""


class Completed(Fact, frozen=True):
    """The task ended with a result."""

    result: Json
    meta: Json = NULL
    types: Json = NULL


class Failed(Fact, frozen=True):
    """The task ended with an error."""

    error: Error
    traceback: str | None = None
    reply: Json = NULL  # what the protocol shows in place of the error, if it has its own way


class Cancelled(Fact, frozen=True):
    """The task ended because it was cancelled."""

    message: str | None = None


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
)


class Record(msgspec.Struct, frozen=True, gc=False):
    """An event in its place: whose it is, its number from 1, when, and who caused it."""

    task: str
    seq: int
    at: float
    by: str
    event: Event


encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder(Event).decode
