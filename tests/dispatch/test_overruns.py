"""Limits hold for attempts after a failure, and for work that outlives its task."""

import itertools
import threading

import pytest

from callboard import Board, Limits, Queue, TaskConfig, TaskContext
from callboard.testing import Sandbox
from tests.core.rig import HOUR, MINUTE, asked, logged, until
from tests.dispatch.jobs import ends, rest, start
from tests.dispatch.test_schedules import after, half_past, hourly  # noqa: F401


async def test_attempts_after_a_failure_keep_to_the_rate_of_all_processes(rig):
    calls = []

    async def job(label: str):
        calls.append(label)
        if calls.count(label) < 3:
            raise ConnectionError

    config = TaskConfig(queue=Queue("vendor", rate=(2, HOUR)), retries=2)
    one, two = (rig.board(job, config=config, limits=Limits(running_handlers=1)) for _ in "12")
    async with one, two:
        ids = await start(one, "a b") + await start(two, "c")
        while await one.list(status="working"):
            await rest(one, two)
            rig.jump(HOUR / 2)
        assert await ends(one, ids) == ["completed"] * 3
        events = itertools.chain(*[await one.history(id) for id in ids])
    starts = sorted(event.at.timestamp() for event in events if event.kind == "started")
    assert len(starts) == 9
    assert min(third - first for first, third in zip(starts, starts[2:], strict=False)) >= HOUR


@pytest.mark.parametrize("crash", [False, True])
async def test_attempt_after_a_restart_does_not_count_even_if_one_failed_before(log, crash):
    board, calls = Board(log), []

    @board.task(config=TaskConfig(queue=Queue("vendor", rate=(2, HOUR)), retries=1))
    async def job(task: TaskContext):
        calls.append(True)
        if len(calls) == 1:
            raise ConnectionError
        await task.ask("Go on?", bool)

    async with Sandbox(board) as sandbox:
        task = await board.start(job)
        await sandbox.advance(MINUTE)
        await asked(board, task.id)
        await sandbox.restart(crash=crash)
        assert len(calls) == 3


async def test_task_that_waits_to_try_again_unwinds_at_once(rig, board):
    @board.task(config=TaskConfig(queue=Queue("q", rate=(1, HOUR)), retries=1, on_cancel="unwind"))
    async def job(task: TaskContext):
        await task.sleep("first", 0)
        raise ConnectionError

    task = await board.start(job)
    await logged(board, task.id, "attempt_failed")
    rig.jump(MINUTE)
    await rest(board)
    await board.cancel(task.id)
    await logged(board, task.id, "started", 2)


@pytest.fixture
def may_end():
    yield (event := threading.Event())
    event.set()


def overrunning(how, jobs, may_end, **config):
    """A handler whose thread outlives its task, with its config."""

    def work(label):
        jobs.started.append(label)
        may_end.wait()

    async def step(label: str, task: TaskContext):
        await task.step("call", work, label, timeout=0.05)

    def handler(label: str):
        work(label)

    if how == "step":
        return step, TaskConfig(**config)
    return handler, TaskConfig(cancel_grace=0.3, **config)


async def outlived(board, id, how, jobs):
    await until(lambda: jobs.started)
    if how == "handler":
        await board.cancel(id)
    await board.wait(id)


@pytest.mark.parametrize("how", ["step", "handler"])
@pytest.mark.parametrize("limit", ["concurrency", "per_group"])
async def test_thread_keeps_its_ended_tasks_room_in_every_process(rig, jobs, may_end, how, limit):
    job, config = overrunning(how, jobs, may_end, queue=Queue("q", **{limit: 1}))
    async with rig.board(job, config=config) as one, rig.board(job, config=config) as two:
        first, second = await start(one, "a b", how)
        await outlived(one, first, how, jobs)
        assert await jobs.reach(1, one, two) == ["a"]
        may_end.set()
        assert await ends(two, [second]) == ["completed"]


async def test_thread_of_a_dead_process_keeps_no_room(rig, jobs, may_end):
    job, config = overrunning("step", jobs, may_end, queue=Queue("q", concurrency=1))
    async with rig.board(job, config=config) as board:
        first, _ = await start(board, "a b", "step")
        await board.wait(first)
        rig.crash()
    async with rig.board(job, config=config):
        assert await jobs.reach(2) == ["a", "b"]


@pytest.mark.parametrize("how", ["step", "handler"])
async def test_tick_is_skipped_while_the_last_tasks_thread_runs(rig, jobs, may_end, how):
    job, config = overrunning(how, jobs, may_end)
    async with rig.board(job, config=config) as board:
        board.schedule(job, "@hourly", {"label": "tick"})
        await outlived(board, (await board.trigger(how)).id, how, jobs)
        await after(rig, HOUR, jobs, board)
        assert len(await board.list()) == 1
        may_end.set()
        while len(await board.list()) == 1:
            await after(rig, HOUR, jobs, board)


async def test_tick_is_skipped_while_a_retry_of_the_last_task_is_live(rig, jobs):
    async with hourly(rig, jobs) as board:
        assert await after(rig, HOUR, jobs, board) == 1
        [task] = await board.list()
        await board.cancel(task.id)
        await board.wait(task.id)
        retry = await board.retry(task.id)
        await jobs.reach(2)
        assert await after(rig, HOUR, jobs, board) == 2
        assert (await board.trigger("job")).id == retry.id
