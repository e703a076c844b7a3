"""Whose context variables a handler sees, and `around=`."""

import contextlib
import contextvars
import threading

import pytest

from callboard import InvalidInput, Queue, TaskConfig, TaskContext
from tests.core.rig import asked, finish, reason

user = contextvars.ContextVar("user", default="nobody")


@contextlib.contextmanager
def signed_in(name):
    token = user.set(name)
    try:
        yield
    finally:
        user.reset(token)


async def test_run_with_no_starter_sees_nothing_of_whoever_opened_the_board(rig):
    async def whoami():
        if user.get() == "bob":
            raise ConnectionError
        return user.get()

    async def resumed(task: TaskContext):
        await task.ask("Go on?", bool, key="go")
        return user.get()

    async with rig.board(resumed, config=TaskConfig(resume=True)) as board:
        parked = await asked(board, (await board.start(resumed)).id)
    board = rig.board(resumed, whoami)
    board.task(name="queued", config=TaskConfig(queue=Queue("mail")))(whoami)
    with signed_in("alice"):
        async with board:
            with signed_in("bob"):
                failed = await board.wait((await board.start("whoami")).id)
                later = [await board.start("queued"), await board.start("whoami", at=0.01)]
                await board.answer(parked.id, {"go": True})
                tasks = [*later, parked, await board.retry(failed.id)]
            assert [await board.result(task) for task in tasks] == ["nobody"] * 4


@pytest.mark.parametrize("sync", [False, True], ids=["async", "sync"])
async def test_around_is_entered_once_in_each_thread_that_runs_the_task(rig, sync):
    entered = []

    @contextlib.contextmanager
    def around(task):
        entered.append(threading.get_ident())
        with signed_in(f"{task.owner} in {entered[-1]}"):
            yield

    def is_mine() -> bool:
        return user.get() == f"ann in {threading.get_ident()}"

    async def on_loop(task: TaskContext):
        return [is_mine(), await task.step("a", is_mine), await task.step("b", is_mine, timeout=9)]

    def in_thread(task: TaskContext):
        step = task.blocking.step
        return [is_mine(), step("a", is_mine), step("b", is_mine, timeout=9)]

    async with rig.board(job := in_thread if sync else on_loop, around=around) as board:
        assert await board.result(await board.start(job, owner="ann")) == [True] * 3
    assert len(entered) == (2 if sync else 3)


async def test_async_around_serves_async_handlers_and_is_named_as_the_fault_of_sync_ones(rig):
    @contextlib.asynccontextmanager
    async def around(task):
        with signed_in("ann"):
            yield

    async def on_loop(task: TaskContext):
        return await task.step("who", lambda: user.get())

    async with rig.board(on_loop, around=around) as board:
        assert await board.result(await board.start(on_loop)) == "ann"
        board.task(name="sync")(lambda: None)
        task = await board.wait((await board.start("sync")).id)
    assert (reason(task), "for a sync handler a sync one" in task.message) == ("invalid", True)


@pytest.mark.parametrize("where", ["handler", "step"])
async def test_around_cannot_swallow_an_exception(rig, where):
    async def job(task: TaskContext):
        return await task.step("divide", lambda: 1 / 0) if where == "step" else 1 / 0

    async with rig.board(around=lambda task: contextlib.suppress(Exception)) as board:
        assert (await finish(board, job)).status == "failed"


def test_around_must_be_a_function(rig):
    with pytest.raises(InvalidInput, match="returns a context manager"):
        rig.board(around=contextlib.nullcontext())
