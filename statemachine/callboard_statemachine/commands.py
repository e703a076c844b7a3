"""What can be asked of a task. The table decides what comes of it."""

from typing import Literal, TypeAlias

from msgspec import Struct

from .events import NULL, Created, Error, Json, StatusSet


class Create(Struct, frozen=True):
    """Make the task. With `start`, its holder has a place for it and calls the handler at once."""

    spec: Created
    start: bool = False


class Claim(Struct, frozen=True):
    """Move the task from `previous`, which is dead or nobody, to `holder`."""

    previous: str | None
    holder: str | None


class Start(Struct, frozen=True):
    """The holder has a place for the task."""

    holder: str


class Answer(Struct, frozen=True):
    """Answer questions, by key."""

    responses: dict[str, Json]


class Cancel(Struct, frozen=True):
    """Ask the task to stop within `grace` seconds, or else within its own grace period."""

    grace: float | None = None


class Expire(Struct, frozen=True):
    """The task's timeout has passed."""


class Abandon(Struct, frozen=True):
    """The grace period has passed."""


class OfAttempt(Struct, frozen=True):
    """A command from or about one run of the handler. It counts only while that run does."""

    attempt: int


class SetStatus(OfAttempt, frozen=True):
    """Set the status message."""

    said: StatusSet


class Ask(OfAttempt, frozen=True):
    """Open questions, by key."""

    requests: dict[str, Json]
    message: str | None = None
    timeout: float | None = None


class Withdraw(OfAttempt, frozen=True):
    """Close those of `keys` that are still open."""

    keys: tuple[str, ...]
    reason: Literal["timeout", "given_up"]


class BeginStep(OfAttempt, frozen=True):
    """A step that must never run twice is about to run."""

    name: str


class RecordStep(OfAttempt, frozen=True):
    """A step returned."""

    name: str
    result: Json
    began_at: float
    types: Json = NULL


class Sleep(OfAttempt, frozen=True):
    """Fix the deadline of a sleep."""

    name: str
    duration: float


class CatchUp(OfAttempt, frozen=True):
    """The handler has reached a wait."""


class Suspend(OfAttempt, frozen=True):
    """The handler returned questions."""

    requests: dict[str, Json]
    message: str | None = None
    memo: Json = NULL


class Complete(OfAttempt, frozen=True):
    """The handler returned a result."""

    result: Json
    meta: Json = NULL
    types: Json = NULL


class Fail(OfAttempt, frozen=True):
    """The handler raised. An `unexpected` exception may be retried."""

    error: Error
    traceback: str | None = None
    unexpected: bool = False
    reply: Json = NULL


class Stop(OfAttempt, frozen=True):
    """The handler unwound with no result: it was told to, or it cancelled itself."""

    message: str | None = None


class Interrupt(OfAttempt, frozen=True):
    """The handler was cut off by the end of its process or its board."""

    cause: Literal["crash", "shutdown"]


Command: TypeAlias = (
    Create
    | Claim
    | Start
    | Answer
    | Cancel
    | Expire
    | Abandon
    | SetStatus
    | Ask
    | Withdraw
    | BeginStep
    | RecordStep
    | Sleep
    | CatchUp
    | Suspend
    | Complete
    | Fail
    | Stop
    | Interrupt
)
