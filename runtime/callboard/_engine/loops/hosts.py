"""The seam between Callboard and the event loop that opened the board.

The router and the actors always run on trio. Handlers and callers run on the host, which is trio
or asyncio. Both share one thread, so nothing here needs a lock.
"""

import abc
import contextlib
import contextvars
import math
import sys
import threading
from collections.abc import Awaitable, Callable
from typing import Any, Protocol, TypeAlias, TypeVar

import trio

from callboard_storage.store import Waiter

from ..._errors import LeftBehind
from .quiet import Quiet, listen_to_trio

T = TypeVar("T")

AsyncFn: TypeAlias = Callable[[], Awaitable[None]]

LEND = 0.0003  # how long the loop may block so that the committing thread gets the GIL
SLOW_TURNS = 8  # a commit that outlasts this many such loans shows a slow disk


class Job(Protocol):
    """A task on the host, cancelled in the host's own way."""

    def cancel(self) -> object: ...


class Wakeup:
    """Wakes one trio task, from trio or from the host. One that comes before the wait is kept."""

    __slots__ = ("_host", "_set", "_task")

    def __init__(self, host: "Host") -> None:
        self._host = host
        self._set = False
        self._task: trio.lowlevel.Task | None = None

    def set(self, *_: object) -> None:
        self._set = True
        if self._task is not None:
            task, self._task = self._task, None
            trio.lowlevel.reschedule(task)
            self._host.wake_trio()

    async def wait(self, deadline: float = math.inf) -> None:
        """Return once it has been set since the last wait, or at `deadline` on trio's clock."""
        if not self._set:
            self._task = trio.lowlevel.current_task()
            if deadline == math.inf:  # a cancel scope would cost more than the wait
                await trio.lowlevel.wait_task_rescheduled(self._abort)
            else:
                with trio.CancelScope(deadline=deadline):
                    await trio.lowlevel.wait_task_rescheduled(self._abort)
        self._set = False

    def _abort(self, _: object) -> trio.lowlevel.Abort:
        self._task = None
        return trio.lowlevel.Abort.SUCCEEDED


class Host(abc.ABC):
    """What Callboard needs from an event loop. Its waits work on trio and on the host alike."""

    Cancelled: type[BaseException]
    in_order = False  # whether tasks run in the order in which they were woken
    current_task: Callable[[], object] = staticmethod(trio.lowlevel.current_task)
    monotonic = staticmethod(trio.current_time)

    def __init__(self) -> None:
        self.thread = threading.get_ident()
        self.disk_is_slow = False  # the loop had many turns during the last commit
        self._threads: set[Waiter] = set()
        # Trio shuffles each turn's tasks, so it takes two to be sure that all have run.
        self.quiet = Quiet(listen_to_trio, trio.lowlevel.checkpoint, self.monotonic, turns=2)

    async def open(self) -> None:  # noqa: B027
        """Make sure that trio runs, until the matching `close`."""

    async def close(self) -> None:
        """Stop waiting for threads: a loop cannot end while one of its tasks waits, shielded."""
        for done in self._threads:
            done.set()

    def wake_trio(self) -> None:  # noqa: B027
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
    async def wait_shielded(self, waiter: Waiter) -> None:
        """Wait through any cancellation, which takes effect afterwards."""

    @abc.abstractmethod
    def checkpoint(self) -> Awaitable[None]:
        """Let other tasks run, and raise any cancellation that is due."""

    async def checkpoint_if_cancelled(self) -> None:
        """Raise any cancellation that is due, and otherwise go straight on."""
        await trio.lowlevel.checkpoint_if_cancelled()

    @abc.abstractmethod
    def is_cancelling(self) -> bool:
        """Whether the running job has been cancelled, rather than something that it awaited."""

    def raise_if_cancelling(self) -> None:  # noqa: B027
        """Raise again a cancellation that was caught, on a loop that raises each only once."""

    def this_turn(self) -> Callable[[], bool]:
        """A function that is true while the loop is in its present turn, if order is fixed."""
        return lambda: False  # trio shuffles its tasks

    async def sleep(self, duration: float) -> None:
        await trio.sleep(duration)

    async def readable(
        self, fd: int, timeout: float, done: Callable[[], bool] = lambda: True
    ) -> bool:
        return await self._ready(fd, timeout, done, to_write=False)

    async def writable(self, fd: int, timeout: float) -> bool:
        return await self._ready(fd, timeout, lambda: True, to_write=True)

    async def _ready(
        self, fd: int, timeout: float, done: Callable[[], bool], *, to_write: bool
    ) -> bool:
        wait = trio.lowlevel.wait_writable if to_write else trio.lowlevel.wait_readable
        with trio.move_on_after(timeout):
            while True:
                await wait(fd)
                if done():
                    return True
        return False

    def spawn_on_trio(self, fn: AsyncFn) -> None:
        # A system task, because a board is entered and left by different tasks in any order.
        trio.lowlevel.spawn_system_task(fn, name="callboard")
        self.wake_trio()

    async def in_thread(self, fn: Callable[[], T]) -> T:
        """Run `fn` in a daemon thread, and wait until it returns or `close`."""
        done, outcomes = self.waiter(), []

        def deliver(outcome: Any) -> None:
            outcomes.append(outcome)
            self.call_from_thread(done.set)

        context = contextvars.copy_context()
        trio.lowlevel.start_thread_soon(lambda: context.run(_off_the_loop, fn), deliver)
        self._threads.add(done)
        try:
            await self.wait_shielded(done)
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
        finished, wakeup, outcomes = threading.Lock(), Wakeup(self), []
        finished.acquire()
        waiting, turns, self.disk_is_slow = False, 0, False

        def deliver(outcome: Any) -> None:
            outcomes.append(outcome)
            finished.release()
            if waiting:
                self.call_from_thread(wakeup.set)

        trio.lowlevel.start_thread_soon(fn, deliver)
        while not finished.acquire(timeout=LEND):
            waiting, turns = True, turns + 1
            self.disk_is_slow = turns > SLOW_TURNS
            await wakeup.wait(trio.current_time() + 0.001)
            waiting = False
        outcomes.pop().unwrap()


def _off_the_loop(fn: Callable[[], T]) -> T:
    # A context copied from the loop may say that async code is running here.
    if sniffio := sys.modules.get("sniffio"):
        sniffio.current_async_library_cvar.set(None)
    return fn()


class TrioHost(Host):
    Cancelled = trio.Cancelled

    def __init__(self) -> None:
        super().__init__()
        self._token = trio.lowlevel.current_trio_token()

    def waiter(self) -> Waiter:
        return trio.Event()

    def spawn(self, fn: AsyncFn, context: contextvars.Context) -> Job:
        scope = trio.CancelScope()

        async def job() -> None:
            with scope:
                await fn()

        trio.lowlevel.spawn_system_task(job, name="handler", context=context)
        return scope

    def call_from_thread(self, fn: Callable[[], object]) -> bool:
        with contextlib.suppress(trio.RunFinishedError):
            self._token.run_sync_soon(fn)
            return True
        return False

    async def wait_shielded(self, waiter: Waiter) -> None:
        with trio.CancelScope(shield=True):
            await waiter.wait()

    def checkpoint(self) -> Awaitable[None]:
        return trio.lowlevel.checkpoint()

    def is_cancelling(self) -> bool:
        return True  # trio raises Cancelled for no other reason
