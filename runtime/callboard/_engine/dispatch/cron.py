"""Cron expressions as people write them, and the times that they mean."""

import math
import re
import zoneinfo
from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple, Self

import attrs
from cronsim import CronSim, CronSimError

from ..._errors import InvalidInput, quoted

LONGEST = 800  # room to list every value of every field
ANY_TIME = 1e9  # an expression with no tick after this has none at all
LONGEST_CHANGE = 3 * 3600  # of any zone's clocks

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


class _Field(NamedTuple):
    name: str
    values: range
    words: str = ""  # for its values, in order


_MONTHS = "JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER"
_FIELDS = (
    _Field("second", range(60)),
    _Field("minute", range(60)),
    _Field("hour", range(24)),
    _DAY := _Field("day-of-month", range(1, 32)),
    _Field("month", range(1, 13), _MONTHS),
    _WEEKDAY := _Field(
        "day-of-week", range(7), "SUNDAY MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY"
    ),
)


@attrs.frozen
class Cron:
    text: str
    zone: zoneinfo.ZoneInfo
    _fields: tuple[str, ...]  # all six, as cronsim takes them

    @classmethod
    def of(cls, text: str, timezone: str) -> Self:
        """Raises `InvalidInput` for an expression or a zone that is wrong."""
        if not isinstance(text, str) or len(text) > LONGEST:
            raise InvalidInput(
                f"A cron expression is text of up to {LONGEST} characters, such as"
                f" '0 2 * * *', not {quoted(text)}."
            )
        text = _NICKNAMES.get(text.strip().lower(), re.sub(" ?, ?", ",", " ".join(text.split())))
        zone = _zone(timezone)
        try:
            cron = cls(text, zone, _fields_of(text.upper().split()))
            if cron.tick_after(ANY_TIME) == math.inf:
                raise CronSimError("No date fits it")
        except (CronSimError, ValueError) as error:
            raise InvalidInput(f"{quoted(text)} is no usable cron expression: {error}.") from None
        return cron

    @property
    def has_fixed_times(self) -> bool:
        return not any(field.startswith("*") for field in self._fields[1:3])

    def tick_after(self, moment: float) -> float:
        minute = moment - 60
        while (minute := self._minute_after(minute)) < math.inf:
            after = datetime.fromtimestamp(max(moment, minute - 1), UTC)
            if (
                tick := next(CronSim(f"{self._fields[0]} * * * * *", after)).timestamp()
            ) < minute + 60:
                return tick
        return math.inf

    def _minute_after(self, moment: float) -> float:
        """cronsim gets no zone, since it misses ticks where clocks change by part of an hour."""

        def first_after(wall: datetime) -> float:
            walls = CronSim(" ".join(self._fields[1:]), wall)
            return next(
                (at for each in walls for at in self._moments(each) if at > moment), math.inf
            )

        # If the clock is about to go back, times that it has shown will come again.
        soon = self._wall(moment + LONGEST_CHANGE) - timedelta(seconds=LONGEST_CHANGE)
        return min(map(first_after, {self._wall(moment), soon}))

    def _moments(self, wall: datetime) -> list[float]:
        """When the zone's clocks show this time: once, twice or never. A fixed time comes once."""
        both = (wall.replace(tzinfo=self.zone, fold=fold).timestamp() for fold in (0, 1))
        moments = [each for each in both if self._wall(each) == wall]
        if self.has_fixed_times:
            return moments[:1] or self._moments(wall + timedelta(minutes=1))
        return moments

    def _wall(self, moment: float) -> datetime:
        return datetime.fromtimestamp(moment, self.zone).replace(tzinfo=None)

    def latest_tick(self, first: float, now: float) -> float:
        """The last of the ticks from `first` up to `now`, without counting through them all."""
        span = 1.0
        while now - span > first and self.tick_after(now - span) > now:
            span *= 2
        tick = max(first, self.tick_after(now - span)) if now - span > first else first
        while (later := self.tick_after(tick)) <= now:
            tick = later
        return tick


def _fields_of(given: list[str]) -> tuple[str, ...]:
    if len(given) == 7 and given[6] == "*":  # Quartz's field for the year
        given = given[:6]
    if len(given) not in (5, 6):
        raise CronSimError("It needs five fields, or six with the seconds first")
    if len(given) == 6 and given[3] == "?" and re.search(r"(?<![#/\d])\d", given[-1]):
        raise CronSimError("Schedulers that take '?' number the weekdays differently, so name them")
    if len(given) == 6 and "?" in (given[2], given[4]):
        raise CronSimError("It seems to end with a year, where a sixth field goes first: seconds")
    return tuple(map(_rewritten, _FIELDS, ["0", *given][-6:]))


def _rewritten(field: _Field, text: str) -> str:
    def number(word: re.Match[str]) -> str:
        names = zip(field.values, field.words.split(), strict=False)
        return next((str(value) for value, name in names if name.startswith(word[0])), word[0])

    if text == "?" and field in (_DAY, _WEEKDAY):
        return "*"
    if field is _WEEKDAY:  # the last Friday of a month is 5L, L5 or FRIL
        text = re.sub(r"\bL(\d)\b", r"\1L", re.sub(r"[A-Z]{3,}(?=L\b)", number, text))
    text = re.sub("[A-Z]{3,}", number, text)
    return ",".join(_term(field, term) for term in text.split(","))


def _term(field: _Field, term: str) -> str:
    """Lists the values of a range, which may run past the field's end, as FRI-MON and 22-2 do."""
    if not (match := re.fullmatch(r"(?:\*|(\d+)(?:-(\d+))?)(?:/(\d+))?", term, re.ASCII)):
        if "/" in term:
            raise CronSimError(f"Bad {field.name}")
        return term
    values, step = field.values, int(match[3] or 1)
    if not 0 < step <= len(values):  # as in */90 for every 90 minutes, which would tick hourly
        raise CronSimError(f"A step in the {field.name} is from 1 to {len(values)}")
    if match[1] is None or not (match[2] or match[3]):
        return term
    first, last = int(match[1]), int(match[2] or values[-1])
    if not all(each in values or (field is _WEEKDAY and each == 7) for each in (first, last)):
        raise CronSimError(f"Bad {field.name}")
    places = range(first, last + 1 + len(values) * (last < first), step)
    return ",".join(str(values[(each - values.start) % len(values)]) for each in places)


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
