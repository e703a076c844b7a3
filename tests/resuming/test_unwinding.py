"""With `on_cancel="unwind"`, a cancel or a timeout is itself durable."""

import asyncio

import anyio
import pytest

from callboard import InputRequired, TaskCancelled, TaskConfig, TaskContext
from tests.builders import form
from tests.core.rig import DAY, HOUR, asked, kinds, launch, logged, reason, settle, until

UNWIND = TaskConfig(on_cancel="unwind", timeout=DAY)


class Shop:
    """Notes each step as it finishes. One that is `slow` waits until it no longer is."""

    def __init__(self, *slow):
        self.done, self.begun, self.slow = [], [], set(slow)

    async def do(self, what: str) -> str:
        self.begun.append(what)
        await until(lambda: what not in self.slow)
        self.done.append(what)
        return what

    def fulfil(self, sync=False):
        async def fulfil(task: TaskContext):
            await task.step("charge", self.do, "charge")
            try:
                await task.ask("Ship it?", bool, key="ship")
                return await task.step("ship", self.do, "ship")
            except TaskCancelled:
                await task.step("refund", self.do, "refund")
                raise

        def in_thread(task: TaskContext):
            task.blocking.step("charge", self.do, "charge")
            try:
                task.blocking.ask("Ship it?", bool, key="ship")
                return task.blocking.step("ship", self.do, "ship")
            except TaskCancelled:
                task.blocking.step("refund", self.do, "refund")
                raise

        in_thread.__name__ = "fulfil"
        return in_thread if sync else fulfil


@pytest.mark.parametrize("sync", [False, True], ids=["async", "sync"])
@pytest.mark.parametrize("stop", ["cancel", "timeout"])
@pytest.mark.parametrize("server", ["up", "shut down", "dead"])
async def test_order_is_refunded_once_whether_or_not_its_server_was_up(rig, server, stop, sync):
    shop = Shop()

    async def stop_it(board):
        await board.cancel(id) if stop == "cancel" else rig.jump(DAY)

    async with rig.board(shop.fulfil(sync), config=UNWIND) as board:
        id = (await asked(board, (await board.start("fulfil")).id)).id
        if server == "up":
            await stop_it(board)
            await board.wait(id)
        elif server == "dead":
            rig.crash()
    if server != "up":
        async with rig.board(run=False) as script:
            await stop_it(script)
            assert (await script.get(id)).status == "working"
    async with rig.board(shop.fulfil(sync)) as board:
        task = await board.wait(id)
    assert task.status == "cancelled" if stop == "cancel" else reason(task) == "timeout"
    assert shop.done == ["charge", "refund"]


@pytest.mark.parametrize("crash", [False, True], ids=["deploy", "crash"])
async def test_refund_goes_on_through_a_restart_in_its_middle(rig, crash):
    shop = Shop("refund")
    async with rig.board(shop.fulfil(), config=UNWIND) as board:
        id = (await asked(board, (await board.start("fulfil")).id)).id
        await board.cancel(id)
        await until(lambda: "refund" in shop.begun)
        if crash:
            rig.crash()
    shop.slow.clear()
    async with rig.board(shop.fulfil()) as board:
        assert (await board.wait(id)).status == "cancelled"
    assert shop.done == ["charge", "refund"]


@pytest.mark.parametrize("restart", [False, True], ids=["up", "down"])
async def test_step_under_way_finishes_and_the_next_call_meets_the_cancel(rig, restart):
    shop = Shop("charge")
    async with rig.board(shop.fulfil(), config=UNWIND) as board:
        id = (await board.start("fulfil")).id
        await until(lambda: shop.begun)
        if not restart:
            await board.cancel(id)
            shop.slow.clear()
            await board.wait(id)
    async with rig.board(run=False) as script:
        await script.cancel(id)
    shop.slow.clear()
    async with rig.board(shop.fulfil()) as board:
        assert (await board.wait(id)).status == "cancelled"
        assert "asked" not in await kinds(board, id)
    assert shop.done == ["charge", "refund"]


async def test_answer_and_then_a_cancel_while_down_ship_nothing(rig):
    shop = Shop()
    async with rig.board(shop.fulfil(), config=UNWIND) as board:
        id = (await asked(board, (await board.start("fulfil")).id)).id
    async with rig.board(run=False) as script:
        await script.answer(id, {"ship": True})
        await script.cancel(id)
    async with rig.board(shop.fulfil()) as board:
        assert (await board.wait(id)).status == "cancelled"
    assert shop.done == ["charge", "refund"]


async def test_cancel_reaches_every_branch_once_their_steps_have_finished(rig):
    shop, met = Shop("book"), []

    async def child(task: TaskContext):
        await task.sleep("for ever", DAY / 2)

    async def trip(task: TaskContext):
        async def branch(name, wait, *args):
            try:
                await wait(*args)
                await task.step(f"after {name}", shop.do, f"after {name}")
            except TaskCancelled:
                met.append((task.attempt, name))
                raise

        started = await board.start("child", key="only")
        try:
            async with anyio.create_task_group() as group:
                group.start_soon(branch, "step", task.step, "book", shop.do, "book")
                group.start_soon(branch, "question", task.ask, "Go?", bool)
                group.start_soon(branch, "sleep", task.sleep, "nap", HOUR)
                group.start_soon(branch, "message", task.receive, "paid", int)
                group.start_soon(branch, "child", board.result, started)
        except* TaskCancelled:
            await task.step("undo", shop.do, "undo")
            await task.sleep("cool off", HOUR)
            raise

    async with rig.board(trip, child, config=UNWIND) as board:
        id = (await asked(board, (await board.start("trip")).id)).id
        await until(lambda: shop.begun and board.statistics().subscriptions)
        await board.cancel(id)
        await settle()
        assert met == []
        shop.slow.clear()
        await logged(board, id, "sleep_begun", 2)
    rig.jump(2 * HOUR)
    async with rig.board(trip, child) as board:
        assert (await board.wait(id)).status == "cancelled"
    places = ["child", "message", "question", "sleep", "step"]
    assert sorted(met) == [(attempt, name) for attempt in (1, 2) for name in places]
    assert shop.done == ["book", "undo"]


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_refunds_may_be_gathered_and_a_busy_branch_still_meets_the_cancel(board):
    shop, go_on = Shop(), anyio.Event()

    async def trip(task: TaskContext):
        async def busy():
            await task.step("book", shop.do, "book")
            await go_on.wait()
            await task.step("ship", shop.do, "ship")

        async def undo(what):
            await task.step(what, shop.do, what)

        background = asyncio.ensure_future(busy())
        try:
            await task.ask("Go?", bool)
        except TaskCancelled:
            await asyncio.gather(undo("undo a"), undo("undo b"))
            go_on.set()
            await background

    id = (await asked(board, await launch(board, trip, on_cancel="unwind"))).id
    await logged(board, id, "step_recorded")
    await board.cancel(id)
    assert (await board.wait(id)).status == "cancelled"
    assert sorted(shop.done) == ["book", "undo a", "undo b"]


async def test_step_that_deals_with_another_exception_is_spared(board):
    shop, cancelled = Shop(), anyio.Event()

    async def job(task: TaskContext):
        try:
            await cancelled.wait()
            raise ConnectionError
        except ConnectionError:
            await task.step("refund", shop.do, "refund")
        await task.step("ship", shop.do, "ship")

    id = await launch(board, job, on_cancel="unwind")
    await board.cancel(id)
    cancelled.set()
    assert ((await board.wait(id)).status, shop.done) == ("cancelled", ["refund"])


async def test_child_that_is_started_to_unwind_is_not_cancelled(rig, board):
    @board.task
    async def refund(task: TaskContext):
        return await task.ask("Refund?", bool)

    async def job(task: TaskContext):
        try:
            await task.sleep("nap", HOUR)
        except TaskCancelled:
            return await board.result(await board.start("refund", key="only"))

    id = await launch(board, job, on_cancel="unwind")
    await logged(board, id, "sleep_begun")
    await board.cancel(id)
    await logged(board, id, "waiting")
    rig.jump(1)
    await settle()
    [child] = await board.list(parent=id)
    await board.answer(child.id, {"q1": True})
    assert (await board.wait(id)).result is True


async def test_step_that_waits_for_a_task_does_not_hold_up_the_timeout(rig, board):
    shop = Shop()

    @board.task(config=TaskConfig(timeout=None))
    async def child(task: TaskContext):
        await task.ask("Go?", bool)

    async def run_child() -> None:
        await board.result(await board.start("child", key="only"))

    async def job(task: TaskContext):
        try:
            await task.step("child", run_child)
        finally:
            await task.step("refund", shop.do, "refund")

    id = await launch(board, job, on_cancel="unwind", timeout=HOUR)
    await until(lambda: board.statistics().subscriptions)
    rig.jump(HOUR)
    assert (reason(await board.wait(id)), shop.done) == ("timeout", ["refund"])


async def test_grace_runs_only_while_the_handler_works(rig, board):
    shop = Shop("refund")

    async def job(task: TaskContext):
        try:
            await task.sleep("nap", DAY)
        finally:
            await task.sleep("cool off", HOUR)
            await task.step("refund", shop.do, "refund")

    id = await launch(board, job, on_cancel="unwind", cancel_grace=60)
    await logged(board, id, "sleep_begun")
    await board.cancel(id)
    await logged(board, id, "sleep_begun", 2)
    await until(lambda: not board.statistics().running)
    await settle()
    rig.jump(HOUR)
    await until(lambda: shop.begun)
    await settle()
    assert (await board.get(id)).status == "working"
    rig.jump(60)
    assert (await board.wait(id)).status == "cancelled"
    assert (await kinds(board, id))[-2] == "abandoned"


@pytest.mark.parametrize("server", ["up", "down"])
async def test_unwinding_gets_one_further_timeout(rig, server):
    async def job(task: TaskContext):
        try:
            await task.sleep("nap", 9 * DAY)
        finally:
            await task.sleep("cool off", 9 * DAY)

    async with rig.board(job, config=UNWIND) as board:
        id = (await board.start("job")).id
        await logged(board, id, "sleep_begun")
        await board.cancel(id)
        await logged(board, id, "sleep_begun", 2)
        if server == "up":
            rig.jump(DAY)
            await board.wait(id)
    rig.jump(DAY)
    async with rig.board(run=False) as script:
        assert (await script.get(id)).status == "cancelled"


async def test_cancel_with_no_grace_or_before_the_start_ends_the_task_at_once(rig):
    shop = Shop()
    async with rig.board(shop.fulfil(), config=UNWIND, run=False) as script:
        assert (await script.cancel((await script.start("fulfil")).id)).status == "cancelled"
    async with rig.board(shop.fulfil(), config=UNWIND) as board:
        id = (await asked(board, (await board.start("fulfil")).id)).id
        assert (await board.cancel(id, grace=0)).status == "cancelled"
    assert shop.done == ["charge"]


async def test_handler_that_returned_its_question_is_called_again_to_unwind(board):
    shop = Shop()

    async def job(task: TaskContext):
        await task.step("charge", shop.do, "charge")
        try:
            if task.attempt == 1:
                return InputRequired({"ship": form()})
            await task.step("ship", shop.do, "ship")
        except TaskCancelled:
            await task.step("refund", shop.do, "refund")
            raise

    id = (await asked(board, await launch(board, job, on_cancel="unwind"))).id
    await board.cancel(id)
    assert ((await board.wait(id)).status, shop.done) == ("cancelled", ["charge", "refund"])


async def test_handler_that_returns_its_question_again_while_it_unwinds_is_cancelled(board):
    async def job():
        return InputRequired({"ship": form()})

    id = (await asked(board, await launch(board, job, on_cancel="unwind"))).id
    await board.cancel(id)
    assert (await board.wait(id)).status == "cancelled"
    assert "has been asked already" not in repr(await board.history(id))


async def test_cancel_ends_a_steps_backoff_and_the_refund_has_retries_of_its_own(
    rig, board, monkeypatch
):
    monkeypatch.setattr("callboard_statemachine.effects.FIRST_BACKOFF", 200)
    calls = []

    def flaky(what: str) -> None:
        calls.append(what)
        if calls.count(what) == 1:
            raise ConnectionError

    async def job(task: TaskContext):
        try:
            await task.step("ship", flaky, "ship", retries=3)
        except TaskCancelled:
            await task.step("refund", flaky, "refund", retries=3)
            raise

    id = await launch(board, job, on_cancel="unwind")
    await logged(board, id, "step_failed")
    await board.cancel(id)
    await logged(board, id, "step_failed", 2)
    await until(lambda: not board.statistics().running)
    await settle()
    rig.jump(200)
    assert ((await board.wait(id)).status, calls) == ("cancelled", ["ship", "refund", "refund"])


def test_loop_that_was_started_in_an_except_block_spares_no_step(rig, anyio_backend):
    shop = Shop("charge")

    async def job(task: TaskContext):
        await task.step("charge", shop.do, "charge")
        await task.step("ship", shop.do, "ship")

    async def main():
        async with rig.board() as board:
            id = await launch(board, job, on_cancel="unwind")
            await until(lambda: shop.begun)
            await board.cancel(id)
            shop.slow.clear()
            return await board.wait(id)

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        task = anyio.run(main, backend=anyio_backend)
    assert (task.status, shop.done) == ("cancelled", ["charge"])
