"""A task's context for sync handlers, which run in threads."""

import contextvars
import functools
import queue
import sys
import threading
from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime
from typing import Any, Protocol, TypeVar, TypeVarTuple, cast, overload

import outcome

from .._checks import Backoff, Duration, Timeout
from .._engine.attempt import Attempt
from .._engine.loops.hosts import Host, Job
from .._errors import InvalidInput, ShuttingDown
from .journal.calls import Caller, caller
from .messages import Message
from .questions import PendingInput
from .steps import RetryOn

T = TypeVar("T")
Args = TypeVarTuple("Args")

Mailbox = queue.SimpleQueue[Any]


class _Context(Protocol):
    """`TaskContext`, which is built on this module."""

    @property
    def idempotency_key(self) -> str: ...
    def now(self) -> datetime: ...
    async def working(self, message: str) -> None: ...
    async def emit(self, value: object) -> None: ...
    async def cancelled(self) -> None: ...
    async def publish(self, value: object) -> None: ...
    async def patched(self, name: str) -> bool: ...
    async def sleep(self, name: str, duration: Duration | datetime) -> None: ...
    async def ask(self, message: str, type: Any) -> Any: ...
    async def receive(self, name: str, type: Any) -> Message[Any]: ...
    async def require_input(self, requests: Mapping[str, Any]) -> dict[str, Any]: ...
    async def park_input(self, requests: Mapping[str, Any]) -> PendingInput: ...
    async def _step(self, name: str, fn: Any, args: Any, options: Any, runner: Any) -> Any: ...


class BlockingContext:
    """The calls of `TaskContext`, blocking the handler's thread. Get it as `task.blocking`."""

    def __init__(self, context: _Context, attempt: Attempt) -> None:
        self._context = context
        self._attempt = attempt

    def working(self, message: str) -> None:
        """Set the status message."""
        self._call(self._context.working, message)

    def emit(self, value: object) -> None:
        """Append a value to the task's output."""
        self._call(self._context.emit, value)

    def publish(self, value: object) -> None:
        """Commit the value of `Task.published`."""
        self._call(self._context.publish, value)

    def patched(self, name: str) -> bool:
        """Whether this task takes the change of code that has this name."""
        return self._call(self._context.patched, name)

    def now(self) -> datetime:
        """The same as `task.now()`, which never waits."""
        return self._context.now()

    @property
    def idempotency_key(self) -> str:
        """The same as `task.idempotency_key`."""
        return self._context.idempotency_key

    def require_input(
        self,
        requests: Mapping[str, Any],
        *,
        message: str | None = None,
        timeout: Timeout = None,
    ) -> dict[str, Any]:
        """Ask `{key: request}`, and return `{key: response}` once all are answered."""
        return self._call(self._context.require_input, requests, message=message, timeout=timeout)

    def park_input(
        self,
        requests: Mapping[str, Any],
        *,
        message: str | None = None,
        timeout: Timeout = None,
    ) -> PendingInput:
        """Open the questions and return. Pass the result to `wait`."""
        return self._call(self._context.park_input, requests, message=message, timeout=timeout)

    def wait(self, pending: PendingInput) -> dict[str, Any]:
        """Return the answers to questions that `park_input` opened."""
        return self._call(pending.wait)

    @overload
    def ask(
        self, message: str, type: type[T], *, key: str | None = ..., timeout: Timeout = ...
    ) -> T: ...

    @overload
    def ask(
        self, message: str, type: Any, *, key: str | None = ..., timeout: Timeout = ...
    ) -> Any: ...

    def ask(
        self, message: str, type: Any, *, key: str | None = None, timeout: Timeout = None
    ) -> Any:
        """Ask one form, and return the answer as a `type`."""
        return self._call(self._context.ask, message, type, key=key, timeout=timeout)

    @overload
    def receive(self, name: str, type: type[T], *, timeout: Timeout = ...) -> Message[T]: ...

    @overload
    def receive(self, name: str, type: Any, *, timeout: Timeout = ...) -> Message[Any]: ...

    def receive(self, name: str, type: Any, *, timeout: Timeout = None) -> Message[Any]:
        """The next message of that name."""
        return self._call(self._context.receive, name, type, timeout=timeout)

    @overload
    def step(
        self,
        name: str,
        fn: Callable[[*Args], Awaitable[T]],
        *args: *Args,
        once: bool = ...,
        retries: int = ...,
        retry_on: RetryOn = ...,
        timeout: Duration | None = ...,
        backoff: Backoff | None = ...,
    ) -> T: ...

    @overload
    def step(
        self,
        name: str,
        fn: Callable[[*Args], T],
        *args: *Args,
        once: bool = ...,
        retries: int = ...,
        retry_on: RetryOn = ...,
        timeout: Duration | None = ...,
        backoff: Backoff | None = ...,
    ) -> T: ...

    def step(
        self,
        name: str,
        fn: Callable[..., Any],
        *args: *Args,
        once: bool = False,
        retries: int = 0,
        retry_on: RetryOn = Exception,
        timeout: Duration | None = None,
        backoff: Backoff | None = None,
    ) -> Any:
        """Run a step. A sync `fn` runs in this thread, unless it has a `timeout`."""
        host, mailbox = self._attempt.host, Mailbox()

        async def run_here(work: Callable[[], T]) -> T:
            done, context, outcomes = host.waiter(), contextvars.copy_context(), []

            def run() -> None:
                outcomes.append(outcome.capture(work))
                if not host.call_from_thread(done.set):
                    raise ShuttingDown

            mailbox.put(functools.partial(_as_step, context, run))
            await host.wait_shielded(done)
            return outcomes.pop().unwrap()

        options = once, retries, retry_on, timeout, backoff
        return self._serve(mailbox, lambda: self._context._step(name, fn, args, options, run_here))

    def sleep(self, name: str, duration: Duration | datetime) -> None:
        """Sleep until a recorded deadline."""
        self._call(self._context.sleep, name, duration)

    def cancelled(self) -> None:
        """Wait until `task.is_cancelled`."""
        self._call(self._context.cancelled)

    def _call(self, fn: Callable[..., Awaitable[T]], /, *args: Any, **kwargs: Any) -> T:
        return self._serve(Mailbox(), functools.partial(fn, *args, **kwargs))

    def _serve(self, mailbox: Mailbox, fn: Callable[[], Awaitable[T]]) -> T:
        if threading.get_ident() == self._attempt.host.thread:
            raise InvalidInput("task.blocking would block the event loop. Await the task instead.")
        if self._attempt.over:
            self._attempt.check_current()
        return call_from_thread(self._attempt.host, fn, mailbox)


def call_from_thread(
    host: Host, fn: Callable[[], Awaitable[T]], mailbox: Mailbox | None = None
) -> T:
    """Run `fn` on the loop as a call of this thread's, and do what it puts in the mailbox."""
    replies = mailbox or Mailbox()
    context = contextvars.copy_context()
    context.run(caller.set, Caller(threading.current_thread(), sys.exception()))

    async def job() -> None:
        try:
            replies.put(outcome.Value(await fn()))
        except host.Cancelled:
            replies.put(outcome.Error(ShuttingDown()))
        except BaseException as error:
            replies.put(outcome.Error(error))

    jobs: list[Job] = []
    if not host.call_from_thread(lambda: jobs.append(host.spawn(job, context))):
        raise ShuttingDown
    try:
        while callable(reply := replies.get()):
            reply()
    except BaseException:  # Ctrl-C, or a signal's handler that exits
        host.call_from_thread(lambda: jobs.pop().cancel())
        raise
    return cast(T, reply.unwrap())


def _as_step(context: contextvars.Context, run: Callable[[], None]) -> None:
    """Borrow the step's variables, so that those which `run` sets stay with the thread."""
    own = contextvars.copy_context()
    tokens = [(var, var.set(value)) for var, value in context.items() if own.get(var) is not value]
    try:
        run()
    finally:
        for var, token in tokens:
            var.reset(token)
