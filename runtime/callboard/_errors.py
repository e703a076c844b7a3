"""The errors that callers and handlers meet."""

import datetime
import reprlib
from collections.abc import Iterator
from typing import Any

from callboard_statemachine.effects import INTERNAL_ERROR
from callboard_storage.errors import CallboardError


class UnknownTask(CallboardError, LookupError):
    """There is no such task: it never was, it has expired, or it is someone else's."""

    def __init__(self, message: str = "There is no such task. It may have expired.") -> None:
        super().__init__(message)


class InvalidInput(CallboardError, ValueError):
    """A name, an argument, a question or an answer is wrong. Nothing was written."""


class LimitExceeded(CallboardError):
    """One of the board's `Limits` was reached, and the message names it. Nothing was written."""


class BoardClosed(CallboardError):
    """The board is not open, or is shutting down."""


class TaskFailed(CallboardError):
    """Raise it in a handler to fail the task with exactly this error. It is never retried."""

    def __init__(self, message: str, *, code: int = INTERNAL_ERROR, data: Any = None) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.data = data


class Declined(TaskFailed):
    """The person declined a question (`action` is "decline") or dismissed it ("cancel")."""

    def __init__(self, action: str = "decline") -> None:
        how = "declined" if action == "decline" else "dismissed"
        super().__init__(f"The question was {how}.", data={"reason": "declined"})
        self.action = action
        self.args = (action,)  # for copies

    def __str__(self) -> str:
        return self.message


class Unanswered(TaskFailed, TimeoutError):
    """A question's timeout passed. That is on record, so a retry would only meet it again."""


class StepInterrupted(TaskFailed):
    """A step with `once=True` began before and did not finish, so it may have had its effect."""


class TaskCancelled(CallboardError):
    """Raise it in a handler to end the task as cancelled. Waits raise it after a cancel."""

    def __init__(self, message: str | None = None) -> None:
        super().__init__(*([] if message is None else [message]))
        self.message = message


class ShuttingDown(BaseException):
    """Unwinds a sync handler at shutdown, as the loop's own cancellation does an async one."""


class LeftBehind(BoardClosed, TaskCancelled):
    """A thread has outlasted its board. To its handler, long abandoned, that is one more cancel."""


class TaskFault(TaskFailed):
    """A failure of Callboard's own finding, and in its own words."""


class _Quoting(reprlib.Repr):
    """Never calls an object's own `repr`, which may be huge, raise, or hold a secret."""

    def __init__(self) -> None:
        super().__init__()
        self.maxlevel, self.maxlist, self.maxtuple, self.maxset, self.maxdict = 1, 4, 4, 4, 2

    def repr_str(self, text: str | bytes, level: int) -> str:
        most = 100 if level == self.maxlevel else 20
        return repr(text[:most]) + "..." * (len(text) > most)

    repr_bytes = repr_str

    def repr_int(self, number: int, level: int) -> str:
        return repr(number) if abs(number) < 10**40 else "a number of over 40 digits"

    def repr_instance(self, value: object, level: int) -> str:
        if isinstance(value, str):
            return self.repr_str(str.__str__(value), level)
        if isinstance(value, bool | float | datetime.date | datetime.timedelta | None):
            return repr(value)
        return f"<{getattr(value, '__qualname__', type(value).__name__)}>"


def quoted(given: object) -> str:
    """A short piece of what a caller gave, for the message that refuses it."""
    return _Quoting().repr(given)


def failure(reason: str, message: str) -> TaskFailed:
    """Programs tell these apart by `data.reason`."""
    return TaskFault(message, data={"reason": reason})


def as_failure(error: InvalidInput | LimitExceeded) -> TaskFailed:
    if isinstance(error, LimitExceeded):
        return failure("limit", str(error))
    return failure("invalid", str(error))


class Crash(Exception):
    """An unexpected exception, with the reply that a protocol shows in its place."""

    def __init__(self, cause: BaseException, reply: object = None, *, final: bool = False) -> None:
        self.final = final  # it cannot be retried
        self.cause = cause
        self.reply = reply


def sole_cause(error: BaseException) -> BaseException:
    """Look through the groups that nurseries and task groups put around what a handler meant."""
    while isinstance(error, BaseExceptionGroup) and (
        len(error.exceptions) == 1 or error.split((TaskCancelled, TaskFailed))[1] is None
    ):
        error = (error.subgroup(TaskFailed) or error).exceptions[0]
    return error


def held_by(error: BaseException, *, contexts: bool = True) -> Iterator[BaseException]:
    """An exception, with its causes, its contexts and the members of its groups."""
    seen, left = {id(error)}, [error]
    while left:
        yield (each := left.pop())
        members = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
        for other in (each.__cause__, each.__context__ if contexts else None, *members):
            if other is not None and id(other) not in seen:
                seen.add(id(other))
                left.append(other)


def arguments_changed(cause: object) -> TaskFailed:
    return failure("changed", f"The recorded arguments no longer fit the handler. {cause}")
