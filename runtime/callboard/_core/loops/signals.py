"""Shutting boards down on SIGTERM and Ctrl-C, without taking either from the application.

- If the application handles SIGTERM, as uvicorn does, its handler still runs. Boards begin their
  shutdown at once and end their waits, since those would block the server's own. Ctrl-C is treated
  alike if it has the same handler; otherwise it unwinds `async with board` without our help.
- If nobody handles it, boards shut down and the process then dies of the signal, as it would have.
"""

import os
import signal
import threading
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


class _Link:
    """Our handler, in front of the one that it found. With no board open it changes nothing."""

    def __init__(self, earlier: Callable[[int, FrameType | None], object] | None) -> None:
        self.earlier = earlier
        # sse-starlette finds uvicorn's server through its signal handler, to end its streams.
        self.__self__ = getattr(earlier, "__self__", None)

    def __call__(self, number: int, frame: FrameType | None) -> None:
        global _dying
        if self.earlier is not None:
            for board in _boards:
                board.host.call_from_thread(board.begin_shutdown)
            self.earlier(number, frame)
        elif _dying or not _boards:  # a second signal does not wait
            die_of(number)
        else:
            _dying = True
            for board in _boards:
                board.host.call_from_thread(board.close_in_background)


def register(board: Closable) -> None:
    if threading.current_thread() is threading.main_thread():
        _boards.append(board)
        go_first()
        if _dying:  # it was opening when the signal came
            board.host.call_from_thread(board.close_in_background)


def unregister(board: Closable) -> None:
    if board in _boards:
        _boards.remove(board)
        if not _boards:
            step_aside()
            if _dying:
                die_of(signal.SIGTERM)


def go_first() -> None:
    """Get in front of the current handler, which a server that starts in an open board replaces."""
    if not _boards or threading.current_thread() is not threading.main_thread():
        return
    found = signal.getsignal(signal.SIGTERM)
    if found is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _Link(None))
    elif callable(found) and not isinstance(found, _Link):
        for number in (signal.SIGTERM, signal.SIGINT):
            if signal.getsignal(number) == found:
                signal.signal(number, _Link(found))


def die_of(number: int) -> NoReturn:
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process is immune to signals that it leaves alone


def step_aside() -> None:
    """Put back the handlers that ours went in front of."""
    for number in (signal.SIGTERM, signal.SIGINT):
        if isinstance(link := signal.getsignal(number), _Link):
            signal.signal(number, link.earlier or signal.SIG_DFL)


def _forget_in_child() -> None:
    """A forked child has none of its parent's boards, and must still die of SIGTERM."""
    global _dying
    _dying = False
    _boards.clear()
    step_aside()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
