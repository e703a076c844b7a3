"""How a handler ends, and who gets to see why."""

import asyncio
import logging
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import anyio
import msgspec
import pydantic
import pytest

from callboard import Result, TaskCancelled, TaskConfig, TaskContext, TaskError, TaskFailed
from tests.builders import accept
from tests.core.rig import HOUR, asked, finish, kinds, launch, logged, reason, settle

GENERIC = TaskError(-32603, "The task failed with an unexpected error.")


class Report(pydantic.BaseModel):
    rows: int = pydantic.Field(alias="rowCount")


@dataclass
class Summary:
    report: Report
    day: date
    file: Path


async def test_result_is_plain_json_and_its_metadata_is_kept_apart(rig):
    async def report():
        summary = Summary(Report(rowCount=10**30), date(2030, 1, 2), Path("out.csv"))
        return Result(summary, meta={"cost": 3})

    async with rig.board() as board:
        task = await finish(board, report)
    assert task.result == {"report": {"rowCount": 10**30}, "day": "2030-01-02", "file": "out.csv"}
    assert task.result_meta == {"cost": 3}
    async with board:
        assert await board.get(task.id) == task


class Unwritable(pydantic.BaseModel):
    def model_dump(self, **options):
        raise KeyError("no dump")


async def test_result_that_is_not_json_fails_its_task_and_the_log_stays_readable(rig):
    cases = [
        (object(), "object has no JSON form"),
        ({"ratio": [float("inf")]}, "inf has no JSON form"),
        ("\ud800", "surrogates"),
        (10**5000, "integer"),
        (-(10**4299), "out of range"),
        (msgspec.Raw(b"{torn"), "malformed"),
        (Unwritable(), "no dump"),
        (Result(1, meta=[1]), "must be a mapping"),
    ]

    async def produce(case: int):
        return cases[case][0]

    async with rig.board(produce, config=TaskConfig(retries=1)) as board:
        for case in range(len(cases)):
            await board.wait((await board.start("produce", {"case": case})).id)
    async with board:
        for task, (_, cause) in zip(await board.list(), cases, strict=True):
            assert reason(task) == "invalid"
            assert cause in task.message
            assert await kinds(board, task.id) == ["created", "started", "failed"]


async def test_task_failed_reaches_the_caller_intact_and_is_never_retried(board):
    async def refuse():
        async with anyio.create_task_group():
            raise TaskFailed("Out of stock", code=409, data={"sku": "A1"})

    task = await finish(board, refuse, retries=3)
    assert task.error == TaskError(409, "Out of stock", {"sku": "A1"})
    assert (task.status, task.message, task.result) == ("failed", "Out of stock", None)
    assert await kinds(board, task.id) == ["created", "started", "failed"]


async def test_handler_may_cancel_its_own_task(board):
    async def quit():
        raise TaskCancelled("nothing to do")

    task = await finish(board, quit)
    assert (task.status, task.message) == ("cancelled", "nothing to do")
    assert not task.cancel_requested


async def test_traceback_reaches_only_the_log_and_the_operator(board):
    @board.task()
    async def leak():
        raise ValueError("password=hunter2 \ud800")

    id = (await board.start("leak", owner="ann")).id
    task = await board.wait(id, owner="ann")
    assert task.error == GENERIC
    assert "hunter2" not in repr([task, await board.history(id, owner="ann")])
    assert "ValueError: password=hunter2" in (await board.history(id))[-1].data["traceback"]


async def test_logged_error_can_be_written_as_utf_8_whatever_its_text(board, caplog):
    async def job():
        raise ValueError("no such file: caf\udce9")

    await finish(board, job)
    assert b"no such file: caf\\udce9" in caplog.text.encode()


class Odd(BaseException):
    def __str__(self):
        raise RuntimeError("no text")


class Blank(TaskFailed):
    def __init__(self):
        pass


@pytest.mark.parametrize("sync", [False, True], ids=["async", "sync"])
async def test_any_exception_ends_only_its_own_task(board, sync):
    errors = [
        SystemExit(3),
        KeyboardInterrupt(),
        GeneratorExit(),
        StopIteration(),
        asyncio.CancelledError(),
        MemoryError(),
        Odd(),
        Blank(),
        BaseExceptionGroup("both", [SystemExit(), KeyError()]),
    ]

    def throw(case: int):
        raise errors[case]

    async def throw_async(case: int):
        throw(case)

    async def neighbour(task: TaskContext):
        return await task.ask("Still there?", bool)

    board.task(name="throw", config=TaskConfig(resume=True))(throw if sync else throw_async)
    id = await launch(board, neighbour)
    for case, error in enumerate(errors):
        task = await board.wait((await board.start("throw", {"case": case})).id)
        assert task.error == GENERIC, type(error)
    await asked(board, id)
    await board.answer(id, {"q1": accept()})
    assert (await board.wait(id)).result is True


async def test_error_that_cannot_be_recorded_still_ends_the_task(board):
    errors = [
        TaskFailed("no", data=object()),
        TaskFailed("no", code="E42"),
        TaskFailed("no", data=Unwritable()),
        TaskCancelled(42),
    ]

    @board.task()
    async def throw(case: int):
        raise errors[case]

    for case in range(len(errors)):
        assert (
            reason(await board.wait((await board.start("throw", {"case": case})).id)) == "invalid"
        )


async def test_on_error_may_replace_the_generic_error(rig, caplog):
    seen = []

    def on_error(error, task):
        seen.append((type(error), task.name))
        if isinstance(error, ZeroDivisionError):
            raise RuntimeError("the policy has a bug")
        return TaskFailed("Not found", code=404) if isinstance(error, KeyError) else None

    errors = [KeyError(), ValueError(), ZeroDivisionError(), TaskFailed("mine")]

    async def throw(case: int):
        raise errors[case]

    async with rig.board(throw, on_error=on_error) as board:
        tasks = [await board.wait((await board.start("throw", {"case": n})).id) for n in range(4)]
    assert [task.error.message for task in tasks] == ["Not found", *[GENERIC.message] * 2, "mine"]
    assert seen == [(KeyError, "throw"), (ValueError, "throw"), (ZeroDivisionError, "throw")]
    assert ("callboard", logging.ERROR) in [each[:2] for each in caplog.record_tuples]
    assert "the policy has a bug" in caplog.text


async def test_context_cannot_change_a_task_that_has_ended(board):
    kept = []

    async def leak(task: TaskContext):
        kept.append(task)

    task = await finish(board, leak)
    for call in (lambda: kept[0].working("late"), lambda: kept[0].ask("Late?", bool)):
        with pytest.raises(TaskCancelled):
            await call()
    assert await board.get(task.id) == task


# Retries


async def test_retry_waits_for_its_backoff_and_skips_recorded_steps(rig, board):
    charges = []

    async def flaky(task: TaskContext):
        await task.step("charge", charges.append, task.attempt)
        if task.attempt < 8:
            raise ConnectionError
        return task.attempt

    id = await launch(board, flaky, retries=7)
    for failures in range(1, 8):
        await logged(board, id, "attempt_failed", failures)
        if failures == 7:
            await settle()
            assert (await kinds(board, id))[-1] == "attempt_failed"
            assert (await board.get(id)).status == "working"
        rig.jump(HOUR)
    assert ((await board.wait(id)).result, charges) == (8, [1])
    failed = [event for event in await board.history(id) if event.kind == "attempt_failed"]
    backoffs = [event.data["not_before"] - event.at.timestamp() for event in failed]
    assert backoffs == pytest.approx([0.9 * 2**earlier for earlier in range(7)], rel=0.112)


async def test_task_fails_when_its_retries_are_used_up(rig, board):
    async def hopeless():
        raise ConnectionError

    id = await launch(board, hopeless, retries=1)
    await logged(board, id, "attempt_failed")
    rig.jump(HOUR)
    assert (await board.wait(id)).error == GENERIC
    assert (await kinds(board, id))[1:] == ["started", "attempt_failed", "started", "failed"]


async def test_resume_alone_does_not_retry(board):
    async def hopeless():
        raise ConnectionError

    task = await finish(board, hopeless, resume=True)
    assert await kinds(board, task.id) == ["created", "started", "failed"]


async def test_retry_does_not_ask_an_answered_question_again(rig, board):
    async def flaky(task: TaskContext):
        return await task.ask("How many?", int) / (task.attempt - 1)

    id = await launch(board, flaky, retries=1)
    await asked(board, id)
    await board.answer(id, {"q1": accept(5)})
    await logged(board, id, "attempt_failed")
    rig.jump(HOUR)
    assert (await board.wait(id)).result == 5


async def test_retry_asks_a_withdrawn_question_under_a_fresh_key(rig, board):
    async def flaky(task: TaskContext):
        pending = await task.park_input({"ok": {"method": "roots/list"}})
        with anyio.fail_after(0.001 if task.attempt == 1 else None):
            return await pending.wait()

    id = await launch(board, flaky, retries=1)
    await logged(board, id, "attempt_failed")
    rig.jump(HOUR)
    [key] = (await asked(board, id)).questions
    assert await board.answer(id, {"ok": {"roots": []}}) == []
    await board.answer(id, {key: {"roots": []}})
    assert (await board.wait(id)).result == {"ok": {"roots": []}}
