"""Finished tasks go after their `ttl`, and the log's files stop growing."""

import anyio
import pytest

from callboard import TaskConfig, TaskContext, UnknownTask
from tests.builders import accept
from tests.core.rig import (
    DAY,
    HOUR,
    asked,
    confirm,
    connect,
    count_events,
    finish,
    launch,
    query,
    until,
)
from tests.internals import PRUNE_BYTES, PRUNE_EVENTS, WAL_SIZE_LIMIT, Log


async def pad(size: int = 0):
    return "x" * size


async def run_many(board, count, size=0):
    async def run():
        await board.wait((await board.start("pad", {"size": size})).id)

    async with anyio.create_task_group() as group:
        for _ in range(count):
            group.start_soon(run)


def stored(log):
    return {id for (id,) in query(log, "SELECT id FROM tasks UNION SELECT task FROM events")}


async def pass_time(rig, board, seconds):
    """Move the clock, and return once a removal at the new time has been committed."""
    marker = await board.wait((await board.start("pad", ttl=seconds - 60)).id)
    rig.jump(seconds)
    await until(lambda: marker.id not in stored(rig.log))


@pytest.fixture
async def board(rig):
    async with rig.board(pad) as board:
        yield board


@pytest.fixture
def batches(monkeypatch):
    """The tasks of each transaction that removes some."""
    batches, stage_removal = [], Log.stage_removal

    def spy(self, tasks):
        removed = stage_removal(self, tasks)
        batches.append(tasks)
        return removed

    monkeypatch.setattr(Log, "stage_removal", spy)
    return batches


async def test_task_is_kept_for_its_ttl_after_it_ends_and_then_unknown(rig, board):
    id = await launch(board, confirm, ttl=2 * HOUR)
    await asked(board, id)
    await pass_time(rig, board, DAY)
    await board.answer(id, {"q1": accept()})
    await board.wait(id)
    await pass_time(rig, board, HOUR)
    assert (await board.get(id)).result is True
    await pass_time(rig, board, 2 * HOUR)
    with pytest.raises(UnknownTask, match="may have expired"):
        await board.get(id)
    assert (await board.list(), count_events(rig.log)) == ([], 0)


async def test_retry_does_not_repeat_a_completed_child_whose_own_ttl_has_passed(rig, board):
    charged = []

    @board.task(config=TaskConfig(ttl=60))
    async def charge() -> None:
        charged.append("card")

    async def order():
        await board.result(await board.start(charge, key="charge"))
        raise ConnectionError

    failed = await board.wait(await launch(board, order, ttl=DAY))
    await pass_time(rig, board, HOUR)
    await board.wait((await board.retry(failed.id)).id)
    assert charged == ["card"]
    await pass_time(rig, board, 2 * DAY)
    await until(lambda: not stored(rig.log))


async def test_live_task_is_never_removed_even_if_the_index_says_it_has_expired(rig, board):
    id = await launch(board, confirm, ttl=0, timeout=None)
    await asked(board, id)
    await pass_time(rig, board, 1000 * DAY)
    query(rig.log, "UPDATE tasks SET expires_at = 0")
    await pass_time(rig, board, DAY)
    await board.answer(id, {"q1": accept()})
    assert (await board.wait(id)).result is True


async def test_child_is_kept_while_its_parent_lives(rig, board):
    async def parent(task: TaskContext):
        child = await board.wait((await board.start("pad", {"size": 1}, ttl=0)).id)
        await confirm(task)
        return (await board.get(child.id)).result

    id = await launch(board, parent)
    await asked(board, id)
    await pass_time(rig, board, DAY)
    await board.answer(id, {"q1": accept()})
    assert (await board.wait(id)).result == "x"
    await pass_time(rig, board, HOUR)
    assert stored(rig.log) == {id}


async def test_key_is_free_again_once_its_task_is_removed(rig, board):
    first = await board.wait((await board.start("pad", key="nightly", ttl=0)).id)
    await pass_time(rig, board, HOUR)
    assert (await board.start("pad", {"size": 1}, key="nightly")).id != first.id


async def test_removed_task_is_not_served_from_memory(rig, board):
    async def long(task: TaskContext):
        for n in range(40):
            await task.step(str(n), pad)

    id = (await finish(board, long, ttl=0)).id
    await until(lambda: board.statistics().held == 0)
    await board.get(id)
    await pass_time(rig, board, HOUR)
    with pytest.raises(UnknownTask):
        await board.get(id)


async def test_removal_goes_in_small_batches_with_commands_between_them(
    rig, board, batches, monkeypatch
):
    batches_before, stage = [], Log.stage

    def spy(self, *group):
        batches_before.append(len(batches))
        return stage(self, *group)

    await run_many(board, PRUNE_EVENTS)  # of three events each
    monkeypatch.setattr(Log, "stage", spy)
    async with anyio.create_task_group() as group:
        with rig.disk.held():
            rig.jump(8 * DAY)
            await until(lambda: rig.disk.holding)
            group.start_soon(board.start, "pad")
            await until(lambda: board.statistics().running)
    await until(lambda: len(stored(rig.log)) == 1)
    assert [len(batch) for batch in batches] == [PRUNE_EVENTS // 3] * 3
    assert batches_before[0] == 1


async def test_batch_of_large_tasks_is_bounded_in_bytes(rig, board, batches):
    await run_many(board, 6, PRUNE_BYTES // 2)
    rig.jump(8 * DAY)
    await until(lambda: not stored(rig.log))
    assert [len(batch) for batch in batches] == [2, 2, 2]


async def test_file_stops_growing_under_months_of_work(rig):
    pages = []
    async with rig.board(pad, config=TaskConfig(ttl=DAY)) as board:
        for _ in range(6):
            await run_many(board, 50, 5000)
            pages += query(rig.log, "PRAGMA page_count")[0]
            rig.jump(30 * DAY)
            await until(lambda: not stored(rig.log))
    assert max(pages) < 1.2 * pages[0]


async def test_wal_shrinks_once_a_long_reader_has_gone(rig, board):
    wal = rig.log.with_name(f"{rig.log.name}-wal")
    with connect(rig.log) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM events").fetchall()
        await run_many(board, 5, WAL_SIZE_LIMIT // 4)
        assert wal.stat().st_size > WAL_SIZE_LIMIT
    for _ in range(5):
        await run_many(board, 1)
    assert wal.stat().st_size <= WAL_SIZE_LIMIT
