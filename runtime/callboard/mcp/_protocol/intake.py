"""Work that has begun goes before new starts.

An event loop takes up every request that has arrived before it returns to the tasks that it has.
After a burst those would starve, and fill `Limits.live_tasks` though they are all but done. The
refusals would then use up the processor, since reading any request costs a good part of a task.
So starts wait, which also slows their senders, and are refused only when too many do.
"""

import collections

import anyio

from ... import LimitExceeded, Limits
from ..._api.protocol import Host

AT_ONCE = 32
SPARE = 2048  # as many as uvicorn lets wait to be accepted


class Intake:
    """Lets a few starts go on in each turn of one loop, in the order in which they came."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self._turns = anyio.Semaphore(AT_ONCE, fast_acquire=True)
        self._starts: collections.Counter[str | None] = collections.Counter()  # by owner
        self._total = 0

    async def wait(self, limits: Limits, owner: str | None) -> None:
        """Raises `LimitExceeded`, but never in a burst that the board could hold all at once."""
        counts = {"live_tasks": self._total, "live_tasks_per_owner": self._starts[owner]}
        for name, count in counts.items():
            if count - AT_ONCE >= (most := getattr(limits, name) + SPARE):
                raise LimitExceeded(
                    f"Too many calls wait to start a task: the limit is {most} (Limits.{name} and"
                    f" {SPARE} more). Try again later."
                )
        self._total += 1
        self._starts[owner] += 1
        try:
            async with self._turns:
                await self.host.checkpoint()
        finally:
            self._total -= 1
            self._starts[owner] -= 1
            if not self._starts[owner]:
                del self._starts[owner]
