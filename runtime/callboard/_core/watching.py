"""Following tasks from the host. A slow reader skips to the newest state, and delays nobody."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Self

from callboard_statemachine.state import State

from .attempt import running_on
from .config import exceeded
from .errors import BoardClosed
from .hosts import Waiter

if TYPE_CHECKING:
    from .engine import Engine


class Watch:
    """Holds at most one unread state for each of its tasks, beginning with the given ones.

    The states must have been read just now, with no `await` since.
    """

    __slots__ = ("_attempt", "_engine", "_unread", "_waiter", "tasks")

    def __init__(self, engine: Engine, states: Iterable[State]) -> None:
        self._engine = engine
        self._unread = {state.id: state for state in states}
        self.tasks = list(self._unread)
        self._waiter: Waiter | None = None
        self._attempt = running_on(engine)

    def __enter__(self) -> Self:
        engine = self._engine
        if engine.subscriptions + len(self.tasks) > engine.limits.subscriptions:
            raise exceeded(engine.limits, "subscriptions", "Too many tasks are being watched")
        engine.subscriptions += len(self.tasks)
        engine.watches[self] = None
        for state in self._unread.values():
            engine.router.observe(state, self._changed)
        if self._attempt is not None:
            self._attempt.watches.append(self)
        engine.patrol.listen()
        return self

    def __exit__(self, *exc_info: object) -> None:
        engine = self._engine
        engine.subscriptions -= len(self.tasks)
        del engine.watches[self]
        if self._attempt is not None:
            self._attempt.watches.remove(self)
        for task in self.tasks:
            engine.router.forget(task, self._changed)

    def _changed(self, state: State) -> None:
        self._unread[state.id] = state
        self.wake()

    def wake(self) -> None:
        if self._waiter is not None:
            self._waiter.set()

    async def next(self) -> State:
        """The next state not yet read: blank if the task was pruned. Raises `BoardClosed`."""
        attempt = self._attempt
        if attempt is not None and not self._unread:  # a parent that waits holds no place
            left_off = any(task not in attempt.unkeyed_children for task in self.tasks)
            await attempt.park(self._wait(), left_off=left_off)
        else:
            await self._wait()
        return self._unread.pop(next(iter(self._unread)))

    async def _wait(self) -> None:
        engine, attempt = self._engine, self._attempt
        while not self._unread:
            if attempt is not None and attempt.told == "shutdown":
                await attempt.raise_stop()
            if engine.drained.is_set() and (attempt is None or attempt.over):
                raise BoardClosed("The board is shutting down. The task is in the log.")
            self._waiter = engine.host.waiter()
            await self._waiter.wait()
