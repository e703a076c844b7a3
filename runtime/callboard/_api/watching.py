"""Following tasks from the host. A slow reader skips to the newest state, and delays nobody."""

import collections
import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Self

from callboard_statemachine.events import Record
from callboard_statemachine.state import State
from callboard_storage.store import Waiter

from .._config import Limits, exceeded
from .._engine.attempt import Attempt
from .._engine.loops.hosts import Host
from .._engine.shutdown import Shutdown
from .._engine.states import States
from .._errors import BoardClosed
from .._handler.journal.calls import calls_of

_CLOSING = "The board is shutting down. The task is in the log."


class Watches:
    """All of a board's."""

    def __init__(self, states: States, host: Host, shutdown: Shutdown, limits: Limits) -> None:
        self.states = states
        self.host = host
        self.shutdown = shutdown
        self.subscriptions = 0
        self.open: dict[Callable[[], None], Sequence[str]] = {}  # what wakes each, and its tasks
        self._limits = limits
        shutdown.on_stage.append(self._end_if_drained)

    def subscribe(self, count: int) -> None:
        """A negative `count` gives subscriptions back."""
        if count > 0 and self.subscriptions + count > self._limits.subscriptions:
            raise exceeded(self._limits, "subscriptions", "Too many tasks are being watched")
        self.subscriptions += count

    def tasks(self) -> Iterator[str]:
        return iter([task for tasks in self.open.values() for task in tasks])

    def _end_if_drained(self) -> None:
        """Not sooner, so that a caller still gets the result of a handler that finishes in time."""
        for wake in self.open if self.shutdown.drained.is_set() else ():
            wake()

    async def end_of(self, state: State) -> State:
        """For a caller that is no handler, and so need not be woken for any other change."""
        task, over = state.id, self.host.waiter()

        def changed(newer: State, records: Sequence[Record]) -> None:
            nonlocal state
            if not (state := newer).live:
                over.set()

        self.subscribe(1)
        self.open[wake := over.set] = (task,)
        state = self.states.observe(state, changed)
        try:
            if state.live and not self.shutdown.drained.is_set():
                await over.wait()
        finally:
            self.subscriptions -= 1
            del self.open[wake]
            self.states.forget(task, changed)
        if state.live:
            raise BoardClosed(_CLOSING)
        return state


class Watch:
    """Holds at most one unread state for each of its tasks, beginning with their present ones."""

    __slots__ = ("_attempt", "_awaiting", "_unread", "_waiter", "_watches", "tasks")

    def __init__(
        self,
        watches: Watches,
        states: Iterable[State],
        attempt: Attempt | None,
        awaiting: Callable[[Attempt, State], AbstractContextManager[None]],
    ) -> None:
        self._watches = watches
        self._awaiting = awaiting
        self._unread: collections.OrderedDict[str, State] = collections.OrderedDict()
        for state in states:
            self._unread[state.id] = state
        self._waiter: Waiter | None = None
        self._attempt = attempt
        self.tasks = list(self._unread)

    def __enter__(self) -> Self:
        self._watches.subscribe(len(self.tasks))
        self._watches.open[self.wake] = self.tasks
        for task in self.tasks:
            self._unread[task] = self._watches.states.observe(self._unread[task], self._changed)
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._watches.subscribe(-len(self.tasks))
        del self._watches.open[self.wake]
        for task in self.tasks:
            self._watches.states.forget(task, self._changed)

    def _changed(self, state: State, records: Sequence[Record]) -> None:
        self._unread[state.id] = state
        self.wake()

    def wake(self) -> None:
        if self._waiter is not None:
            self._waiter.set()

    async def next(self) -> State:
        """The next state not yet read: blank if the task was pruned. Raises `BoardClosed`."""
        attempt = self._attempt
        if attempt is not None and attempt.is_current and not self._unread:
            await self._wait_in_handler(attempt)
        while not self._unread:
            if self._watches.shutdown.drained.is_set():
                raise BoardClosed(_CLOSING)
            self._waiter = self._watches.host.waiter()
            await self._waiter.wait()
        return self._unread.popitem(last=False)[1]

    async def _wait_in_handler(self, attempt: Attempt) -> None:
        """A parent that waits holds no permit, and its queue knows what it waits for."""
        calls = calls_of(attempt)
        # A cancel is raised here too, unless the wait is part of the unwinding.
        unwinds = attempt.state.spec.unwind and not calls.is_unwinding

        def must_stop() -> bool:
            doomed = attempt.stop_reason is not None and attempt.fault is not None
            stopping = unwinds and attempt.state.stop_by is not None
            return attempt.stop_reason == "shutdown" or doomed or stopping

        async def wait() -> None:
            while not self._unread and attempt.is_current:
                if must_stop():
                    await attempt.raise_stop()
                self._waiter = self._watches.host.waiter()
                await attempt.until(must_stop, waiter=self._waiter)

        with contextlib.ExitStack() as waits:
            for state in filter(None, map(self._watches.states.known, self.tasks)):
                waits.enter_context(self._awaiting(attempt, state))
            await calls.scope.park(wait)
