"""An open board: its log, router, patrol and actors, from opening to shutdown."""

from __future__ import annotations

import collections
import contextlib
import contextvars
import functools
import logging
import os
import threading
from collections.abc import Awaitable, Callable
from types import EllipsisType
from typing import TypeAlias

import attrs

from callboard_statemachine import commands as c
from callboard_statemachine.events import Created
from callboard_statemachine.state import State
from callboard_storage.errors import LogError
from callboard_storage.sqlite.log import Log

from . import signals, telemetry
from .actor import Actor
from .attempt import current
from .config import Limits
from .errors import BoardClosed, InvalidInput, TaskFailed, UnknownTask
from .handlers import Handler, Launch
from .hosts import Host
from .patrol import Patrol
from .places import Gates, Places, Ticket
from .router import Router
from .snapshots import Task, task_of
from .timers import Timers
from .values import storable
from .watching import Watch
from .world import World

UNWIND = 2.0  # how long an interrupted handler has for its cleanup at shutdown
_ONE_SCAN: Gates = (("scans", 1),)

Owner: TypeAlias = str | EllipsisType | None  # `...` is the operator, who sees every task
ErrorPolicy: TypeAlias = Callable[[BaseException, Task | None], TaskFailed | None]


@attrs.define
class Setup:
    """All that a board knows before it is opened."""

    path: str | os.PathLike[str]
    limits: Limits
    on_error: ErrorPolicy | None
    run: bool
    shutdown_grace: float
    handlers: dict[str, Handler] = attrs.Factory(dict)
    world: World = attrs.Factory(World)


@attrs.frozen
class Shutdown:
    interrupt_at: float
    abandon_at: float


class Engine:
    def __init__(self, setup: Setup, host: Host, log: Log) -> None:
        self.setup = setup
        self.host = host
        self.log = log
        self.limits = setup.limits
        self.handlers = setup.handlers
        self.runs = setup.run
        self.now = setup.world.now
        self.holder = log.holder.id
        self.thread = threading.get_ident()
        self.context = contextvars.copy_context()  # in which resumed handlers run
        self.context.run(current.set, None)

        self.router = Router(log, host, self.now, self._changed)
        self.patrol = Patrol(self)
        self.places = Places()
        self.timers = Timers(host)
        self.actors: dict[str, Actor] = {}
        self.owned: collections.Counter[str | None] = collections.Counter()
        self.watches: dict[Watch, None] = {}
        self.subscriptions = 0
        self.threads = 0

        self.shutdown: Shutdown | None = None
        self.drained = host.waiter()  # shutting down, and no actor is left
        self.after_close: list[Callable[[], Awaitable[None]]] = []
        self.closed = host.waiter()
        self._closing = False

    @classmethod
    async def open(cls, setup: Setup) -> Engine:
        host = setup.world.host()
        await host.open()
        try:
            log = await host.in_thread(functools.partial(setup.world.open_log, setup.path))
            try:
                await host.checkpoint()  # for a cancel that the opening outlasted
            except BaseException:
                await host.in_thread(log.close)
                raise
        except BaseException:
            await host.close()
            raise
        engine = cls(setup, host, log)
        host.spawn_on_trio(engine.router.run)
        host.spawn_on_trio(engine.patrol.run)
        host.spawn_on_trio(engine.timers.run)
        if setup.run and setup.world.handle_signals:
            signals.register(engine)
        return engine

    # Tasks

    def find(self, task: str, owner: Owner) -> State:
        """The task's newest state. Someone else's task is exactly as unknown as no task."""
        if not isinstance(task, str):
            raise InvalidInput(f"A task's id is a string, not {type(task).__name__}.")
        if storable(task) == task:
            state = self.router.read(task)
            if state.seq and (owner is ... or owner == state.spec.owner):
                return state
        raise UnknownTask

    async def read(self, task: str, owner: Owner) -> State:
        """Like `find`, but first take the task over if its holder has died."""
        state = self.find(task, owner)
        if self.router.writer.failing or self.patrol.chore(state) is None:
            return state
        tended = self.host.waiter()
        self.patrol.tend(state, tended.set)
        await tended.wait()
        return self.find(task, owner)

    async def scan(self, query: Callable[[], list[str]]) -> list[str]:
        """Run a long query in a thread. Scans share a connection, so they wait their turn here."""
        ticket = Ticket()
        try:
            await self.take_place(ticket, _ONE_SCAN)
            if self.router.stopped.is_set():
                raise BoardClosed("The board has closed.")
            tasks = await self.host.in_thread(query)
        finally:
            self.places.release(ticket)
        await self.host.checkpoint()  # for a cancel that the thread outlasted
        return tasks

    def can_run(self, name: str) -> bool:
        return self.runs and self.shutdown is None and name in self.handlers

    def gates(self, handler: Handler, generation: int) -> Gates:
        """What a handler must pass to run. The gate for a thread, if any, is the last."""
        gates: Gates = (("running", self.limits.running_handlers),)
        if handler.config.max_running is not None:
            gates += ((("kind", handler.name), handler.config.max_running),)
        if handler.threaded:  # counted apart, or waiting parents could starve their children
            gates += ((("threads", generation), self.limits.threads),)
        return gates

    async def take_place(self, ticket: Ticket, gates: Gates) -> None:
        """From the host: wait for a place. Release the ticket afterwards, even if this raises."""
        if not self.places.try_take(ticket, gates):
            admitted = self.host.waiter()
            self.places.queue(ticket, gates, admitted.set)
            await admitted.wait()

    def add_actor(self, state: State, spec: Created, launch: Launch | None) -> Actor:
        actor = self.actors[state.id] = Actor(self, self.handlers[spec.name], state, spec, launch)
        self.owned[spec.owner] += 1
        self.patrol.listen()
        return actor

    def actor_left(self, actor: Actor) -> None:
        del self.actors[actor.state.id]
        self.owned[actor.owner] -= 1
        if not self.owned[actor.owner]:
            del self.owned[actor.owner]
        self._end_waits_if_drained()

    def wake_actors(self) -> None:
        for actor in self.actors.values():
            actor.bell.ring()

    def _adopt(self, state: State) -> None:
        """Give a held task an actor. One that began from an old state could run a handler twice."""
        if self.can_run(state.spec.name) and (newest := self.router.confirm(state)):
            held = newest.holder == self.holder and newest.live
            if held and newest.id not in self.actors:
                self.add_actor(newest, newest.spec, None).spawn()

    def _changed(self, state: State) -> None:
        if state.holder == self.holder and state.live and state.id not in self.actors:
            self._adopt(state)
        if state.cancelling:
            with contextlib.suppress(LogError, BoardClosed):  # the patrol finds what this misses
                for child in self.log.reader.children_to_cancel(state.id):
                    self.router.submit(child, c.Cancel(), "parent")
        if state.end is not None:
            telemetry.log(logging.DEBUG, state, "is %s.", state.phase)

    def on_error(self, error: BaseException, state: State | None) -> TaskFailed | None:
        """What the application wants shown in place of an error, if anything."""
        if self.setup.on_error is not None:
            try:
                replacement = self.setup.on_error(error, None if state is None else task_of(state))
            except Exception:
                telemetry.logger.exception("on_error raised, so the default error stands.")
            else:
                return replacement if isinstance(replacement, TaskFailed) else None
        return None

    # Shutdown

    def begin_shutdown(self, *, hurry: bool = False) -> None:
        """Stop admitting, and start the handlers' last seconds, or with `hurry` end them."""
        if self.shutdown is None or hurry:
            interrupt_at = self.now() + (0 if hurry else self.setup.shutdown_grace)
            self.shutdown = Shutdown(interrupt_at, interrupt_at + UNWIND)
            self.wake_actors()
        self._end_waits_if_drained()

    def _end_waits_if_drained(self) -> None:
        """Not sooner, so that a caller still gets the result of a handler that finishes in time."""
        if self.shutdown is not None and not self.actors:
            self.drained.set()
            for watch in self.watches:
                watch.wake()

    def close_in_background(self) -> None:
        if not self._closing:
            self._closing = True
            self.host.spawn(self._close, self.context.copy())

    async def close(self) -> None:
        """Shut down, even if the caller is cancelled."""
        self.close_in_background()
        await self.host.outwait(self.closed)
        await self.host.close()

    async def _close(self) -> None:
        try:
            self.begin_shutdown()
            await self.host.outwait(self.drained)
            self.patrol.close()
            self.timers.close()
            self.router.close()
            await self.host.outwait(self.router.stopped)
            await self.take_place(last_in_line := Ticket(), _ONE_SCAN)
            self.places.release(last_in_line)
            await self.host.in_thread(self.log.close)
            for finish in self.after_close:
                await finish()
        except Exception:
            telemetry.logger.exception("%s did not close cleanly.", self.log.path)
        finally:
            signals.unregister(self)
            self.closed.set()
