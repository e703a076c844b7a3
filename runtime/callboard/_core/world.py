"""What the runtime takes from outside, so that a test or a simulation can hand it its own."""

import os
import time
from collections.abc import Callable

import attrs

from callboard_storage.sqlite.log import Log

from .hosts import Host, current_host

_last_stamp = 0


def new_task_id() -> str:
    """The time in microseconds, then 128 random bits.

    The time sorts ids by creation, and keeps each insert near the last in the log's indexes.
    """
    global _last_stamp
    _last_stamp = max(time.time_ns() // 1000, _last_stamp + 1)
    return f"{_last_stamp:013x}{os.urandom(16).hex()}"


@attrs.frozen(kw_only=True)
class World:
    open_log: Callable[[str | os.PathLike[str]], Log] = Log
    now: Callable[[], float] = time.time
    new_id: Callable[[], str] = new_task_id
    host: Callable[[], Host] = current_host
    handle_signals: bool = True
