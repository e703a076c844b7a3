"""Which task is next, when, and in which process."""

from datetime import UTC, datetime, timedelta

import anyio
import pytest

from callboard import InvalidInput, Limits, Queue, TaskConfig, TaskContext
from tests.core.rig import DAY, HOUR, damage, kinds, reason, until
from tests.dispatch.jobs import Jobs, ends, rest, start
from tests.internals import copy_task, store_of

ONE = Queue("q", concurrency=1)


async def test_higher_priority_goes_first_and_then_owners_take_turns(rig, jobs):
    async with jobs.add_to(rig.board(run=False), ONE) as web:
        await start(web, "low", owner="a", priority=-1)
        await start(web, "a1 a2 a3", owner="a")
        await start(web, "b1 b2", owner="b")
        await start(web, "high", owner="c", priority=1)
    jobs.release_all()
    async with jobs.add_to(rig.board(), ONE):
        assert await jobs.reach(7) == ["high", "a1", "b1", "a2", "b2", "a3", "low"]


async def test_priority_also_orders_those_that_wait_for_a_permit(board, jobs):
    await start(jobs.add_to(board, None, max_running=1), "a b")
    await start(board, "urgent", priority=1)
    jobs.release_all()
    assert await jobs.reach(3) == ["a", "urgent", "b"]


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_ten_thousand_of_one_owner_hold_another_up_for_one_turn(anyio_backend, rig, jobs):
    async with jobs.add_to(rig.board(run=False), ONE) as web:
        [first] = await start(web, "a", owner="a")
        await copy_task(web, first, 9_999, rig.now())
    async with jobs.add_to(rig.board(), ONE) as board:
        assert (await jobs.reach(1), board.statistics().held) == (["a"], 1)
        await start(board, "b", owner="b")
        await board.cancel(first)
        assert await jobs.reach(2, board) == ["a", "b"]


async def test_task_goes_to_the_process_that_has_room(rig, jobs):
    theirs, queue = Jobs(), Queue("q")
    async with jobs.add_to(rig.board(), queue, max_running=1) as busy:
        await start(busy, "a b c")
        assert await jobs.reach(1, busy) == ["a"]
        async with theirs.add_to(rig.board(), queue, max_running=1) as idle:
            assert await theirs.reach(1, idle) == ["b"]
            theirs.release("b")
            assert await theirs.reach(2) == ["b", "c"]


@pytest.mark.parametrize("queue", [ONE, Queue("q", per_group=1)])
async def test_process_that_ends_a_task_leaves_the_room_to_an_idle_one(rig, jobs, queue):
    theirs, timing = Jobs(), {"handover": HOUR}
    async with jobs.add_to(rig.board(timing=timing), queue) as one:
        await start(one, "a b c d e f g h")
        await jobs.reach(1)
        async with theirs.add_to(rig.board(timing=timing), queue) as two:
            await rest(two)
            assert store_of(two).holder in (await store_of(one).cursor("queue:q")).value
            jobs.release("a")
            assert await theirs.reach(1, one) == ["b"]
        jobs.release_all()
        assert "".join(await jobs.reach(7)) == "acdefgh"


async def test_idle_process_that_has_gone_holds_nothing_up(rig, jobs):
    async with jobs.add_to(rig.board(), ONE) as one:
        await start(one, "a b")
        await jobs.reach(1)
        async with Jobs().add_to(rig.board(), ONE) as two:
            await rest(two)
        jobs.release("a")
        assert await jobs.reach(2) == ["a", "b"]


async def test_queues_take_turns_for_the_room_in_a_process(rig, jobs):
    def both(board):
        return jobs.add_to(jobs.add_to(board, Queue("a")), Queue("b"), name="other")

    async with both(rig.board(run=False)) as web:
        await start(web, "a1 a2 a3")
        await start(web, "b1 b2 b3", "other")
    async with both(rig.board(limits=Limits(running_handlers=1))):
        for count in range(1, 6):
            jobs.release((await jobs.reach(count))[-1])
        assert await jobs.reach(6) == ["a1", "b1", "a2", "b2", "a3", "b3"]


@pytest.mark.parametrize(("queue", "priority"), [(ONE, 0), (ONE, 1), (Queue("former"), 0)])
async def test_damaged_task_at_the_head_of_the_line_holds_up_no_other(
    rig, jobs, caplog, queue, priority
):
    async with jobs.add_to(rig.board(run=False), queue) as web:
        [damaged] = await start(web, "a", priority=priority)
    async with jobs.add_to(rig.board(run=False), ONE) as web:
        await start(web, "b")
    damage(rig.log, damaged)
    async with jobs.add_to(rig.board(timing={"look_every": 0.02}), ONE):
        assert await jobs.reach(1) == ["b"]
    assert damaged in caplog.text


@pytest.mark.parametrize("queue", [None, ONE])
async def test_delayed_task_lives_in_the_log_until_its_time(rig, jobs, queue):
    at = datetime.fromtimestamp(rig.now() // 1 + DAY + 0.5, UTC)
    async with jobs.add_to(rig.board(), queue) as board:
        [id, cancelled] = await start(board, "a b", at=at)
        assert (await board.get(id)).message == f"Waiting until {at:%Y-%m-%d %H:%M:%S} UTC."
        assert board.statistics().held == 0
        assert (await board.cancel(cancelled)).status == "cancelled"
    async with jobs.add_to(rig.board(), queue) as board:
        rig.jump(DAY - 60)
        assert await jobs.reach(0, board) == []
        rig.jump(61)
        assert await jobs.reach(1, board) == ["a"]


@pytest.mark.parametrize(
    "at", [0, 0.05, timedelta(milliseconds=50), datetime(2001, 1, 1, tzinfo=UTC)]
)
async def test_delay_is_seconds_or_a_timedelta_and_a_past_time_is_now(board, jobs, at):
    jobs.release_all()
    assert await ends(board, await start(jobs.add_to(board, None), "a", at=at)) == ["completed"]


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"at": datetime(2100, 1, 1)}, "with a time zone"),
        ({"at": "tomorrow"}, "a timestamp or a delay"),
        ({"at": -1}, "A duration"),
        ({"priority": 1.5}, "priority is a whole number"),
        ({"priority": 2**63}, "priority is a whole number"),
    ],
)
async def test_bad_time_or_priority_is_refused(board, jobs, options, why):
    with pytest.raises(InvalidInput, match=why):
        await start(jobs.add_to(board, None), "a", **options)
    assert await board.list() == []


async def test_timeout_counts_from_the_start_time_and_includes_the_wait_in_line(rig, board, jobs):
    jobs.add_to(jobs.add_to(board, ONE, timeout=HOUR), ONE, name="blocker")
    await start(board, "blocker", "blocker")
    [id] = await start(board, "a", at=DAY)
    await jobs.reach(1)
    rig.jump(DAY + HOUR - 60)
    await rest(board)
    assert await kinds(board, id) == ["created", "fell_due"]
    rig.jump(61)
    assert (reason(await board.wait(id)), jobs.started) == ("timeout", ["blocker"])


async def test_process_with_room_for_one_reads_only_a_few_of_the_line(rig, jobs):
    async with jobs.add_to(rig.board(run=False), Queue("q")) as web:
        await start(web, "a b " + "c " * 20)
    async with jobs.add_to(rig.board(), Queue("q"), max_running=1) as board:
        await jobs.reach(1, board)
        store, asked = store_of(board), []
        in_line = store.in_line
        store.in_line = lambda *arguments: asked.append(arguments[4]) or in_line(*arguments)
        jobs.release("a")
        await until(lambda: len(jobs.started) == 2)
    assert max(asked) <= 4


async def test_sync_parents_that_take_every_thread_starve_no_child_in_a_queue(rig):
    async with rig.board(limits=Limits(threads=1)) as board:
        board.task(name="child", config=TaskConfig(queue=ONE))(lambda: 1)

        async def fetch():
            return await board.result(await board.start("child"))

        @board.task
        def parent(task: TaskContext):
            return task.blocking.step("fetch", fetch)

        assert await board.result(await board.start("parent")) == 1


@pytest.mark.parametrize("urgent", [[5], [1, 2, 3], range(1, 41)])
async def test_groups_take_turns_though_urgent_tasks_come_in_between(board, urgent):
    order, filled = [], anyio.Event()

    @board.task(config=TaskConfig(queue=Queue("q", concurrency=1)))
    async def job(label: str):
        await filled.wait()
        order.append(label)
        if order == ["ann"]:
            for priority in urgent:
                await start(board, "zed", owner="zed", priority=priority, detached=True)

    ids = await start(board, "ann ann", owner="ann") + await start(board, "bob", owner="bob")
    filled.set()
    await ends(board, ids)
    assert order == ["ann", *["zed"] * len(urgent), "bob", "ann"]
