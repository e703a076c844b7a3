"""The patrol: hears what other processes commit, takes over from dead ones, and prunes."""

from __future__ import annotations

import collections
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import trio

from callboard_statemachine import commands as c
from callboard_statemachine.state import HANDLED, Phase, State
from callboard_statemachine.table import Decision
from callboard_storage.errors import CallboardError

from .hosts import Bell
from .telemetry import logger

if TYPE_CHECKING:
    from .engine import Engine

LISTEN_EVERY = 0.08  # news within a tenth of a second, for under 1% of a core
LOOK_EVERY = 1.0
CHORES_AT_ONCE = 32
PRUNE_EVENTS = 600  # per transaction, which keeps it to a few milliseconds
PRUNE_MARGIN = 1.0  # so that other processes see a task end before it goes, even with no ttl


class Patrol:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._bell = Bell(engine.host)
        self._backlog: collections.OrderedDict[str, None] = collections.OrderedDict()
        self._tending = 0
        self._pruning = False
        self._reported: set[str] = set()
        self._look_at = -math.inf
        self._listening = False
        self._clock_offset = engine.now() - trio.current_time()
        self._closed = False

    def listen(self) -> None:
        """Something is now observed, so news must be heard promptly."""
        if not self._listening:
            self._listening = True
            self._bell.ring()

    def look_soon(self) -> None:
        self._look_at = -math.inf
        self._bell.ring()

    def close(self) -> None:
        self._closed = True
        self._bell.ring()

    async def run(self) -> None:
        router = self._engine.router
        while not self._closed:
            if look := trio.current_time() >= self._look_at:
                self._look_at = trio.current_time() + LOOK_EVERY  # even if the log cannot be read
            try:
                router.hear_news()
                if look:
                    self._look()
            except Exception as error:
                self._report(error)
            self._work_off_backlog()
            self._listening = router.observed
            soon = trio.current_time() + LISTEN_EVERY if self._listening else math.inf
            if self._backlog:  # the bell may have rung already, and then its wait would not yield
                await trio.lowlevel.checkpoint()
            await self._bell.wait(min(soon, self._look_at))

    def _look(self) -> None:
        engine, reader, now = self._engine, self._engine.log.reader, self._engine.now()
        offset, self._clock_offset = self._clock_offset, now - trio.current_time()
        if abs(self._clock_offset - offset) > 0.5:  # the wall clock has jumped
            engine.wake_actors()
        if engine.shutdown is not None:
            return
        if not engine.runs:  # it has no duties, but whoever waits here must see the task end
            self._backlog.update(dict.fromkeys(t for watch in engine.watches for t in watch.tasks))
            return
        for child in reader.children_to_cancel():
            engine.router.submit(child, c.Cancel(), "parent")
        if not self._backlog:
            dead = [holder for holder in reader.holders() if not self._is_alive(holder)]
            found = [task for holder in dead for task in reader.held_by(holder)]
            found += reader.unheld(engine.handlers)
            found += [task for task in reader.overdue(now) if task not in engine.actors]
            self._backlog.update(dict.fromkeys(found))
        if not self._pruning:
            self._prune()

    def _work_off_backlog(self) -> None:
        for _ in range(min(CHORES_AT_ONCE - self._tending, len(self._backlog))):
            task, _ = self._backlog.popitem(last=False)
            self._tending += 1
            try:
                self.tend(self._engine.router.read(task), self._tended)
            except Exception as error:
                self._report(error)
                self._tended()

    def _tended(self) -> None:
        self._tending -= 1
        if self._backlog:
            self._bell.ring()

    def tend(self, state: State, done: Callable[[], None]) -> None:
        """Do for a task, one commit after another, what its holder cannot. Then call `done`."""
        command = self.chore(state)
        if command is None:
            return done()

        def committed(reply: Decision | Exception) -> None:
            try:
                if isinstance(reply, Exception):
                    raise reply
                self.tend(reply.state, done)
            except Exception as error:
                self._report(error)
                done()

        return self._engine.router.submit(state.id, command, "board", committed)

    def chore(self, state: State) -> c.Command | None:
        engine = self._engine
        if not state.live or state.holder == engine.holder:
            return None
        orphaned = state.holder is None or not self._is_alive(state.holder)
        if orphaned and state.phase in HANDLED:
            return c.Interrupt(state.attempt, "crash")
        if state.due_at is not None and state.due_at <= engine.now():
            return c.Abandon() if state.phase is Phase.STOPPING else c.Expire()
        heir = engine.holder if engine.can_run(state.spec.name) else None
        return c.Claim(state.holder, heir) if orphaned and heir != state.holder else None

    def _is_alive(self, holder: str) -> bool:
        return holder == self._engine.holder or self._engine.log.is_alive(holder)

    def _prune(self, removed: int | None = None) -> None:
        """Remove expired tasks, a small batch at a time, between the groups of commands."""
        engine, self._pruning = self._engine, False
        if removed != 0 and engine.shutdown is None:
            try:
                expired = engine.log.reader.expired(engine.now() - PRUNE_MARGIN, PRUNE_EVENTS)
            except CallboardError as error:
                return self._report(error)
            if expired:
                self._pruning = True
                engine.router.remove(expired, self._prune)
        return None

    def _report(self, error: Exception) -> None:
        """Say it once: the same fault is met again at every look."""
        if str(error) not in self._reported and not self._closed:
            if len(self._reported) > 1000:
                self._reported.clear()
            self._reported.add(str(error))
            logger.error("%s", error, exc_info=None if isinstance(error, CallboardError) else error)
