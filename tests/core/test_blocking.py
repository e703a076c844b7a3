"""Sync handlers, which run in threads."""

import threading

import anyio
import pytest

from callboard import TaskCancelled, TaskConfig, TaskContext
from tests.builders import accept, form
from tests.core.rig import HOUR, MINUTE, asked, finish, kinds, launch, logged, settle, until


async def test_sync_handler_has_every_call_and_runs_in_a_daemon_thread(board):
    loop = threading.get_ident()

    async def on_the_loop():
        return threading.get_ident() == loop

    def job(task: TaskContext):
        blocking, me = task.blocking, threading.current_thread()
        blocking.working("starting")
        blocking.sleep("nap", 0.001)
        return [
            me.daemon and me.ident != loop,
            blocking.step("sync", threading.get_ident) == me.ident,
            blocking.step("async", on_the_loop),
            blocking.step("deferred", lambda: on_the_loop()),
            blocking.ask("Go on?", bool),
            blocking.require_input({"a": form()}) == {"a": accept()},
            blocking.wait(blocking.park_input({"b": form()})) == {"b": accept()},
        ]

    id = await launch(board, job)
    for key in ("q1", "a", "b"):
        await asked(board, id)
        assert await board.answer(id, {key: accept()}) == [key]
    assert (await board.wait(id)).result == [True] * 7
    assert board.statistics().threads == 0


async def test_blocking_call_on_the_event_loop_is_refused(board):
    async def wrong(task: TaskContext):
        task.blocking.working("hello")

    assert "would block the event loop" in (await finish(board, wrong)).message


async def test_blocking_step_may_ask(board):
    def job(task: TaskContext):
        return task.blocking.step("outer", task.blocking.ask, "Go on?", bool)

    id = (await asked(board, await launch(board, job))).id
    await board.answer(id, {"outer/q1": True})
    assert (await board.wait(id)).status == "completed"


async def test_cancel_raises_in_a_threads_wait(board):
    def waits(task: TaskContext):
        task.blocking.ask("Go on?", bool)

    def watches(task: TaskContext):
        task.blocking.cancelled()
        raise TaskCancelled(f"is_cancelled={task.is_cancelled}")

    ids = [await launch(board, waits), await launch(board, watches)]
    for id in ids:
        await board.cancel(id)
    ended = [await board.wait(id) for id in ids]
    assert [task.status for task in ended] == ["cancelled"] * 2
    assert ended[1].message == "is_cancelled=True"


async def test_thread_that_outlasts_its_grace_is_abandoned_and_its_result_ignored(rig, board):
    leave = threading.Event()

    def stuck():
        return leave.wait()

    id = await launch(board, stuck, cancel_grace=MINUTE)
    await board.cancel(id)
    rig.jump(MINUTE)
    task = await board.wait(id)
    assert (task.status, board.statistics().threads) == ("cancelled", 1)
    leave.set()
    await until(lambda: board.statistics().threads == 0)
    await settle()
    assert await board.get(id) == task


async def test_parked_thread_unwinds_at_shutdown_and_resumes(rig):
    steps, unwound = [], []

    def job(task: TaskContext):
        task.blocking.step("first", steps.append, 1)
        try:
            return task.blocking.ask("How many?", int)
        except Exception:
            return "a shutdown must not look like an error"
        finally:
            unwound.append(task.is_cancelled)

    async with rig.board(job, config=TaskConfig(resume=True), shutdown_grace=HOUR) as board:
        id = (await board.start("job")).id
        await asked(board, id)
    assert unwound == [False]
    async with board:
        await board.answer(id, {"q1": accept(4)})
        assert ((await board.wait(id)).result, steps) == (4, [1])


async def test_thread_left_running_by_a_closed_board_is_not_run_again_until_it_stops(rig):
    leave, attempts = threading.Event(), []

    def stuck(task: TaskContext):
        attempts.append(task.attempt)
        leave.wait()
        return task.attempt

    async with rig.board(stuck, config=TaskConfig(resume=True), timing={"cleanup": 0}) as board:
        id = (await board.start("stuck")).id
        await until(lambda: attempts)
    async with board:
        await board.get(id)
        await settle()
        assert (await kinds(board, id), attempts) == (["created", "started", "interrupted"], [1])
        leave.set()
        await until(lambda: rig.jump(0) or len(attempts) == 2)
        await logged(board, id, "completed")
        assert (await board.get(id)).result == 2


@pytest.mark.parametrize("kind", ["handler", "step"])
@pytest.mark.parametrize("why", ["cancel", "shutdown"])
def test_thread_that_never_stops_does_not_keep_the_event_loop_from_ending(
    rig, anyio_backend, kind, why, caplog
):
    began, leave, left = threading.Event(), threading.Event(), threading.Event()

    def stuck():
        began.set()
        leave.wait(20)
        left.set()

    async def stepping(task: TaskContext):
        await task.step("stuck", stuck)

    async def main():
        async with rig.board(timing={"cleanup": 0}) as board:
            id = await launch(board, stuck if kind == "handler" else stepping)
            await until(began.is_set)
            if why == "cancel":
                await board.cancel(id, grace=0)

    anyio.run(main, backend=anyio_backend)
    assert not left.is_set()
    failures = [each for each in caplog.messages if "its process shut down" in each]
    assert len(caplog.messages) == len(failures) == (why == "shutdown")
    leave.set()
