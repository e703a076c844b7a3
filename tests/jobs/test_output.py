"""`task.emit` and `board.stream`."""

import contextlib
import threading

import anyio
import pytest

from callboard import (
    BoardClosed,
    Chunk,
    InvalidInput,
    Limits,
    TaskConfig,
    TaskContext,
    UnknownTask,
)
from tests.core.rig import HOUR, finish, kinds, launch, logged, reason, settle, until

RESUME = TaskConfig(resume=True)


async def halves(task: TaskContext):
    await task.emit("a")
    await task.emit({"b": [1]})
    await task.receive("go", bool)
    await task.emit("c")


def halves_in_thread(task: TaskContext):
    task.blocking.emit("a")
    task.blocking.emit({"b": [1]})
    task.blocking.receive("go", bool)
    task.blocking.emit("c")


async def count_to(last: int, task: TaskContext):
    for number in range(1, last + 1):
        await task.emit(number)


either = pytest.mark.parametrize("handler", [halves, halves_in_thread])


async def chunks_of(board, id, count=None, **options):
    chunks = []
    async with contextlib.aclosing(board.stream(id, **options)) as stream:
        async for chunk in stream:
            chunks.append(chunk)
            if len(chunks) == count:
                break
    return chunks


async def values_of(board, id, count=None, **options):
    return [chunk.value for chunk in await chunks_of(board, id, count, **options)]


@either
async def test_reader_on_another_board_follows_live_until_the_task_ends(rig, board, handler):
    id, chunks = await launch(board, handler), []
    async with rig.board(run=False) as other:
        async for chunk in other.stream(id):
            chunks.append(chunk)
            if chunk.position == 2:
                await other.send(id, "go", True)
        assert other.statistics().subscriptions == 0
    assert chunks == [Chunk(n, v, None, 1) for n, v in enumerate(["a", {"b": [1]}, "c"], 1)]


@either
@pytest.mark.parametrize("crash", [True, False])
async def test_resumed_run_does_not_repeat_what_it_emitted(rig, handler, crash):
    async with rig.board(handler, config=RESUME) as board:
        id = (await board.start(handler)).id
        await chunks_of(board, id, 2)
        if crash:
            rig.crash()
    async with rig.board(handler, config=RESUME) as board:
        await board.send(id, "go", True)
        assert await chunks_of(board, id, after=2) == [Chunk(3, "c", None, 2)]


@pytest.mark.parametrize("failure", [ConnectionError, TimeoutError])
async def test_retry_that_gets_past_a_failure_loses_no_output_to_what_followed_it(rig, failure):
    async def pay(task: TaskContext):
        async def charge():
            if task.attempt == 1 and failure is TimeoutError:
                timeout.deadline = 0
                await anyio.sleep_forever()
            if task.attempt == 1:
                raise failure

        await task.emit("ordered")
        await task.emit("charging")
        try:
            with anyio.fail_after(HOUR) as timeout:
                await task.step("charge", charge)
        except failure:
            await task.emit("not paid")
            raise
        await task.emit("paid")
        await task.receive("go", bool)
        await task.emit("shipped")

    async with rig.board(pay, config=TaskConfig(retries=1)) as board:
        id = (await board.start(pay)).id
        await logged(board, id, "attempt_failed")
        rig.jump(60)  # past the backoff
        await logged(board, id, "waiting")
    async with rig.board(pay, config=TaskConfig(retries=1)) as board:
        await board.send(id, "go", True)
        assert await values_of(board, id) == ["ordered", "charging", "not paid", "paid", "shipped"]


async def test_many_values_share_an_event_and_any_position_resumes(rig):
    async with rig.board(count_to) as board:
        id = (await board.start(count_to, {"last": 2000})).id
        assert await values_of(board, id) == list(range(1, 2001))
        assert (await kinds(board, id)).count("emitted") < 100
    async with rig.board(run=False) as script:
        for after in 1, 64, 1234, 1999, 2000, 10**30:
            assert await values_of(script, id, after=after) == list(range(after + 1, 2001))


async def test_emit_does_not_wait_for_the_disk_and_no_reader_is_ahead_of_it(rig, board):
    go, emitted, seen = anyio.Event(), anyio.Event(), []

    async def talk(task: TaskContext):
        await go.wait()
        await count_to(200, task)
        emitted.set()

    async def read():
        async for chunk in board.stream(id):
            seen.append(chunk.value)

    id = await launch(board, talk)
    async with anyio.create_task_group() as group:
        group.start_soon(read)
        with rig.disk.held():
            go.set()
            await emitted.wait()
            await settle()
            assert seen == []
    assert seen == list(range(1, 201))


async def test_handler_is_held_back_by_a_stalled_disk_and_loses_nothing_to_a_failed_one(rig, board):
    go, emitted, size = anyio.Event(), [], 2**16

    async def flood(task: TaskContext):
        await go.wait()
        for number in range(60):
            await task.emit([number, "x" * size])
            emitted.append(number)

    id = await launch(board, flood)
    with rig.disk.held():
        go.set()
        await until(lambda: rig.disk.holding)
        await settle()
        assert len(emitted) * size < 2 * 2**20
        rig.disk.failures = 1
    assert [number for number, _ in await values_of(board, id)] == list(range(60))


async def test_stalled_reader_holds_up_nobody(board):
    async def talk(task: TaskContext):
        for number in range(100):  # an event each, which is several pages
            await task.step(str(number), task.emit, number)

    id = await launch(board, talk)
    stalled = board.stream(id)
    await anext(stalled)
    await board.result(id)
    assert [chunk.value async for chunk in stalled] == list(range(1, 100))


async def test_value_is_taken_as_it_is_when_emitted(board):
    async def grow(task: TaskContext):
        items = []
        for item in None, "\0é":
            items.append(item)
            await task.emit(items)
        await task.emit(None)

    assert await values_of(board, await launch(board, grow)) == [[None], [None, "\0é"], None]


async def test_output_is_committed_no_later_than_its_step_or_the_failure(board):
    async def talk(task: TaskContext):
        await task.step("count", count_to, 5, task)
        await count_to(5, task)
        raise ValueError

    task = await finish(board, talk)
    history = await board.history(task.id)
    recorded = [event.kind for event in history].index("step_recorded")
    assert [v for event in history[:recorded] for v in event.data.get("values", [])] == [
        *range(1, 6)
    ]
    steps = [chunk.step for chunk in await chunks_of(board, task.id)]
    assert (task.status, steps) == ("failed", ["count"] * 5 + [None] * 5)


async def test_step_that_a_crash_cut_short_emits_again_under_a_higher_attempt(rig):
    async def talk(task: TaskContext):
        async def say(word):
            await task.emit(word)
            if (word, task.attempt) == ("cut", 1):
                await anyio.sleep_forever()

        await task.emit("outside")
        await task.step("one", say, "done")
        await task.step("two", say, "cut")
        await task.emit("end")

    async with rig.board(talk, config=RESUME) as board:
        id = (await board.start(talk)).id
        await chunks_of(board, id, 3)
        rig.crash()
    async with rig.board(talk, config=RESUME) as board:
        assert await chunks_of(board, id) == [
            Chunk(1, "outside", None, 1),
            Chunk(2, "done", "one", 1),
            Chunk(3, "cut", "two", 1),
            Chunk(4, "cut", "two", 2),
            Chunk(5, "end", None, 2),
        ]


async def test_each_try_of_a_step_has_an_attempt_of_its_own(rig, board):
    tries, timed_out = [], threading.Event()

    def talk(task: TaskContext):
        def say():
            tries.append(number := len(tries) + 1)
            task.blocking.emit(f"try {number}")
            if number == 1:
                timed_out.wait(30)
            task.blocking.emit(f"more of try {number}")

        task.blocking.step("say", say, retries=1, timeout=HOUR)

    id = await launch(board, talk)
    [first] = await chunks_of(board, id, 1)
    rig.jump(HOUR)
    await logged(board, id, "step_failed")
    timed_out.set()
    rig.jump(HOUR)
    chunks = [(chunk.value, chunk.attempt) for chunk in await chunks_of(board, id)]
    assert chunks == [("try 2", 2), ("more of try 2", 2)]
    assert (first.value, first.attempt) == ("try 1", 1)


async def test_what_a_cancelled_handler_emitted_is_kept(board):
    async def talk(task: TaskContext):
        await count_to(100, task)
        done.set()
        await anyio.sleep_forever()

    done = anyio.Event()
    id = await launch(board, talk)
    await done.wait()
    await board.cancel(id)
    assert await values_of(board, id) == list(range(1, 101))


async def test_output_past_the_limit_is_refused_and_the_rest_is_kept(rig):
    async with rig.board(limits=Limits(output_size=9, events_per_task=4)) as board:
        task = await finish(board, count_to, {"last": 10})
        assert (reason(task), "output_size" in task.message) == ("limit", True)
        assert await values_of(board, task.id) == list(range(1, 10))


async def test_value_that_is_not_json_is_refused_in_the_handler(board):
    async def talk(task: TaskContext):
        with pytest.raises(InvalidInput, match="The output"):
            await task.emit(object())
        await task.emit(1)

    assert await chunks_of(board, await launch(board, talk)) == [Chunk(1, 1, None, 1)]


async def test_stream_is_for_the_owner_and_takes_only_a_position(rig):
    async with rig.board(count_to) as board:
        id = (await board.start(count_to, {"last": 1}, owner="ann")).id
        assert await values_of(board, id, owner="ann") == [1]
        with pytest.raises(UnknownTask):
            await chunks_of(board, id, owner=None)
        for after in -1, "3", True, None:
            with pytest.raises(InvalidInput, match="position"):
                await chunks_of(board, id, after=after)


async def test_stream_that_a_shutdown_cuts_off_does_not_pass_for_finished(rig):
    async with rig.board(halves, config=RESUME) as board:
        stream = board.stream((await board.start(halves)).id, after=1)
        await anext(stream)
    with pytest.raises(BoardClosed):
        await anext(stream)


async def test_stream_that_is_behind_when_the_board_closes_says_so(rig):
    async def talk(task: TaskContext):
        for number in range(40):
            await task.step(str(number), task.emit, number)

    async with rig.board() as board:
        stream = board.stream((await finish(board, talk)).id)
        await anext(stream)
    with pytest.raises(BoardClosed):
        [chunk async for chunk in stream]


async def test_parent_relays_its_childs_output_without_holding_the_only_permit(rig):
    async def relay(task: TaskContext):
        child = await board.start(count_to, {"last": 3}, key="child")
        async for chunk in board.stream(child.id):
            await task.emit(-chunk.value)

    async with rig.board(count_to, limits=Limits(running_handlers=1)) as board:
        assert await values_of(board, await launch(board, relay)) == [-1, -2, -3]
