"""A board beside threads that cannot start, threads that share it, and forks."""

import asyncio
import os
import subprocess
import sys
import threading

import anyio
import pytest
import trio

from callboard import Board, BoardClosed, LogError, TaskConfig, TaskContext
from tests.builders import accept
from tests.core.rig import MINUTE, asked, confirm, connect, until
from tests.internals import begin_shutdown
from tests.processes.process import PATIENCE, ROOT


class Threads:
    """While `scarce`, starting one fails as it does under a low RLIMIT_AS."""

    def __init__(self, start):
        self._start = start
        self.scarce = False
        self.refused = 0

    def start(self, fn, *args):
        if self.scarce:
            self.refused += 1
            raise RuntimeError("can't start new thread")
        self._start(fn, *args)


@pytest.fixture
def threads(monkeypatch):
    threads = Threads(trio.lowlevel.start_thread_soon)
    monkeypatch.setattr(trio.lowlevel, "start_thread_soon", threads.start)
    return threads


async def test_work_goes_on_once_threads_can_be_started_again(rig, threads):
    go = anyio.Event()

    async def plain():
        await go.wait()

    async def stepping(task: TaskContext):
        await go.wait()
        return await task.step("sync", int)

    def sync():
        return 1

    async with rig.board(plain, stepping, sync) as board:
        kept, lost = await board.start("plain"), await board.start("stepping")
        threads.scarce = True
        go.set()
        with pytest.raises(LogError, match="can't start new thread"):
            await board.start("sync")
        with pytest.raises(LogError, match="can't start new thread"):
            await board.list()
        with connect(rig.log) as other:  # nobody is locked out
            other.execute("BEGIN IMMEDIATE")
        await until(lambda: threads.refused > 4)
        threads.scarce = False
        assert (await board.wait(kept.id)).status == "completed"
        assert (await board.wait(lost.id)).status == "failed"
        assert await board.result(await board.start("sync")) == 1
        await until(lambda: not board.statistics().held)
        assert (board.statistics().threads, board.statistics().running) == (0, 0)


async def test_board_closes_and_hands_on_its_tasks_though_no_thread_can_start(rig, threads):
    board = rig.board(confirm, config=TaskConfig(resume=True))
    async with board:
        id = (await asked(board, (await board.start("confirm")).id)).id
        threads.scarce = True
        begin_shutdown(board)
        rig.jump(MINUTE)  # past the time in which it tries to write
    with pytest.raises(RuntimeError, match="can't start new thread"):
        await board.__aenter__()
    threads.scarce = False
    async with board:
        await board.answer(id, {"q1": accept()})
        assert await board.result(id) is True


def test_threads_that_each_run_a_loop_on_one_board_work_or_are_refused(log):
    board, together, outcomes = Board(log), threading.Barrier(4), []

    @board.task
    async def job():
        return "done"

    async def main():
        together.wait()
        try:
            async with board:
                outcomes.append(await board.result(await board.start(job)))
        except BoardClosed as error:
            outcomes.append("refused" if "another thread" in str(error) else error)

    threads = [threading.Thread(target=asyncio.run, args=[main()], daemon=True) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(PATIENCE)
    assert len(outcomes) == 4
    assert set(outcomes) - {"refused"} == {"done"}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("what", ["trio", "board-asyncio", "board-trio"])
def test_forked_worker_runs_trio_or_a_board_of_its_own(tmp_path, what):
    python = [sys.executable, "-W", "ignore::DeprecationWarning"]  # of a fork beside threads
    command = [*python, "-m", "tests.growth.forking", tmp_path, what]
    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=PATIENCE)
    assert (ran.stdout, ran.stderr) == ("42\n", "")
