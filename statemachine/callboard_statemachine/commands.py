"""What can be asked of a task. The table decides what comes of it."""

from typing import Literal, TypeAlias

from msgspec import Struct

from . import events as e
from .events import NULL, Created, Error, Json, StatusSet


class Create(Struct, frozen=True):
    """Make the task. With `start`, its holder has a permit for it and calls the handler at once."""

    spec: Created
    start: bool = False
    inherits: tuple[e.Earlier, ...] = ()


class Claim(Struct, frozen=True):
    """Move the task from `previous`, which is dead or nobody, to `holder`."""

    previous: str | None
    holder: str | None


class Start(Struct, frozen=True):
    """The holder has a permit for the task."""

    holder: str


class Answer(Struct, frozen=True):
    """Answer questions, by key."""

    responses: dict[str, Json]


class Cancel(Struct, frozen=True):
    """Ask the task to stop within `grace` seconds, or else within its own grace period."""

    grace: float | None = None
    with_parent: bool = False


class Expire(Struct, frozen=True):
    """The task's timeout has passed."""


class Abandon(Struct, frozen=True):
    """The grace period has passed."""


class FallDue(Struct, frozen=True):
    """The time at which the task was to start has passed."""


class Admit(Struct, frozen=True):
    """The task's queue has room for it, and `holder` has a permit."""

    holder: str


class Adopt(Struct, frozen=True):
    """Give the task a new parent."""

    parent: str


class Send(Struct, frozen=True):
    """Add a message, unless the task has `room` unread ones already."""

    message: e.Sent
    room: int


class Wake(Struct, frozen=True):
    """End the sleeps that are due, so that whatever comes next is known to have come later."""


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
    after: str | None = None
    twin: bool = False


class Withdraw(OfAttempt, frozen=True):
    """Close those of `keys` that are still open."""

    keys: tuple[str, ...]
    reason: Literal["timeout", "given_up"]


class BeginStep(OfAttempt, frozen=True):
    """A step is about to run."""

    name: str
    once: bool = True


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


class FailStep(OfAttempt, frozen=True):
    """A step raised, after `earlier` failed tries."""

    failure: e.StepFailed
    earlier: int = 0


class EndSleep(OfAttempt, frozen=True):
    """A sleep's deadline has passed."""

    name: str


class Join(OfAttempt, frozen=True):
    """The task that a call waits for has ended."""

    call: str
    failed: bool = False


class Keep(OfAttempt, frozen=True):
    """The handler has acted on these failures."""

    kept: e.Kept


class PassOver(OfAttempt, frozen=True):
    """The message that a call took does not fit."""

    call: str


class Wait(OfAttempt, frozen=True):
    """Say what a call waits for."""

    waiting: e.Waiting


class GiveUp(OfAttempt, frozen=True):
    """The handler stopped waiting for a call."""

    gave_up: e.GaveUp


class Unwind(OfAttempt, frozen=True):
    """Raise the task's cancel or timeout in these calls."""

    calls: tuple[str, ...]


class Receive(OfAttempt, frozen=True):
    """Take the oldest message of a name that came by `deadline`, or else wait for one."""

    call: str
    name: str
    deadline: float | None = None
    expired: bool = False
    secrets: tuple[str, ...] = ()


class Emit(OfAttempt, frozen=True):
    """Add to the task's output."""

    output: e.Emitted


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
    cleanup: str | None = None


class Stop(OfAttempt, frozen=True):
    """The handler unwound with no result: it was told to, or it cancelled itself."""

    message: str | None = None
    cleanup: str | None = None


class Interrupt(OfAttempt, frozen=True):
    """The handler was cut off by the end of its process or its board."""

    cause: Literal["crash", "shutdown"]
    suspects: int = 1


Command: TypeAlias = (
    Create
    | Claim
    | Start
    | Answer
    | Cancel
    | Expire
    | Abandon
    | FallDue
    | Admit
    | Adopt
    | Send
    | Wake
    | SetStatus
    | Ask
    | Withdraw
    | BeginStep
    | RecordStep
    | Sleep
    | FailStep
    | EndSleep
    | Join
    | Keep
    | PassOver
    | Wait
    | GiveUp
    | Unwind
    | Receive
    | Emit
    | CatchUp
    | Suspend
    | Complete
    | Fail
    | Stop
    | Interrupt
)
