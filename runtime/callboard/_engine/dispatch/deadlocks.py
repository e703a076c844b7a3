"""Finding parents that fill a queue while they wait for tasks that need its room."""

import collections
import contextlib
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from callboard_statemachine.state import State

from ..._config import Queue


class _Task(NamedTuple):
    queue: str | None
    id: str


class Joins:
    """Which of this board's handlers wait for which tasks."""

    def __init__(self) -> None:
        self._by_queue: dict[str | None, dict[str, list[_Task]]] = collections.defaultdict(dict)

    @contextlib.contextmanager
    def during(self, parent: State, child: State) -> Iterator[None]:
        parents, awaited = self._by_queue[parent.spec.queue], _Task(child.spec.queue, child.id)
        parents.setdefault(parent.id, []).append(awaited)
        try:
            yield
        finally:
            parents[parent.id].remove(awaited)
            if not parents[parent.id]:
                del parents[parent.id]

    def within(self, queue: str) -> dict[str, str]:
        """For each task of the queue that waits for others of it, one of those.

        One is enough: if every task that has room waits, any that it waits for is stuck too.
        """
        found = ((parent, self._first(queue, parent)) for parent in self._by_queue[queue])
        return {parent: child for parent, child in found if child is not None}

    def _first(self, queue: str, parent: str) -> str | None:
        """The wait may go through tasks that are not in the queue."""
        path, seen = [_Task(queue, parent)], set()
        while path:
            task = path.pop()
            for child in reversed(self._by_queue[task.queue].get(task.id, ())):
                if child.queue == queue:
                    return child.id
                if child not in seen:
                    seen.add(child)
                    path.append(child)
        return None


def lasting(joins: Mapping[str, str], live: Mapping[str, State]) -> dict[str, str]:
    """The waits that have not ended, and that no cancel on its way to the child is about to end."""

    def lasts(parent: State | None, child: State | None) -> bool:
        if parent is None or child is None:
            return False
        return not (parent.cancelling and child.parent == parent.id and not child.spec.spared)

    return {
        parent: child for parent, child in joins.items() if lasts(live.get(parent), live.get(child))
    }


def victim(queue: Queue, joins: Mapping[str, str], live: Mapping[str, State]) -> str | None:
    """The parent that must fail for the others to go on. Every process names the same one."""
    stuck = dict(joins)
    while True:
        groups = collections.Counter(live[parent].spec.group for parent in stuck)
        full = len(stuck) >= (queue.concurrency or math.inf)
        blocked = [
            parent
            for parent, child in stuck.items()
            if live[child].waiting == "turn"
            and (full or groups[live[child].spec.group] >= (queue.per_group or math.inf))
        ]
        still = {*blocked, *(parent for parent, child in stuck.items() if child in stuck)}
        if len(still) == len(stuck):
            return max(blocked, default=None)
        stuck = {parent: stuck[parent] for parent in still}
