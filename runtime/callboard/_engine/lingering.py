"""Work that outlives its task: the thread of a step that timed out, or an abandoned handler.

It keeps its task's room in a queue, and holds back a schedule's next tick. No event can follow a
task's end, so processes tell each other of it in a cursor, before that end where they can.
"""

import contextlib
from collections.abc import Callable, Mapping
from typing import NamedTuple

import msgspec

from callboard_statemachine.state import State
from callboard_storage.errors import LogError
from callboard_storage.store import Cursor, Store

from .._errors import BoardClosed
from . import cursors
from .router import Router
from .states import States

CURSOR = "work:lingering"


class Work(NamedTuple):
    task: str
    queue: str | None
    group: str


class Lingering:
    def __init__(
        self, store: Store, states: States, router: Router, is_scheduled: Callable[[str], bool]
    ) -> None:
        self._store = store
        self._states = states
        self._router = router
        self._is_scheduled = is_scheduled
        self._own: dict[object, Work] = {}
        self._saved: set[Work] | None = set()  # None: a write is under way, or may have failed
        self._version = 0  # of the cursor in which it saw that
        self.on_change: Callable[[], None] = lambda: None

    def add(self, state: State) -> Callable[[], None]:
        """Note work that may outlive this task. Returns what to call once it has stopped."""

        def stopped() -> None:
            if self._own.pop(stopped, None):
                self.on_change()

        if state.spec.queue is not None or self._is_scheduled(state.spec.name):
            self._own[stopped] = Work(state.id, state.spec.queue, state.spec.group)
            self.on_change()
        return stopped

    async def save(self) -> None:
        """Tell the other processes. If the log fails, a later call does."""
        with contextlib.suppress(LogError, BoardClosed):
            while self._saved != set(self._own.values()):
                cursor = await self._store.cursor(CURSOR)
                others, own = await self._of_others(cursor), set(self._own.values())
                if own != set(_by_holder(cursor).get(self._store.holder, ())):
                    ours = {self._store.holder: sorted(own)} if own else {}
                    self._saved, cursor = None, cursors.moved(cursor, others | ours)
                    if not await cursors.write(self._router, self._store, cursor):
                        continue
                if cursor.version >= self._version:  # replies may overtake each other
                    self._saved, self._version = own, cursor.version

    async def of_ended_tasks(self) -> list[Work]:
        """In any process. Ask this after reading which tasks are live, and none is missed."""
        others = await self._of_others(await self._store.cursor(CURSOR))
        found = sorted({*self._own.values(), *(each for work in others.values() for each in work)})
        states = await self._states.read_many(each.task for each in found)
        live = {task for task, state in states.items() if isinstance(state, State) and state.live}
        return [each for each in found if each.task not in live]

    async def _of_others(self, cursor: Cursor) -> dict[str, list[Work]]:
        return {
            holder: work
            for holder, work in _by_holder(cursor).items()
            if holder != self._store.holder and await self._store.is_alive(holder)
        }


def _by_holder(cursor: Cursor) -> Mapping[str, list[Work]]:
    return msgspec.json.decode(cursor.value or "{}", type=dict[str, list[Work]])
