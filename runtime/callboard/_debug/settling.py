"""Waiting until an open board has done all that it can before more time passes."""

import math
import time

import anyio

from callboard_statemachine import commands as c
from callboard_statemachine.state import Phase

from .._api.lifecycle import OpenBoard
from .._engine.actor import Actor
from .._engine.router import Envelope
from .._handler.journal.calls import calls_of

LONGEST_SILENCE = 1.0  # in real seconds, for a handler that waits for something outside the board
QUIET_ROUNDS = 4  # enough for a wake-up to pass from the router to an actor and on to its handler


class Settler:
    def __init__(self, board: OpenBoard) -> None:
        self._board = board
        self._waited_out: set[tuple[str, int]] = set()

    async def settle(self) -> None:
        """Return when every handler waits for the board, or has been silent for a while."""
        router, quiet = self._board.router, 0
        events, since = router.events, time.monotonic()
        while quiet < QUIET_ROUNDS:
            # The table refuses a command for no task, once the commit under way has finished.
            await router.send(Envelope("", c.Cancel(), "board"))
            busy = self._busy()
            if router.events != events:
                quiet, events, since = 0, router.events, time.monotonic()
            elif not busy:
                quiet += 1
            elif time.monotonic() - since > LONGEST_SILENCE:
                self._waited_out |= busy
            else:
                quiet = 0
                await anyio.sleep(0.001)

    def next_deadline(self) -> float:
        """The nearest time at which something falls due."""
        board, now = self._board, self._board.deadlines.now()
        deadlines = board.deadlines.next, board.recovery.next_due, board.queues.next_due
        return min((at for at in deadlines if at > now), default=math.inf)

    def _busy(self) -> set[tuple[str, int]]:
        board, now = self._board, self._board.deadlines.now()
        busy = {(a.state.id, a.state.seq) for a in board.actors if not _rests(a, now)}
        if board.recovery.busy or board.queues.busy or board.schedules.busy:
            busy.add(("", board.router.commits))
        return busy - self._waited_out


def _rests(actor: Actor, now: float) -> bool:
    state, attempt = actor.state, actor.attempt
    if state.phase is Phase.QUEUED:
        return state.not_before > now or bool(actor.permit.wanted) or actor.in_line
    if attempt is None:
        return state.phase is Phase.SUSPENDED
    return attempt.outcome is None and attempt.idle and not calls_of(attempt).stalled
