"""Task groups wrap what their tasks raise, and the SDK knows an `MCPError` only when it is bare."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def ungrouped() -> Iterator[None]:
    """Raise the first error of a group. A cancellation beside it comes again at the next wait."""
    try:
        yield
    except BaseExceptionGroup as group:
        error: BaseException | None = group.subgroup(Exception)
        if error is None:
            raise
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        raise error from error.__cause__
