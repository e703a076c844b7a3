"""`max_running`: who runs now, and who is next."""

import anyio
import pytest

from callboard import TaskConfig, TaskContext
from tests.builders import accept
from tests.core.rig import HOUR, asked, finish, kinds, logged, settle, until

ONE_AT_A_TIME = TaskConfig(max_running=1)


async def test_handlers_past_max_running_queue_in_order_and_block_no_other_kind(board):
    started, turn = [], anyio.Semaphore(0)

    @board.task(config=TaskConfig(max_running=2))
    async def job(n: int):
        started.append(n)
        await turn.acquire()

    async def other():
        return "free"

    tasks = [await board.start("job", {"n": n}) for n in range(6)]
    assert (await finish(board, other)).result == "free"
    await until(lambda: board.statistics().held == 6)
    statistics = board.statistics()
    assert (statistics.running, statistics.queued, sorted(started)) == (2, 4, [0, 1])
    assert (tasks[5].status, await kinds(board, tasks[5].id)) == ("working", ["created"])
    for count in range(3, 7):
        turn.release()
        await until(lambda count=count: len(started) == count)
    assert started[2:] == [2, 3, 4, 5]


async def test_tasks_started_together_run_in_the_order_of_their_ids(board):
    order = []

    @board.task(config=ONE_AT_A_TIME)
    async def job(task: TaskContext):
        order.append(task.id)

    async with anyio.create_task_group() as group:
        for _ in range(20):
            group.start_soon(board.start, "job")
    await until(lambda: len(order) == 20)
    assert order == sorted(order)


async def test_queue_keeps_its_order_across_a_restart(rig):
    order = []

    async def job(n: int):
        order.append(n)

    async with rig.board(job, run=False) as script:
        for n in range(70):
            await script.start("job", {"n": n})
    async with rig.board(job, config=ONE_AT_A_TIME):
        await until(lambda: len(order) == 70)
    assert order == list(range(70))


@pytest.mark.parametrize("wait", ["question", "sleep"])
async def test_waiting_task_holds_no_place_and_queues_for_one_afterwards(rig, board, wait):
    steps, go = [], anyio.Event()

    @board.task(config=ONE_AT_A_TIME)
    async def job(waits: bool, task: TaskContext):
        if waits:
            await (task.ask("Go on?", bool) if wait == "question" else task.sleep("nap", HOUR))
            steps.append("woke")
        else:
            steps.append("began")
            await go.wait()
            steps.append("ended")

    waiter = (await board.start("job", {"waits": True})).id
    await board.start("job", {"waits": False})
    await until(lambda: steps)
    await board.answer(waiter, {"q1": accept()})
    rig.jump(HOUR)
    await until(lambda: board.statistics().queued == 1)
    go.set()
    await board.wait(waiter)
    assert steps == ["began", "ended", "woke"]


async def test_cancelled_waiter_unwinds_without_queueing(board):
    @board.task(config=ONE_AT_A_TIME)
    async def job(waits: bool, task: TaskContext):
        await (task.ask("Go on?", bool) if waits else anyio.sleep_forever())

    waiter = (await board.start("job", {"waits": True})).id
    await asked(board, waiter)
    await logged(board, (await board.start("job", {"waits": False})).id, "started")
    await board.cancel(waiter)
    assert (await board.wait(waiter)).status == "cancelled"
    await settle()
    assert (board.statistics().running, board.statistics().queued) == (1, 0)


async def test_task_in_backoff_holds_no_permit(board):
    @board.task(config=TaskConfig(max_running=1, retries=99))
    async def job(divisor: int):
        return 1 / divisor

    await board.start("job", {"divisor": 0})
    assert (await board.wait((await board.start("job", {"divisor": 1})).id)).result == 1


async def test_handler_that_gives_up_its_wait_queues_for_a_permit_too(board):
    steps, go, patience = [], anyio.Event(), anyio.CancelScope()

    @board.task(config=ONE_AT_A_TIME)
    async def job(waits: bool, task: TaskContext):
        if waits:
            with patience:
                await task.ask("Go on?", bool)
            steps.append("gave up")
        else:
            steps.append("began")
            await go.wait()
            steps.append("ended")

    waiter = (await board.start("job", {"waits": True})).id
    await board.start("job", {"waits": False})
    await until(lambda: steps)
    patience.cancel()
    await logged(board, waiter, "withdrawn")
    go.set()
    await board.wait(waiter)
    assert steps == ["began", "ended", "gave up"]
