"""Handlers run on the loop that opened the board, whichever library that is."""

import asyncio
import contextlib
import signal
import subprocess
import sys
import time

import anyio
import pytest
import sniffio
import trio

from callboard import Board, BoardClosed, TaskContext
from tests.builders import accept
from tests.core.rig import asked, finish, kinds, launch, logged, until


async def library():
    await anyio.sleep(0)
    return sniffio.current_async_library()


async def test_handler_runs_on_the_library_that_opened_the_board(board, anyio_backend):
    assert (await finish(board, library)).result == anyio_backend


async def test_sync_handler_may_run_a_loop_of_its_own(board):
    def own_loops():
        return [asyncio.run(library()), trio.run(library)]

    assert (await finish(board, own_loops)).result == ["asyncio", "trio"]


async def test_one_board_serves_one_loop_after_another(rig):
    board = rig.board(library)

    async def use():
        async with board:
            return (await board.wait((await board.start("library")).id)).result

    def in_turn():
        return [asyncio.run(use()), trio.run(use), asyncio.run(use())]

    assert await anyio.to_thread.run_sync(in_turn) == ["asyncio", "trio", "asyncio"]


async def test_another_threads_loop_is_refused_and_the_board_stays_open(board):
    async def enter():
        async with board:
            pass

    for use in (enter, board.list):
        with pytest.raises(BoardClosed, match="another thread"):
            await anyio.to_thread.run_sync(trio.run, use)
    assert await board.list() == []


async def test_board_leaves_signal_handlers_as_it_found_them(log):
    numbers = (signal.SIGINT, signal.SIGTERM)
    before = [signal.getsignal(number) for number in numbers]
    async with Board(log):
        assert signal.getsignal(signal.SIGINT) == before[0]
    assert [signal.getsignal(number) for number in numbers] == before


async def test_board_entered_in_a_cancelled_scope_is_closed_again(rig):
    with anyio.CancelScope() as scope:
        scope.cancel()
        async with rig.board():
            await anyio.sleep_forever()
    assert not list(rig.log.parent.glob("*/*.holder"))


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_asyncio_timeout_around_a_question_withdraws_it(board, anyio_backend):
    async def impatient(task: TaskContext):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(0.001):
                await task.ask("Quick?", bool)
        return await task.ask("Slow?", bool)

    id = await launch(board, impatient)
    await logged(board, id, "asked", 2)
    assert list((await asked(board, id)).questions) == ["q2"]
    await board.answer(id, {"q2": accept()})
    assert (await board.wait(id)).result is True


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("ending", ["returns", "raises"])
async def test_asyncio_timeout_that_a_sync_step_outlasts_does_not_linger(
    board, anyio_backend, ending
):
    timeouts = []

    def slow():
        while not timeouts[0].expired():
            time.sleep(0.001)
        if ending == "raises":
            raise ConnectionError

    async def job(task: TaskContext):
        with contextlib.suppress(TimeoutError, ConnectionError):
            async with asyncio.timeout(None) as timeout:
                timeouts.append(timeout)
                timeout.reschedule(asyncio.get_running_loop().time() + 0.02)
                await task.step("slow", slow)
        await task.step("next", int)

    assert (await finish(board, job)).status == "completed"


async def test_loop_runs_on_while_a_commit_waits_for_the_disk(rig, board):
    board.task()(library)
    async with anyio.create_task_group() as group:
        with rig.disk.held():
            group.start_soon(board.start, "library")
            await until(lambda: rig.disk.holding)
            for _ in range(20):
                await anyio.sleep(0)
            assert rig.disk.holding
    [task] = await board.list()
    assert (await kinds(board, task.id))[0] == "created"


def test_importing_callboard_loads_nothing_heavy():
    heavy = {"click", "jsonschema", "mcp", "opentelemetry", "pydantic", "rich", "sqlite_utils"}
    code = "import sys, callboard; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert heavy.isdisjoint(loaded)


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("call", ["open", "list", "close"])
async def test_timeout_that_a_thread_outlasts_is_raised_by_that_call(rig, call, anyio_backend):
    board = rig.board()
    async with contextlib.AsyncExitStack() as stack:
        if call != "open":
            await stack.enter_async_context(board)
        calls = {"open": board.__aenter__, "list": board.list, "close": stack.aclose}
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0):
                await calls[call]()
        await asyncio.sleep(0)  # where a stray cancel would land
    with pytest.raises(BoardClosed):
        board.statistics()


@pytest.mark.skipif(sys.version_info < (3, 12), reason="eager tasks came with Python 3.12")
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_handler_runs_on_asyncio_under_an_eager_task_factory(board, anyio_backend):
    loop = asyncio.get_running_loop()
    loop.set_task_factory(asyncio.eager_task_factory)
    try:
        assert (await finish(board, library)).result == "asyncio"
    finally:
        loop.set_task_factory(None)
