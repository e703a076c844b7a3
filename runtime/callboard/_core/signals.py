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
from types import FrameType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .engine import Engine

_engines: list[Engine] = []
_previous: dict[int, Any] = {}
_fatal: list[int] = []


def register(engine: Engine) -> None:
    if threading.current_thread() is not threading.main_thread():
        return
    _engines.append(engine)
    on_terminate = signal.getsignal(signal.SIGTERM)
    if _previous or not (callable(on_terminate) or on_terminate is signal.SIG_DFL):
        return
    for number in (signal.SIGTERM, signal.SIGINT):
        if number == signal.SIGTERM or (
            callable(on_terminate) and signal.getsignal(number) == on_terminate
        ):
            _previous[number] = signal.signal(number, _handle)


def unregister(engine: Engine) -> None:
    if engine in _engines:
        _engines.remove(engine)
        if not _engines:
            _restore()
            if _fatal:
                signal.raise_signal(_fatal.pop())


def _restore() -> None:
    for number in list(_previous):
        if signal.getsignal(number) is _handle:  # otherwise a later handler may still call ours
            signal.signal(number, _previous.pop(number))


def _handle(number: int, frame: FrameType | None) -> None:
    previous = _previous[number]
    if callable(previous):
        for engine in _engines:
            engine.host.call_from_thread(engine.begin_shutdown)
        previous(number, frame)
    elif _fatal or not _engines:  # a second signal does not wait
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
    else:
        _fatal.append(number)
        for engine in _engines:
            engine.host.call_from_thread(engine.close_in_background)


def _forget_in_child() -> None:
    """A forked child has none of its parent's boards, and must still die of SIGTERM."""
    _engines.clear()
    _restore()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
