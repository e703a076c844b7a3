"""Where a commit waits for the disk: on a thread, or for a lone caller on the event loop.

The two hand-overs to and from a thread take longer than a quick disk does. But a disk can turn
slow, so after a commit has stalled the loop, none is made there for a minute.
"""

import time

from ..store import Waits
from .log import Log

QUICK = 0.001
QUICK_IN_A_ROW = 8
STALL = 0.005
AFTER_A_STALL = 60.0
BETWEEN_CHECKPOINTS = 64  # commits on the loop; the next goes to the thread, and may checkpoint


class Committer:
    def __init__(self, log: Log, waits: Waits, *, may_block: bool) -> None:
        self._log = log
        self._waits = waits
        self._quick = 0  # commits in a row that were quick, and for one task
        self._on_loop = 0
        self._not_before = 0.0 if may_block else float("inf")

    async def commit(self, *, alone: bool) -> None:
        self._quick *= alone
        trusted = self._quick >= QUICK_IN_A_ROW and time.monotonic() >= self._not_before
        if trusted and self._on_loop < BETWEEN_CHECKPOINTS:
            if not self._on_loop:
                self._log.allow_checkpoints(False)
            self._on_loop += 1
            began = time.monotonic()
            try:
                self._timed_commit()
            finally:
                if (now := time.monotonic()) - began > STALL:
                    self._not_before = now + AFTER_A_STALL
        else:
            if self._on_loop:
                self._log.allow_checkpoints(True)
            self._on_loop = 0
            await self._waits.commit(self._timed_commit)

    def _timed_commit(self) -> None:
        began, quick, self._quick = time.monotonic(), self._quick, 0
        self._log.commit()
        if time.monotonic() - began < QUICK:
            self._quick = quick + 1
