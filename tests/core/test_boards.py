"""Several boards on one loop, on one log or on two."""

import itertools

import anyio
import pytest

from callboard import Board, TaskContext, UnknownTask
from tests.builders import accept
from tests.core.rig import DAY, asked, confirm, finish, kinds, launch, logged, reason, settle, until


async def double(n: int = 21):
    return n * 2


async def test_two_boards_on_one_loop_are_independent(board, tmp_path):
    id = await launch(board, confirm)
    async with Board(tmp_path / "other.db") as other:
        assert (await finish(other, double)).result == 42
        with pytest.raises(UnknownTask):
            await other.get(id)
    await asked(board, id)
    await board.answer(id, {"q1": accept()})
    assert (await board.wait(id)).result is True


async def test_task_started_on_another_board_is_no_child(board, tmp_path):
    async with Board(tmp_path / "other.db") as other:

        async def relay():
            return (await finish(other, double)).parent

        task = await finish(board, relay)
    assert (task.status, task.result) == ("completed", None)


async def test_overlapping_entries_may_leave_in_any_order(rig):
    board = rig.board(double)

    async def stay(leave, left, task_status):
        async with board:
            task_status.started()
            await leave.wait()
        left.set()

    for order in itertools.permutations(range(3)):
        doors = [(anyio.Event(), anyio.Event()) for _ in order]
        async with anyio.create_task_group() as group:
            for leave, left in doors:
                await group.start(stay, leave, left)
            for leave, left in (doors[number] for number in order):
                assert (await board.wait((await board.start("double")).id)).result == 42
                leave.set()
                await left.wait()
        assert not list(rig.log.parent.glob("*/*.holder"))


async def test_boards_may_be_entered_while_they_or_others_are_opening_or_closing(rig):
    boards, results = [rig.board(double), rig.board(double)], []

    async def visit(board, pause):
        for _ in range(4):
            async with board:
                results.append((await board.wait((await board.start("double")).id)).result)
            await anyio.sleep(pause)

    async with anyio.create_task_group() as group:
        for board, pause in itertools.product(boards, (0, 0.002, 0.005)):
            group.start_soon(visit, board, pause)
    assert results == [42] * 24


async def test_each_of_three_boards_on_one_log_serves_the_others_tasks(rig):
    async with rig.board() as one, rig.board() as two, rig.board() as three:
        answered, cancelled = await launch(one, confirm), await launch(two, confirm)
        await asked(three, answered)
        await asked(three, cancelled)
        await two.answer(answered, {"q1": accept()})
        await one.cancel(cancelled)
        assert (await three.wait(answered)).result is True
        assert (await three.wait(cancelled)).status == "cancelled"
        assert await one.list() == await two.list() == await three.list()


async def test_after_a_reply_no_board_reads_an_older_state(rig, board):
    id = await launch(board, confirm)
    await asked(board, id)
    async with rig.board() as other:
        await other.answer(id, {"q1": accept()})
        assert (await board.get(id)).questions == {}
        assert await board.answer(id, {"q1": accept(False)}) == []


async def test_living_holders_task_is_never_taken_over(rig, board):
    runs = []

    async def slow():
        runs.append(1)
        await anyio.sleep_forever()

    id = await launch(board, slow, resume=True)
    async with rig.board(slow) as other:
        rig.jump(DAY)
        await other.get(id)
        await settle()
        assert (await kinds(other, id), runs) == (["created", "started"], [1])


async def test_exactly_one_board_takes_over_from_one_that_closed(rig):
    attempts = []

    async def job(task: TaskContext):
        attempts.append(task.attempt)
        return await confirm(task)

    async with rig.board(job) as one, rig.board(job) as two:
        async with rig.board() as first:
            id = await launch(first, job, resume=True)
            await asked(first, id)
        async with anyio.create_task_group() as group:
            group.start_soon(one.get, id)
            group.start_soon(two.get, id)
        await one.answer(id, {"q1": accept()})
        assert ((await two.wait(id)).result, attempts) == (True, [1, 2])


async def test_script_starts_a_task_that_a_server_runs(rig):
    async with rig.board(double, run=False) as script:
        task = await script.start("double")
        await settle()
        assert (await kinds(script, task.id), script.statistics().held) == (["created"], 0)
        assert "Waiting for a process" in task.message
        async with rig.board(double):
            assert (await script.wait(task.id)).result == 42


async def test_script_that_waits_sees_an_unheld_task_time_out(rig):
    async def jump():
        await until(lambda: script.statistics().subscriptions)
        rig.jump(8 * DAY)

    async with rig.board(double, run=False) as script, anyio.create_task_group() as group:
        group.start_soon(jump)
        assert reason(await script.wait((await script.start("double")).id)) == "timeout"


async def test_cancel_from_another_board_with_no_grace_stops_the_holders_handler(rig, board):
    unwound = anyio.Event()

    async def slow():
        try:
            await anyio.sleep_forever()
        finally:
            unwound.set()

    id = await launch(board, slow)
    async with rig.board(run=False) as script:
        assert (await script.cancel(id, grace=0)).status == "cancelled"
    await unwound.wait()
    await logged(board, id, "abandoned")
