"""`board.retry`."""

import collections
import contextlib
from functools import partial

import anyio
import pytest

from callboard import (
    InvalidInput,
    Queue,
    TaskCancelled,
    TaskConfig,
    TaskContext,
    TaskFailed,
    UnknownTask,
)
from tests.core.rig import DAY, HOUR, asked, count_events, finish, kinds, launch, logged, reason


class Shop:
    """Counts its effects, and fails those that are `broken`."""

    def __init__(self):
        self.runs = collections.Counter()
        self.broken = {"ship"}
        self.first_ids = []

    def do(self, what):
        self.runs[what] += 1
        if what in self.broken:
            raise ConnectionError(what)
        return what

    async def order(self, number: int, task: TaskContext):
        self.first_ids.append(task.first_id)
        return [number] + [await task.step(s, self.do, s) for s in ("charge", "pack", "ship")]

    def order_in_thread(self, number: int, task: TaskContext):
        self.first_ids.append(task.first_id)
        return [number] + [task.blocking.step(s, self.do, s) for s in ("charge", "pack", "ship")]


@pytest.fixture
def shop():
    return Shop()


async def retried(board, id, **options):
    return await board.wait((await board.retry(id, **options)).id)


@pytest.mark.parametrize("name", ["order", "order_in_thread"])
async def test_retry_is_a_new_task_that_keeps_what_succeeded(rig, shop, name):
    async with rig.board(getattr(shop, name)) as board:
        start = partial(board.start, name, {"number": 7}, owner="ann", key="7", meta={"a": 1})
        old = await board.wait((await start()).id)
        history = await board.history(old.id)
        shop.broken.clear()
        new = await retried(board, old.id)
        assert new.result == [7, "charge", "pack", "ship"]
        assert (new.retry_of, new.owner, new.meta, old.retry_of) == (old.id, "ann", {"a": 1}, None)
        assert shop.runs == {"charge": 1, "pack": 1, "ship": 2}
        assert (await board.get(old.id), await board.history(old.id)) == (old, history)
        assert (await start()).id == new.id


async def test_first_id_lasts_through_a_chain_until_from_step_begins_another(board, shop):
    ids = [(await finish(board, shop.order, {"number": 1})).id]
    for from_step in None, None, "pack", None:
        ids.append((await retried(board, ids[-1], from_step=from_step)).id)
    assert shop.first_ids == [ids[0]] * 3 + [ids[3]] * 2
    assert shop.runs == {"charge": 1, "pack": 2, "ship": 5}


@pytest.mark.parametrize("key", [None, "key"])
async def test_asking_twice_gives_the_same_task_from_any_board(rig, shop, key):
    ids = set()

    async def retry(board):
        ids.add((await board.retry(old.id)).id)

    async with rig.board(shop.order) as board, rig.board(shop.order) as other:
        old = await board.wait((await board.start("order", {"number": 1}, key=key)).id)
        async with anyio.create_task_group() as group:
            for each in [board, other] * 3:
                group.start_soon(retry, each)
        await retried(board, (await retried(board, old.id)).id)
        await retry(other)
        assert (len(ids), len(await board.list())) == (1, 3)


async def test_script_without_the_handler_retries_while_no_server_runs(rig, shop):
    async with rig.board() as board:
        old = await finish(board, shop.order, {"number": 1})
    async with rig.board(run=False) as script:
        new = await script.retry(old.id, by="ann")
        assert (await script.history(new.id))[0].by == "ann"
    shop.broken.clear()
    async with rig.board(shop.order) as board:
        await board.result(new)
    assert shop.runs == {"charge": 1, "pack": 1, "ship": 2}


async def test_what_cannot_be_retried_is_refused_and_nothing_is_written(rig, board, shop):
    async def forever():
        await anyio.sleep_forever()

    failed = await finish(board, shop.order, {"number": 1})
    shop.broken.clear()
    done = await board.wait((await board.start("order", {"number": 2})).id)
    live, events = await launch(board, forever), count_events(rig.log)
    for id in done.id, live:
        with pytest.raises(InvalidInput, match="Only a failed or cancelled"):
            await board.retry(id)
    with pytest.raises(InvalidInput, match=r"no step 'pak'\. Its steps: 'charge', 'pack', 'ship'"):
        await board.retry(failed.id, from_step="pak")
    with pytest.raises(UnknownTask):
        await board.retry(failed.id, owner="bob")
    assert count_events(rig.log) == events


async def test_retry_has_the_answers_messages_and_sleeps_also_after_a_crash(rig, shop):
    async def order(task: TaskContext):
        got = [await task.ask("How many?", int), (await task.receive("n", int)).value]
        await task.sleep("cool off", DAY)
        await task.step("ship", shop.do, "ship")
        return got + [(await task.receive("n", int)).value for _ in range(2)]

    async with rig.board() as board:
        id = await launch(board, order, resume=True)
        await board.answer(id, dict.fromkeys((await asked(board, id)).questions, 1))
        for number in 2, 3:
            await board.send(id, "n", number, key=str(number))
        await logged(board, id, "sleep_begun")
        rig.jump(DAY)
        await board.wait(id)
        shop.broken.clear()
        new = await board.retry(id)
        await logged(board, new.id, "waiting")
        rig.crash()
    async with rig.board(order, config=TaskConfig(resume=True)) as board:
        for number in 3, 4:
            await board.send(new.id, "n", number, key=str(number))
        assert await board.result(new) == [1, 2, 3, 4]
    assert shop.runs == {"ship": 2}


async def test_sleep_that_was_cancelled_keeps_its_deadline(rig, board):
    async def nap(task: TaskContext):
        await task.sleep("nap", 2 * HOUR)

    id = await launch(board, nap)
    await logged(board, id, "sleep_begun")
    await board.cancel(id, grace=0)
    rig.jump(HOUR)
    new = await board.retry(id)
    assert (await board.get(new.id)).status == "working"
    rig.jump(HOUR)
    await board.result(new)


@pytest.mark.parametrize("wait", ["question", "message", "task"])
async def test_no_timeout_is_inherited(rig, board, wait):
    async def order(task: TaskContext):
        if wait == "message":
            return (await task.receive("n", int, timeout=HOUR)).value
        return await task.ask("How many?", int, key="n", timeout=HOUR if wait != "task" else None)

    id = await launch(board, order, timeout=HOUR if wait == "task" else None)
    await logged(board, id, "waiting" if wait == "message" else "asked")
    rig.jump(2 * HOUR)
    assert (await board.wait(id)).status == "failed"
    new = await board.retry(id)
    if wait == "message":
        await board.send(new.id, "n", 5)
    else:
        await board.answer((await asked(board, new.id)).id, {"n": 5})
    assert await board.result(new) == 5


async def test_once_step_that_began_runs_again_only_with_from_step(board, shop):
    async def order(task: TaskContext):
        return await task.step("ship", shop.do, "ship", once=True)

    old = await finish(board, order)
    shop.broken.clear()
    second = await retried(board, old.id)
    assert (reason(second), shop.runs["ship"]) == ("step_interrupted", 1)
    assert (await retried(board, second.id, from_step="ship")).result == "ship"


@pytest.mark.parametrize("ending", ["exception", "cancel"])
async def test_task_that_may_have_undone_its_work_needs_from_step(board, shop, ending):
    async def order(task: TaskContext):
        await task.step("quote", shop.do, "quote")
        await task.step("charge", shop.do, "charge")
        try:
            await task.receive("go", bool)
            await task.step("ship", shop.do, "ship")
        except (ConnectionError, TaskCancelled):
            await task.step("refund", shop.do, "refund")
            raise

    id = await launch(board, order, on_cancel="unwind")
    await logged(board, id, "waiting")
    await (board.cancel(id) if ending == "cancel" else board.send(id, "go", True))
    await board.wait(id)
    with pytest.raises(InvalidInput, match=r"'refund' on its way out.*from_step"):
        await board.retry(id)
    shop.broken.clear()
    new = await board.retry(id, from_step="charge")
    if ending == "cancel":
        await board.send(new.id, "go", True)
    await board.result(new)
    assert (shop.runs["quote"], shop.runs["charge"], shop.runs["refund"]) == (1, 2, 1)


async def test_retry_waits_its_turn_in_the_queue(rig, shop):
    async with rig.board(shop.order, config=TaskConfig(queue=Queue("shop", 1))) as board:
        old = await board.wait((await board.start("order", {"number": 1})).id)
        shop.broken.clear()
        new = await retried(board, old.id)
        assert (new.status, "admitted" in await kinds(board, new.id)) == ("completed", True)


async def test_retrying_a_parent_of_200_children_runs_only_the_5_that_failed(rig, shop):
    async def child(number: int) -> int:
        return shop.do(number)

    async def parent():
        children = [await board.start(partial(child, n), key=str(n)) for n in range(200)]
        for each in children:
            await board.wait(each.id)
        return sum([await board.result(each) for each in children])

    shop.broken = {3, 50, 51, 120, 199}
    async with rig.board(child) as board:
        old = await finish(board, parent)
        assert old.status == "failed"
        shop.runs.clear()
        shop.broken = {51}
        second = await retried(board, old.id)
        assert shop.runs == dict.fromkeys([3, 50, 51, 120, 199], 1)
        shop.runs.clear()
        shop.broken.clear()
        assert (await retried(board, second.id)).result == sum(range(200))
        assert shop.runs == {51: 1}


async def test_live_child_is_adopted_and_cancelled_with_its_new_parent(rig, shop):
    async def child(task: TaskContext):
        await task.receive("never", bool)

    async def parent():
        started = await board.start(child, key="child")
        shop.do("ship")
        await board.wait(started.id)

    async with rig.board(child) as board:
        old = await finish(board, parent)
        shop.broken.clear()
        new = await board.retry(old.id)
        [only] = await board.list(name="child")
        await logged(board, only.id, "adopted")
        assert [task.id for task in await board.list(parent=new.id)] == [only.id]
        await board.cancel(new.id)
        assert (await board.wait(only.id)).status == "cancelled"


async def test_adopted_child_that_failed_is_not_started_again_by_a_resumed_retry(rig, shop):
    async def child(task: TaskContext):
        await task.receive("fail", bool)
        raise TaskFailed("As told.")

    async def parent(task: TaskContext):
        started = await board.start(child, key="child")
        shop.do("ship")
        await task.receive("end", bool)
        return started.id

    async with rig.board(child) as board:
        old = await finish(board, parent, resume=True)
        shop.broken.clear()
        new = await board.retry(old.id)
        await logged(board, new.id, "waiting")
        [only] = await board.list(name="child")
        await board.send(only.id, "fail", True)
        await board.wait(only.id)
    async with rig.board(child, parent, config=TaskConfig(resume=True)) as board:
        await board.send(new.id, "end", True)
        assert await board.result(new) == only.id


async def test_from_step_starts_anew_the_children_that_came_after_it(rig, shop):
    async def child(what: str):
        return shop.do(what)

    async def parent(task: TaskContext):
        await board.result(await board.start(partial(child, "before"), key="before"))
        await task.step("pack", shop.do, "pack")
        await board.result(await board.start(partial(child, "after"), key="after"))
        raise TaskFailed("Not yet.")

    async with rig.board(child) as board:
        second = await retried(board, (await finish(board, parent)).id, from_step="pack")
        await retried(board, second.id)
    assert shop.runs == {"before": 1, "pack": 2, "after": 2}


async def test_retried_child_keeps_its_parent_which_then_finds_it(rig, shop):
    async def parent():
        child = await board.start(partial(shop.order, 1), key="child")
        with contextlib.suppress(TaskFailed):
            return await board.result(child)
        raise TaskFailed("The child failed.")

    async with rig.board(shop.order) as board:
        old = await finish(board, parent)
        [child] = await board.list(parent=old.id)
        shop.broken.clear()
        assert (await retried(board, child.id)).parent == old.id
        assert (await retried(board, old.id)).result == [1, "charge", "pack", "ship"]
    assert shop.runs == {"charge": 1, "pack": 1, "ship": 2}
