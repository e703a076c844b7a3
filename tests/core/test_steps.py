"""Steps and sleeps: recorded once, and read from the log by every later attempt."""

import functools
import threading
from collections.abc import Awaitable
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import anyio
import pydantic
import pytest

from callboard import InvalidInput, StepInterrupted, TaskConfig, TaskContext
from tests.builders import accept
from tests.core.rig import HOUR, asked, finish, kinds, launch, logged, reason, settle, until

RESUME = TaskConfig(resume=True)


class Receipt(pydantic.BaseModel):
    day: date


@dataclass
class Point:
    x: int


async def test_charge_before_a_question_is_not_made_again_after_a_crash(rig):
    charges = []

    def charge(amount: int) -> int:
        charges.append(amount)
        return len(charges)

    async def order(task: TaskContext):
        return [await task.step("charge", charge, 30), await task.ask("Ship?", bool), task.attempt]

    async with rig.board(order, config=RESUME) as board:
        id = (await board.start("order")).id
        await asked(board, id)
        rig.crash()
    async with rig.board(order, config=RESUME) as board:
        await board.answer(id, {"q1": accept()})
        assert ((await board.wait(id)).result, charges) == ([1, True, 2], [30])


async def test_first_run_and_resumed_run_get_the_same_typed_values(rig):
    async def receipts() -> list[Receipt]:
        return [Receipt(day=date(2030, 1, 2))]

    def pair(x: "NotImportedAtRunTime") -> tuple[Point, Path]:  # noqa: F821
        return [Point(x), Path("out")]

    def deferred() -> Awaitable[list[Receipt]]:
        return receipts()

    runs = []

    async def typed(task: TaskContext):
        steps = [receipts, functools.partial(pair, 1), deferred, lambda: {"a": [None]}]
        runs.append([await task.step(str(number), fn) for number, fn in enumerate(steps)])
        await task.ask("Go on?", bool)

    async with rig.board(typed, config=RESUME) as board:
        await asked(board, (await board.start("typed")).id)
    async with board:
        await until(lambda: len(runs) == 2)
    expected = [await receipts(), (Point(1), Path("out")), await receipts(), {"a": [None]}]
    assert runs == [expected, expected]


async def test_step_result_that_would_come_back_different_fails_the_task(board):
    def mislabelled() -> int:
        return "seven"

    cases = [
        (lambda: object(), "no JSON form"),
        (mislabelled, "does not fit its return annotation"),
    ]

    @board.task()
    async def careless(case: int, task: TaskContext):
        try:
            await task.step("it", cases[case][0])
        except Exception:
            return "carried on"

    for case, (_, complaint) in enumerate(cases):
        task = await board.wait((await board.start("careless", {"case": case})).id)
        assert reason(task) == "invalid"
        assert "'it'" in task.message
        assert complaint in task.message


async def test_step_that_raises_records_its_failure(board):
    async def careful(task: TaskContext):
        with pytest.raises(ZeroDivisionError):
            await task.step("divide", lambda: 1 / 0)

    task = await finish(board, careful)
    assert await kinds(board, task.id) == ["created", "started", "step_failed", "completed"]


async def test_wrong_use_of_steps_is_an_error_in_the_handler(board):
    async def nothing(): ...

    async def misuse(task: TaskContext):
        await task.step("once only", int)
        await task.sleep("nap", 0)
        for call, complaint in [
            (lambda: task.step("once only", int), "has been used already"),
            (lambda: task.sleep("nap", 0), "has been used already"),
            (lambda: task.sleep("vague", "a while"), "A duration"),
            (lambda: task.step("", int), "not empty"),
            (lambda: task.step("called", nothing()), "do not call fn yourself"),
        ]:
            with pytest.raises(InvalidInput, match=complaint):
                await call()
        await task.step("f", task.working, "a step may report progress")
        return "all refused"

    assert (await finish(board, misuse)).result == "all refused"


async def test_steps_may_run_side_by_side(board):
    together = threading.Barrier(3)

    async def fan_out(task: TaskContext):
        async with anyio.create_task_group() as group:
            for name in "abc":
                group.start_soon(task.step, name, together.wait)

    task = await finish(board, fan_out)
    assert (await kinds(board, task.id))[2:] == ["step_recorded"] * 3 + ["completed"]


@pytest.mark.parametrize("once", [False, True])
async def test_step_cut_short_by_a_crash_runs_again_unless_it_is_marked_once(rig, once):
    calls = []

    async def pay():
        calls.append(1)
        if len(calls) == 1:
            await anyio.sleep_forever()

    async def order(task: TaskContext):
        await task.step("pay", pay, once=once)

    async with rig.board(order, config=RESUME) as board:
        id = (await board.start("order")).id
        await until(lambda: calls)
        rig.crash()
    async with rig.board(order, config=RESUME) as board:
        task = await board.wait(id)
    if once:
        assert (reason(task), len(calls)) == ("step_interrupted", 1)
    else:
        assert (task.status, len(calls)) == ("completed", 2)


async def test_once_step_that_raised_is_not_retried_and_the_handler_can_tell(rig, board):
    async def order(task: TaskContext):
        try:
            await task.step("pay", lambda: 1 / 0, once=True)
        except StepInterrupted:
            return "check with the bank"

    id = await launch(board, order, retries=1)
    await logged(board, id, "attempt_failed")
    rig.jump(HOUR)
    assert (await board.wait(id)).result == "check with the bank"


async def test_cancel_waits_for_a_sync_step_records_it_and_starts_no_other(board):
    entered, leave = threading.Event(), threading.Event()

    def upload():
        entered.set()
        leave.wait()

    async def job(task: TaskContext):
        await task.step("upload", upload)
        await task.step("announce", int)

    id = await launch(board, job)
    await until(entered.is_set)
    await board.cancel(id)
    await settle()
    assert (await board.get(id)).status == "working"
    leave.set()
    await board.wait(id)
    assert (await kinds(board, id))[2:] == ["cancel_requested", "step_recorded", "cancelled"]


async def test_sleep_lasts_until_its_deadline(board):
    async def nap(task: TaskContext):
        await task.sleep("nap", 0.02)

    task = await finish(board, nap)
    assert (task.updated_at - task.created_at).total_seconds() >= 0.019


async def test_resumed_sleep_waits_only_for_what_is_left(rig):
    async def nap(task: TaskContext):
        await task.sleep("nap", 3 * HOUR)
        return "awake"

    async with rig.board(nap, config=RESUME) as board:
        id = (await board.start("nap")).id
        await logged(board, id, "sleep_begun")
    rig.jump(2 * HOUR)
    async with board:
        await logged(board, id, "caught_up")
        assert (await board.get(id)).status == "working"
        rig.jump(HOUR)
        assert (await board.wait(id)).result == "awake"
        assert (await kinds(board, id)).count("sleep_begun") == 1
