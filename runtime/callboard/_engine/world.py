"""What the runtime takes from outside, so that a test or a simulation can hand it its own."""

import os
import time
from collections.abc import Callable

import attrs

from callboard_storage.opening import open_store
from callboard_storage.store import Opener

from .loops.guest import current_host
from .loops.hosts import Host

_last_stamp = 0


def new_task_id(now: Callable[[], float] = time.time) -> str:
    """The time in microseconds, then 128 random bits.

    The time sorts ids by creation, and keeps each insert near the last in the log's indexes.
    """
    global _last_stamp
    _last_stamp = max(int(now() * 1_000_000), _last_stamp + 1)
    return f"{_last_stamp:013x}{os.urandom(16).hex()}"


@attrs.frozen(kw_only=True)
class Timing:
    """A board's own pace, in seconds."""

    listen_every: float = 0.09  # for changes whose hint was lost; each costs a process a wake-up
    look_every: float = 1.0  # for dead holders, a clock that was set, and tasks to admit or prune
    handover: float = 0.15  # how long a queue's room is left for a process with none of its tasks
    cleanup: float = 2.0  # from interrupting a handler at shutdown to abandoning it
    quick_task: float = 0.00025  # about what the loop spends on one, to compare with a commit


@attrs.frozen(kw_only=True)
class World:
    open_store: Opener = open_store
    now: Callable[[], float] | None = None  # in place of the store's clock
    new_id: Callable[[], str] | None = None
    host: Callable[[], Host] = current_host
    handle_signals: bool = True
    timing: Timing = Timing()
