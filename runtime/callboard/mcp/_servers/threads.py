"""Sync functions run in anyio's worker threads, as in the SDK, so that `anyio.from_thread` works.

Those threads must not keep the process from exiting, nor the loop from ending. So the attempt
waits for one through a thread of its own, which can be left behind.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextvars
import functools
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import anyio
import anyio.from_thread
import anyio.lowlevel
import anyio.to_thread
import trio

from ... import TaskCancelled
from ..._api.protocol import Attempt, ShuttingDown

T = TypeVar("T")


class _Worker(threading.local):
    loop: asyncio.AbstractEventLoop | None = None  # its board's, while it runs a function


_worker = _Worker()


class _Relay(asyncio.SelectorEventLoop):
    """A loop that starts workers, and passes what their functions ask of it to the board's loop.

    Under asyncio, anyio's workers are daemons only if the thread that starts them is one. And a
    worker knows no loop but the one that started it. No option of anyio's changes either.
    """

    def is_closed(self) -> bool:
        return super().is_closed() if _worker.loop is None else _worker.loop.is_closed()

    def call_soon_threadsafe(self, *args: Any, **options: Any) -> asyncio.Handle:  # type: ignore[override]
        if _worker.loop is None:
            return super().call_soon_threadsafe(*args, **options)
        return _worker.loop.call_soon_threadsafe(*args, **options)

    def create_task(self, *args: Any, **options: Any) -> asyncio.Task[Any]:
        try:
            running = asyncio.get_running_loop()  # the board's, in a call that was passed on
        except RuntimeError:
            running = self
        if running is self:
            return super().create_task(*args, **options)
        return running.create_task(*args, **options)


# It runs in a daemon thread, for as long as any function does.
_relay = anyio.from_thread.BlockingPortalProvider("asyncio", {"loop_factory": _Relay})


class _SyncFunction(Generic[T]):
    def __init__(self, attempt: Attempt, fn: Callable[[], T]) -> None:
        self._attempt = attempt
        self._fn = fn
        self._token = anyio.lowlevel.current_token()
        self._loop = None if trio.lowlevel.in_trio_task() else asyncio.get_running_loop()
        self._outcome: concurrent.futures.Future[T] = concurrent.futures.Future()
        self._lock = threading.Lock()
        self._scope: anyio.CancelScope | None = None  # only while the function runs

    # On the board's loop

    async def pass_on_interruption(self) -> None:
        await self._attempt.until(lambda: self._attempt.interrupted)
        self._interrupt()

    def _interrupt(self) -> None:
        # The relay leaves its scope alone while the function runs, and all that can be cancelled
        # in it runs on this loop.
        with self._lock:
            if self._scope is not None:
                self._scope.cancel()

    # In the attempt's thread

    def wait(self) -> T:
        start = functools.partial(self._start_worker, contextvars.copy_context())
        try:
            if self._loop is None:
                anyio.from_thread.run(start, token=self._token)
            else:
                with _relay as portal:
                    portal.call(start)
        except BaseException:
            if self._outcome.cancel():  # the function has not begun, and now never will
                raise
        return self._outcome.result()

    # On trio, or on the relay

    async def _start_worker(self, context: contextvars.Context) -> None:
        with anyio.CancelScope() as scope:
            await anyio.to_thread.run_sync(
                context.run,
                self._work,
                scope,
                abandon_on_cancel=self._loop is None,  # or trio could not end before the function
                limiter=anyio.CapacityLimiter(1),  # `Limits.threads` has admitted it already
            )

    # In the worker

    def _work(self, scope: anyio.CancelScope) -> None:
        if not self._outcome.set_running_or_notify_cancel():
            return
        self._scope, _worker.loop = scope, self._loop
        try:
            if self._attempt.interrupted:
                self._attempt.host.call_from_thread(self._interrupt)
            self._outcome.set_result(self._fn())
        except BaseException as error:
            self._outcome.set_exception(error)
        finally:
            with self._lock:
                self._scope = _worker.loop = None


async def in_worker(attempt: Attempt, fn: Callable[[], T]) -> T:
    """Like `attempt.in_thread`. To anyio, an interrupted attempt is a cancelled caller."""
    host, call = attempt.host, _SyncFunction(attempt, attempt.surrounded(fn))
    watching = host.spawn(call.pass_on_interruption, contextvars.Context())
    try:
        return await attempt.in_thread(call.wait)
    except (host.Cancelled, concurrent.futures.CancelledError):
        if not attempt.interrupted:
            raise
        raise (ShuttingDown if attempt.stop_reason == "shutdown" else TaskCancelled) from None
    finally:
        watching.cancel()
