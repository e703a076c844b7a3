"""An asyncio loop on a thread of its own, for programs that have no loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import ParamSpec, TypeVar

from .hosts import AsyncFn

P = ParamSpec("P")
T = TypeVar("T")


class BackgroundLoop:
    """Returns once `enter` has run on the loop, or raises what that raised."""

    def __init__(self, enter: AsyncFn, leave: AsyncFn) -> None:
        self._stop = Future[None]()
        entered = Future[None]()

        async def run() -> None:
            asyncio.get_running_loop().set_default_executor(_LateExecutor())
            try:
                await enter()
            except BaseException as error:
                return entered.set_exception(error)
            entered.set_result(None)
            await asyncio.wrap_future(self._stop)
            return await leave()

        self._thread = threading.Thread(
            target=lambda: asyncio.run(run()), name="callboard", daemon=True
        )
        self._thread.start()
        try:
            entered.result()
        except BaseException:
            self._stop.set_result(None)
            raise

    def stop(self) -> None:
        """Run `leave`, and wait for the loop to end."""
        self._stop.set_result(None)
        self._thread.join()


class _LateExecutor(ThreadPoolExecutor):
    """Falls back on plain threads, since Python stops every pool before handlers' grace is over."""

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        try:
            return super().submit(fn, *args, **kwargs)
        except RuntimeError:
            future = Future[T]()

        def run() -> None:
            try:
                future.set_result(fn(*args, **kwargs))
            except BaseException as error:
                future.set_exception(error)

        future.set_running_or_notify_cancel()
        threading.Thread(target=run, daemon=True).start()
        return future


class _LastThread(threading.Thread):
    """Told apart from the program's threads, or two of these would wait for each other."""


def at_exit(fn: Callable[[], None]) -> None:
    """Call `fn` once the program's own threads have ended.

    `atexit` would be too late, since Python 3.12 starts no thread there and a commit needs one.
    """

    def is_the_programs(thread: threading.Thread) -> bool:
        return not (thread.daemon or isinstance(thread, _LastThread)) and thread.is_alive()

    def call_when_last() -> None:
        while thread := next(filter(is_the_programs, threading.enumerate()), None):
            thread.join()
        fn()

    _LastThread(target=call_when_last, name="callboard exit", daemon=False).start()
