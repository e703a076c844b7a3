"""Carrying out a plan: a storm of faults and crashes, then a calm in which every task must end."""

import collections
import contextlib
import contextvars
import functools
import itertools
import logging
import os
import random
import re
import shutil
import tempfile
from pathlib import Path

import jsonschema  # noqa: F401 - or the first seed of a process would wait for this import
import pytest
import trio
import trio.testing

from callboard import Board, CallboardError, LogError
from callboard._api.board import add_handler, parts_of, setup_of
from callboard._engine import router
from callboard._engine.world import Timing, World
from callboard._handler.function import function_handler
from callboard_storage.sqlite import store
from callboard_storage.sqlite.log import Log
from callboard_storage.sqlite.store import SQLiteStore

from .clients import Clients
from .disk import Disk
from .handlers import Planned, play
from .host import OneShotHost, SimulatedHost, current_process
from .network import RemoteStore
from .plans import CRON, EPOCH, Call
from .referee import Referee
from .rules import CONTAINED, NO_LOST_WAKE_UP

CALM = 60.0  # far longer than any task of a plan needs


class Process:
    """One life of a board."""

    def __init__(self, simulation, life):
        self.simulation, self.life = simulation, life
        self.name = f"p{len(simulation.processes)}"
        self.alive = True
        self.open = self.closing = self.dies_in_commit = False
        self.log = self.holder = self.hint = None
        self.host = (OneShotHost if life.cancels_once else SimulatedHost)(self)
        self._stop, self.gone = trio.Event(), trio.Event()
        plan = simulation.plan
        self.board = Board(
            simulation.disk.path,
            limits=plan.limits,
            run=life.runs,
            shutdown_grace=plan.shutdown_grace,
        )
        setup_of(self.board).world = World(
            open_store=self._open_store,
            now=simulation.now,
            new_id=simulation.new_id,
            host=lambda: self.host,
            handle_signals=False,
            timing=Timing(listen_every=plan.listen_every, quick_task=0.05),
        )
        for handler in simulation.handlers:
            if handler.name != life.lacks:
                add_handler(self.board, handler)
        if "tick" in plan.configs:
            self.board.schedule("tick", CRON, {"moves": ["work", "finish"]})
        self.host.spawn(self._live, contextvars.Context())

    def __str__(self):
        return self.name

    @property
    def in_service(self):
        return self.alive and not self.closing

    @property
    def holds_tasks(self):
        return self.open and self.in_service and self.board.statistics().held > 0

    def report(self, error):
        if self.alive:
            self.simulation.referee.caught(error)

    async def _open_store(self, location, waits, hint):
        self.hint = hint
        store = await SQLiteStore.open(location, waits, hint, open_log=self._open_log)
        return RemoteStore(store, self) if self.simulation.plan.latencies else store

    def _open_log(self, path):
        self.log = self.simulation.disk.open_log(self)
        self.holder = self.log.holder.id
        return self.log

    async def _live(self):
        referee = self.simulation.referee
        while not self.open:
            try:
                async with self.board:
                    self.open, parts = True, parts_of(self.board)
                    referee.note(self, "is open as", self.holder)
                    await self._stop.wait()
            except LogError:
                if self.open:
                    raise
                await trio.sleep(0.25)
        referee.note(self, "has closed")
        stories = referee.stories.values()
        while any(run.active and run.process is self for each in stories for run in each.runs):
            await trio.sleep(0.25)  # an abandoned handler keeps its process alive
        await trio.lowlevel.checkpoint()
        left = (
            list(parts.actors) or +parts.permits.used or parts.permits.queued or parts.actors.owned
        )
        referee.check(not left, CONTAINED, f"{self} closed, and still holds {left}")
        self.kill()

    def stop(self, how):
        self.simulation.referee.note(self, how)
        self.dies_in_commit = "crash in" in how
        if how == "crash":
            self.kill()
        elif how != "crash in commit":
            self.closing = True
            self._stop.set()

    def kill(self):
        if self.alive:
            self.simulation.referee.note(self, "is gone")
            self.alive = False
            self.host.kill()
            if self.log is not None:
                self.log.kill()
            self.gone.set()


class Simulation:
    def __init__(self, plan, path):
        self.plan = plan
        self.rng = random.Random(f"{plan.seed} as it runs")
        self.scope = trio.CancelScope()
        self.referee = Referee(self)
        self.clients = Clients(self)
        self.disk = Disk(self, path)
        self.handlers = [function_handler(name, play, each) for name, each in plan.configs.items()]
        self.processes = []
        self.late_replies = 0
        self._ids = itertools.count(1)
        self._clock_offset = EPOCH

    def now(self):
        return self._clock_offset + trio.current_time()

    def new_id(self):
        return f"t{next(self._ids):02}"

    @property
    def stormy(self):
        return trio.current_time() < self.plan.storm

    def delay(self):
        return self.rng.choice(self.plan.delays) if self.stormy else 0

    async def run(self):
        try:
            with self.scope:
                await self._storm()
                await self._calm()
                for process in self.processes:
                    process.stop("shutdown")
                with trio.move_on_after(CALM) as patience:
                    for process in self.processes:
                        await process.gone.wait()
                self.referee.check(not patience.cancelled_caught, NO_LOST_WAKE_UP, "a close hangs")
                self.referee.audit(self.disk.witness)
        finally:
            for process in self.processes:
                process.kill()
            self.disk.witness.close()

    async def _storm(self):
        plan, born = self.plan, {}

        def begin(number, life):
            born[number] = Process(self, life)
            self.processes.append(born[number])

        def end(number, life):
            born[number].stop(life.how)

        def jump():
            self.referee.note("the clock jumps by", plan.clock_jump[1])
            self._clock_offset += plan.clock_jump[1]

        # Calls come a moment late, so that the boards of the first instant are open for them.
        agenda = [(c.at + 0.001, functools.partial(self.clients.make, c)) for c in plan.calls]
        for number, life in enumerate(plan.lives):
            agenda.append((life.starts, functools.partial(begin, number, life)))
            if life.stops is not None:
                agenda.append((life.stops + 0.001, functools.partial(end, number, life)))
        if plan.clock_jump is not None:
            agenda.append((plan.clock_jump[0], jump))
        for at, happen in sorted(agenda, key=lambda item: item[0]):
            if at > trio.current_time():
                await trio.sleep_until(at)
            happen()

    async def _calm(self):
        """Give each task only what it waits for, and read nothing, as a read may wake an actor."""
        stories, deadline = self.referee.stories, trio.current_time() + CALM
        while True:
            await trio.sleep(0.5)
            live = [story for story in stories.values() if story.state.live]
            self.clients.reconnect()
            idle = not (live or self.clients.waiting or self.disk.locked)
            idle = idle and not self.referee.dispatch.ticks_to_come
            if idle and not any(each.holds_tasks for each in self.processes):
                return
            stuck = [(each.id, each.state.phase.value) for each in live], self.clients.waiting
            self.referee.check(trio.current_time() < deadline, NO_LOST_WAKE_UP, f"stuck: {stuck}")
            for story in live:
                self._help(story)

    def _help(self, story):
        state = story.state
        run = story.runs[-1] if story.runs and story.runs[-1].active else None
        parent = None if story.orphan else self.referee.stories.get(state.parent)
        given_up = run.given_up if run and run.process.in_service else ()
        if keys := [key for key in state.open if re.split("[~@]", key)[0] not in given_up]:
            self.clients.make(Call(0, "answer", {"keys": keys}), story)
        elif run and run.listening and not state.inbox.unread:
            self.clients.make(Call(0, "send"), story)
        elif run and run.hanging and not state.open and state.stop_by is None:
            cancel_is_due = parent and parent.state.cancelling and not state.spec.spared
            if run.said in (None, state.message) and not cancel_is_due:
                self.clients.make(Call(0, "cancel", {"grace": None}), story)

    def totals(self):
        stories = self.referee.stories.values()
        totals = collections.Counter(r.event.kind() for story in stories for r in story.records)
        totals.update(
            {
                "events": totals.total(),
                "seeds": 1,
                "processes": len(self.processes),
                "statements": len(self.disk.statements),
                "statements failed": self.disk.faults,
                "views checked": self.referee.views,
                "late replies": self.late_replies,
                "ticks": len(self.referee.dispatch.ticks),
                "chunks read": self.clients.chunks_read,
                "pruned": sum(story.pruned for story in stories),
                "rounds pruned": sum(story.kept_from > 1 for story in stories),
            }
        )
        return totals

    def check(self, advice=""):
        """Raise the rule that was broken, if any, with the events that led to it."""
        if (broken := self.referee.broken) is not None:
            broken.add_note("\n".join([*(line[:160] for line in self.diary()[-40:]), advice]))
            raise broken

    def diary(self):
        return [f"{at:8.3f}  {' '.join(map(str, what))}" for at, *what in self.referee.diary]


class _Complaints(logging.Handler):
    """The runtime logs, and does not raise, when it meets a fault of its own."""

    def emit(self, record):
        process = current_process.get()
        error = record.exc_info and record.exc_info[1]
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if error and not isinstance(error, CallboardError | Planned | SystemExit):
            process.report(error)


class _SpinAlarm(trio.abc.Instrument):
    """The mock clock stands still while any task is busy, so a busy loop would never end."""

    def __init__(self, referee):
        self._referee = referee
        self._instant, self._turns = None, 0

    def before_io_wait(self, timeout):
        before, self._instant = self._instant, trio.current_time()
        self._turns = self._turns + 1 if before == self._instant else 0
        if self._turns == 5000:
            self._referee.check(False, CONTAINED, "a task spins")


@contextlib.contextmanager
def simulator():
    """Yield `simulate(plan)`, which returns the finished `Simulation`."""
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    logger = logging.getLogger("callboard")
    with tempfile.TemporaryDirectory(dir=memory) as folder, pytest.MonkeyPatch.context() as patch:
        template, path = Path(folder, "template.db"), Path(folder, "tasks.db")
        Log(path).close()  # under this name, so that no seed is the one to make the files beside it
        path.rename(template)
        patch.setattr(trio._core._run, "_ALLOW_DETERMINISTIC_SCHEDULING", True)
        patch.setattr(logger, "handlers", [_Complaints(logging.ERROR)])
        patch.setattr(logger, "propagate", False)
        # Polling at the real pace would take most of the time, and show nothing more.
        patch.setattr(store, "SHORTEST_POLL", 0.03)
        # What the router does for a crowd, it does here for two tasks.
        patch.setattr(router, "SMALLEST_HALF", 1)
        patch.setattr(router, "REPLIES_A_TURN", 1)

        def simulate(plan):
            shutil.copyfile(template, path)
            trio._core._run._r.seed(plan.seed)
            with pytest.MonkeyPatch.context() as knobs:
                knobs.setattr(os, "urandom", random.Random(plan.seed).randbytes)  # holders' ids
                knobs.setattr(router, "BATCH_COMMANDS", plan.batch)
                simulation = Simulation(plan, path)
                trio.run(
                    simulation.run,
                    clock=trio.testing.MockClock(autojump_threshold=0),
                    instruments=[_SpinAlarm(simulation.referee)],
                )
            return simulation

        yield simulate
