"""One transaction on the log, from trio, without ever stalling the loop for the disk or a lock."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

import trio

from callboard_storage.errors import LogError
from callboard_storage.sqlite import locks
from callboard_storage.sqlite.log import Busy, Log

from .hosts import Host
from .telemetry import logger

T = TypeVar("T")

SHORTEST_POLL = 0.001  # for the write lock, while another process has it


class Writer:
    """Used by the router alone, so there is one transaction at a time."""

    def __init__(self, log: Log, host: Host) -> None:
        self._log = log
        self._host = host
        self.failing = False  # the last write failed, and a failed commit may still be on disk
        self.commits = 0
        self.commit_seconds = 0.0

    async def write(self, stage: Callable[[], T]) -> T:
        """Stage, commit, and return what staging returned. Raises `LogError`."""
        try:
            staged = await self._when_unlocked(stage)
            began = time.perf_counter()
            await self._host.commit(self._log.commit)
        except LogError as error:
            logger.log(logging.DEBUG if self.failing else logging.ERROR, "%s", error)
            self.failing = True
            raise
        if self.failing:
            logger.warning("%s can be written again.", self._log.path)
        self.failing = False
        self.commits += 1
        self.commit_seconds += time.perf_counter() - began
        return staged

    async def _when_unlocked(self, stage: Callable[[], T]) -> T:
        began = trio.current_time()
        while True:
            try:
                return stage()
            except Busy:
                waited = trio.current_time() - began
                if waited > locks.PATIENCE:
                    raise locks.locked_out(self._log.path) from None
                await trio.sleep(min(max(waited / 50, SHORTEST_POLL), 0.05))
