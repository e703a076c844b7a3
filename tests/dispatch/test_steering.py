"""Pausing, resuming and triggering, and cancelling many tasks."""

import functools

import anyio
import pytest

from callboard import Board, InvalidInput, Queue, TaskConfig
from callboard.testing import Sandbox
from tests.cli.running import attempt, callboard, data, error_of
from tests.core.rig import HOUR, MINUTE, finish, logged
from tests.dispatch.jobs import ends, rest, start
from tests.dispatch.test_schedules import after, half_past, hourly  # noqa: F401

VENDOR = Queue("vendor")


async def in_thread(fn, *arguments, **options):
    """A command that writes has an event loop of its own."""
    return await anyio.to_thread.run_sync(functools.partial(fn, *arguments, **options))


async def test_paused_queue_takes_tasks_and_starts_none_in_any_process(rig, jobs):
    async with jobs.add_to(rig.board(), VENDOR) as board, rig.board(run=False) as operator:
        ids = await start(board, "a")
        await jobs.reach(1)
        await operator.pause(queue="vendor")
        ids += await start(board, "b")
        jobs.release_all()
        assert await ends(board, ids[:1]) == ["completed"]
        assert await jobs.reach(1, board) == ["a"]
        await operator.resume(queue=VENDOR)
        assert await ends(board, ids) == ["completed"] * 2


async def test_paused_queue_tries_no_task_again(rig, board):
    calls = []

    @board.task(config=TaskConfig(queue=VENDOR, retries=1))
    async def call():
        calls.append(True)
        if len(calls) == 1:
            await board.pause(queue="vendor")
            raise ConnectionError

    task = await board.start(call)
    await logged(board, task.id, "attempt_failed")
    rig.jump(HOUR)
    await rest(board)
    assert len(calls) == 1
    assert "queue 'vendor'" in (await board.get(task.id)).waiting_for
    await board.resume(queue="vendor")
    assert await ends(board, [task.id]) == ["completed"]


@pytest.mark.parametrize("crash", [False, True])
async def test_pauses_outlive_a_restart_in_a_sandbox(log, jobs, crash):
    board = jobs.add_to(jobs.add_to(Board(log), VENDOR), None, name="free")
    board.schedule("free", "@hourly", {"label": "tick"})
    jobs.release_all()
    async with Sandbox(board) as sandbox:
        await in_thread(board.blocking.pause, queue="vendor")
        await in_thread(board.blocking.pause, schedule="free")
        await start(board, "a")
        await sandbox.restart(crash=crash)
        await sandbox.advance(3 * HOUR)
        assert jobs.started == []
        await board.wait((await in_thread(board.blocking.trigger, "free")).id)
        await in_thread(board.blocking.resume, queue="vendor")
        await sandbox.advance(1)
        assert jobs.started == ["tick", "a"]


async def test_ticks_that_pass_during_a_pause_never_run(rig, jobs):
    jobs.release_all()
    async with hourly(rig, jobs) as board:
        await board.pause(schedule="job")
        assert await after(rig, 2 * HOUR, jobs, board) == 0
    rig.jump(2 * HOUR)
    async with rig.board(run=False) as operator:
        await operator.resume(schedule="job")
    async with hourly(rig, jobs) as board:
        assert [await after(rig, each, jobs, board) for each in (MINUTE, HOUR)] == [0, 1]


async def test_trigger_returns_the_live_task_which_also_holds_back_a_tick(rig, jobs):
    async with hourly(rig, jobs) as board, rig.board(run=False) as operator:
        await rest(board)
        found = []

        async def trigger(on):
            found.append((await on.trigger("job")).id)

        async with anyio.create_task_group() as group:
            for on in operator, board, operator, board:
                group.start_soon(trigger, on)
        assert len(set(found)) == 1
        assert await after(rig, HOUR, jobs, board) == 1
        jobs.release_all()
        await board.wait(found[0])
        await board.wait((await operator.trigger("job")).id)
        assert jobs.started == ["tick", "tick"]


async def test_task_that_a_handler_triggers_is_not_its_child(rig, jobs):
    async def button():
        return (await board.trigger("job")).id

    async with hourly(rig, jobs) as board:
        task = await board.get((await finish(board, button)).result)
        assert (task.name, task.parent) == ("job", None)


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({}, "either"),
        ({"queue": "vendor", "schedule": "job"}, "either"),
        ({"queue": "vendr"}, "queue named 'vendr'"),
        ({"schedule": "nightly"}, "no schedule 'nightly'"),
        ({"queue": 1}, "queue's name"),
    ],
)
async def test_pause_of_nothing_known_is_refused(board, jobs, options, why):
    with pytest.raises(InvalidInput, match=why):
        await jobs.add_to(board, VENDOR).pause(**options)


async def test_commands_steer_a_running_board_and_stats_say_so(rig, jobs):
    rig.offset, log = 0, rig.log
    board = jobs.add_to(rig.board(), VENDOR)
    board.schedule("job", "0 0 29 2 *", {"label": "tick"}, name="leap")
    async with board:
        await rest(board)
        await in_thread(callboard, "pause", log, "--queue", " Vendor", "--by", "ada")
        await in_thread(callboard, "pause", log, "--schedule", "leap")
        [figures] = data("stats", log)
        assert [each["paused"] for each in figures["queues"] + figures["schedules"]] == [True] * 2
        assert (await in_thread(callboard, "trigger", log, "leap")).out.endswith("is started.\n")
        assert "live already" in (await in_thread(callboard, "trigger", log, "leap")).out
        lines = callboard("stats", log).lines
        assert any(line.startswith("vendor (paused) 1 0 ") for line in lines)
        assert any(line.startswith("leap job ") and line.endswith(" paused") for line in lines)
        assert [line.split()[:3] for line in lines[-2:]] == [
            ["queue", "vendor", "ada"],
            ["schedule", "leap", "operator"],
        ]
        assert await jobs.reach(0, board) == []
        await in_thread(callboard, "resume", log, "--queue", "vendor")
        assert await jobs.reach(1, board) == ["tick"]
    assert error_of("pause", log, "--queue", "x").endswith("This log has 'vendor'.")
    assert "either --queue or --schedule" in error_of("resume", log)


async def test_cancel_by_filters_says_how_many_and_asks_first(board, rig, jobs):
    jobs.add_to(board, None)
    doomed = await start(board, "a b", at=HOUR, owner="ann")
    [kept] = await start(board, "c", at=HOUR, key="k")
    assert [each["id"] for each in data("list", rig.log, "--key", "k ")] == [kept]
    for answer in "n\n", "":
        ran = await in_thread(attempt, "cancel", rig.log, "--owner", "ann", input=answer)
        assert (ran.code, "Cancel 2 tasks?" in ran.err) == (1, True)
    assert len(await board.list(status="working")) == 3
    await in_thread(callboard, "cancel", rig.log, "--owner", "ann", input="y\n")
    assert await ends(board, doomed) == ["cancelled"] * 2
    assert await in_thread(data, "cancel", rig.log, "--name", "job", "--yes") == {"tasks": [kept]}
    assert "either TASK or a filter" in error_of("cancel", rig.log)
    assert "Only live tasks" in error_of("cancel", rig.log, "--status", "failed")
