"""A large result of a step, message or piece of output is read only by whoever needs it."""

import gc
import tracemalloc

import anyio
import pytest

from callboard import LogError, TaskConfig, TaskContext
from tests.cli.running import data
from tests.core.rig import count_events, is_url, query, until

SIZE = 2_000_000
RESUMES = TaskConfig(resume=True)


def large(letter):
    return letter * SIZE


async def hoard(task: TaskContext):
    seen = [len(await task.step(name, large, name)) for name in "ab"]
    await task.emit(large("o"))
    await task.emit("small")
    seen.append(set((await task.receive("early", str)).value).pop())
    await task.ask("Go on?", bool)
    if task.first_id == task.id and (await task.receive("fail", bool)).value:
        raise ConnectionError
    return [*seen, set((await task.receive("late", str)).value).pop()]


async def parked(board):
    task = await board.start("hoard")
    await board.send(task.id, "early", large("e"), key="once")
    await board.send(task.id, "late", large("l"))
    return await board.wait(task.id, until="input_required")


def spoil_large_events(log):
    """So that reading one shows."""
    query(log, f"DROP TRIGGER events_are_never_updated{' ON events' * is_url(log)}")
    query(log, "UPDATE events SET checksum = 0 WHERE length(data) > ?", SIZE)


async def test_replay_and_retry_get_the_whole_values(rig):
    async with rig.board(hoard, config=RESUMES) as board:
        task = await parked(board)
    async with board:
        await board.send(task.id, "early", large("e"), key="once")
        await board.answer(task.id, {"q1": True})
        await board.send(task.id, "fail", True)
        assert (await board.wait(task.id)).status == "failed"
        retry = await board.wait((await board.retry(task.id)).id)
        assert retry.result == [SIZE, SIZE, "e", "l"]
        assert [chunk.value async for chunk in board.stream(task.id)] == [large("o"), "small"]
        sent = [each.data["value"] for each in await board.history(task.id) if each.kind == "sent"]
        assert sent == [large("e"), large("l"), True]
    assert data("verify", rig.log)["ok"]


async def test_polls_lists_and_later_output_do_not_read_them(rig, log):
    async with rig.board(hoard, config=RESUMES) as board:
        task = await parked(board)
        await board.answer(task.id, {"q1": True})
        await board.send(task.id, "fail", True)
        await board.wait(task.id)
        await board.wait((await board.retry(task.id)).id)
        before = await board.list()
    listed = data("list", log)
    spoil_large_events(log)
    async with rig.board(run=False) as board:
        assert await board.list() == before
        assert await board.get(task.id) == before[0]
        assert [chunk.value async for chunk in board.stream(task.id, after=1)] == ["small"]
        with pytest.raises(LogError, match="checksum"):
            await board.history(task.id)
    assert data("list", log) == listed


async def test_value_that_cannot_be_read_fails_its_task(rig, log):
    async with rig.board(hoard, config=RESUMES) as board:
        task = await parked(board)
    spoil_large_events(log)
    async with board:
        assert "can no longer be read" in (await board.wait(task.id)).error.message


async def test_damaged_outline_is_passed_over(rig, log):
    async with rig.board(hoard, config=RESUMES) as board:
        task = await parked(board)
    query(log, "UPDATE outlines SET data = '{'")
    async with board:
        await board.answer(task.id, {"q1": True})
        await board.send(task.id, "fail", False)
        assert await board.result(task) == [SIZE, SIZE, "e", "l"]


async def test_waiting_task_keeps_none_that_its_handler_has_dropped(rig):
    def held():
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    async with rig.board(hoard, config=RESUMES) as board:
        await parked(board)  # so that nothing is imported later
        tracemalloc.start()
        try:
            for _ in range(3):
                await parked(board)
            assert held() < 2 * SIZE  # of the 15 that they recorded
        finally:
            tracemalloc.stop()


async def test_later_outcome_does_not_overtake_one_that_is_being_read(rig):
    orders = []

    async def race(task: TaskContext):
        async def branch(name):
            await task.receive(name, str)
            order.append(name)

        orders.append(order := [])
        async with anyio.create_task_group() as group:
            for name in ("large", "small"):
                group.start_soon(branch, name)
        await task.ask("Go on?", bool)

    async with rig.board(race, config=RESUMES) as board:
        task = await board.start("race")
        await board.send(task.id, "large", large("x"))
        await board.send(task.id, "small", "")
        await board.wait(task.id, until="input_required")
    async with board:
        await board.answer(task.id, {"q1": True})
        await board.wait(task.id)
    assert orders == [["large", "small"]] * 2


async def test_outlines_go_with_their_task(rig, log):
    async with rig.board(hoard, config=RESUMES) as board:
        await board.cancel((await parked(board)).id, grace=0)
        assert query(log, "SELECT count(*) FROM outlines") == [(5,)]
        rig.jump(30 * 86400)
        await until(lambda: count_events(log) == 0)
    assert query(log, "SELECT count(*) FROM outlines") == [(0,)]
