"""Tasks that handlers start."""

import anyio
import pytest

from callboard import Limits, TaskConfig, TaskContext
from tests.builders import accept
from tests.core.rig import HOUR, asked, confirm, finish, launch, logged, settle, until


async def test_child_records_its_parent_inherits_its_owner_and_may_outlive_it(board):
    board.task()(confirm)

    @board.task()
    async def parent():
        return (await board.start("confirm")).id

    ended = await board.wait((await board.start("parent", owner="ann")).id)
    child = await asked(board, ended.result)
    assert (child.parent, child.owner) == (ended.id, "ann")
    await board.answer(child.id, {"q1": accept()}, owner="ann")
    assert (await board.wait(child.id)).result is True


@pytest.mark.parametrize("elsewhere", [False, True], ids=["here", "from another board"])
async def test_cancel_reaches_children_and_grandchildren_but_no_one_else(rig, board, elsewhere):
    ids = []

    @board.task()
    async def family(depth: int, task: TaskContext):
        ids.append(task.id)
        if depth:
            await board.start("family", {"depth": depth - 1})
        await anyio.sleep_forever()

    stranger = await launch(board, confirm)
    await board.start("family", {"depth": 2})
    await until(lambda: len(ids) == 3)
    async with rig.board(run=False) as script:
        await (script if elsewhere else board).cancel(ids[0])
    assert [(await board.wait(id)).status for id in ids] == ["cancelled"] * 3
    assert (await board.history(ids[2]))[2].by == "parent"
    assert not (await board.get(stranger)).cancel_requested


async def test_child_started_after_the_cancel_is_cancelled_too(board):
    board.task()(confirm)

    async def parent(task: TaskContext):
        await task.cancelled()
        return (await board.start("confirm")).id

    id = await launch(board, parent, on_cancel="notify")
    await board.cancel(id)
    assert (await board.wait((await board.wait(id)).result)).status == "cancelled"


async def test_parent_that_waits_for_its_child_holds_no_place(rig):
    async def countdown(n: int):
        if n == 0:
            return 0
        return 1 + (await board.wait((await board.start("countdown", {"n": n - 1})).id)).result

    async with rig.board(limits=Limits(running_handlers=1)) as board:
        assert (await finish(board, countdown, {"n": 5}, max_running=1)).result == 5
        await until(lambda: board.statistics().running == 0)


async def test_sync_parent_cannot_starve_its_child_of_threads(rig):
    def child():
        return "done"

    async def run_child():
        return (await board.wait((await board.start("child")).id)).result

    def parent(task: TaskContext):
        return task.blocking.step("child", run_child)

    async with rig.board(child, limits=Limits(threads=1, running_handlers=1)) as board:
        assert (await finish(board, parent)).result == "done"


async def test_resumed_parent_finds_its_child_by_key(rig):
    async def parent():
        child = await board.start("confirm", key="approval")
        return (await board.wait(child.id)).result

    async with rig.board(
        parent, confirm, config=TaskConfig(resume=True), shutdown_grace=HOUR
    ) as board:
        ids = [(await board.start("parent")).id for _ in range(2)]
        await until(lambda: board.statistics().subscriptions == 2)
        for child in await board.list(name="confirm"):
            await asked(board, child.id)
    async with board:
        for id in ids:
            await logged(board, id, "started", 2)
        for child in await board.list(name="confirm"):
            await board.answer(child.id, {"q1": accept(child.parent == ids[0])})
        assert [(await board.wait(id)).result for id in ids] == [True, False]
        assert len(await board.list()) == 4


async def test_child_that_commits_behind_its_parents_cancel_is_cancelled_with_it(rig):
    timing = {"look_every": HOUR}  # by the next look the parent may have been pruned
    go = anyio.Event()

    async def parent():
        await go.wait()
        await board.start("confirm")

    async with rig.board(confirm, timing=timing) as board, anyio.create_task_group() as group:
        id = await launch(board, parent)
        with rig.disk.held():
            group.start_soon(lambda: board.cancel(id, grace=0))
            await until(lambda: rig.disk.holding)
            go.set()
            await until(lambda: board.statistics().held == 2)
        while not (children := await board.list(parent=id)):
            await settle()
        assert (await board.wait(children[0].id)).status == "cancelled"
