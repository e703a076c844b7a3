"""Schedules: one task for each tick of a cron expression, however many processes declare it.

A tick's task is created in the commit that moves the schedule's cursor past that tick.
"""

import contextlib
import functools
import math
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple, Protocol

import attrs
import msgspec
from msgspec.structs import replace

from callboard_statemachine.events import Created
from callboard_statemachine.state import State
from callboard_storage.errors import LogDamaged
from callboard_storage.store import Cursor, Key, Store

from ..._errors import BoardClosed, InvalidInput, quoted
from .. import cursors
from ..lingering import Lingering
from ..loops.deadlines import Deadlines
from ..loops.hosts import Host
from ..router import LostRace, Router
from ..telemetry import FaultLog, logger
from .cron import Cron

LOOK_EVERY = 1.0  # for a clock that has been set back, and after a failure
SLIP = 60.0  # no tick is repeated when the clock goes back by less than this
FIXED_SLIP = 3 * 3600.0  # the same for fixed times of day, as in Debian's cron


@attrs.frozen
class Schedule:
    name: str
    handler: str
    arguments: Mapping[str, Any]
    cron: Cron


class Ticks(msgspec.Struct, frozen=True):
    """The value of a schedule's cursor."""

    handler: str
    cron: str
    timezone: str
    since: float  # ticks up to this time have been dealt with
    next: float
    last: float | None = None
    task: str | None = None
    paused: bool = False
    steered: tuple[str, float] | None = None  # who last paused or resumed it, and when
    spec: Created | None = None  # of its tasks, for a trigger from a process that lacks the code


class TickStarter(Protocol):
    def spec_of(self, schedule: Schedule) -> Created: ...

    async def start(
        self, what: Schedule | Created, moves: Callable[[str], Cursor], by: str
    ) -> State:
        """`moves` is given the task's id. Raises `LostRace` if the cursor has moved."""


class _Look(NamedTuple):
    at: float
    next_tick: float


class Schedules:
    """Runs on the host, since a start runs the application's `prepare`."""

    def __init__(
        self,
        store: Store,
        read: Callable[[str], Awaitable[State]],
        router: Router,
        deadlines: Deadlines,
        host: Host,
        lingering: Lingering,
        starter: TickStarter,
        declared: Mapping[str, Schedule],
        runs: bool,
    ) -> None:
        self._store = store
        self._read = read  # it takes over from a dead holder first
        self._write = functools.partial(cursors.write, router, store)
        self._deadlines = deadlines
        self._host = host
        self._lingering = lingering
        self._starter = starter
        self._declared = declared
        self._runs = runs
        self._looks: dict[str, _Look] = {}
        self._faults = FaultLog()
        self._woken = host.waiter()
        self._closed = False
        self.busy = True

    def look_soon(self) -> None:
        self.busy = True
        self._woken.set()

    def close(self) -> None:
        self._closed = True
        self._woken.set()

    # Ticking

    async def run(self) -> None:
        deadlines = self._deadlines
        while not self._closed:
            self._woken, self.busy = self._host.waiter(), True
            wake_at, schedules = math.inf, list(self._declared.values()) if self._runs else []
            for schedule in schedules:
                try:
                    while not (look := self._looks.get(schedule.name)) or not (
                        look.at <= deadlines.now() < look.next_tick
                    ):
                        await self._look(schedule)
                    wake_at = min(wake_at, look.next_tick)
                except Exception as error:
                    wake_at = min(wake_at, deadlines.now() + LOOK_EVERY)
                    if not (self._closed or isinstance(error, BoardClosed)):
                        self._faults.log(error)
            self.busy = self._woken.is_set()
            tick = deadlines.at(wake_at, self.look_soon)
            poll = deadlines.after(LOOK_EVERY, self.look_soon) if schedules else None
            await self._woken.wait()
            deadlines.cancel(tick)
            deadlines.cancel(poll)

    async def _look(self, schedule: Schedule) -> object:
        """Make at most one write. Whether or not another process came first, look again."""
        name, cron = schedule.name, schedule.cron
        cursor, ticks = await self._cursor(name)
        now = self._deadlines.now()

        def up_to(since: float, **changes: Any) -> Cursor:
            return cursors.moved(cursor, replace(self._ours(schedule, ticks, since), **changes))

        if ticks is None or _was_fast(ticks, cron, now):
            return await self._write(up_to(now))
        if name not in self._looks:
            ours = self._ours(schedule, ticks, ticks.since)
            if replace(ticks, next=ours.next, spec=ours.spec) != ours:
                # A changed schedule begins at its next tick, as a new one does.
                return await self._write(up_to(max(now, ticks.since)))
            if ticks.spec != ours.spec:
                self._looks[name] = _Look(now, now)  # once, since a default may differ each time
                return await self._write(up_to(ticks.since))
        tick = cron.tick_after(max(now, ticks.since) if ticks.paused else ticks.since)
        self._looks[name] = _Look(now, tick)
        if tick > now:
            return None
        tick = cron.latest_tick(tick, now)
        if await self._live_task(ticks) or await self._lingers(ticks):
            logger.info("The schedule %r skips a tick, as its last task is still at work.", name)
            return await self._write(up_to(tick))
        with contextlib.suppress(LostRace):
            await self._starter.start(
                schedule, lambda task: up_to(tick, last=tick, task=task), "board"
            )
        return None

    def _ours(self, schedule: Schedule, ticks: Ticks | None, since: float) -> Ticks:
        """The cursor's value as this process declares the schedule."""
        cron = schedule.cron
        new = Ticks(schedule.handler, cron.text, cron.zone.key, since, cron.tick_after(since))
        if ticks is not None:
            new = replace(
                new, last=ticks.last, task=ticks.task, paused=ticks.paused, steered=ticks.steered
            )
        return replace(new, spec=self._starter.spec_of(schedule))

    async def _cursor(self, name: str) -> tuple[Cursor, Ticks | None]:
        cursor = await self._store.cursor(f"schedule:{name}")
        return cursor, msgspec.json.decode(cursor.value or "null", type=Ticks | None)

    async def _live_task(self, ticks: Ticks) -> State | None:
        """Its last task, or a retry of that."""
        task = ticks.task
        while task is not None:
            try:
                if (state := await self._read(task)).live:
                    return state
            except LogDamaged as error:  # it will never end
                self._faults.log(error)
            task = await self._store.find(Key(None, ticks.handler, None, None, replaces=task))
        return None

    async def _lingers(self, ticks: Ticks) -> bool:
        return any(each.task == ticks.task for each in await self._lingering.of_ended_tasks())

    # Steering

    async def set_paused(self, name: str, paused: bool, by: str) -> None:
        while True:
            cursor, ticks = await self._known(name)
            if ticks.paused == paused:
                return
            since = max(self._deadlines.now(), ticks.since)  # so that no missed tick runs
            next_tick = Cron.of(ticks.cron, ticks.timezone).tick_after(since)
            ticks = replace(ticks, paused=paused, since=since, next=next_tick)
            ticks = replace(ticks, steered=(by, self._deadlines.now()))
            if await self._write(cursors.moved(cursor, ticks)):
                return

    async def trigger(self, name: str, by: str) -> State:
        while True:
            cursor, ticks = await self._known(name)
            if (live := await self._live_task(ticks)) is not None:
                return live
            if (what := self._declared.get(name) or ticks.spec) is None:
                raise InvalidInput(
                    f"Only an older release has declared the schedule {quoted(name)}. Open a board"
                    " that declares it first."
                )
            with contextlib.suppress(LostRace):
                return await self._starter.start(
                    what, functools.partial(_with_task, cursor, ticks), by
                )

    async def _known(self, name: str) -> tuple[Cursor, Ticks]:
        cursor, ticks = await self._cursor(name)
        if ticks is None and name not in self._declared:
            raise InvalidInput(
                f"There is no schedule {quoted(name)}. `callboard stats` lists those of a log."
            )
        return cursor, ticks or self._ours(self._declared[name], None, self._deadlines.now())


def _with_task(cursor: Cursor, ticks: Ticks, task: str) -> Cursor:
    return cursors.moved(cursor, replace(ticks, task=task))


def _was_fast(ticks: Ticks, cron: Cron, now: float) -> bool:
    """Whether the clock has gone back so far that to wait for it would stop the schedule."""
    if ticks.since - now <= SLIP:
        return False
    if ticks.last is None or ticks.last <= now:  # there is no tick to repeat
        return True
    if cron.has_fixed_times and ticks.since - now <= FIXED_SLIP:
        return False
    return cron.tick_after(cron.tick_after(now)) <= ticks.since  # or only one tick ran early
