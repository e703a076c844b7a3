"""What a task publishes, and how it takes a change of its code."""

import logging
import sys

import anyio
import pytest

from callboard import TaskConfig, TaskContext, TaskFailed
from tests.core.rig import finish, launch, until, waits_for

RESUME = TaskConfig(resume=True)


async def published(board, id):
    return [each.data["value"] for each in await board.history(id) if each.kind == "published"]


async def test_published_value_is_read_from_another_board_and_after_the_end(rig, board):
    async def job(task: TaskContext):
        await task.publish({"plan": "trial"})
        await task.receive("go", bool)

    id = await launch(board, job)
    await waits_for(board, id, "'go'")
    async with rig.board(run=False) as other:
        assert (await other.get(id)).published == {"plan": "trial"}
        await other.send(id, "go", True)
        assert (await other.wait(id)).published == {"plan": "trial"}


@pytest.mark.parametrize("where", ["in the handler", "in a step"])
async def test_replay_never_takes_back_what_was_published(rig, where):
    runs = []

    async def count(task):
        for value in 1, 2:
            await task.publish(value)
        await task.step("between", int)
        for value in 1, 3, 4:
            await task.publish(value)
        runs.append(True)
        if len(runs) == 1:
            await anyio.sleep_forever()
        await task.publish(3)

    async def job(task: TaskContext):
        await (count(task) if where == "in the handler" else task.step("count", count, task))

    async with rig.board(job, config=RESUME) as board:
        id = (await board.start(job)).id
        await until(lambda: runs)
    async with rig.board(job, config=RESUME) as board:
        await board.result(id)
        assert await published(board, id) == [1, 2, 1, 3, 4, 3]


@pytest.mark.parametrize("with_a_step", [False, True])
@pytest.mark.parametrize("tried", ["task", "by the board"])
async def test_retry_does_not_go_back_to_what_was_published_first(board, tried, with_a_step):
    shown = []

    async def job(task: TaskContext):
        for value in "accepted", "paid":
            await task.publish(value)
            shown.append((await board.get(task.id)).published)
        if with_a_step:
            await task.step("pack", int)
        if len(shown) == 2:
            raise ConnectionError

    task = await finish(board, job, retries=int(tried == "task"), backoff=0)
    if tried == "by the board":
        await board.result((await board.retry(task.id)).id)
    assert shown == ["accepted", "paid", "paid", "paid"]


@pytest.mark.parametrize("tried", ["step", "task", "by the board"])
async def test_what_follows_a_new_try_is_published_again(board, tried):
    failures = [ConnectionError()]

    async def vendor():
        if failures:
            raise failures.pop()

    async def deal(task):
        try:
            await task.step("vendor", vendor)
        finally:
            await task.publish("tried")
            if sys.exception():
                await task.publish("failed")

    async def job(task: TaskContext):
        if tried == "step":
            return await task.step("deal", deal, task, retries=1, backoff=0)
        return await deal(task)

    task = await finish(board, job, retries=int(tried == "task"), backoff=0)
    if tried == "by the board":
        task = await board.wait((await board.retry(task.id)).id)
    assert (task.status, task.published) == ("completed", "tried")


async def test_key_is_the_one_that_was_given(board):
    async def child() -> None: ...

    async def job(task: TaskContext):
        return [(await board.start(child, key=key)).key for key in ("start 1", None)]

    board.task(child)
    assert (await finish(board, job)).result == ["start 1", None]


def release(did, *, change=None):
    async def job(task: TaskContext):
        await task.receive("first", bool)
        if change == "bare" or (change == "patched" and await task.patched("mail")):
            await task.step("mail", did.append, task.id)
            await task.step("copy", int)
        if not (await task.receive("second", bool)).value and task.attempt < 3:
            raise TaskFailed("no")
        return change == "patched" and await task.patched("mail")

    return job


async def one_before_and_one_past_the_change(rig):
    async with rig.board(release([]), config=RESUME) as board:
        before, past = [(await board.start("job")).id for _ in range(2)]
        await board.send(past, "first", True)
        await waits_for(board, before, "'first'")
        await waits_for(board, past, "'second'")
    return before, past


async def test_patch_is_for_tasks_that_have_not_come_past_it(rig, caplog):
    before, past = await one_before_and_one_past_the_change(rig)
    async with rig.board(release(did := [], change="patched"), config=RESUME) as board:
        await board.send(before, "first", True)
        for id in before, past:
            await board.send(id, "second", True)
        assert [await board.result(id) for id in (before, past)] == [True, False]
    assert did == [before]
    assert "patched" not in caplog.text


async def test_answer_holds_where_a_retry_has_forgotten_what_followed(board):
    answers, changed = [], []

    async def job(task: TaskContext):
        if changed:
            answers.append(await task.patched("new"))
        await task.step("later", int)
        raise TaskFailed("no")

    first = await finish(board, job)
    changed.append(True)
    second = await board.wait((await board.retry(first.id)).id)
    await board.wait((await board.retry(second.id)).id)
    assert answers == [False, False]


async def test_new_step_for_the_past_is_told_of_once(rig, caplog):
    before, past = await one_before_and_one_past_the_change(rig)
    async with rig.board(release([], change="bare"), config=RESUME) as board:
        await board.send(before, "first", True)
        for id in before, past:
            await board.send(id, "second", True)
            await board.result(id)
    [warning] = [each.getMessage() for each in caplog.records if each.levelno >= logging.WARNING]
    assert all(word in warning for word in (past, "'mail'", "task.patched"))
