"""Running user code inside the context manager that a board's `around=` returns.

A manager cannot swallow an exception, which would leave the task with a result that nobody gave.
"""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack
from typing import TypeVar

from .._errors import InvalidInput

T = TypeVar("T")


async def on_loop(manager: object, fn: Callable[[], Awaitable[T]]) -> T:
    async with AsyncExitStack() as stack:
        if isinstance(manager, AbstractAsyncContextManager):
            await stack.enter_async_context(manager)
        else:
            stack.enter_context(_sync(manager))
        try:
            return await fn()
        except BaseException as error:
            raised = error
            raise
    raise raised


def in_thread(make: Callable[[], object], fn: Callable[[], T], *, is_step: bool) -> T:
    manager = make()
    is_async = isinstance(manager, AbstractAsyncContextManager)
    if is_step and is_async and not isinstance(manager, AbstractContextManager):
        return fn()  # the step has the context variables that this set for its attempt
    with _sync(manager):
        try:
            return fn()
        except BaseException as error:
            raised = error
            raise
    raise raised


def _sync(manager: object) -> AbstractContextManager[object]:
    if not isinstance(manager, AbstractContextManager):
        raise InvalidInput(
            f"around returned a {type(manager).__name__}. It must return a context manager, and"
            " for a sync handler a sync one."
        )
    return manager
