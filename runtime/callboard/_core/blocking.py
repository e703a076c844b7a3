"""A task's context for sync handlers, which run in threads."""

from __future__ import annotations

import concurrent.futures
import contextvars
import functools
import inspect
import threading
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, TypeVarTuple, overload

from .config import Duration
from .errors import InvalidInput, ShuttingDown
from .values import is_async

if TYPE_CHECKING:
    from .attempt import Attempt
    from .context import PendingInput, TaskContext

T = TypeVar("T")
Args = TypeVarTuple("Args")


class BlockingContext:
    """The calls of `TaskContext`, blocking the handler's thread. Get it as `task.blocking`."""

    def __init__(self, context: TaskContext, attempt: Attempt) -> None:
        self._context = context
        self._attempt = attempt

    def working(self, message: str) -> None:
        """Set the status message."""
        self._call(self._context.working, message)

    def require_input(
        self,
        requests: Mapping[str, Any],
        *,
        message: str | None = None,
        timeout: Duration | None = None,
    ) -> dict[str, Any]:
        """Ask `{key: request}`, and return `{key: response}` once all are answered."""
        return self._call(self._context.require_input, requests, message=message, timeout=timeout)

    def park_input(
        self,
        requests: Mapping[str, Any],
        *,
        message: str | None = None,
        timeout: Duration | None = None,
    ) -> PendingInput:
        """Open the questions and return. Pass the result to `wait`."""
        return self._call(self._context.park_input, requests, message=message, timeout=timeout)

    def wait(self, pending: PendingInput) -> dict[str, Any]:
        """Return the answers to questions that `park_input` opened."""
        return self._call(pending.wait)

    @overload
    def ask(
        self, message: str, type: type[T], *, key: str | None = ..., timeout: Duration | None = ...
    ) -> T: ...

    @overload
    def ask(
        self, message: str, type: Any, *, key: str | None = ..., timeout: Duration | None = ...
    ) -> Any: ...

    def ask(
        self, message: str, type: Any, *, key: str | None = None, timeout: Duration | None = None
    ) -> Any:
        """Ask one form, and return the answer as a `type`."""
        return self._call(self._context.ask, message, type, key=key, timeout=timeout)

    @overload
    def step(
        self, name: str, fn: Callable[[*Args], Awaitable[T]], *args: *Args, once: bool = ...
    ) -> T: ...

    @overload
    def step(self, name: str, fn: Callable[[*Args], T], *args: *Args, once: bool = ...) -> T: ...

    def step(self, name: str, fn: Callable[..., Any], *args: *Args, once: bool = False) -> Any:
        """Run a step. A sync `fn` runs in this thread, and an async one on the event loop."""
        if is_async(fn):
            return self._call(self._context.step, name, fn, *args, once=once)
        step = self._call(self._context._new_step, name, fn, once)
        if (recorded := self._call(step.begin)) is not None:
            return step.replay(recorded)
        with step.running():
            value = fn(*args)
            if inspect.isawaitable(awaitable := value):
                value = self._call(lambda: awaitable)
        return self._call(step.record, value)

    def sleep(self, name: str, duration: Duration) -> None:
        """Sleep until a recorded deadline."""
        self._call(self._context.sleep, name, duration)

    def cancelled(self) -> None:
        """Wait until `task.is_cancelled`."""
        self._call(self._context.cancelled)

    def _call(self, fn: Callable[..., Awaitable[T]], /, *args: Any, **kwargs: Any) -> T:
        engine = self._attempt.engine
        if threading.get_ident() == engine.thread:
            raise InvalidInput("task.blocking would block the event loop. Await the task instead.")
        future: concurrent.futures.Future[T] = concurrent.futures.Future()

        async def job() -> None:
            try:
                future.set_result(await fn(*args, **kwargs))
            except engine.host.Cancelled:
                future.set_exception(ShuttingDown())
            except BaseException as error:
                future.set_exception(error)

        spawn = functools.partial(engine.host.spawn, job, contextvars.copy_context())
        if self._attempt.over:
            self._attempt.check_current()
        if not engine.host.call_from_thread(spawn):
            raise ShuttingDown
        return future.result()
