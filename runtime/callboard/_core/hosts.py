"""The seam between Callboard and the event loop that opened the board.

The router and the actors always run on trio. Handlers and callers run on the host, which is trio
or asyncio. Both share one thread, so nothing here needs a lock.
"""

import abc
import contextlib
import contextvars
import functools
import math
import sys
import threading
from collections.abc import Awaitable, Callable
from typing import Any, Protocol, TypeAlias, TypeVar

import trio

from .errors import LeftBehind

T = TypeVar("T")

AsyncFn: TypeAlias = Callable[[], Awaitable[None]]

LEND = 0.0003  # how long the loop may block so that the committing thread gets the GIL


class Waiter(Protocol):
    """A one-time event that code on the host can wait for."""

    def set(self) -> None: ...

    def is_set(self) -> bool: ...

    async def wait(self) -> None: ...


class Job(Protocol):
    """A task on the host, cancelled in the host's own way."""

    def cancel(self) -> object: ...


class Bell:
    """Wakes one trio task, from trio or from the host. A ring before the wait is kept."""

    __slots__ = ("_host", "_rung", "_task")

    def __init__(self, host: "Host") -> None:
        self._host = host
        self._rung = False
        self._task: trio.lowlevel.Task | None = None

    def ring(self, *_: object) -> None:
        self._rung = True
        if self._task is not None:
            task, self._task = self._task, None
            trio.lowlevel.reschedule(task)
            self._host.nudge()

    async def wait(self, deadline: float = math.inf) -> None:
        """Return when it has rung since the last wait, or at `deadline` on trio's clock."""
        if not self._rung:
            self._task = trio.lowlevel.current_task()
            if deadline == math.inf:  # a cancel scope would cost more than the wait
                await trio.lowlevel.wait_task_rescheduled(self._abort)
            else:
                with trio.CancelScope(deadline=deadline):
                    await trio.lowlevel.wait_task_rescheduled(self._abort)
        self._rung = False

    def _abort(self, _: object) -> trio.lowlevel.Abort:
        self._task = None
        return trio.lowlevel.Abort.SUCCEEDED


class Host(abc.ABC):
    """What Callboard needs from an event loop."""

    Cancelled: type[BaseException]

    async def open(self) -> None:  # noqa: B027
        """Make sure that trio runs, until the matching `close`."""

    async def close(self) -> None:
        """Stop waiting for threads: a loop cannot end while one of its tasks waits, shielded."""
        for done in self._threads:
            done.set()

    @functools.cached_property
    def _threads(self) -> set[Waiter]:
        return set()

    def nudge(self) -> None:  # noqa: B027
        """Note that a trio task has become runnable."""

    @abc.abstractmethod
    def waiter(self) -> Waiter: ...

    @abc.abstractmethod
    def spawn(self, fn: AsyncFn, context: contextvars.Context) -> Job:
        """Run `fn` on the host. It always starts, even if it is cancelled at once."""

    @abc.abstractmethod
    def call_from_thread(self, fn: Callable[[], object]) -> bool:
        """Run `fn` on the loop soon. False if the loop is gone."""

    @abc.abstractmethod
    async def outwait(self, waiter: Waiter) -> None:
        """Wait through any cancellation, which takes effect afterwards."""

    @abc.abstractmethod
    async def checkpoint(self) -> None:
        """Let other tasks run, and raise any cancellation that is due."""

    @abc.abstractmethod
    def is_cancelling(self) -> bool:
        """Whether the running job has been cancelled, rather than something that it awaited."""

    def spawn_on_trio(self, fn: AsyncFn) -> None:
        # A system task, because a board is entered and left by different tasks in any order.
        trio.lowlevel.spawn_system_task(fn, name=fn.__qualname__)
        self.nudge()

    async def in_thread(self, fn: Callable[[], T]) -> T:
        """From the host: run `fn` in a daemon thread, and wait until it returns or `close`."""
        done, outcomes = self.waiter(), []

        def deliver(outcome: Any) -> None:
            outcomes.append(outcome)
            self.call_from_thread(done.set)

        context = contextvars.copy_context()
        trio.lowlevel.start_thread_soon(lambda: context.run(_off_the_loop, fn), deliver)
        self._threads.add(done)
        try:
            await self.outwait(done)
        finally:
            self._threads.discard(done)
        if not outcomes:
            raise LeftBehind("The board has closed.")
        result: T = outcomes.pop().unwrap()
        return result

    async def commit(self, fn: Callable[[], None]) -> None:
        """From trio: run `fn`, which waits for the disk, in a thread.

        A thread starves beside a busy loop, as it must win back the GIL after every system call.
        So the loop lends it the GIL by blocking for a moment each millisecond. On a fast disk the
        first such moment is enough, which also saves a wake-up.
        """
        finished, bell, outcomes = threading.Lock(), Bell(self), []
        finished.acquire()
        away = False

        def deliver(outcome: Any) -> None:
            outcomes.append(outcome)
            finished.release()
            if away:
                self.call_from_thread(bell.ring)

        trio.lowlevel.start_thread_soon(fn, deliver)
        while not finished.acquire(timeout=LEND):
            away = True
            await bell.wait(trio.current_time() + 0.001)
            away = False
        outcomes.pop().unwrap()


def _off_the_loop(fn: Callable[[], T]) -> T:
    # A context copied from the loop may say that async code is running here.
    if sniffio := sys.modules.get("sniffio"):
        sniffio.current_async_library_cvar.set(None)
    return fn()


class TrioHost(Host):
    Cancelled = trio.Cancelled

    def __init__(self) -> None:
        self._token = trio.lowlevel.current_trio_token()

    def waiter(self) -> Waiter:
        return trio.Event()

    def spawn(self, fn: AsyncFn, context: contextvars.Context) -> Job:
        scope = trio.CancelScope()

        async def job() -> None:
            with scope:
                await fn()

        trio.lowlevel.spawn_system_task(job, name=fn.__qualname__, context=context)
        return scope

    def call_from_thread(self, fn: Callable[[], object]) -> bool:
        with contextlib.suppress(trio.RunFinishedError):
            self._token.run_sync_soon(fn)
            return True
        return False

    async def outwait(self, waiter: Waiter) -> None:
        with trio.CancelScope(shield=True):
            await waiter.wait()

    async def checkpoint(self) -> None:
        await trio.lowlevel.checkpoint()

    def is_cancelling(self) -> bool:
        return True  # trio raises Cancelled for no other reason


def current_host() -> Host:
    """The host for the loop that is running this code."""
    if trio.lowlevel.in_trio_task():
        return TrioHost()
    from .guest import AsyncioHost  # here, because it builds on this module

    return AsyncioHost.of_running_loop()
