"""What an expression means, by example and by another library."""

import random
import zoneinfo
from datetime import UTC, datetime, timedelta

import pytest
from croniter import CroniterBadDateError, croniter

from callboard import InvalidInput
from tests.internals import schedule_of

YEAR = datetime(2027, 1, 1, tzinfo=UTC).timestamp()


def ticks(cron, since, count, timezone="UTC"):
    schedule = schedule_of(cron, timezone)
    return [since := schedule.tick_after(since) for _ in range(count)]


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("0 9 * * Mon-Sun", "0 9 * * *"),
        ("0 9 * * FRI-MON", "0 9 * * 0,1,5,6"),
        ("0 9 * * 6-0", "0 9 * * 0,6"),
        ("0 9 * * 7-2", "0 9 * * 0,1,2"),
        ("0 9 * * 0-7", "0 9 * * *"),
        ("0 9 * * fri-tue/2", "0 9 * * 0,2,5"),
        ("0 9 * * MON/2", "0 9 * * 1,3,5"),
        ("0 9 * * Monday, Thurs", "0 9 * * 1,4"),
        ("0 9 * * FRIL", "0 9 * * 5L"),
        ("0 9 * * L5", "0 9 * * 5L"),
        ("0 22-2 * * *", "0 0,1,2,22,23 * * *"),
        ("50-10/10 9 * * *", "0,10,50 9 * * *"),
        ("0 9 30-2 * *", "0 9 1,2,30,31 * *"),
        ("0 9 1 November-Feb *", "0 9 1 1,2,11,12 *"),
        ("0 9 1 APRIL,jul *", "0 9 1 4,7 *"),
        ("0 9 ? * 1", "0 9 * * 1"),
        ("0 0 9 ? * MON#2 *", "0 9 * * 1#2"),
        ("0 0 9 L * ?", "0 9 L * *"),
        ("*/60 */24 * * *", "0 0 * * *"),
    ],
)
def test_expression_that_other_schedulers_take_means_the_same(written, plain):
    assert ticks(written, YEAR, 12) == ticks(plain, YEAR, 12)


@pytest.mark.parametrize(
    ("cron", "why"),
    [
        ("*/90 * * * *", "minute is from 1 to 60"),
        ("0 */36 * * *", "hour is from 1 to 24"),
        ("0 0 1-31/45 * *", "day-of-month is from 1 to 31"),
        ("*/0 * * * *", "from 1 to 60"),
        ("0 0 L/2 * *", "Bad day-of-month"),
        ("0 20-24 * * *", "Bad hour"),
        ("0 0 * * MON-FUN", "Bad day-of-week"),
        ("0 0 9 ? * 2-6", "number the weekdays differently"),
        ("0 2 * * ? *", "seems to end with a year"),
        ("0 2 ? * MON *", "seems to end with a year"),
    ],
)
def test_expression_that_would_mean_what_nobody_meant_is_refused(cron, why):
    with pytest.raises(InvalidInput, match=why):
        schedule_of(cron, "UTC")


# Their clocks change at night, at midnight, by half an hour, by two hours, or at a quarter to.
ZONES = (
    *("Europe/Oslo", "America/New_York", "America/Santiago", "America/Havana", "Africa/Cairo"),
    *("Australia/Lord_Howe", "Antarctica/Troll", "Pacific/Chatham", "Asia/Kathmandu", "UTC"),
)
WEEKDAYS = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"]


def field(chance, values, stars, spell=str):
    def term():
        first, last = chance.sample(values, 2)
        step = f"/{chance.randint(2, 5)}" if first < last and chance.random() < 0.3 else ""
        return chance.choice([spell(first), f"{spell(first)}-{spell(last)}{step}"])

    if chance.random() < stars:
        return chance.choice(["*", "*", f"*/{chance.randint(2, len(values) // 2)}"])
    return ",".join(term() for _ in range(chance.randint(1, 2)))


def expression(chance):
    """With only one of the fields for days, as libraries combine the two in different ways."""
    day, weekday = field(chance, range(1, 32), 0.8), "*"
    if day == "*":
        weekday = field(chance, range(7), 0.6, chance.choice([str, WEEKDAYS.__getitem__]))
    hours = chance.choice([range(24), range(5)])
    times = field(chance, range(60), 0.3), field(chance, hours, 0.3)
    return " ".join([*times, day, field(chance, range(1, 13), 0.9), weekday])


def clock_changes(zone):
    hours = [YEAR + 3600 * n for n in range(365 * 24)]
    offsets = [datetime.fromtimestamp(each, zone).utcoffset() for each in hours]
    return [at for at, old, new in zip(hours, offsets, offsets[1:], strict=False) if old != new]


def expected(cron, zone, since, count):
    """croniter's times on the wall, placed in time by the manual's table of clock changes."""

    def moments(wall):
        both = {wall.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1)}
        return sorted(
            t for t in both if datetime.fromtimestamp(t, zone).replace(tzinfo=None) == wall
        )

    fixed = not any(each.startswith("*") for each in cron.split()[:2])
    start = datetime.fromtimestamp(since, zone).replace(tzinfo=None) - timedelta(hours=3)
    walls, found, enough = croniter(cron, start), set(), datetime.max
    while (wall := walls.get_next(datetime)) < enough:
        while fixed and not moments(wall):
            wall += timedelta(minutes=1)
        found.update(at for at in moments(wall)[: 1 if fixed else 2] if at > since)
        if len(found) >= count:
            enough = min(enough, wall + timedelta(hours=3))
    return sorted(found)[:count]


@pytest.mark.parametrize("timezone", ZONES)
@pytest.mark.parametrize("cases", [40, pytest.param(1000, marks=pytest.mark.soak)])
def test_generated_expressions_tick_when_croniter_says(timezone, cases):
    chance, zone = random.Random(timezone), zoneinfo.ZoneInfo(timezone)
    changes = clock_changes(zone) or [YEAR]
    for _ in range(cases):
        cron, since = expression(chance), chance.choice(changes) + chance.uniform(-2, 3) * 3600
        try:
            wanted = expected(cron, zone, since, 10)
        except CroniterBadDateError:  # such as the 31st of April
            with pytest.raises(InvalidInput, match="no usable cron expression"):
                schedule_of(cron, timezone)
        else:
            assert ticks(cron, since, 10, timezone) == wanted, (cron, since)
