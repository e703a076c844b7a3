"""Two versions of the code, one after the other and side by side."""

import pytest

from callboard import Queue
from tests.dispatch.jobs import Jobs, ends, start

ONE = Queue("q", concurrency=1)


async def test_tasks_of_a_queue_that_is_dropped_start_with_no_limit(rig, jobs):
    async with jobs.add_to(rig.board(run=False), ONE) as old:
        await start(old, "a b c")
    async with jobs.add_to(rig.board(), None):
        assert sorted(await jobs.reach(3)) == ["a", "b", "c"]


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_tasks_of_a_queue_that_is_renamed_go_first_under_the_new_limits(
    anyio_backend, rig, jobs
):
    async with jobs.add_to(rig.board(run=False), ONE) as old:
        ids = await start(old, "a b c")
    async with jobs.add_to(rig.board(), Queue("renamed", concurrency=2)) as new:
        ids += await start(new, "d")
        assert sorted(await jobs.reach(2, new)) == ["a", "b"]
        jobs.release_all()
        assert await ends(new, ids) == ["completed"] * 4
    assert jobs.started[2:] == ["c", "d"]


async def test_handler_that_leaves_a_shared_queue_leaves_its_limits_to_the_others(rig, jobs):
    async with jobs.add_to(jobs.add_to(rig.board(run=False), ONE), ONE, name="other") as old:
        await start(old, "a b")
        await start(old, "c", "other")
    async with jobs.add_to(jobs.add_to(rig.board(), None), ONE, name="other") as new:
        assert await jobs.reach(1, new) == ["a"]
        jobs.release_all()
        assert await jobs.reach(3) == ["a", "b", "c"]


async def test_each_version_starts_tasks_only_within_its_own_limit(rig, jobs):
    loose = Jobs()
    async with jobs.add_to(rig.board(), ONE) as strict:
        await start(strict, "a b c d e")
        await jobs.reach(1)
        async with loose.add_to(rig.board(), Queue("q", concurrency=3)) as other:
            assert sorted(await loose.reach(2, other)) == ["b", "c"]
            jobs.release("a")
            assert (await loose.reach(3, other, strict))[2:] == ["d"]
            assert jobs.started == ["a"]
