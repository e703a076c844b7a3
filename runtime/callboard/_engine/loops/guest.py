"""asyncio as the host, with trio as its guest.

An idle guest normally waits for I/O in a thread, so each wake-up crosses threads and starves
beside a busy loop. Our trio tasks do no I/O. So one of them stays runnable, which makes trio ask
for its next tick instead of going to the thread, and we grant that tick only when another task is
runnable or a deadline is due.
"""

import asyncio
import contextlib
import contextvars
import functools
import os
import signal
import threading
import time
import types
from collections.abc import Awaitable, Callable
from typing import Any, Self

import anyio.lowlevel
import trio

from callboard_storage.store import Waiter

from .hosts import AsyncFn, Host, Job, TrioHost, Wakeup
from .quiet import Quiet, listen_to_asyncio

_thread = threading.local()  # a thread holds one guest run, however many boards are open
_inherited: list[Host] = []  # kept, so that a forked child never finalises its parent's tasks


class _Clock(trio.abc.Clock):
    """Lets a forked child end its copy of the guest run. Trio has no call for that, but a run
    ends if its clock raises, before any task gets another turn.
    """

    stopped = False

    def start_clock(self) -> None:
        pass

    def current_time(self) -> float:
        if self.stopped:
            raise RuntimeError("This run belongs to the parent process.")
        return time.perf_counter()

    def deadline_to_sleep_time(self, deadline: float) -> float:
        return deadline - self.current_time()


class _Waiter:
    """Like `asyncio.Event`, at a fraction of its size, and trio's tasks can wait for it too."""

    __slots__ = ("_futures", "_host")

    def __init__(self, host: "AsyncioHost") -> None:
        self._host = host
        self._futures: list[asyncio.Future[None] | Wakeup] | None = []

    def set(self) -> None:
        futures, self._futures = self._futures, None
        for future in futures or ():
            if isinstance(future, Wakeup):
                future.set()
            elif not future.done():
                future.set_result(None)

    def is_set(self) -> bool:
        return self._futures is None

    async def wait(self) -> None:
        if self._futures is None:
            return
        if (host := self._host).current_task() is None:  # so this is a trio task
            self._futures.append(wakeup := Wakeup(host))
            await wakeup.wait()
        else:
            self._futures.append(future := host._loop.create_future())
            await future


class _Job:
    """A task that starts even if it is cancelled first, as a task in trio would."""

    __slots__ = ("_cancelled", "_started", "task")

    def __init__(self, host: "AsyncioHost", fn: AsyncFn, context: Any) -> None:
        self._started = self._cancelled = False
        self.task = host._loop.create_task(self._run(fn, host._jobs), context=context)

    async def _run(self, fn: AsyncFn, jobs: set["_Job"]) -> None:
        if not hasattr(self, "task"):  # an eager task factory has started it inside trio's tick
            await asyncio.sleep(0)
        self._started = True
        if self._cancelled:
            self.task.cancel()
        jobs.add(self)
        try:
            await fn()
        finally:
            jobs.discard(self)

    def cancel(self) -> None:
        self._cancelled = True
        if self._started:
            self.task.cancel()


class AsyncioHost(Host):
    Cancelled = asyncio.CancelledError
    in_order = True

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__()
        self._loop = loop
        # To look the loop up would cost a system call.
        self.current_task = functools.partial(asyncio.current_task, loop)
        self.quiet = Quiet(listen_to_asyncio, _next_turn, self.monotonic, turns=1)
        self._jobs: set[_Job] = set()  # the loop holds a waiting task only weakly
        self._users = 0
        self._ended: _Waiter | None = None  # None while there is no guest run
        self._ending = False
        self._clock = _Clock()
        self._tick: Callable[[], object] = lambda: None  # the last that trio has asked for
        self._granted = True
        self._timer: asyncio.TimerHandle | None = None
        self._context = contextvars.Context()

    @classmethod
    def of_running_loop(cls) -> Self:
        loop = asyncio.get_running_loop()
        host: Self | None = getattr(_thread, "host", None)
        if host is None or host._loop is not loop:
            if host is not None and host._ended is not None:
                raise RuntimeError("A board is still open on another event loop of this thread.")
            host = _thread.host = cls(loop)
        return host

    async def open(self) -> None:
        while self._ending and self._ended is not None:
            await self._ended.wait()
        if self._ended is None:
            self._start_guest()
        self._users += 1

    async def close(self) -> None:
        self._users -= 1
        if self._users == 0 and self._ended is not None:
            await super().close()
            self._ending = True
            self.wake_trio()
            await self.wait_shielded(self._ended)

    def _start_guest(self) -> None:
        on_interrupt = signal.getsignal(signal.SIGINT)
        trio.lowlevel.start_guest_run(
            self._stay_runnable,
            run_sync_soon_threadsafe=self._loop.call_soon_threadsafe,
            run_sync_soon_not_threadsafe=self._tick_wanted,
            done_callback=self._guest_ended,
            clock=self._clock,
            host_uses_signal_set_wakeup_fd=True,
        )
        self._ended = _Waiter(self)
        if signal.getsignal(signal.SIGINT) is not on_interrupt:
            signal.signal(signal.SIGINT, on_interrupt)  # Ctrl-C stays the host's business

    async def _stay_runnable(self) -> None:
        while not self._ending:
            await trio.lowlevel.cancel_shielded_checkpoint()

    def disown(self) -> None:
        """In a forked child: end its copy of the guest run, so that the thread may run trio."""
        if self._ended is not None:
            _inherited.append(self)
            self._clock.stopped = True
            self._tick()

    def _guest_ended(self, outcome: Any) -> None:
        if self._clock.stopped:
            return
        ended, self._ended, self._ending = self._ended, None, False
        self._tick = lambda: None  # the last one holds the whole run
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        if ended is not None:
            ended.set()
        outcome.unwrap()

    def _tick_wanted(self, tick: Callable[[], object]) -> None:
        self._tick, self._granted = tick, False
        if self._ended is None or self._ending:
            return self.wake_trio()
        guest = trio.lowlevel.current_statistics()
        if guest.tasks_runnable > 1 or guest.seconds_to_next_deadline <= 0:
            return self.wake_trio()
        when = self._loop.time() + min(guest.seconds_to_next_deadline, 60)
        if self._timer is None or when < self._timer.when() - 0.0005:
            if self._timer is not None:
                self._timer.cancel()
            self._timer = self._loop.call_at(when, self._timer_rang, context=self._context)
        return None

    def _timer_rang(self) -> None:
        self._timer = None
        self.wake_trio()

    def wake_trio(self) -> None:
        if not self._granted:
            self._granted = True
            self._loop.call_soon(self._tick, context=self._context)

    def waiter(self) -> Waiter:
        return _Waiter(self)

    def spawn(self, fn: AsyncFn, context: contextvars.Context) -> Job:
        return _Job(self, fn, context)

    def call_from_thread(self, fn: Callable[[], object]) -> bool:
        with contextlib.suppress(RuntimeError):
            self._loop.call_soon_threadsafe(fn, context=self._context)
            return True
        return False

    async def wait_shielded(self, waiter: Waiter) -> None:
        if trio.lowlevel.in_trio_task():  # where nothing is ever cancelled
            return await waiter.wait()
        # anyio cancels a task again on every turn of the loop, unless it is shielded its way.
        cancelled = False
        with anyio.CancelScope(shield=True):
            while not waiter.is_set():
                try:
                    await waiter.wait()
                except asyncio.CancelledError:
                    cancelled = True
        if cancelled and (task := asyncio.current_task()):
            task.uncancel()
            task.cancel()  # raised at the next wait, as in trio
        return None

    def checkpoint(self) -> Awaitable[None]:
        return trio.lowlevel.checkpoint() if self.current_task() is None else _next_turn()

    async def checkpoint_if_cancelled(self) -> None:
        if self.is_cancelling():
            await _next_turn()
        await anyio.lowlevel.checkpoint_if_cancelled()

    async def sleep(self, duration: float) -> None:
        await (trio.sleep if trio.lowlevel.in_trio_task() else asyncio.sleep)(duration)

    async def _ready(
        self, fd: int, timeout: float, done: Callable[[], bool], *, to_write: bool
    ) -> bool:
        add = self._loop.add_writer if to_write else self._loop.add_reader
        remove = self._loop.remove_writer if to_write else self._loop.remove_reader
        ready, over = list[bool](), self.waiter()

        def notice() -> None:
            if not ready and done():
                ready.append(True)
                over.set()

        add(fd, notice)
        timer = self._loop.call_later(timeout, over.set)
        try:
            await over.wait()
        finally:
            timer.cancel()
            remove(fd)
        return bool(ready)

    def this_turn(self) -> Callable[[], bool]:
        turn = [True]
        self._loop.call_soon(turn.clear, context=self._context)
        return lambda: bool(turn)

    def raise_if_cancelling(self) -> None:
        if self.is_cancelling():
            raise asyncio.CancelledError

    def is_cancelling(self) -> bool:
        task = asyncio.current_task()
        return task is not None and task.cancelling() > 0


@types.coroutine
def _next_turn() -> Any:
    """What `asyncio.sleep(0)` comes to."""
    yield


def current_host() -> Host:
    """The host for the loop that is running this code."""
    return TrioHost() if trio.lowlevel.in_trio_task() else AsyncioHost.of_running_loop()


def _forget_in_child() -> None:
    host: AsyncioHost | None = vars(_thread).pop("host", None)
    if host is not None and not trio.lowlevel.in_trio_task():  # one tick cannot run in another
        host.disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
