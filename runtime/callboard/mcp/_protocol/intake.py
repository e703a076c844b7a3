"""Work that has begun goes before new starts.

An event loop takes up every request that has arrived before it returns to the tasks that it has.
After a burst those would starve, and fill `Limits.live_tasks` though they are all but done. The
refusals would then use up the processor, since reading any request costs a good part of a task.
So starts wait, which also slows their senders, and are refused only when too many do.
"""

import collections

from callboard_storage.store import Waiter

from ..._core.config import Limits
from ..._core.errors import LimitExceeded
from ..._core.protocol import Host

AT_ONCE = 32
SPARE = 2048  # as many as uvicorn lets wait to be accepted


class Intake:
    """Lets a few starts go on in each turn of the loop, in the order in which they came."""

    def __init__(self) -> None:
        self._passing = 0
        self._line: collections.OrderedDict[Waiter, None] = collections.OrderedDict()
        self._owned: collections.Counter[str | None] = collections.Counter()

    async def wait(self, host: Host, limits: Limits, owner: str | None) -> None:
        """Raises `LimitExceeded`, but never in a burst that the board could hold all at once."""
        if self._passing < AT_ONCE:
            self._passing += 1
        else:
            _check(limits, "live_tasks", len(self._line))
            _check(limits, "live_tasks_per_owner", self._owned[owner])
            await self._wait_in_line(host.waiter(), owner)
        try:
            await host.checkpoint()
        finally:
            self._hand_on()

    async def _wait_in_line(self, turn: Waiter, owner: str | None) -> None:
        self._line[turn] = None
        self._owned[owner] += 1
        try:
            await turn.wait()
        except BaseException:
            if turn.is_set():
                self._hand_on()
            else:
                del self._line[turn]
            raise
        finally:
            self._owned[owner] -= 1
            if not self._owned[owner]:
                del self._owned[owner]

    def _hand_on(self) -> None:
        if self._line:
            self._line.popitem(last=False)[0].set()
        else:
            self._passing -= 1


def _check(limits: Limits, name: str, waiting: int) -> None:
    if waiting >= (most := getattr(limits, name) + SPARE):
        raise LimitExceeded(
            f"Too many calls wait to start a task: the limit is {most} (Limits.{name} and {SPARE}"
            " more). Try again later."
        )
