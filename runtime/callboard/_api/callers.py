"""Who is asking: an owner, the operator or a handler."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext
from types import EllipsisType
from typing import TypeAlias, TypeVar

from callboard_storage.errors import LogDamaged, LogError

from .._config import Limits
from .._engine.attempt import Attempt
from .._engine.router import RETRY_AFTER
from .._handler.journal.calls import calls_of
from .._values import to_name

T = TypeVar("T")

Owner: TypeAlias = str | EllipsisType | None  # `...` is the operator, who sees every task


def caller_name(attempt: Attempt | None, owner: Owner, by: str | None, limits: Limits) -> str:
    """Whom to name in the log."""
    if by is not None:
        return to_name(by, "`by`", limits)
    if owner is ...:
        return "operator" if attempt is None else "handler"
    return "client"


def at_store(attempt: Attempt | None) -> AbstractContextManager[None]:
    """Around what a resumed handler does again, or a slow store would decide its races."""
    return nullcontext() if attempt is None else calls_of(attempt).scope.replay.at_store()


async def through_outages(attempt: Attempt | None, read: Callable[[], Awaitable[T]]) -> T:
    """A handler's read waits out the log's trouble, as its steps do. Any other caller is told."""
    if attempt is None:
        return await read()
    with at_store(attempt):
        while True:
            try:
                return await read()
            except LogError as error:
                if attempt.stop_reason or not attempt.is_current or isinstance(error, LogDamaged):
                    raise
            await attempt.host.sleep(RETRY_AFTER)


def holder_for(attempt: Attempt | None) -> str | None:
    """Likewise for a command that bears repeating. See `Envelope`."""
    return None if attempt is None or not attempt.is_current else attempt.state.holder
