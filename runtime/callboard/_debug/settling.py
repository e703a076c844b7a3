"""Waiting until an open board has done all that it can before more time passes."""

import math
import time

import anyio

from callboard_statemachine import commands as c
from callboard_statemachine.state import Phase, State

from .._core.actor import Actor
from .._core.engine import Engine
from .._core.patrol import PRUNE_MARGIN

PATIENCE = 1.0  # in real seconds, for a handler that waits for something outside the board
QUIET_ROUNDS = 4  # enough for a wake-up to pass from the router to an actor and on to its handler


class Settler:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._waited_out: set[tuple[str, int]] = set()

    async def settle(self) -> None:
        """Return when every handler waits for the board, or has been silent for a while."""
        engine, quiet = self._engine, 0
        events, since = engine.router.events, time.monotonic()
        while quiet < QUIET_ROUNDS:
            # The table refuses a command for no task, once the commit under way has finished.
            await engine.router.send("", c.Cancel(), "board")
            busy = self._busy()
            if engine.router.events != events:
                quiet, events, since = 0, engine.router.events, time.monotonic()
            elif not busy:
                quiet += 1
            elif time.monotonic() - since > PATIENCE:
                self._waited_out |= busy
            else:
                quiet = 0
                await anyio.sleep(0.001)

    def next_deadline(self) -> float:
        """The nearest time at which something falls due for a task that the board holds."""
        now = self._engine.now()
        deadlines = (at for a in self._engine.actors.values() for at in _deadlines(a.state))
        return min((at for at in deadlines if at is not None and at > now), default=math.inf)

    def _busy(self) -> set[tuple[str, int]]:
        engine, now = self._engine, self._engine.now()
        busy = {(a.state.id, a.state.seq) for a in engine.actors.values() if not _rests(a, now)}
        if engine.runs:
            busy |= {(task, 0) for task in engine.log.reader.expired(now - PRUNE_MARGIN, 1)}
        return busy - self._waited_out


def _rests(actor: Actor, now: float) -> bool:
    state, attempt = actor.state, actor.attempt
    if state.phase is Phase.QUEUED:
        return state.not_before > now or bool(actor.ticket.wanted)
    if attempt is None:
        return state.phase is Phase.SUSPENDED
    return attempt.parked > 0 and attempt.outcome is None


def _deadlines(state: State) -> list[float | None]:
    questions = (state.questions[key].deadline for key in state.open)
    return [state.due_at, state.not_before, *state.sleeps.values(), *questions]
