"""Schedules: one task for each tick of a cron expression, however many processes declare it.

A tick's task is created in the commit that moves the schedule's cursor past that tick.
"""

import contextlib
import math
import zoneinfo
from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime
from typing import Any

import attrs
import msgspec
from cronsim import CronSim, CronSimError

from callboard_storage.store import Cursor, Store

from ..errors import BoardClosed, InvalidInput
from ..loops.deadlines import Deadlines
from ..loops.hosts import Host
from ..router import Lost, Router
from ..states import States
from ..telemetry import Complaints, logger

LOOK_EVERY = 1.0

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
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
        if not isinstance(cron, str):
            raise InvalidInput(f"A cron expression is text, such as '0 2 * * *', not {cron!r}.")
        cron = _NICKNAMES.get(cron.strip().lower(), " ".join(cron.split()))
        schedule = cls(name, handler, arguments, cron, _zone(timezone))
        try:
            if schedule.tick_after(0) == math.inf:
                raise CronSimError("No date fits it")
        except CronSimError as error:
            raise InvalidInput(f"{cron!r} is no usable cron expression: {error}.") from None
        return schedule

    def tick_after(self, moment: float) -> float:
        ticks = (tick.timestamp() for tick in CronSim(self.cron, self._local(moment)))
        return next((tick for tick in ticks if tick > moment), math.inf)

    def latest_tick(self, first: float, now: float) -> float:
        """The last of the ticks from `first` up to `now`, without counting through them all."""
        span = 1.0
        while now - span > first and self.tick_after(now - span) > now:
            span *= 2
        tick = max(first, self.tick_after(now - span)) if now - span > first else first
        while (later := self.tick_after(tick)) <= now:
            tick = later
        return tick

    def _local(self, moment: float) -> datetime:
        return datetime.fromtimestamp(moment, self.zone)


def _zone(name: str) -> zoneinfo.ZoneInfo:
    wanted = str(name).strip().replace(" ", "_")
    try:
        return zoneinfo.ZoneInfo(wanted)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        known = {each.lower(): each for each in zoneinfo.available_timezones()}
    if wanted.lower() not in known:
        raise InvalidInput(f"There is no time zone {name!r}. Give one such as 'Europe/Oslo'.")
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


Start = Callable[[Schedule, Callable[[str], Cursor]], Awaitable[object]]


class Schedules:
    """Runs on the host, since a start runs the application's `prepare`."""

    def __init__(
        self,
        store: Store,
        states: States,
        router: Router,
        deadlines: Deadlines,
        host: Host,
        declared: Mapping[str, Schedule],
        start: Start,
    ) -> None:
        self._store = store
        self._states = states
        self._router = router
        self._deadlines = deadlines
        self._host = host
        self._declared = declared
        self._start = start
        self._next: dict[str, float] = {}
        self._complaints = Complaints()
        self._woken = host.waiter()
        self._closed = False
        self.busy = True

    def look_soon(self) -> None:
        self.busy = True
        self._woken.set()

    def close(self) -> None:
        self._closed = True
        self._woken.set()

    @property
    def next_due(self) -> float:
        return min(self._next.values(), default=math.inf)

    async def run(self) -> None:
        while not self._closed:
            self._woken, self.busy = self._host.waiter(), True
            for schedule in list(self._declared.values()):
                try:
                    while self._next.get(schedule.name, 0) <= self._deadlines.now():
                        await self._look(schedule)
                except Exception as error:
                    if not (self._closed or isinstance(error, BoardClosed)):
                        self._complaints.make(error)
            now, self.busy = self._deadlines.now(), self._woken.is_set()
            at = self.next_due if now < self.next_due else now + LOOK_EVERY
            failed = len(self._next) < len(self._declared)
            timer = self._deadlines.at(now + LOOK_EVERY if failed else at, self._woken.set)
            await self._woken.wait()
            self._deadlines.cancel(timer)

    async def _look(self, schedule: Schedule) -> None:
        cursor, now = await self._store.cursor(f"schedule:{schedule.name}"), self._deadlines.now()
        ours = schedule.handler, schedule.cron, schedule.zone.key
        before = msgspec.json.decode(cursor.value or "null", type=Ticks | None)

        def moved(since: float, last: float | None, task: str | None) -> Cursor:
            ticks = Ticks(*ours, since, schedule.tick_after(since), last, task)
            return Cursor(cursor.name, cursor.version + 1, msgspec.json.encode(ticks).decode())

        if before is None:
            return await self._write(moved(now, None, None))
        if (
            schedule.name not in self._next
            and (before.handler, before.cron, before.timezone) != ours
        ):
            return await self._write(moved(max(now, before.since), before.last, before.task))
        self._next[schedule.name] = tick = schedule.tick_after(before.since)
        if tick > now:
            return None
        tick = schedule.latest_tick(tick, now)
        if before.task is not None and (await self._states.read(before.task)).live:
            logger.info("The schedule %r skips a tick, as its last task is live.", schedule.name)
            return await self._write(moved(tick, before.last, before.task))
        with contextlib.suppress(Lost):
            await self._start(schedule, lambda task: moved(tick, tick, task))
        return None

    async def _write(self, cursor: Cursor) -> None:
        await self._router.between_groups(lambda: self._store.append([], [cursor]))
