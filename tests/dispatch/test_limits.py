"""A queue's limits hold over the whole log."""

from datetime import timedelta

import pytest

from callboard import InvalidInput, LimitExceeded, Limits, Queue, TaskConfig
from tests.builders import accept
from tests.core.rig import HOUR, asked, confirm, kinds, until
from tests.dispatch.jobs import Jobs, ends, rest, start

ONE = Queue("q", concurrency=1)


async def test_concurrency_holds_across_boards_and_handlers(rig, jobs):
    queue = Queue("q", concurrency=2)
    async with jobs.add_to(rig.board(), queue) as one, rig.board() as two:
        jobs.add_to(two, queue, name="other")
        ids = await start(one, "a") + await start(two, "b", "other")
        await jobs.reach(2)
        ids += await start(one, "c") + await start(two, "d", "other")
        assert sorted(await jobs.reach(2, one, two)) == ["a", "b"]
        jobs.release("a")
        assert len(await jobs.reach(3, one, two)) == 3
        jobs.release_all()
        assert await ends(one, ids) == ["completed"] * 4


async def test_waiting_task_has_no_holder_says_so_and_can_be_cancelled(board, jobs):
    first, second, third = await start(jobs.add_to(board, ONE), "a b c")
    await jobs.reach(1, board)
    task = await board.get(second)
    assert (task.status, task.message) == ("working", "Waiting for its turn in the queue 'q'.")
    assert (board.statistics().held, await kinds(board, second)) == (1, ["created"])
    assert (await board.cancel(second)).status == "cancelled"
    jobs.release_all()
    assert await ends(board, [first, third]) == ["completed"] * 2
    assert jobs.started == ["a", "c"]


async def test_task_counts_while_it_waits_for_an_answer(board, jobs):
    jobs.add_to(board, ONE).task(config=TaskConfig(queue=ONE))(confirm)
    asking = await asked(board, (await board.start("confirm")).id)
    await start(board, "a")
    assert await jobs.reach(0, board) == []
    await board.answer(asking.id, {"q1": accept()})
    assert await jobs.reach(1) == ["a"]


@pytest.mark.parametrize(("resume", "next_to_run"), [(True, "a"), (False, "b")])
async def test_crash_leaks_no_room_and_a_resumed_task_keeps_its_own(rig, jobs, resume, next_to_run):
    async with jobs.add_to(rig.board(), ONE, resume=resume) as board:
        await start(board, "a b c")
        await jobs.reach(1)
        rig.crash()
    async with (jobs := Jobs()).add_to(rig.board(), ONE, resume=resume) as board:
        assert await jobs.reach(1, board) == [next_to_run]


async def test_abandoned_handler_does_not_count(board, jobs):
    [stubborn, _] = await start(jobs.add_to(board, ONE, on_cancel="notify"), "a b")
    await jobs.reach(1)
    await board.cancel(stubborn, grace=0)
    assert await jobs.reach(2) == ["a", "b"]
    jobs.release_all()


async def test_rate_holds_across_boards_and_restarts(rig, jobs):
    queue = Queue("q", rate=(2, timedelta(hours=1)))
    jobs.release_all()
    async with jobs.add_to(rig.board(), queue) as one, jobs.add_to(rig.board(), queue) as two:
        await start(one, "a")
        await jobs.reach(1)
        rig.jump(HOUR / 2)
        await start(two, "b c d e")
        assert await jobs.reach(2, one, two) == ["a", "b"]
    async with jobs.add_to(rig.board(), queue) as board:
        assert len(await jobs.reach(2, board)) == 2
        for count in (3, 4, 5):  # the period slides: each start makes room an hour later
            rig.jump(HOUR / 2 + 1)
            assert len(await jobs.reach(count, board)) == count


async def test_clock_that_is_set_back_stops_a_rate_for_one_period_only(rig, board, jobs):
    await start(jobs.add_to(board, Queue("q", rate=(1, 60))), "a b")
    await jobs.reach(1)
    rig.jump(-HOUR)
    assert await jobs.reach(1, board) == ["a"]
    rig.jump(61)
    assert await jobs.reach(2) == ["a", "b"]


async def test_each_group_has_its_own_limit(board, jobs):
    jobs.add_to(board, Queue("q", group=lambda arguments: arguments["tenant"], per_group=2))
    for label in ("a1", "a2", "a3", "b1"):
        await board.start("job", {"label": label, "tenant": label[0]})
    assert sorted(await jobs.reach(3, board)) == ["a1", "a2", "b1"]
    jobs.release("b1")
    assert len(await jobs.reach(3, board)) == 3
    jobs.release("a2")
    assert (await jobs.reach(4))[-1] == "a3"


async def test_failed_commit_admits_no_task_twice_and_loses_none(rig, jobs):
    async with jobs.add_to(rig.board(run=False), ONE) as web:
        ids = await start(web, "a b")
    jobs.release_all()
    rig.disk.failures = 2
    async with jobs.add_to(rig.board(), ONE) as board:
        await until(lambda: len(jobs.started) == 2)
        assert await ends(board, ids) == ["completed"] * 2
    assert (jobs.started, rig.disk.failed) == (["a", "b"], 2)


async def test_waiting_tasks_have_a_limit_of_their_own(rig, jobs):
    limits = Limits(waiting_tasks=2, live_tasks=1)
    async with jobs.add_to(rig.board(limits=limits, run=False), ONE) as board:
        [first, _] = await start(board, "a") + await start(board, "b", at=HOUR)
        with pytest.raises(LimitExceeded, match=r"Limits\.waiting_tasks"):
            await start(board, "c")
        await board.cancel(first)
        await start(board, "c")
        await rest(board)


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"name": ""}, "name is text"),
        ({"name": None}, "name is text"),
        ({"concurrency": 0}, "concurrency is a whole number"),
        ({"per_group": "2"}, "per_group is a whole number"),
        ({"rate": 10}, r"rate is \(starts, seconds\)"),
        ({"rate": (0, 60)}, "above zero"),
        ({"rate": (10, 0)}, "above zero"),
        ({"rate": (10, "1m")}, "A duration"),
        ({"group": "tenant"}, "group is a function"),
    ],
)
def test_bad_queue_fails_where_it_is_declared(options, why):
    with pytest.raises(InvalidInput, match=why):
        Queue(**{"name": "q", **options})


def test_handlers_that_share_a_queue_must_agree_on_its_limits(rig, jobs):
    board = jobs.add_to(rig.board(), ONE)
    with pytest.raises(InvalidInput, match="different limits"):
        jobs.add_to(board, Queue("q", concurrency=2), name="other")
    with pytest.raises(InvalidInput, match="queue is a Queue"):
        TaskConfig(queue="q")
