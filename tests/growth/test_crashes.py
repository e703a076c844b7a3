"""How many tasks resume at once after a crash, and which of them is blamed."""

import anyio
import pytest

from callboard import TaskConfig, TaskContext
from tests.core.rig import reason, settle, until

RESUME = TaskConfig(resume=True)


class Shop:
    """Boards whose tasks stay in a long step, until one is told to let them go."""

    def __init__(self, rig):
        self._rig = rig

    def board(self, killer=None):
        self.at_work, self.go = at_work, go = set(), anyio.Event()

        async def long_step(id):
            at_work.add(id)
            await (anyio.sleep_forever() if id == killer else go.wait())

        async def job(task: TaskContext):
            await task.step("long", long_step, task.id)

        async def await_child():
            await board.wait((await board.start("job", key="child")).id)

        async def parent(task: TaskContext):
            await task.step("child", await_child)

        board = self._rig.board(job, parent, config=RESUME)
        return board

    async def start(self, board, names):
        ids = []

        async def start(name):
            ids.append((await board.start(name)).id)

        async with anyio.create_task_group() as group:
            for name in names:
                group.start_soon(start, name)
        return ids

    async def works_on(self, count):
        await until(lambda: len(self.at_work) >= count)
        await settle()
        assert len(self.at_work) == count

    async def finishes(self, board, ids):
        self.go.set()
        assert {(await board.wait(id)).status for id in ids} == {"completed"}


@pytest.fixture
def shop(rig):
    return Shop(rig)


async def test_after_one_crash_all_tasks_resume_at_once(rig, shop):
    async with shop.board() as board:
        ids = await shop.start(board, ["job"] * 100)
        await shop.works_on(100)
        rig.crash()
    async with shop.board() as board:
        await shop.works_on(100)
        await shop.finishes(board, ids)


async def test_after_more_crashes_groups_get_smaller_and_those_held_back_say_so(rig, shop):
    ids, groups = [], []
    while 1 not in groups:
        async with shop.board() as board:
            ids = ids or await shop.start(board, ["job"] * 16)
            await until(lambda: len(shop.at_work) + board.statistics().queued == 16)
            groups.append(len(shop.at_work))
            for id in set(ids) - shop.at_work:
                assert "Waiting for its turn to resume" in (await board.get(id)).message
            rig.crash()
    assert groups[:3] == [16, 16, 4]
    assert groups == sorted(groups, reverse=True)


async def test_task_that_kills_every_process_is_the_only_one_to_fail(rig, shop):
    async with shop.board() as board:
        killer, *others = await shop.start(board, ["job"] * 16)
        await shop.works_on(16)
        rig.crash()
    for _ in range(10):
        async with shop.board(killer) as board:
            if (await board.get(killer)).status == "failed":
                await shop.finishes(board, others)
                assert reason(await board.get(killer)) == "crashed"
                return
            shop.go.set()
            await until(lambda: killer in shop.at_work)
            rig.crash()
    pytest.fail("It was never found out.")


@pytest.mark.parametrize("others", [0, 3])
async def test_parent_that_awaits_its_child_inside_a_step_goes_on_after_two_crashes(
    rig, shop, others
):
    ids = []
    for _ in range(2):
        async with shop.board() as board:
            ids = ids or await shop.start(board, ["parent", *["job"] * others])
            await shop.works_on(1 + others)
            rig.crash()
    async with shop.board() as board:
        await shop.finishes(board, ids)
