"""What a task's retry forgets, and a step's own retries and timeout."""

import contextlib
import threading

import anyio
import pytest

from callboard import InputRequired, InvalidInput, Limits, TaskConfig, TaskContext, TaskFailed
from tests.builders import form
from tests.core.rig import HOUR, asked, finish, kinds, launch, logged, reason, settle, until


class Flaky:
    def __init__(self, failures=1, error=ConnectionError):
        self.calls, self._failures, self._error = 0, failures, error

    async def __call__(self) -> int:
        self.calls += 1
        if self.calls <= self._failures:
            raise self._error("try again")
        return self.calls


async def hurried(rig, board, id):
    """The ended task, with the clock set forward past each backoff."""
    waited = 0
    async for _ in board.watch(id):
        history = await kinds(board, id)
        if (waits := history.count("attempt_failed") + history.count("step_failed")) > waited:
            waited = waits
            rig.jump(HOUR / 6)
    return await board.get(id)


@pytest.mark.parametrize("how", ["as it is", "as a cause", "in a group"])
async def test_retry_runs_the_step_again_whose_failure_ended_the_attempt(rig, board, how):
    card, before = Flaky(), Flaky(0)

    async def job(task: TaskContext):
        await task.step("before", before)
        try:
            return await task.step("card", card)
        except ConnectionError as error:
            if how == "as a cause":
                raise RuntimeError from error
            if how == "in a group":
                raise ExceptionGroup("", [error, KeyError()]) from None
            raise

    assert (await hurried(rig, board, await launch(board, job, retries=1))).result == 2
    assert before.calls == 1


async def test_retry_runs_again_all_that_failed_side_by_side(rig, board):
    flaky = [Flaky(), Flaky(0), Flaky()]

    async def job(task: TaskContext):
        done = []

        async def one(number):
            with contextlib.suppress(ConnectionError):
                done.append(await task.step(str(number), flaky[number]))

        async with anyio.create_task_group() as group:
            for number in range(3):
                group.start_soon(one, number)
        if len(done) < 3:
            raise RuntimeError("some failed")

    assert (await hurried(rig, board, await launch(board, job, retries=1))).status == "completed"
    assert [each.calls for each in flaky] == [2, 1, 2]


async def test_retry_runs_the_step_again_that_timed_the_attempt_out(rig, board):
    async def job(task: TaskContext):
        with anyio.fail_after(0.01 if task.attempt == 1 else None):
            return await task.step("slow", anyio.sleep, HOUR if task.attempt == 1 else 0)

    assert (await hurried(rig, board, await launch(board, job, retries=1))).status == "completed"


async def test_forgotten_failure_of_a_once_step_is_an_interruption(rig, board):
    card = Flaky()

    async def job(task: TaskContext):
        return await task.step("card", card, once=True)

    task = await hurried(rig, board, await launch(board, job, retries=3))
    assert (reason(task), card.calls) == ("step_interrupted", 1)


async def test_new_round_forgets_the_last_ones_failures(board):
    log_in = Flaky()

    async def job(task: TaskContext):
        try:
            return await task.step("log in", log_in)
        except ConnectionError:
            return InputRequired({"password": form()})

    id = (await asked(board, await launch(board, job))).id
    await board.answer(id, {"password": True})
    assert (await board.wait(id)).result == 2


# A step's own retries


@pytest.mark.parametrize("sync", [False, True], ids=["async", "sync"])
async def test_step_is_tried_again_without_its_handler(rig, board, sync):
    card = Flaky(2)

    async def job(task: TaskContext):
        return await task.step("card", card, retries=2, retry_on=ConnectionError)

    def sync_job(task: TaskContext):
        return task.blocking.step("card", card, retries=2, retry_on=[OSError])

    task = await hurried(rig, board, await launch(board, sync_job if sync else job))
    assert task.result == 3
    failed = [each for each in await board.history(task.id) if each.kind == "step_failed"]
    waits = [each.data["retry_at"] - each.at.timestamp() for each in failed]
    assert waits == pytest.approx([1, 2], abs=0.5)
    assert (await kinds(board, task.id)).count("started") == 1


@pytest.mark.parametrize(
    ("error", "retry_on", "calls"),
    [
        (ConnectionError, Exception, 3),
        (KeyError, ConnectionError, 1),
        (KeyError, lambda error: "again" in str(error), 3),
        (KeyError, lambda error: False, 1),
        (TaskFailed, Exception, 1),
    ],
)
async def test_step_is_retried_only_as_often_and_for_what_it_says(
    rig, board, error, retry_on, calls
):
    card = Flaky(10, error)

    async def job(task: TaskContext):
        with pytest.raises(error):
            await task.step("card", card, retries=2, retry_on=retry_on)

    assert (await hurried(rig, board, await launch(board, job))).status == "completed"
    assert card.calls == calls


async def test_predicate_that_raises_is_the_steps_outcome_after_a_restart_too(rig):
    card = Flaky()

    async def job(task: TaskContext):
        try:
            way = await task.step("card", card, retries=2, retry_on=lambda e: e.args[1] >= 500)
        except IndexError as error:
            way = f"invoice, after {error.__context__!r}"
        await task.receive("go", bool)
        return way

    async with rig.board(job, config=TaskConfig(resume=True)) as board:
        id = (await board.start(job)).id
        await logged(board, id, "waiting")
    async with rig.board(job, config=TaskConfig(resume=True)) as board:
        await board.send(id, "go", True)
        assert await board.result(id) == "invoice, after ConnectionError('try again')"
    assert card.calls == 1


async def test_backoff_outlives_a_restart_and_holds_no_permit(rig, monkeypatch):
    monkeypatch.setattr("callboard_statemachine.effects.FIRST_BACKOFF", 200)
    card = Flaky(10)

    async def job(task: TaskContext):
        return await task.step("card", card, retries=1)

    async with rig.board(shutdown_grace=HOUR) as board:
        id = await launch(board, job, resume=True)
        await logged(board, id, "step_failed")
        await until(lambda: not board.statistics().running)
    async with rig.board(job) as board:
        await logged(board, id, "caught_up")
        assert card.calls == 1
        rig.jump(200)
        assert ((await board.wait(id)).status, card.calls) == ("failed", 2)


async def test_retry_of_the_task_renews_a_steps_tries(rig, board):
    card = Flaky(3)

    async def job(task: TaskContext):
        return await task.step("card", card, retries=1)

    assert (await hurried(rig, board, await launch(board, job, retries=1))).result == 4


@pytest.mark.parametrize(("retry_on", "result"), [(Exception, 2), (ConnectionError, "timed out")])
async def test_timeout_is_for_each_try_and_is_retried_only_if_it_matches(
    rig, board, retry_on, result
):
    calls, stopped = [], []

    async def call() -> int:
        calls.append(1)
        try:
            await anyio.sleep(HOUR * (len(calls) == 1))
        finally:
            stopped.append(1)
        return len(stopped)

    async def job(task: TaskContext):
        try:
            return await task.step("call", call, retries=1, retry_on=retry_on, timeout=60)
        except TimeoutError:
            return "timed out"

    id = await launch(board, job)
    await until(lambda: calls)
    rig.jump(60)
    await logged(board, id, "step_failed")
    rig.jump(2)
    assert (await board.wait(id)).result == result


async def test_no_try_begins_while_the_last_ones_thread_still_runs(rig, board):
    calls, let_go = [], threading.Event()

    def call() -> int:
        calls.append(1)
        let_go.wait()
        return len(calls)

    async def job(task: TaskContext):
        return await task.step("call", call, retries=1, timeout=60)

    id = await launch(board, job)
    await until(lambda: calls)
    rig.jump(60)
    await logged(board, id, "step_failed")
    rig.jump(2)
    await settle()
    assert len(calls) == 1
    let_go.set()
    assert (await board.wait(id)).result == 2


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"once": True, "retries": 1}, "takes no retries"),
        ({"retries": -1}, "retries is a whole number"),
        ({"retries": 1, "retry_on": "OSError"}, "exception classes or a predicate"),
        ({"retries": 1, "retry_on": int}, "exception classes or a predicate"),
        ({"timeout": "30"}, "A duration is"),
    ],
)
async def test_wrong_options_are_refused_before_the_step_runs(board, options, complaint):
    card = Flaky(0)

    async def job(task: TaskContext):
        with pytest.raises(InvalidInput, match=complaint):
            await task.step("card", card, **options)

    assert ((await finish(board, job)).status, card.calls) == ("completed", 0)


async def test_failures_do_not_use_up_the_events_that_a_task_may_have(rig):
    async def job(task: TaskContext):
        for number in range(20):
            with contextlib.suppress(ZeroDivisionError):
                await task.step(str(number), lambda: 1 / 0)
        return await task.step("last", int)

    async with rig.board(limits=Limits(events_per_task=4)) as board:
        assert (await finish(board, job)).result == 0
