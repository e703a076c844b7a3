"""One task for each tick."""

import contextlib
import itertools
from datetime import UTC, datetime
from functools import partial

import pytest

from callboard import InvalidInput, Queue
from tests.cli.running import callboard, data
from tests.core.rig import DAY, HOUR, MINUTE, damage
from tests.dispatch.jobs import Jobs, rest, start
from tests.internals import schedule_of


@pytest.fixture(autouse=True)
def half_past(rig):
    """The clock stands at half past midnight, so that real time brings no tick."""
    rig.offset = DAY + HOUR / 2 - rig.now() % DAY


def hourly(rig, jobs, cron="0 * * * *", run=True, **config):
    board = jobs.add_to(rig.board(run=run), None, **config)
    board.schedule("job", cron, {"label": "tick"})
    return board


async def after(rig, duration, jobs, *boards):
    """How many ticks have started a task, once that much more time has passed."""
    await rest(*boards)
    rig.jump(duration)
    await rest(*boards, *boards)
    return len(jobs.started)


async def test_three_boards_start_one_task_a_tick_from_the_next_tick_on(rig, jobs):
    jobs.release_all()
    async with contextlib.AsyncExitStack() as stack:
        boards = [await stack.enter_async_context(hourly(rig, jobs)) for _ in range(3)]
        assert await after(rig, 29 * MINUTE, jobs, *boards) == 0
        assert [await after(rig, HOUR, jobs, *boards) for _ in range(3)] == [1, 2, 3]


async def test_tick_is_skipped_while_the_last_task_is_live(rig, jobs):
    async with hourly(rig, jobs) as board:
        assert [await after(rig, HOUR, jobs, board) for _ in range(2)] == [1, 1]
        jobs.release_all()
        await board.wait((await board.list())[0].id)
        assert await after(rig, MINUTE, jobs, board) == 1
        assert await after(rig, HOUR, jobs, board) == 2


async def test_damaged_task_of_the_last_tick_stops_no_later_tick(rig, jobs):
    jobs.release_all()
    async with hourly(rig, jobs) as board:
        assert await after(rig, HOUR, jobs, board) == 1
        damage(rig.log, (await board.wait((await board.list())[0].id)).id)
        assert await after(rig, HOUR, jobs, board) == 2


async def test_latest_missed_tick_runs_once_though_a_crash_left_the_last_task_live(rig, jobs):
    async with hourly(rig, jobs, timeout=None) as board:
        assert await after(rig, HOUR, jobs, board) == 1
        rig.crash()
    rig.jump(400 * DAY)
    jobs.release_all()
    async with hourly(rig, jobs) as board:
        assert await after(rig, MINUTE, jobs, board) == 2


async def test_tick_is_not_repeated_after_pruning_or_with_the_clock_set_back(rig, jobs):
    jobs.release_all()
    async with hourly(rig, jobs, ttl=0) as board:
        assert await after(rig, HOUR, jobs, board) == 1
        await after(rig, MINUTE, jobs, board)
        assert await board.list() == []
    rig.jump(-HOUR)
    async with hourly(rig, jobs) as board:
        assert [await after(rig, HOUR, jobs, board) for _ in range(2)] == [1, 2]


@pytest.mark.parametrize(
    ("cron", "period", "fast"),
    [("0 * * * *", HOUR, 365 * DAY), ("0 * * * *", HOUR, 5 * HOUR), ("0 1 * * *", DAY, 9 * DAY)],
)
@pytest.mark.parametrize("restart", [False, True])
async def test_schedule_ticks_on_once_a_fast_clock_is_put_right(
    rig, jobs, cron, period, fast, restart
):
    jobs.release_all()
    async with contextlib.AsyncExitStack() as stack:
        board = await stack.enter_async_context(hourly(rig, jobs, cron))
        assert await after(rig, fast, jobs, board) == 1
        if restart:
            await stack.aclose()
        rig.jump(-fast)
        if restart:
            await stack.enter_async_context(board)
        assert [await after(rig, period, jobs, board) for _ in range(2)] == [2, 3]


async def test_fixed_times_are_not_repeated_when_the_clock_goes_back_two_hours(rig, jobs):
    jobs.release_all()
    async with hourly(rig, jobs, "0 1,2 * * *") as board:
        moves = [HOUR, HOUR, -2 * HOUR, HOUR, HOUR]
        assert [await after(rig, each, jobs, board) for each in moves] == [1, 2, 2, 2, 2]


async def test_schedule_stops_once_no_board_that_runs_tasks_declares_it(rig, jobs):
    async with hourly(rig, jobs) as board:
        await rest(board)
    async with jobs.add_to(rig.board(), None) as board, hourly(rig, jobs, run=False) as web:
        assert await after(rig, DAY, jobs, board, web) == 0


async def test_changed_schedule_begins_at_its_next_tick_and_both_tick_in_a_deploy(rig, jobs):
    jobs.release_all()
    async with hourly(rig, jobs, "0 */2 * * *") as old:
        await after(rig, HOUR, jobs, old)
        async with hourly(rig, jobs, "0 1,2,3 * * *") as new:
            counts = [await after(rig, hours * HOUR, jobs, old, new) for hours in (0, 1, 1, 1, 1)]
    assert counts == [0, 1, 2, 3, 3]


async def test_tick_whose_commit_fails_is_tried_again(rig, jobs):
    async with hourly(rig, jobs) as board:
        await rest(board)
        rig.disk.failures = 1
        rig.jump(HOUR)
        assert await jobs.reach(1, board) == ["tick"]
    assert rig.disk.failed == 1


async def test_open_board_takes_two_schedules_of_one_function(rig, board):
    jobs = Jobs()

    @board.task
    async def note(label: str):
        jobs.started.append(label)

    board.schedule(partial(note, "a"), " @Hourly ")
    board.schedule(note, "0  *\t* * *", {"label": "b"}, "america/new york", name="b")
    await after(rig, HOUR, jobs, board)
    assert sorted(jobs.started) == ["a", "b"]


async def test_stats_show_the_queue_and_the_schedule_of_a_real_board(rig, jobs):
    board = jobs.add_to(rig.board(), Queue("vendor", concurrency=1))
    board.schedule("job", "0 * * * *", {"label": "tick"})
    rig.jump(-3 * DAY)
    tick = rig.now() // HOUR * HOUR + HOUR
    async with board:
        await after(rig, HOUR, jobs, board)
        await start(board, "a b")
        [figures] = data("stats", rig.log)
        assert any(line.startswith("vendor 2 1 ") for line in callboard("stats", rig.log).lines)
    [queue], [schedule] = figures["queues"], figures["schedules"]
    assert queue["oldest_wait"] == pytest.approx(-rig.offset, abs=60)
    times = [datetime.fromisoformat(schedule[each]).timestamp() for each in ("last", "next")]
    assert times == [tick, tick + HOUR]


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"cron": "0 2 * *"}, "five fields"),
        ({"cron": "0 0 2 * * * 2030"}, "five fields"),
        ({"cron": "61 * * * *"}, "Bad minute"),
        ({"cron": "61 * * * * *"}, "Bad second"),
        ({"cron": "0 0 30 2 *"}, "no usable cron expression"),
        ({"cron": 60}, "is text"),
        ({"timezone": "Mars/Olympus"}, "no time zone 'Mars/Olympus'"),
        ({"timezone": "Europe"}, "no time zone"),
        ({"timezone": ""}, "no time zone"),
        ({"handler": "nothing"}, "no handler named"),
        ({"arguments": {}}, "label"),
        ({"name": None}, "has a schedule named 'job'"),
    ],
)
def test_bad_schedule_fails_where_it_is_declared(rig, jobs, options, why):
    good = {"handler": "job", "cron": "0 2 * * *", "arguments": {"label": "a"}, "name": "second"}
    with pytest.raises(InvalidInput, match=why):
        hourly(rig, jobs).schedule(**good | options)


SPRING, AUTUMN = datetime(2027, 3, 28, tzinfo=UTC), datetime(2027, 10, 31, tzinfo=UTC)


@pytest.mark.parametrize(
    ("cron", "day", "expected"),
    [
        ("30 2 * * *", SPRING, "03:00:00+0200 02:30:00+0200"),
        ("15 30 2 * * *", SPRING, "03:00:15+0200 02:30:15+0200"),
        ("0,30 2,3 * * *", SPRING, "03:00:00+0200 03:30:00+0200 02:00:00+0200"),
        ("30 * * * *", SPRING, "01:30:00+0100 03:30:00+0200"),
        ("30 2 * * *", AUTUMN, "02:30:00+0200 02:30:00+0100"),
        ("*/30 30 2 * * *", AUTUMN, "02:30:00+0200 02:30:30+0200 02:30:00+0100"),
        ("30 * * * *", AUTUMN, "02:30:00+0200 02:30:00+0100 03:30:00+0100"),
        ("5 30 * * * *", AUTUMN, "02:30:05+0200 02:30:05+0100 03:30:05+0100"),
    ],
)
def test_fixed_time_ticks_once_on_the_day_of_a_clock_change(cron, day, expected):
    schedule, ticks = schedule_of(cron, "Europe/Oslo"), [day.timestamp()]
    for _ in expected.split():
        ticks.append(schedule.tick_after(ticks[-1]))
    local = [datetime.fromtimestamp(tick, schedule.zone) for tick in ticks[1:]]
    assert " ".join(f"{each:%X%z}" for each in local) == expected
    assert (local[-1].day != day.day) == ("* * * *" not in cron), "the last is the next day's"
    for tick, later in itertools.pairwise(ticks[1:]):
        for now in (tick, (tick + later) / 2, later - 0.5):
            assert schedule.tick_after(now) == later
            assert schedule.latest_tick(ticks[1], now) == tick
