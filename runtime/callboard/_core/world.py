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
class World:
    open_store: Opener = open_store
    now: Callable[[], float] | None = None  # in place of the store's clock
    new_id: Callable[[], str] | None = None
    host: Callable[[], Host] = current_host
    handle_signals: bool = True
