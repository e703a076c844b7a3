"""Shutting boards down on SIGTERM and Ctrl-C, without taking either from the application.

- If the application handles SIGTERM, as uvicorn does, its handler still runs. Boards begin their
  shutdown at once and end their waits, since those would block the server's own. Ctrl-C is treated
  alike if it has the same handler; otherwise it unwinds `async with board` without our help.
- If nobody handles it, boards shut down and the process then dies of the signal, as it would have.

A board on another thread, such as one that `board.blocking` opened, leaves the application's
handler alone, since it closes when the process exits. Only uvicorn never lets that happen: once it
has stopped, it kills the process with the same signal. So it gets SIGTERM after such a board's
handlers have stopped.
"""

import ctypes
import os
import signal
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import NoReturn, Protocol

from .hosts import Host


class Closable(Protocol):
    """An open board."""

    host: Host

    def begin_shutdown(self) -> None: ...

    def close_in_background(self) -> None: ...


_boards: list[Closable] = []
_dying = False  # of a SIGTERM that nobody handles, once the last board has closed
_draining: list[Closable] = []  # the boards for which uvicorn's SIGTERM is held back


class _Handler:
    """Ours, in front of the one that it found. With no board open it changes nothing."""

    def __init__(self, earlier: Callable[[int, FrameType | None], object] | None) -> None:
        self.earlier = earlier
        self._may_hold_back = _is_uvicorns(earlier)
        # To end its streams, sse-starlette looks for uvicorn's server here and nowhere else.
        self.__self__ = getattr(earlier, "__self__", None)

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if self.earlier is None:
            return _close_and_die(number)
        waits_for = _on_other_threads() if self._may_hold_back and number == signal.SIGTERM else []
        _draining[:], self._may_hold_back = waits_for, False
        for board in _boards.copy():
            board.host.call_from_thread(board.begin_shutdown)
        if not waits_for:  # or else `drained` sends the signal again
            self.earlier(number, frame)
        return None


def _close_and_die(number: int) -> None:
    global _dying
    if _dying or not _boards:  # a second signal does not wait
        die_of(number)
    _dying = True
    for board in _boards.copy():
        board.host.call_from_thread(board.close_in_background)


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _on_other_threads() -> list[Closable]:
    return [board for board in _boards if board.host.thread != threading.main_thread().ident]


def _is_uvicorns(handler: object) -> bool:
    return hasattr(getattr(handler, "__self__", None), "should_exit")


def _update_handlers(_: object = None) -> int:
    if _boards:
        go_first()
    else:
        step_aside()
    return 0


_as_c_function = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(_update_handlers)


def _update_on_main_thread() -> None:
    """Only the main thread may set a handler, and only the C API can ask it to run something."""
    if _on_main_thread():
        _update_handlers()
    else:
        ctypes.pythonapi.Py_AddPendingCall(_as_c_function, None)


def register(board: Closable) -> None:
    _boards.append(board)
    _update_on_main_thread()
    if _dying:  # it was opening when the signal came
        board.host.call_from_thread(board.close_in_background)


def drained(board: Closable) -> None:
    """All of the board's handlers have stopped."""
    if board in _draining:
        _draining.remove(board)
        if not _draining:
            os.kill(os.getpid(), signal.SIGTERM)


def unregister(board: Closable) -> None:
    if board in _boards:
        _boards.remove(board)
        drained(board)
        if not _boards:
            if _dying:
                die_of(signal.SIGTERM)
            _update_on_main_thread()


def wait_if_dying() -> None:
    """Keep a script in its blocking call until the signal ends it, with no traceback."""
    while _dying and _on_main_thread() and _on_other_threads() == _boards:
        time.sleep(1)


def go_first() -> None:
    """Get in front of the current handler, which a server that starts in an open board replaces."""
    if not _boards or not _on_main_thread():
        return
    found = signal.getsignal(signal.SIGTERM)
    if found is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _Handler(None))
    elif callable(found) and not isinstance(found, _Handler):
        if _on_other_threads() == _boards and not _is_uvicorns(found):
            return
        for number in (signal.SIGTERM, signal.SIGINT):
            if signal.getsignal(number) == found:
                signal.signal(number, _Handler(found))


def die_of(number: int) -> NoReturn:
    if _on_main_thread():
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
    else:  # our handler takes this for a second signal, unless the main thread is stuck
        os.kill(os.getpid(), number)
        time.sleep(1)
    os._exit(128 + number)  # a container's first process is immune to signals that it leaves alone


def step_aside() -> None:
    """Put back the handlers that ours went in front of."""
    for number in (signal.SIGTERM, signal.SIGINT):
        if isinstance(ours := signal.getsignal(number), _Handler):
            signal.signal(number, ours.earlier or signal.SIG_DFL)


def _forget_in_child() -> None:
    """A forked child has none of its parent's boards, and must still die of SIGTERM."""
    global _dying
    _dying = False
    _boards.clear()
    _draining.clear()
    step_aside()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
