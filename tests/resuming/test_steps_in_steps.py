"""A step may hold steps, sleeps, questions, messages and children."""

import contextlib
import threading

import anyio
import pytest

from callboard import (
    Board,
    InvalidInput,
    Limits,
    StepInterrupted,
    TaskCancelled,
    TaskConfig,
    TaskContext,
)
from callboard.testing import Sandbox
from tests.core.rig import DAY, HOUR, asked, finish, kinds, launch, logged, reason, until

RESUME = TaskConfig(resume=True)


@pytest.fixture
def app():
    return Board("unused.db")


@pytest.mark.parametrize("crash", [False, True], ids=["shutdown", "crash"])
@pytest.mark.parametrize("sync", [False, True], ids=["async", "sync"])
async def test_step_goes_on_through_restarts_and_is_not_replayed_once_done(app, sync, crash):
    ran = []

    @app.task(config=RESUME)
    async def child(n: int) -> int:
        ran.append("child")
        return n + 1

    @app.task(config=RESUME)
    async def job(task: TaskContext):
        async def order():
            ran.append("order")
            await task.step("quote", ran.append, "quote")
            n = await app.result(await app.start(child, {"n": await task.ask("How many?", int)}))
            await task.sleep("cool off", DAY)
            return n + (await task.receive("more", int)).value

        def in_thread():
            ran.append("order")
            calls, board = task.blocking, app.blocking
            calls.step("quote", ran.append, "quote")
            n = board.result(board.start(child, {"n": calls.ask("How many?", int)}))
            calls.sleep("cool off", DAY)
            return n + calls.receive("more", int).value

        total = await task.step("order", in_thread if sync else order)
        await task.step("quote", ran.append, "own quote")
        return total + (await task.receive("more", int)).value

    async with Sandbox(app) as sandbox:
        task = await app.start(job)
        await sandbox.restart(crash=crash)
        await app.answer(task.id, {"order/q1": 2})
        await sandbox.restart(crash=crash)
        await sandbox.advance(DAY)
        await app.send(task.id, "more", 10)
        await sandbox.restart(crash=crash)
        await app.send(task.id, "more", 100)
        assert await app.result(task) == 113
    assert ran == ["order", "quote", "order", "child", "order", "own quote"]


async def test_next_try_keeps_what_succeeded_or_was_chosen_and_makes_the_rest_anew(app):
    tries = []

    def do(what: str) -> None:
        tries.append(what)
        if what in ("card", "ship") and tries.count(what) == 1:
            raise ConnectionError

    @app.task
    async def job(task: TaskContext):
        async def order():
            try:
                await task.step("card", do, "card")
            except ConnectionError:
                await task.step("invoice", do, "invoice")
            await task.step("ship", do, "ship")

        await task.step("order", order, retries=1)

    async with Sandbox(app) as sandbox:
        task = await app.start(job)
        await sandbox.advance(HOUR)
        await app.result(task)
    assert tries == ["card", "invoice", "ship", "ship"]


async def test_step_that_refunded_on_its_way_out_is_tried_again_by_no_one(app):
    done = []

    @app.task(config=TaskConfig(retries=2))
    async def job(task: TaskContext):
        async def order():
            try:
                done.append("tried")
                raise ConnectionError
            except ConnectionError:
                await task.step("refund", done.append, "refund")
                raise

        await task.step("order", order, retries=2)

    async with Sandbox(app) as sandbox:
        id = (await app.start(job)).id
        await sandbox.advance(HOUR)
        assert "went on to 'order/refund'" in (await app.wait(id)).message
    assert done == ["tried", "refund"]


async def test_once_step_that_a_restart_cuts_short_is_interrupted_whatever_it_held(app):
    @app.task(config=RESUME)
    async def job(task: TaskContext):
        await task.step("pay", task.ask, "Pay?", bool, once=True)

    async with Sandbox(app) as sandbox:
        id = (await app.start(job)).id
        await sandbox.restart(crash=True)
        assert reason(await app.wait(id)) == "step_interrupted"


async def test_step_whose_calls_all_wait_holds_no_permit_and_is_blamed_for_no_crash(rig):
    async def job(task: TaskContext):
        return await task.step("outer", lambda: task.blocking.ask("Go on?", bool))

    for crashes in range(5):
        async with rig.board(job, config=RESUME, limits=Limits(threads=1)) as board:
            ids = [(await board.start(job, key=key)).id for key in "ab"]
            for id in ids:
                await logged(board, id, *(["caught_up", crashes] if crashes else ["asked"]))
            await until(lambda board=board: not board.statistics().running)
            rig.crash()
    async with rig.board(job) as board:
        await board.answer(ids[0], {"outer/q1": True})
        assert await board.result(ids[0]) is True


@pytest.mark.parametrize("sync", [False, True], ids=["async", "sync"])
async def test_step_that_times_out_withdraws_its_question(rig, board, sync):
    async def job(task: TaskContext):
        with pytest.raises(TimeoutError):
            await task.step(
                "outer", task.blocking.ask if sync else task.ask, "Go?", bool, timeout=HOUR
            )
        await task.receive("end", bool)

    id = (await asked(board, await launch(board, job))).id
    rig.jump(HOUR)
    await logged(board, id, "waiting")
    assert (await board.get(id)).questions == {}
    await until(lambda: not board.statistics().threads)


async def test_cancel_unwinds_from_a_wait_inside_a_step_also_after_a_restart(app):
    done = []

    @app.task(config=TaskConfig(on_cancel="unwind"))
    async def job(task: TaskContext):
        async def undo():
            await task.sleep("cool off", HOUR)
            await task.step("refund", done.append, "refund")

        try:
            await task.step("order", task.ask, "Ship it?", bool)
        except TaskCancelled:
            await task.step("undo", undo)
            raise

    async with Sandbox(app) as sandbox:
        id = (await asked(app, (await app.start(job)).id)).id
        await app.cancel(id)
        await sandbox.restart(crash=True)
        await sandbox.advance(2 * HOUR)
        assert ((await app.get(id)).status, done) == ("cancelled", ["refund"])


async def test_one_key_cannot_serve_two_steps(board):
    async def job(task: TaskContext):
        async def ask():
            return await task.ask("Go on?", bool, key="go")

        await task.step("first", ask)
        with pytest.raises(InvalidInput, match="'go' has been used already"):
            await task.step("second", ask)

    id = (await asked(board, await launch(board, job))).id
    await board.answer(id, {"go": True})
    assert (await board.wait(id)).status == "completed"


async def test_what_a_step_leaves_running_can_make_no_calls(board):
    over, errors = threading.Event(), []

    def late(task):
        over.wait()
        try:
            task.blocking.sleep("late", 1)
        except InvalidInput as error:
            errors.append(str(error))

    async def job(task: TaskContext):
        with pytest.raises(TimeoutError):
            await task.step("slow", late, task, timeout=0.01)
        over.set()
        await until(lambda: errors)

    task = await finish(board, job)
    assert "The step 'slow' has ended" in errors[0]
    assert "sleep_begun" not in await kinds(board, task.id)


async def test_retry_from_a_step_drops_the_calls_inside_it_too(board):
    ran = []

    async def job(task: TaskContext):
        await task.step("before", ran.append, "before")
        await task.step("order", task.step, "pack", ran.append, "pack")
        raise ConnectionError

    id = (await finish(board, job)).id
    await board.wait((await board.retry(id, from_step="order")).id)
    assert ran == ["before", "pack", "pack"]


async def test_sync_steps_that_wait_for_children_leave_them_threads(rig):
    async def page(task: TaskContext):
        return await task.step("render", str, "page")

    async def report(task: TaskContext):
        return await task.step("pages", lambda: board.blocking.result(board.blocking.start(page)))

    async with rig.board(page, report, limits=Limits(threads=1)) as board:
        reports = [await board.start(report) for _ in range(3)]
        assert [await board.result(each) for each in reports] == ["page"] * 3


async def test_timeout_of_a_step_begins_once_it_has_its_thread(rig):
    release, held = threading.Event(), []

    def hold() -> None:
        held.append(True)
        release.wait()

    async def slow(task: TaskContext):
        await task.step("hold", hold)

    async def quick(task: TaskContext):
        return await task.step("look up", str, "found", timeout=60)

    async with rig.board(slow, quick, limits=Limits(threads=1)) as board:
        await board.start(slow)
        await until(lambda: held)
        task = await board.start(quick)
        await until(lambda: board.statistics().queued)
        rig.jump(HOUR)
        await anyio.lowlevel.checkpoint()
        release.set()
        assert await board.result(task) == "found"


@pytest.mark.parametrize("wait", ["question", "sleep"])
async def test_step_that_ends_leaves_no_wait_of_its_earlier_run(app, wait):
    @app.task(config=RESUME)
    async def job(task: TaskContext):
        call = (task.ask, "Pay?", bool) if wait == "question" else (task.sleep, "rest", DAY)
        with pytest.raises(StepInterrupted):
            await task.step("pay", *call, once=True)
        await task.receive("end", bool)

    async with Sandbox(app) as sandbox:
        id = (await app.start(job)).id
        await sandbox.restart(crash=True)
        task = await app.get(id)
    assert (task.questions, task.waiting_for) == ({}, "Waiting for the message 'end'.")


async def test_cancel_that_unwinds_stops_a_step_between_those_that_it_holds(app):
    done = []

    @app.task(config=TaskConfig(on_cancel="unwind"))
    async def job(task: TaskContext):
        async def order():
            await task.step("pay", app.cancel, task.id)
            await task.step("ship", done.append, "ship")

        await task.step("order", order)

    async with Sandbox(app):
        assert ((await app.wait((await app.start(job)).id)).status, done) == ("cancelled", [])


async def test_failure_that_a_try_forgot_is_not_kept_by_the_next_tries_work(app):
    tries = []

    async def do(what: str) -> None:
        tries.append(what)
        if tries.count(what) <= {"a": 2, "b": 1}[what]:
            raise ConnectionError

    @app.task
    async def job(task: TaskContext):
        async def both():
            async def one(what):
                with contextlib.suppress(ConnectionError):
                    done.append(await task.step(what, do, what))

            done = []
            async with anyio.create_task_group() as group:
                for what in "ab":
                    group.start_soon(one, what)
            if len(done) < 2:
                raise ConnectionError

        await task.step("both", both, retries=5)

    async with Sandbox(app) as sandbox:
        task = await app.start(job)
        await sandbox.advance(HOUR)
        await app.result(task)
    assert sorted(tries) == [*"aaabb"]


async def test_status_from_before_an_unfinished_step_does_not_come_back(app):
    @app.task(config=RESUME)
    async def job(task: TaskContext):
        async def scan():
            await task.working("page 4")
            await task.sleep("rest", DAY)

        await task.working("starting")
        await task.step("scan", scan)

    async with Sandbox(app) as sandbox:
        id = (await app.start(job)).id
        await sandbox.restart()
        assert (await app.get(id)).message == "page 4"


async def test_retry_does_not_deliver_again_a_message_that_a_step_took(board):
    async def job(task: TaskContext):
        async def take() -> int:
            return (await task.receive("n", int)).value

        got = [await task.step("first", take)]
        if task.first_id == task.id:
            raise ConnectionError
        return [*got, await take()]

    id = await launch(board, job)
    await board.send(id, "n", "no number")
    await board.send(id, "n", 1)
    await board.wait(id)
    task = await board.retry(id)
    await board.send(task.id, "n", 2)
    assert await board.result(task) == [1, 2]


async def test_sync_step_that_has_waited_queues_for_its_thread_again(rig):
    working, most, release = [], [], threading.Event()

    async def job(task: TaskContext):
        def work() -> None:
            task.blocking.receive("go", bool)
            working.append(True)
            most.append(len(working))
            release.wait()
            working.pop()

        await task.step("work", work)

    async with rig.board(job, limits=Limits(threads=1)) as board:
        tasks = [await board.start(job) for _ in range(3)]
        for task in tasks:
            await logged(board, task.id, "waiting")
        for task in tasks:
            await board.send(task.id, "go", True)
        await until(lambda: board.statistics().queued == 2)
        release.set()
        for task in tasks:
            await board.result(task)
    assert most == [1, 1, 1]


@pytest.mark.parametrize("restart", [False, True])
async def test_cancel_that_a_step_dealt_with_is_not_raised_again(app, restart):
    @app.task(config=TaskConfig(on_cancel="unwind"))
    async def job(task: TaskContext):
        async def rest() -> None:
            with contextlib.suppress(TaskCancelled):
                await task.sleep("rest", DAY)

        await task.step("rest", rest)
        await task.sleep("cool off", 60)
        return await task.step("tidy", str, "tidied")

    async with Sandbox(app) as sandbox:
        task = await app.start(job)
        await sandbox.advance(1)
        await app.cancel(task.id)
        await (sandbox.restart(crash=True) if restart else sandbox.advance(0))
        await sandbox.advance(HOUR)
        assert await app.result(task) == "tidied"


async def test_question_after_a_step_that_held_a_call_is_found_again(app):
    @app.task(config=RESUME)
    async def job(task: TaskContext):
        await task.step("outer", task.sleep, "inner", 0)
        async with anyio.create_task_group() as group:
            group.start_soon(task.sleep, "long", HOUR)
            await anyio.sleep(0)
            await task.ask("Go?", bool)

    async with Sandbox(app) as sandbox:
        task = await app.start(job)
        await asked(app, task.id)
        await sandbox.restart()
        await sandbox.advance(1)
        assert list((await app.get(task.id)).questions) == ["q1"]
