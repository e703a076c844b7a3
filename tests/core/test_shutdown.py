"""Closing a board: working handlers get their grace, parked ones do not wait, nothing is lost."""

import anyio
import pytest

from callboard import Board, BoardClosed, TaskConfig, TaskContext
from tests.builders import accept
from tests.core.rig import (
    HOUR,
    asked,
    confirm,
    kinds,
    launch,
    logged,
    outlast_cancel,
    reason,
    settle,
    until,
)
from tests.internals import begin_shutdown, scans_of, store_of


async def test_working_handler_may_finish_and_no_new_task_is_taken(rig):
    go = anyio.Event()

    async def slow():
        await go.wait()
        return "finished"

    async def while_closing():
        with pytest.raises(BoardClosed, match="shutting down"):
            await board.start("slow")
        assert (await board.get(id)).status == "working"
        go.set()

    async with anyio.create_task_group() as group, rig.board(shutdown_grace=HOUR) as board:
        id = await launch(board, slow)
        begin_shutdown(board)
        group.start_soon(while_closing)
    async with board:
        assert [task.result for task in await board.list()] == ["finished"]


async def test_parked_handlers_are_not_waited_for_and_the_log_says_what_became_of_them(rig):
    async def nap(task: TaskContext):
        await task.sleep("nap", HOUR)

    async with rig.board(shutdown_grace=HOUR) as board:
        kept, lost = await launch(board, confirm, resume=True), await launch(board, nap)
        await asked(board, kept)
        await logged(board, lost, "sleep_begun")
    async with rig.board(run=False) as script:
        assert reason(task := await script.get(lost)) == "interrupted"
        assert "shut down" in task.message
        assert list((await script.get(kept)).questions) == ["q1"]
        assert (await script.history(kept))[3].data == {"cause": "shutdown"}


@pytest.mark.parametrize("on_cancel", ["interrupt", "notify"])
async def test_shutdown_interrupts_a_working_handler_and_is_not_a_cancel(rig, on_cancel):
    cleanups = []

    async def job(task: TaskContext):
        try:
            if task.attempt == 1:
                await anyio.sleep_forever()
        finally:
            cleanups.append(task.is_cancelled)

    async with rig.board() as board:
        id = await launch(board, job, resume=True, on_cancel=on_cancel)
    assert cleanups == [False]
    async with board:
        task = await board.wait(id)
    assert (task.status, task.cancel_requested) == ("completed", False)


async def test_shutdowns_never_end_a_resumable_task(rig):
    attempts = []

    async def job(task: TaskContext):
        attempts.append(task.attempt)
        try:
            await anyio.sleep_forever()
        finally:
            raise RuntimeError("the cleanup has a bug")

    board = rig.board(job, config=TaskConfig(resume=True))
    for attempt in range(1, 6):
        async with board:
            await board.start("job", key="k")
            await until(lambda attempt=attempt: attempt in attempts)
    async with board:
        assert [task.status for task in await board.list()] == ["working"]


async def test_handler_that_ignores_the_shutdown_does_not_keep_the_board_open(rig):
    release, returned = anyio.Event(), anyio.Event()

    async def stubborn():
        await outlast_cancel(release)
        returned.set()

    async with rig.board(timing={"cleanup": 0.01}) as board:
        id = await launch(board, stubborn)
    release.set()
    await returned.wait()
    async with board:
        assert reason(await board.get(id)) == "interrupted"


async def test_queued_task_is_not_started_by_a_closing_board(rig):
    async with rig.board(confirm, anyio.sleep_forever, config=TaskConfig(max_running=1)) as board:
        await board.start("sleep_forever")
        queued = (await board.start("sleep_forever")).id
    async with rig.board(run=False) as script:
        assert "started" not in await kinds(script, queued)
        assert (await script.get(queued)).status == "working"


async def test_request_that_the_close_overtakes_does_not_blame_the_log(rig, monkeypatch):
    on_its_way, closed = anyio.Event(), anyio.Event()

    async def find_late(key):
        on_its_way.set()
        await closed.wait()
        return await find(key)

    async def start():
        with pytest.raises(BoardClosed):
            await board.start("confirm", key="k")

    async with anyio.create_task_group() as group:
        async with rig.board(confirm) as board:
            find = store_of(board).find
            monkeypatch.setattr(store_of(board), "find", find_late)
            group.start_soon(start)
            await on_its_way.wait()
        closed.set()


async def test_waiting_callers_are_released_and_the_task_goes_on_later(rig):
    async def wait():
        with pytest.raises(BoardClosed):
            await board.wait(id)

    async with anyio.create_task_group() as group, rig.board() as board:
        id = await launch(board, confirm, resume=True)
        await asked(board, id)
        group.start_soon(wait)
        await until(lambda: board.statistics().subscriptions)
    async with board:
        await board.answer(id, {"q1": accept()})
        assert (await board.wait(id)).result is True


async def test_board_closes_in_full_when_its_opener_is_cancelled(rig):
    cleaned = []

    async def job():
        try:
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                await settle()
            cleaned.append(True)

    with anyio.CancelScope() as scope:
        async with rig.board() as board:
            id = await launch(board, job)
            scope.cancel()
            await anyio.sleep_forever()
    assert cleaned
    assert not list(rig.log.parent.glob("*/*.holder"))
    async with board:
        assert "shut down" in (await board.get(id)).message


async def test_step_beside_an_open_question_gets_the_grace_period(rig):
    go = anyio.Event()

    async def job(task: TaskContext):
        async with anyio.create_task_group() as group:
            group.start_soon(task.ask, "Go on?", bool)
            await task.step("charge", go.wait, once=True)

    async with rig.board(job, config=TaskConfig(resume=True), shutdown_grace=HOUR) as board:
        id = (await asked(board, (await board.start("job")).id)).id
        await logged(board, id, "step_begun")
        begin_shutdown(board)
        await settle()
        go.set()
    async with rig.board(job) as board:
        await board.answer(id, {"q1": accept()})
        assert (await board.wait(id)).status == "completed"


async def test_handler_that_waits_on_another_board_is_interrupted_when_both_close(rig, tmp_path):
    other = Board(tmp_path / "other.db")

    @other.task(config=TaskConfig(resume=True))
    async def confirm(task: TaskContext):
        return await task.ask("Go on?", bool)

    async def job():
        return (await other.wait((await other.start("confirm", key="k")).id)).result

    async with other, rig.board(job, config=TaskConfig(resume=True), shutdown_grace=HOUR) as board:
        id = (await board.start("job")).id
        await until(lambda: other.statistics().subscriptions)
        [inner] = await other.list()
        await asked(other, inner.id)
        for each in (other, board):  # as a signal does
            begin_shutdown(each)
    async with other, rig.board(job) as board:
        await other.answer(inner.id, {"q1": accept()})
        assert (await board.wait(id)).result is True


async def test_notified_handler_is_interrupted_by_a_shutdown_and_ends_cancelled(rig):
    async with rig.board() as board:
        id = await launch(board, deaf, on_cancel="notify", cancel_grace=HOUR)
        await board.cancel(id)
        await settle()
    async with rig.board(run=False) as board:
        assert await kinds(board, id) == ["created", "started", "cancel_requested", "cancelled"]


async def deaf():
    await anyio.sleep_forever()


async def test_lists_under_way_at_the_close_finish_or_are_told_that_the_board_closed(rig):
    outcomes = set()

    async def look(board):
        try:
            outcomes.add(len(await board.list()))
        except BoardClosed:
            outcomes.add("closed")

    async with anyio.create_task_group() as group, rig.board() as board:
        scans = scans_of(board)
        for _ in range(200):
            group.start_soon(look, board)
        await until(scans)
    assert "closed" in outcomes <= {0, "closed"}
    assert not scans()
