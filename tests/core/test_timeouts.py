"""`timeout`, across restarts and jumps of the wall clock."""

import anyio

from callboard import InputRequired, TaskConfig, TaskContext
from tests.builders import form
from tests.core.rig import (
    DAY,
    HOUR,
    MINUTE,
    asked,
    confirm,
    finish,
    kinds,
    launch,
    logged,
    outlast_cancel,
    reason,
    settle,
    until,
)


async def test_parked_task_past_its_timeout_unwinds_is_freed_and_fails(rig, board):
    unwound = []

    async def parked(task: TaskContext):
        try:
            await confirm(task)
        finally:
            unwound.append(task.is_cancelled)

    id = await launch(board, parked, timeout=HOUR, retries=3)
    await asked(board, id)
    rig.jump(HOUR)
    task = await board.wait(id)
    assert (reason(task), task.questions, task.cancel_requested) == ("timeout", {}, False)
    assert "3600 s" in task.message
    assert unwound == [True]
    await until(lambda: board.statistics().held == 0)


async def test_timeout_counts_time_in_the_queue_and_with_returned_questions(rig, board):
    async def suspends():
        return InputRequired({"ok": form()})

    suspended = await launch(board, suspends, timeout=HOUR)
    await launch(board, anyio.sleep_forever, timeout=HOUR, max_running=1)
    queued = (await board.start("sleep_forever")).id
    rig.jump(HOUR)
    assert [reason(await board.wait(id)) for id in (suspended, queued)] == ["timeout"] * 2
    assert "started" not in await kinds(board, queued)


async def test_handler_that_ignores_its_timeout_is_abandoned(rig, board):
    release = anyio.Event()

    async def stubborn():
        await outlast_cancel(release)

    id = await launch(board, stubborn, timeout=HOUR, cancel_grace=MINUTE)
    rig.jump(HOUR)
    await logged(board, id, "timed_out")
    rig.jump(MINUTE)
    assert reason(await board.wait(id)) == "timeout"
    assert "abandoned" in await kinds(board, id)
    release.set()


async def test_timeout_counts_from_creation_across_restarts(rig):
    async with rig.board(confirm, config=TaskConfig(resume=True, timeout=3 * HOUR)) as board:
        id = (await board.start("confirm")).id
        await asked(board, id)
    rig.jump(2 * HOUR)
    async with board:
        await logged(board, id, "started", 2)
    rig.jump(HOUR)
    async with board:
        assert reason(await board.wait(id)) == "timeout"
        assert (await kinds(board, id)).count("started") == 2


async def test_task_with_no_timeout_waits_for_ever(rig, board):
    id = await launch(board, confirm, timeout=None)
    await asked(board, id)
    rig.jump(10_000 * DAY)
    await settle()
    assert (await board.get(id)).status == "input_required"


async def test_clock_set_back_does_not_delay_a_timeout(rig, board):
    async def turn_back():
        rig.jump(-DAY)
        await anyio.sleep_forever()

    board.task(config=TaskConfig(timeout=0.1))(turn_back)
    task = await board.wait((await board.start("turn_back")).id)
    assert reason(task) == "timeout"
    times = [event.at for event in await board.history(task.id)]
    assert times == sorted(times)


async def test_clock_set_back_does_not_lengthen_a_later_sleep(rig, board):
    async def nap(task: TaskContext):
        rig.jump(-HOUR)
        await task.sleep("nap", 0.01)

    assert (await finish(board, nap)).status == "completed"


async def test_clock_set_back_does_not_lengthen_a_later_grace(rig, board):
    id = await launch(board, anyio.sleep_forever, on_cancel="notify")
    rig.jump(-HOUR)
    await board.cancel(id, grace=0.01)
    assert (await board.wait(id)).status == "cancelled"


async def test_clock_set_back_before_a_restart_delays_a_timeout_by_no_more_than_that(rig):
    async with rig.board(confirm, config=TaskConfig(resume=True, timeout=HOUR)) as board:
        id = (await asked(board, (await board.start("confirm")).id)).id
    rig.jump(-DAY)
    async with board:
        await logged(board, id, "started", 2)
        rig.jump(DAY + HOUR)
        assert reason(await board.wait(id)) == "timeout"


async def test_board_notices_by_itself_that_the_clock_has_jumped_forward(rig):
    async with rig.board(timing={"look_every": 0.01}) as board:
        id = await launch(board, confirm, timeout=HOUR)
        await asked(board, id)
        rig.offset += HOUR
        assert reason(await board.wait(id)) == "timeout"


async def test_result_returned_after_the_timeout_does_not_complete_the_task(rig, board):
    async def late(task: TaskContext):
        await task.cancelled()
        return "too late"

    id = await launch(board, late, timeout=HOUR, on_cancel="notify")
    rig.jump(HOUR)
    assert reason(await board.wait(id)) == "timeout"
