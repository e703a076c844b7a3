"""What can be asked of a task. The table decides what comes of it."""

from typing import Literal, TypeAlias

from msgspec import Struct

from . import events as e
from .calls import CallId, Path
from .events import NULL, Created, Error, Json


class Create(Struct, frozen=True, gc=False):
    """Make the task. With `start`, its holder has a permit for it and calls the handler at once."""

    spec: Created
    start: bool = False
    inherits: tuple[e.Earlier, ...] = ()


class Claim(Struct, frozen=True, gc=False):
    """Move the task from `previous`, which is dead or nobody, to `holder`."""

    previous: str | None
    holder: str | None


class Start(Struct, frozen=True, gc=False):
    """The holder has a permit for the task."""

    holder: str


class Answer(Struct, frozen=True, gc=False):
    """Answer questions, by key."""

    responses: dict[str, Json]
    from_owner: bool = False  # and not from the operator


class Cancel(Struct, frozen=True, gc=False):
    """Ask the task to stop within `grace` seconds, or else within its own grace period."""

    grace: float | None = None
    with_parent: bool = False


class Expire(Struct, frozen=True, gc=False):
    """The task's timeout has passed."""


class Abandon(Struct, frozen=True, gc=False):
    """The grace period has passed."""


class FallDue(Struct, frozen=True, gc=False):
    """The time at which the task was to start has passed, or the tasks before it have ended."""

    waited_for: Literal["earlier", "time"] = "time"


class Admit(Struct, frozen=True, gc=False):
    """The task's queue has room for it, and `holder` has a permit."""

    holder: str


class Adopt(Struct, frozen=True, gc=False):
    """Give the task a new parent."""

    parent: str


class Send(Struct, frozen=True, gc=False):
    """Add a message, unless the task has `room` unread ones already."""

    message: e.Sent
    room: int


class Wake(Struct, frozen=True, gc=False):
    """End the sleeps that are due, so that whatever comes next is known to have come later."""


class OfAttempt(Struct, frozen=True, gc=False):
    """A command from or about one run of the handler. It counts only while that run does."""

    attempt: int


class RecordCall(OfAttempt, frozen=True):
    """Add to the journal, the status or the output, unless that has been done."""

    event: e.OfHandler


class Ask(OfAttempt, frozen=True):
    """Open questions, by key."""

    requests: dict[str, Json]
    message: str | None = None
    timeout: float | None = None
    after: str | None = None
    twin: bool = False
    inside: Path = ()
    for_operator: bool = False


class Withdraw(OfAttempt, frozen=True):
    """Close those of `keys` that are still open."""

    keys: tuple[str, ...]
    reason: Literal["timeout", "given_up"]


class Unwind(OfAttempt, frozen=True):
    """Raise the task's cancel or timeout in these calls."""

    calls: tuple[CallId, ...]


class Receive(OfAttempt, frozen=True):
    """Take the oldest message of a name that came by `deadline`, or else wait for one."""

    call: CallId
    deadline: float | None = None
    expired: bool = False
    secrets: tuple[str, ...] = ()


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


class Continue(OfAttempt, frozen=True):
    """The handler returned the arguments of its next round."""

    arguments: Json
    types: Json = NULL
    unseen: tuple[CallId, ...] = ()  # calls that it never saw end
    now: float = 0.0  # the time that it had come to
    met_cancel: bool = False


class Fail(OfAttempt, frozen=True):
    """The handler raised. An `unexpected` exception may be retried."""

    error: Error
    traceback: str | None = None
    unexpected: bool = False
    reply: Json = NULL
    cleanup: str | None = None
    backoff: float | None = None  # before that retry, in place of the default


class Stop(OfAttempt, frozen=True):
    """The handler unwound with no result: it was told to, or it cancelled itself."""

    message: str | None = None
    cleanup: str | None = None


class Interrupt(OfAttempt, frozen=True):
    """The handler was cut off by the end of its process or its board, or to replay anew."""

    cause: Literal["crash", "shutdown", "replay"]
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
    | RecordCall
    | Ask
    | Withdraw
    | Unwind
    | Receive
    | CatchUp
    | Suspend
    | Complete
    | Continue
    | Fail
    | Stop
    | Interrupt
)
