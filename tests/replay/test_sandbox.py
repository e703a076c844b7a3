import threading
from datetime import timedelta

import anyio
import pytest

import callboard.testing
from callboard import Board, InvalidInput, TaskConfig, TaskContext, UnknownTask
from callboard.testing import Sandbox
from tests.replay.recording import accept

HOUR = 3600


@pytest.fixture
def board(log):
    return Board(log, shutdown_grace=0)


def test_the_public_names():
    assert callboard.testing.__all__ == ["Sandbox", "rerun"]


async def test_the_boards_own_log_is_untouched_and_comes_back(board, log):
    board.task(name="one")(lambda: 1)
    async with Sandbox(board) as sandbox:
        inside = await board.start("one")
        await sandbox.advance(HOUR)
    assert list(log.parent.iterdir()) == []

    async with Sandbox(board):
        assert await board.list() == []
    async with board:
        outside = await board.start("one")
    assert log.exists()
    assert outside.created_at - inside.created_at < timedelta(minutes=10)


@pytest.mark.parametrize("crash", [False, True])
async def test_a_restart_resumes_a_task_and_repeats_no_step(board, crash):
    charges = []

    @board.task(config=TaskConfig(resume=True))
    async def order(task: TaskContext):
        await task.step("charge", charges.append, 1)
        return [await task.ask("Ship?", bool), task.attempt]

    async with Sandbox(board) as sandbox:
        task = await board.start("order")
        await sandbox.restart(crash=crash)
        await sandbox.restart()
        await board.answer(task.id, {"q1": accept(True)})
        assert (await board.wait(task.id)).result == [True, 3]
        causes = [e.data["cause"] for e in await board.history(task.id) if e.kind == "interrupted"]
    assert causes == ["crash" if crash else "shutdown", "shutdown"]
    assert charges == [1]


async def test_a_crash_loses_the_result_of_the_step_that_it_cuts(board, monkeypatch):
    monkeypatch.setattr("callboard._debug.settling.LONGEST_SILENCE", 0)
    began, release = threading.Event(), threading.Event()

    def charge():
        began.set()
        release.wait()

    @board.task(config=TaskConfig(resume=True))
    def order(task: TaskContext):
        task.blocking.step("charge", charge, once=True)

    try:
        async with Sandbox(board) as sandbox:
            task = await board.start("order")
            await anyio.to_thread.run_sync(began.wait)
            await sandbox.restart(crash=True)
            assert (await board.wait(task.id)).error.data == {"reason": "step_interrupted"}
    finally:
        release.set()


async def test_a_crash_fails_a_task_that_does_not_resume(board):
    @board.task()
    async def order(task: TaskContext):
        await task.ask("Ship?", bool)

    async with Sandbox(board) as sandbox:
        task = await board.start("order")
        await sandbox.restart(crash=True)
        assert "its process died" in (await board.get(task.id)).error.message


async def test_the_clock_stops_at_each_deadline_on_its_way(board):
    woke = []

    @board.task(config=TaskConfig(resume=True))
    async def remind(task: TaskContext):
        for n in range(4):
            await task.sleep(f"nap {n}", HOUR)
            await task.step(f"wake {n}", woke.append, n)

    async with Sandbox(board) as sandbox:
        task = await board.start("remind")
        await sandbox.advance(timedelta(hours=3.5))
        assert woke == [0, 1, 2]
        await sandbox.restart(crash=True)
        await sandbox.advance(HOUR / 2)
        assert (await board.get(task.id)).status == "completed"


async def test_backoffs_timeouts_and_ttls_feel_the_clock(board):
    @board.task(config=TaskConfig(retries=3, timeout=3 * HOUR, ttl=HOUR))
    async def flaky(task: TaskContext):
        if task.attempt < 4:
            raise ConnectionError
        try:
            await task.ask("First?", bool, timeout=HOUR)
        except TimeoutError:
            await task.ask("Second?", bool)

    async with Sandbox(board) as sandbox:
        task = await board.start("flaky")
        await sandbox.advance(60)
        assert (await board.get(task.id)).message == "First?"
        await sandbox.advance(HOUR)
        assert (await board.get(task.id)).message == "Second?"
        await sandbox.advance(2 * HOUR)
        assert (await board.get(task.id)).error.data == {"reason": "timeout"}
        await sandbox.advance(HOUR)
        with pytest.raises(UnknownTask):
            await board.get(task.id)


async def test_a_handler_that_hangs_outside_the_board_still_times_out(board, monkeypatch):
    monkeypatch.setattr("callboard._debug.settling.LONGEST_SILENCE", 0.05)
    board.task(name="hang", config=TaskConfig(timeout=HOUR))(anyio.sleep_forever)
    async with Sandbox(board) as sandbox:
        task = await board.start("hang")
        await sandbox.advance(HOUR)
        assert (await board.wait(task.id)).error.data == {"reason": "timeout"}


async def test_misuse_is_refused_with_its_cause(board):
    with pytest.raises(InvalidInput, match="TasksExtension, not a str"):
        Sandbox("tasks.db")
    async with Sandbox(board) as sandbox:
        with pytest.raises(InvalidInput, match="is open"):
            await Sandbox(board).__aenter__()
        with pytest.raises(InvalidInput, match="duration"):
            await sandbox.advance(-1)
        async with board:
            with pytest.raises(InvalidInput, match="keeps the board open"):
                await sandbox.restart(crash=True)
        assert await board.list() == []
