"""What newcomers get wrong meets an error that names the cause, or simply works."""

import asyncio
import dataclasses
import inspect

import pytest
from pydantic import BaseModel, field_validator

from callboard import InvalidInput, TaskConfig, TaskContext
from tests.builders import accept
from tests.core.rig import HOUR, asked, confirm, finish, kinds, launch, logged, reason


class Refund(BaseModel):
    cents: int
    note: str | None = None

    @field_validator("cents")
    def whole_euros(cls, cents):
        if cents % 100:
            raise ValueError("only whole euros")
        return cents


async def refund(task: TaskContext):
    return await task.ask("How much?", Refund, key="sum")


def content(**fields):
    return {"action": "accept", "content": fields}


async def test_question_that_is_not_awaited_is_no_yes(board):
    async def pay(task: TaskContext):
        return "paid" if task.ask("Pay?", bool) else "refused"

    assert "Write `await task.ask`" in (await finish(board, pay)).message


async def test_sync_handler_that_forgets_blocking_is_told(board):
    def pay(task: TaskContext):
        task.step("pay", int)

    assert "use task.blocking.step()" in (await finish(board, pay)).message


@pytest.mark.parametrize("as_task", [False, True])
async def test_step_awaited_on_another_event_loop_is_refused(board, as_task):
    paid = []

    async def job(task: TaskContext):
        async def pay():
            await task.step("pay", paid.append, 1)

        def elsewhere():
            with pytest.raises(InvalidInput, match="another event loop"):
                asyncio.run(task.step("pay", paid.append, 1) if as_task else pay())

        await task.step("elsewhere", elsewhere)

    assert ((await finish(board, job)).status, paid) == ("completed", [])


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_calls_of_the_context_still_serve_as_coroutines(board, anyio_backend):
    async def job(task: TaskContext):
        step = task.step("a", int, "1")
        assert inspect.iscoroutine(step)
        assert inspect.getcoroutinestate(step) == inspect.CORO_CREATED
        first = asyncio.create_task(step)
        return await asyncio.gather(first, asyncio.wait_for(task.step("b", int, "2"), HOUR))

    assert (await finish(board, job)).result == [1, 2]


async def test_answer_that_a_validator_rejects_is_asked_for_again_also_after_a_restart(rig):
    async with rig.board(refund, config=TaskConfig(resume=True)) as board:
        id = (await asked(board, (await board.start("refund")).id)).id
        await board.answer(id, {"sum": content(cents=150)})
        await logged(board, id, "asked", 2)
    async with rig.board(refund) as board:
        await logged(board, id, "caught_up")
        [(key, question)] = (await board.get(id)).questions.items()
        assert key == "sum~2"
        assert "cents: Value error, only whole euros" in question["params"]["message"]
        await board.answer(id, {key: content(cents=200, note=None)})
        assert (await board.wait(id)).result == {"cents": 200, "note": None}


async def test_five_rejected_answers_fail_the_task(board):
    id = await launch(board, refund, retries=1)
    for tries in range(1, 6):
        await logged(board, id, "asked", tries)
        [key] = (await board.get(id)).questions
        await board.answer(id, {key: content(cents=1)})
    task = await board.wait(id)
    assert (reason(task), "only whole euros" in task.message) == ("invalid", True)


@pytest.mark.parametrize("why", ["declined", "unanswered"])
async def test_question_with_no_answer_fails_its_task_by_name_and_is_not_retried(rig, board, why):
    async def confirm(task: TaskContext):
        return await task.ask("Go on?", bool, timeout=HOUR)

    id = (await asked(board, await launch(board, confirm, retries=3))).id
    if why == "declined":
        await board.answer(id, {"q1": {"action": "decline"}})
    else:
        rig.jump(HOUR)
    assert reason(await board.wait(id)) == why
    assert (await kinds(board, id)).count("started") == 1


@pytest.mark.parametrize("responses", [accept(), {"value": True}, {"sum": 100}])
async def test_answer_without_its_key_or_envelope_is_shown_the_shape(board, responses):
    id = (await asked(board, await launch(board, refund))).id
    with pytest.raises(InvalidInput, match='"action": "accept", "content"'):
        await board.answer(id, responses)


async def test_decorator_works_without_parentheses_and_explains_a_positional_name(board):
    @board.task
    async def one():
        return 1

    assert (await board.wait((await board.start("one")).id)).result == 1
    with pytest.raises(InvalidInput, match=r"board\.task\(name="):
        board.task("two")
    with pytest.raises(InvalidInput, match="no handler of this board"):
        await board.start(lambda: 1)


async def test_context_without_its_annotation_is_explained(board):
    @board.task
    async def job(task): ...

    with pytest.raises(InvalidInput, match="task: TaskContext"):
        await board.start("job")


async def test_snapshots_are_dataclasses(board):
    async def broken():
        raise KeyError

    task = await finish(board, broken)
    assert dataclasses.asdict(task)["error"]["code"] == -32603
    assert dataclasses.asdict((await board.history(task.id))[0])["kind"] == "created"


async def test_step_that_is_returned_with_no_await_says_so(board):
    async def careless(task: TaskContext):
        return task.step("one", int)

    assert "an await is missing" in (await finish(board, careless)).message


async def test_task_in_place_of_its_id_is_told_what_to_pass(board):
    with pytest.raises(InvalidInput, match=r"Pass task\.id"):
        await board.get(await asked(board, await launch(board, confirm)))
