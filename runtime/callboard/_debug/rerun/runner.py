"""Making the calls of a script.

The user's own board does the running, on a throwaway log that holds the record. So steps, answers
and sleeps are replayed by the very code that replays them after a crash.
"""

import dataclasses
import time
from collections.abc import Callable

import anyio
import attrs

from callboard_statemachine import commands as c
from callboard_statemachine import events as e
from callboard_statemachine.calls import CallId
from callboard_statemachine.state import HANDLED, State

from ..._api.board import Board, parts_of, setup_of
from ..._api.lifecycle import OpenBoard
from ..._config import without
from ..._engine.actor import Handler
from ..._engine.attempt import Attempt, current
from ..._engine.router import Envelope
from ..._engine.world import new_task_id
from ..._errors import Crash, InvalidInput, ShuttingDown, sole_cause
from ..._handler.journal import calls
from ..._snapshots import Task, task_of
from ..._values import MASK
from ..masking import UNMASK
from ..scratch import Clock, cut_off, planted, redirected
from .script import Script, Take
from .tracebacks import location
from .trail import Trail, TrailedCalls, TrailedContext, Visit
from .verdict import Observed, Verdict, judge

# In real seconds. One branch of a handler may be stuck while another goes on, and code outside
# steps takes what time it takes, so only silence shows that a handler has got as far as it will.
LINGER = 0.5
LONGEST_OWN_TIMEOUT = 10.0
LOOK_EVERY = 0.005


@attrs.frozen(kw_only=True)
class RerunReport:
    verdict: Verdict
    summary: str
    task: Task  # as the rerun left it
    error: BaseException | None  # what the handler raised, if that is what the verdict is about
    where: str | None  # the line of the user's code at which the rerun ended

    @property
    def passed(self) -> bool:
        return self.verdict in ("matches", "gets_past")


def handler_for(board: Board, script: Script) -> Handler:
    handlers, name = setup_of(board).handlers, script.state.spec.name
    if name not in handlers:
        known = ", ".join(map(repr, sorted(handlers))) or "none"
        raise InvalidInput(f"The app has no handler named {name!r}. It has: {known}.")
    return handlers[name]


async def rerun(
    board: Board,
    script: Script,
    *,
    run_steps: bool = False,
    on_visit: Callable[[Visit], None] = lambda visit: None,
) -> RerunReport:
    """Make the script's calls, up to the first that does not match. The board must be closed."""
    handler_for(board, script)
    if run_steps and script.masked:
        raise InvalidInput(f"No step can be run, since it would get masks for secrets. {UNMASK}")
    for call in script.calls(run_steps):
        run = await observe(board, script, Trail(call, run_steps, on_visit))
        verdict, summary = judge(run)
        if verdict != "matches":
            break
    end = run.state.end
    if script.masked:
        summary += f" Its secrets are masked, so it got {MASK} in their place."
        summary += f" {UNMASK}" * (verdict not in ("matches", "gets_past", "reproduces"))
    return RerunReport(
        verdict=verdict,
        summary=summary,
        task=dataclasses.replace(task_of(run.state), retry_of=task_of(script.state).retry_of),
        error=run.error if isinstance(end, e.Failed) and end.traceback else None,
        where=run.where,
    )


async def observe(board: Board, script: Script, trail: Trail) -> Observed:
    """Make the trail's call."""
    return await _Rerun(board, script, trail).make()


class _Rerun:
    """One call of the handler."""

    def __init__(self, board: Board, script: Script, trail: Trail) -> None:
        self._board = board
        self._script = script
        self._trail = trail
        self._call: Take = trail.call
        self._task = script.state.id
        self._handler = handler_for(board, script)
        self._attempt: Attempt | None = None
        self._calls: TrailedCalls | None = None
        self._error: BaseException | None = None
        self._at_child: State | None = None  # the state in which it was about to start a task
        self._start: Visit | None = None

    async def make(self) -> Observed:
        clock, setup = Clock(), setup_of(self._board)
        with redirected(self._board, clock):
            clock.ahead = self._call.now - time.time()
            setup.run, setup.on_error, setup.schedules = True, None, {}
            setup.world = attrs.evolve(
                setup.world, open_store=planted(self._histories), new_id=self._new_id
            )
            setup.handlers = {
                name: attrs.evolve(
                    handler, body=self._body, config=without(handler.config, "prepare")
                )
                for name, handler in setup.handlers.items()
            }
            async with self._board:
                try:
                    run = await self._follow(parts_of(self._board))
                finally:
                    self._trail.closed = True
                    cut_off(self._board)
        # Only now has a handler that was halted shown where it stood.
        return attrs.evolve(run, where=None if self._error is None else location(self._error))

    def _histories(self, holder: str) -> list[list[e.Record]]:
        return [self._call.history, *self._script.children_in(self._call, holder)]

    def _new_id(self) -> str:
        """Every new task passes here, however it is started, and none found by its key does."""
        attempt = current.get()
        if attempt is None:
            return new_task_id()  # for the app's lifespan: the task is made, and never runs
        if self._at_child is None:
            self._at_child = attempt.state
            self._start = self._trail.coming_to(CallId("child", ("",)), attempt.threaded)
        attempt.ask_to_stop("shutdown", interrupt=False)
        raise ShuttingDown

    async def _body(self, attempt: Attempt) -> object:
        if (attempt.state.id, attempt.number) != (self._task, self._call.attempt):
            await attempt.raise_stop()
        self._attempt = attempt
        attempt.calls = self._calls = TrailedCalls(attempt, self._trail)
        attempt.context = TrailedContext(attempt, self._trail)
        try:
            return await self._handler.body(attempt)
        except BaseException as error:
            self._error = sole_cause(error.cause if isinstance(error, Crash) else error)
            raise

    async def _follow(self, parts: OpenBoard) -> Observed:
        """Watch the handler until it ends, or waits for something that the record cannot give."""
        call, trail = self._call, self._trail
        stop = None if call.unwinds else call.stop
        progress, since = None, time.monotonic()
        while True:
            state = await parts.tasks.read(self._task, ...)
            ended = state.attempt >= call.attempt and (
                state.phase not in HANDLED or state.attempt > call.attempt
            )
            if ended or self._at_child:
                return self._run(self._at_child or state, ended)
            waits = self._waits()
            if progress != (latest := (state.seq, len(trail.visits), self._running, waits)):
                progress, since = latest, time.monotonic()
            silence = time.monotonic() - since
            interrupted = state.stop_by is not None and not call.unwinds
            if stop is not None and self._is_due(stop, waits, silence):
                cancel = isinstance(stop.event, e.CancelRequested)
                command = c.Cancel() if cancel else c.Expire()
                await parts.router.send(Envelope(self._task, command, stop.by))
                stop = None
            elif (waits or call.live) and not interrupted and silence > self._longest_silence():
                return self._run(state, ended=False)
            await anyio.sleep(LOOK_EVERY)

    @property
    def _running(self) -> int:
        return sum(call.runs for call in self._calls.under_way.values()) if self._calls else 0

    def _waits(self) -> bool:
        """Whether the handler waits for the board, and no step of it is at work meanwhile."""
        return self._attempt is not None and self._attempt.idle

    def _is_due(self, stop: e.Record, waits: bool, silence: float) -> bool:
        """Whether the handler has come to where the recorded cancel or timeout reached it."""
        if self._attempt is None or (self._running and not waits):
            return False
        if self._giving_up() or any(mark.seq < stop.seq for mark in self._trail.missed()):
            return silence > LONGEST_OWN_TIMEOUT  # it may be that nothing else will end it
        return silence > (LOOK_EVERY if waits else LINGER)

    def _giving_up(self) -> calls.Call | None:
        return None if self._calls is None else self._calls.giving_up()

    def _longest_silence(self) -> float:
        if self._giving_up():
            return LONGEST_OWN_TIMEOUT
        if self._call.live and not self._trail.missed():  # all that is left is new work
            return 0 if self._waits() else LINGER
        return LINGER if self._waits() else LONGEST_OWN_TIMEOUT

    def _run(self, state: State, ended: bool) -> Observed:
        error = self._error if ended else None
        if self._attempt is not None and ended:
            error = self._attempt.fault or error
        return Observed(
            trail=self._trail,
            state=state,
            ended=ended,
            waits=self._waits(),
            error=error,
            started_child=self._start,
            giving_up=None if ended or not (call := self._giving_up()) else call.id,
        )
