"""Ending a stdio server cleanly on SIGTERM, Ctrl-C and a closed stdin.

The SDK reads stdin in a thread that nothing can interrupt, and leaves its lifespan only at the end
of input. So it gets a pipe for its stdin, which a thread of ours feeds and can close.
"""

import contextlib
import contextvars
import os
import signal
import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from types import FrameType

import anyio

from .... import BoardClosed
from ...._api.protocol import current_host, die_of, step_aside
from ..._protocol.tasks import ServedTasks

LAST_REPLIES = 0.05  # for the calls that a shutdown has ended to write their replies


@contextlib.asynccontextmanager
async def closing_on_signals(tasks: ServedTasks) -> AsyncIterator[Callable[[], None]]:
    """Yields the call that does what a signal would."""
    host, signalled = current_host(), anyio.Event()

    def note_the_end() -> None:
        tasks.input_closed = True

    async def close_when_signalled(close: Callable[[], None]) -> None:
        await signalled.wait()
        with contextlib.suppress(BoardClosed):
            # A client closes stdin, then sends SIGTERM, and soon SIGKILL.
            tasks.begin_shutdown(hurry=tasks.input_closed)
            await tasks.drained()
            await anyio.sleep(LAST_REPLIES)
        close()

    tasks.input_closed = False
    with _relayed_stdin(note_the_end) as close:
        job = host.spawn(lambda: close_when_signalled(close), contextvars.copy_context())
        try:
            with _on_signals(lambda: host.call_from_thread(signalled.set)):
                yield signalled.set
        except* BrokenPipeError:  # the last replies, to a client that has died
            if not tasks.input_closed:
                raise
        finally:
            job.cancel()


@contextlib.contextmanager
def _on_signals(stop: Callable[[], object]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    seen: list[int] = []

    def handle(number: int, frame: FrameType | None) -> None:
        if seen:  # a second signal does not wait
            die_of(number)
        seen.append(number)
        stop()
        # The loop's own Ctrl-C handler would cancel the lifespan's cleanup, so it is left out.
        if number == signal.SIGTERM and callable(earlier := previous.get(signal.SIGTERM)):
            earlier(number, frame)

    def restore() -> None:
        while previous:
            number, handler = previous.popitem()
            signal.signal(number, handler or signal.SIG_DFL)  # None, if C code had set it

    def leave_the_child_alone() -> None:
        """At the fork, since a handler in Python can miss a signal that comes before a sleep."""
        restore()
        step_aside()

    previous = {each: signal.signal(each, handle) for each in (signal.SIGTERM, signal.SIGINT)}
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=leave_the_child_alone)
    try:
        yield
    finally:
        restore()


@contextlib.contextmanager
def _relayed_stdin(before_end: Callable[[], None]) -> Iterator[Callable[[], None]]:
    """Put a pipe in the place of stdin. Yields the call that makes it end."""
    try:
        is_real = sys.stdin.fileno() == 0
    except (AttributeError, OSError, ValueError):
        is_real = False
    if not is_real:
        yield before_end
        return
    # Two copies, since Windows locks a descriptor while it is read, and `dup2` would wait for that.
    source, original, (outlet, inlet) = os.dup(0), os.dup(0), os.pipe()
    os.dup2(outlet, 0)
    os.close(outlet)
    mutex, open_ends = threading.Lock(), [inlet]

    def close() -> None:
        before_end()
        with mutex:
            for end in open_ends:
                # The relay may be about to write, so the number must not become another file's.
                nowhere = os.open(os.devnull, os.O_WRONLY)
                os.dup2(nowhere, end, inheritable=False)
                os.close(nowhere)

    def relay() -> None:
        with contextlib.suppress(OSError):
            while data := os.read(source, 65536):
                while data:
                    data = data[os.write(inlet, data) :]
        close()
        with mutex:
            os.close(open_ends.pop())

    if hasattr(os, "register_at_fork"):  # a forked child's copy would keep the pipe from ending
        os.register_at_fork(after_in_child=lambda: os.close(open_ends.pop()) if open_ends else None)
    threading.Thread(target=relay, name="callboard stdin", daemon=True).start()
    try:
        yield close
    finally:
        close()
        os.dup2(original, 0)
        os.close(original)
