"""Schedules: one task for each tick of a cron expression, however many processes declare it.

A tick's task is created in the commit that moves the schedule's cursor past that tick.
"""

import contextlib
import math
import zoneinfo
from collections.abc import Awaitable, Callable, Mapping
from datetime import UTC, datetime, tzinfo
from typing import Any

import attrs
import msgspec
from cronsim import CronSim, CronSimError

from callboard_statemachine.state import State
from callboard_storage.errors import LogDamaged
from callboard_storage.store import Cursor, Store

from ..._errors import BoardClosed, InvalidInput, quoted
from ..loops.deadlines import Deadlines
from ..loops.hosts import Host
from ..router import LostRace, Router
from ..telemetry import FaultLog, logger
from .queues import moved

RETRY_AFTER = 1.0
LONGEST_CRON = 800  # room to list every value of every field
ANY_TIME = 1e9  # an expression with no tick after this has none at all

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


@attrs.frozen
class Schedule:
    name: str
    handler: str
    arguments: Mapping[str, Any]
    cron: str
    zone: zoneinfo.ZoneInfo

    @classmethod
    def of(
        cls, name: str, handler: str, arguments: Mapping[str, Any], cron: str, timezone: str
    ) -> "Schedule":
        """Raises `InvalidInput` for an expression or a zone that is wrong."""
        if not isinstance(cron, str) or len(cron) > LONGEST_CRON:
            raise InvalidInput(
                f"A cron expression is text of up to {LONGEST_CRON} characters, such as"
                f" '0 2 * * *', not {quoted(cron)}."
            )
        cron = _NICKNAMES.get(cron.strip().lower(), " ".join(cron.split()))
        schedule = cls(name, handler, dict(arguments), cron, _zone(timezone))
        try:
            if len(cron.split()) not in (5, 6):
                raise CronSimError("It needs five fields, or six with the seconds first")
            if schedule.tick_after(ANY_TIME) == math.inf:
                raise CronSimError("No date fits it")
        except (CronSimError, ValueError) as error:
            raise InvalidInput(f"{quoted(cron)} is no usable cron expression: {error}.") from None
        return schedule

    def tick_after(self, moment: float) -> float:
        """The seconds are found apart, since cronsim follows a clock change only in five fields."""
        *_, seconds, minute, hour, day, month, weekday = "0", *self.cron.split()
        since = datetime.fromtimestamp(moment - 60, self.zone)
        for start in CronSim(f"{minute} {hour} {day} {month} {weekday}", since):
            after = datetime.fromtimestamp(max(moment, start.timestamp() - 1), UTC)
            tick = next(CronSim(f"{seconds} * * * * *", after)).timestamp()
            if tick < start.timestamp() + 60:
                return tick
        return math.inf

    def latest_tick(self, first: float, now: float) -> float:
        """The last of the ticks from `first` up to `now`, without counting through them all."""
        span = 1.0
        while now - span > first and self.tick_after(now - span) > now:
            span *= 2
        tick = max(first, self.tick_after(now - span)) if now - span > first else first
        while (later := self.tick_after(tick)) <= now:
            tick = later
        return tick


def _zone(name: str) -> zoneinfo.ZoneInfo:
    text = str(name) if isinstance(name, str | tzinfo) else ""
    wanted = text.strip()[:100].replace(" ", "_")  # it becomes a file's name
    try:
        return zoneinfo.ZoneInfo(wanted)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        known = {each.lower(): each for each in zoneinfo.available_timezones()}
    if wanted.lower() not in known:
        raise InvalidInput(f"There is no time zone {quoted(name)}. Give one such as 'Europe/Oslo'.")
    return zoneinfo.ZoneInfo(known[wanted.lower()])


class Ticks(msgspec.Struct):
    """The value of a schedule's cursor."""

    handler: str
    cron: str
    timezone: str
    since: float  # ticks up to this time have been dealt with
    next: float
    last: float | None = None
    task: str | None = None


# Starts a tick's task, given how to move the cursor once the task's id is known.
StartTick = Callable[[Schedule, Callable[[str], Cursor]], Awaitable[object]]


class Schedules:
    """Runs on the host, since a start runs the application's `prepare`."""

    def __init__(
        self,
        store: Store,
        read: Callable[[str], Awaitable[State]],
        router: Router,
        deadlines: Deadlines,
        host: Host,
        declared: Mapping[str, Schedule],
        start: StartTick,
    ) -> None:
        self._store = store
        self._read = read  # it takes over from a dead holder first
        self._router = router
        self._deadlines = deadlines
        self._host = host
        self._declared = declared
        self._start = start
        self._next: dict[str, float] = {}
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

    async def run(self) -> None:
        while not self._closed:
            self._woken, self.busy = self._host.waiter(), True
            wake_at = math.inf
            for schedule in list(self._declared.values()):
                try:
                    while self._next.get(schedule.name, 0) <= self._deadlines.now():
                        await self._look(schedule)
                    wake_at = min(wake_at, self._next[schedule.name])
                except Exception as error:
                    wake_at = min(wake_at, self._deadlines.now() + RETRY_AFTER)
                    if not (self._closed or isinstance(error, BoardClosed)):
                        self._faults.log(error)
            self.busy = self._woken.is_set()
            timer = self._deadlines.at(wake_at, self.look_soon)
            await self._woken.wait()
            self._deadlines.cancel(timer)

    async def _look(self, schedule: Schedule) -> None:
        """Make at most one write. Whether or not another process came first, look again."""
        cursor, now = await self._store.cursor(f"schedule:{schedule.name}"), self._deadlines.now()
        ours = schedule.handler, schedule.cron, schedule.zone.key
        ticks = msgspec.json.decode(cursor.value or "null", type=Ticks | None)

        def up_to(since: float, last: float | None, task: str | None) -> Cursor:
            return moved(cursor, Ticks(*ours, since, schedule.tick_after(since), last, task))

        if ticks is None:
            return await self._write(up_to(now, None, None))
        if schedule.name not in self._next and (ticks.handler, ticks.cron, ticks.timezone) != ours:
            # A changed schedule begins at its next tick, as a new one does.
            return await self._write(up_to(max(now, ticks.since), ticks.last, ticks.task))
        self._next[schedule.name] = tick = schedule.tick_after(ticks.since)
        if tick > now:
            return None
        tick = schedule.latest_tick(tick, now)
        if ticks.task is not None and await self._is_live(ticks.task):
            logger.info("The schedule %r skips a tick, as its last task is live.", schedule.name)
            return await self._write(up_to(tick, ticks.last, ticks.task))
        with contextlib.suppress(LostRace):
            await self._start(schedule, lambda task: up_to(tick, tick, task))
        return None

    async def _is_live(self, task: str) -> bool:
        try:
            return (await self._read(task)).live
        except LogDamaged as error:  # it will never end
            self._faults.log(error)
            return False

    async def _write(self, cursor: Cursor) -> None:
        await self._router.between_groups(lambda: self._store.append([], [cursor]))
