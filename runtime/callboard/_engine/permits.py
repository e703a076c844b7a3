"""Permits: who may run now, and who is next."""

import collections
import heapq
import itertools
from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeAlias

from .loops.hosts import Host


class Pool(NamedTuple):
    """Something of which there is only so much, and how much of it one permit takes."""

    name: Hashable
    capacity: int
    share: int = 1


Pools: TypeAlias = tuple[Pool, ...]


class Permit:
    """One runner's standing: the pools that it draws on, and those that it waits for."""

    __slots__ = ("granted", "held", "priority", "turn", "wanted")

    def __init__(self, priority: int = 0) -> None:
        self.priority = priority
        self.held: Pools = ()
        self.wanted: Pools = ()
        self.turn = 0
        self.granted: Callable[[], None] | None = None


class Permits:
    """Grants permits by priority and then in order of asking, for all their pools at once.

    Since none holds one pool while it waits for another, a full pool blocks only those who need it.
    """

    def __init__(self, host: Host) -> None:
        self._host = host
        self._lines: dict[Pools, list[tuple[int, int, Permit]]] = {}
        self._turns = itertools.count(1)
        self.used: collections.Counter[Hashable] = collections.Counter()
        self.queued = 0
        self.once_freed: Callable[[], None] | None = None

    def fits(self, pools: Pools) -> bool:
        used = self.used
        for name, capacity, share in pools:  # noqa: SIM110 - every task passes here
            if used[name] + share > capacity:
                return False
        return True

    def try_take(self, permit: Permit, pools: Pools) -> bool:
        """Take from the pools if they have room. This jumps no line, as no one in one fits."""
        if not self.fits(pools):
            return False
        self.take(permit, pools)
        return True

    def take(self, permit: Permit, pools: Pools) -> None:
        """Take from the pools, room or not."""
        for name, _, share in pools:
            self.used[name] += share
        permit.held += pools

    def take_or_queue(self, permit: Permit, pools: Pools, granted: Callable[[], None]) -> bool:
        if self.try_take(permit, pools):
            return True
        permit.wanted, permit.granted, permit.turn = pools, granted, next(self._turns)
        heapq.heappush(self._lines.setdefault(pools, []), (-permit.priority, permit.turn, permit))
        self.queued += 1
        return False

    async def acquire(self, permit: Permit, pools: Pools) -> None:
        """Release the permit afterwards, even if this raises."""
        granted = self._host.waiter()
        if not self.take_or_queue(permit, pools, granted.set):
            await granted.wait()

    def leave_line(self, permit: Permit) -> None:
        if pools := permit.wanted:
            permit.wanted, permit.granted, permit.turn = (), None, 0
            self.queued -= 1
            line = self._lines[pools]
            while line and line[0][1] != line[0][2].turn:
                heapq.heappop(line)
            if not line:
                del self._lines[pools]

    def release(self, permit: Permit, keep: Pools = ()) -> None:
        """Give up everything that the permit holds or waits for, except `keep`."""
        self.leave_line(permit)
        held = permit.held
        self.give_back(permit, tuple(pool for pool in held if pool not in keep) if keep else held)

    def give_back(self, permit: Permit, pools: Pools) -> None:
        """Give up some of what it holds, and keep its turn in any line."""
        held = permit.held
        permit.held = () if pools is held else tuple(pool for pool in held if pool not in pools)
        for name, _, share in pools:
            self.used[name] -= share
        if (freed := self.once_freed) is not None:
            self.once_freed = None
            freed()
        while self._lines and (heads := [v[0] for k, v in self._lines.items() if self.fits(k)]):
            first = min(heads)[2]
            granted = first.granted
            self.take(first, first.wanted)
            self.leave_line(first)
            if granted is not None:
                granted()
