"""Shutting boards down on SIGTERM and Ctrl-C, without taking either from the application.

- If the application handles SIGTERM, as uvicorn does, its handler still runs. Boards begin their
  shutdown at once and end their waits, since those would block the server's own. Ctrl-C is treated
  alike if it has the same handler; otherwise it unwinds `async with board` without our help.
- If nobody handles it, boards shut down and the process then dies of the signal, as it would have.
"""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from .engine import Engine

_engines: list[Engine] = []
_dying = False  # of a SIGTERM that nobody handles, once the last board has closed


class _Link:
    """Our handler, in front of the one that it found. With no board open it changes nothing."""

    def __init__(self, earlier: Callable[[int, FrameType | None], object] | None) -> None:
        self.earlier = earlier

    def __call__(self, number: int, frame: FrameType | None) -> None:
        global _dying
        if self.earlier is not None:
            for engine in _engines:
                engine.host.call_from_thread(engine.begin_shutdown)
            self.earlier(number, frame)
        elif _dying or not _engines:  # a second signal does not wait
            die_of(number)
        else:
            _dying = True
            for engine in _engines:
                engine.host.call_from_thread(engine.close_in_background)


def register(engine: Engine) -> None:
    if threading.current_thread() is threading.main_thread():
        _engines.append(engine)
        go_first()
        if _dying:  # it was opening when the signal came
            engine.host.call_from_thread(engine.close_in_background)


def unregister(engine: Engine) -> None:
    if engine in _engines:
        _engines.remove(engine)
        if not _engines:
            _step_aside()
            if _dying:
                die_of(signal.SIGTERM)


def go_first() -> None:
    """Get in front of the current handler, which a server that starts in an open board replaces."""
    if not _engines or threading.current_thread() is not threading.main_thread():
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


def _step_aside() -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        if isinstance(link := signal.getsignal(number), _Link):
            signal.signal(number, link.earlier or signal.SIG_DFL)


def _forget_in_child() -> None:
    """A forked child has none of its parent's boards, and must still die of SIGTERM."""
    global _dying
    _dying = False
    _engines.clear()
    _step_aside()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
