"""`Continue`: what a new round keeps, and that nothing of the last is taken for its own."""

import asyncio
import contextlib
import sqlite3

import anyio
import pytest
from pydantic import BaseModel, SecretStr

from callboard import (
    Continue,
    InputRequired,
    InvalidInput,
    Limits,
    Queue,
    TaskCancelled,
    TaskConfig,
    TaskContext,
    TaskFailed,
    UnknownTask,
)
from tests.builders import form
from tests.core.rig import DAY, HOUR, asked, finish, kinds, launch, logged, query, until, waits_for
from tests.internals import is_url

RESUME = TaskConfig(resume=True)
YES = {"action": "accept", "content": {"value": True}}


async def counting(task: TaskContext, done: int = 0, of: int = 3) -> Continue | int:
    await task.step("work", int)
    return done if done == of else Continue({"done": done + 1, "of": of})


async def gated(task: TaskContext, done: int = 0) -> Continue | list:
    """Each `go` ends a round, and the last one reads all the notes."""
    if (await task.receive("go", bool)).value:
        return Continue({"done": done + 1})
    notes = []
    with contextlib.suppress(TimeoutError):
        while True:
            notes.append((await task.receive("note", str, timeout=0)).value)
    return notes


async def next_round(board, id):
    rounds = (await kinds(board, id)).count("continued")
    await board.send(id, "go", True)
    await logged(board, id, "continued", rounds + 1)
    await waits_for(board, id, "'go'")


def first_seq(log, id):
    return query(log, "SELECT min(seq) FROM events WHERE task = ?", id)[0][0]


async def test_task_keeps_its_id_key_and_owner_and_runs_its_steps_anew(rig):
    async with rig.board(counting) as board:
        started = await board.start(counting, key="k", owner="ann")
        assert await board.result(started.id) == 3
        task = await board.get(started.id)
        assert (task.key, task.owner, task.created_at) == ("k", "ann", started.created_at)
        assert (await kinds(board, task.id)).count("step_recorded") == 4


async def test_start_with_the_key_and_the_first_arguments_finds_a_task_that_continued(rig):
    async with rig.board(gated) as board:
        id = (await board.start(gated, key="k")).id
        await next_round(board, id)
        assert (await board.start(gated, key="k")).id == id
        with pytest.raises(InvalidInput, match="other arguments"):
            await board.start(gated, {"done": 1}, key="k")


async def test_repeated_start_is_compared_with_first_arguments_of_any_size(rig):
    async def job(text: str, task: TaskContext):
        return await task.receive("go", bool) if text == "" else Continue({"text": ""})

    async with rig.board(job, config=RESUME) as board:
        id = (await board.start(job, {"text": "a" * 100_000}, key="k")).id
        await waits_for(board, id, "'go'")
        assert (await board.start(job, {"text": "a" * 100_000}, key="k")).id == id
        with pytest.raises(InvalidInput, match="other arguments"):
            await board.start(job, {"text": "b" * 100_000}, key="k")


async def test_resumed_parent_finds_its_child_that_has_continued(rig):
    async def parent(task: TaskContext):
        done = await board.result((await board.start(counting)).id)
        await task.receive("go", bool)
        return done

    async with rig.board(parent, counting, config=RESUME) as board:
        await waits_for(board, id := (await board.start(parent)).id, "'go'")
    async with rig.board(parent, counting, config=RESUME) as board:
        await board.send(id, "go", True)
        assert await board.result(id) == 3


async def test_sync_handler_continues(board):
    def job(task: TaskContext, done: int = 0):
        return (done, task.attempt) if done else Continue({"done": 1})

    assert (await finish(board, job)).result == [1, 1]


async def test_limits_and_retries_start_afresh(rig):
    failed = set()

    async def job(task: TaskContext, done: int = 0):
        if done not in failed:
            failed.add(done)
            raise ConnectionError
        await task.emit("x" * 50)
        return done if done == 20 else Continue({"done": done + 1})

    async with rig.board(limits=Limits(events_per_task=10, output_size=100)) as board:
        task = await finish(board, job, retries=1, backoff=0)
        assert task.result == 20
        assert [chunk.position async for chunk in board.stream(task.id)] == list(range(1, 22))


async def test_each_round_has_its_own_first_id_idempotency_keys_and_names_in_the_output(board):
    seen = []

    async def charge(task):
        seen.extend([task.first_id, task.idempotency_key])
        await task.emit("charged")

    async def job(task: TaskContext, done: int = 0):
        await task.step("charge", charge, task)
        return done if done == 2 else Continue({"done": done + 1})

    task = await finish(board, job)
    assert len(set(seen)) == 6
    assert [each.step async for each in board.stream(task.id)] == ["charge", "charge@1", "charge@2"]


@pytest.mark.parametrize("how", ["with a key", "with none", "returned"])
async def test_late_yes_does_not_approve_the_next_round(rig, how):
    async def job(task: TaskContext, done: int = 0):
        if how != "returned":
            await task.ask("Pay?", bool, key="pay" if how == "with a key" else None)
        elif "pay" not in task.answers:
            return InputRequired({"pay": form("Pay?", value="boolean")})
        await task.receive("go", bool)
        return done if done else Continue({"done": 1})

    async with rig.board(job, config=RESUME) as board:
        id = (await board.start(job)).id
        [first] = (await asked(board, id)).questions
        await board.answer(id, {first: YES})
        await board.send(id, "go", True)
        [second] = (await asked(board, id)).questions
        assert second == f"{first}@1"
        assert await board.answer(id, {first: YES}) == []
        assert await board.answer(id, {first: True}) == []
        assert await board.answer(id, {second: YES}) == [second]
        await waits_for(board, id, "'go'")
    async with rig.board(job, config=RESUME) as board:
        await board.send(id, "go", True)
        assert await board.result(id) == 1


async def test_unread_messages_and_the_keys_of_read_ones_are_kept(rig):
    async with rig.board(gated, config=RESUME) as board:
        id = (await board.start(gated)).id
        await board.send(id, "note", "a", key="a")
        await board.send(id, "note", "b")
        await board.send(id, "go", True, key="first")
        await logged(board, id, "continued")
    async with rig.board(gated, config=RESUME) as board:
        await board.send(id, "go", True, key="first")
        await board.send(id, "note", "a", key="a")
        await board.send(id, "go", False)
        assert await board.result(id) == ["a", "b"]
        assert (await kinds(board, id)).count("continued") == 1


async def test_message_that_a_branch_took_and_the_handler_never_saw_is_kept(board, anyio_backend):
    if anyio_backend == "trio":
        pytest.skip("Only asyncio lets a handler return while its branches run.")

    async def job(task: TaskContext, done: int = 0):
        if done:
            return (await task.receive("note", str, timeout=0)).value
        await task.receive("go", bool)
        job.left = asyncio.ensure_future(task.receive("note", str))
        await asyncio.sleep(0)
        job.left.cancel()
        return Continue({"done": 1})

    id = await launch(board, job)
    await board.send(id, "note", "hello")
    await board.send(id, "go", True)
    assert await board.result(id) == "hello"


@pytest.mark.parametrize("on_cancel", ["notify", "unwind"])
async def test_cancel_that_comes_just_before_wins_and_is_cleaned_up_for(board, on_cancel):
    did = []

    async def job(task: TaskContext, done: int = 0):
        try:
            await task.step("charge", did.append, f"charge {done}")
        except TaskCancelled:
            await task.step("refund", did.append, "refund")
            raise
        await task.cancelled()
        return Continue({"done": done + 1})

    id = await launch(board, job, on_cancel=on_cancel)
    await logged(board, id, "step_recorded")
    await board.cancel(id)
    assert (await board.wait(id)).status == "cancelled"
    assert did == ["charge 0", "refund"][: 1 + (on_cancel == "unwind")]


async def test_handler_that_only_ever_continues_can_be_cancelled(board):
    async def job(task: TaskContext):
        return Continue()

    id = await launch(board, job, on_cancel="unwind")
    await board.cancel(id)
    assert (await board.wait(id)).status == "cancelled"


@pytest.mark.parametrize("arguments", [{"done": "many"}, {"other": 1}, [1]])
async def test_arguments_that_do_not_fit_fail_the_task_and_lose_nothing(board, arguments):
    given, charges = [{"done": 1}, arguments], []

    async def job(task: TaskContext, done: int = 0):
        if done:
            return charges
        await task.step("charge", charges.append, 1)
        return Continue(given.pop())

    task = await finish(board, job)
    assert task.error.message.startswith("The task cannot continue. ")
    assert await board.result((await board.retry(task.id)).id) == [1]


@pytest.mark.parametrize("key", ["k", None])
async def test_finished_child_is_not_taken_for_the_next_rounds(board, key):
    async def child() -> None: ...

    async def job(task: TaskContext, ids: tuple[str, ...] = ()):
        id = (await board.start(child, key=key)).id
        await board.wait(id)
        return len({*ids, id}) if len(ids) == 2 else Continue({"ids": (*ids, id)})

    board.task(child)
    assert (await finish(board, job)).result == 3


async def test_live_child_is_found_by_its_key_and_cancelled_with_its_parent(board):
    ids = []

    async def job(task: TaskContext, done: int = 0):
        ids.append((await board.start(gated, key="k")).id)
        return await board.wait(ids[-1]) if done else Continue({"done": 1})

    board.task(gated)
    id = await launch(board, job)
    await until(lambda: len(ids) == 2)
    await board.cancel(id)
    assert ids[0] == ids[1]
    assert (await board.wait(ids[0])).status == "cancelled"


async def test_task_keeps_its_place_in_its_queue(rig):
    async with rig.board(gated, config=TaskConfig(queue=Queue("one", concurrency=1))) as board:
        first, second = await board.start(gated), await board.start(gated)
        await next_round(board, first.id)
        assert "its turn" in (await board.get(second.id)).waiting_for


async def test_retry_goes_on_from_the_round_that_failed(board):
    did, fails = [], [True]

    async def job(task: TaskContext, done: int = 0):
        if not done:
            await task.publish("begun")
            await task.receive("go", bool)
            return Continue({"done": 1})
        await task.step("charge", lambda: did.append(task.first_id))
        if fails and fails.pop():
            raise TaskFailed("no")
        return task.first_id, len((await task.receive("note", str)).value)

    id = await launch(board, job)
    await board.send(id, "note", "x" * 100_000)
    await board.send(id, "go", True)
    await board.wait(id)
    task = await board.wait((await board.retry(id)).id)
    assert (task.result, task.published) == ([*did, 100_000], "begun")


async def test_earlier_rounds_are_not_loaded_again(rig):
    async with rig.board(gated, config=RESUME) as board:
        id = (await board.start(gated)).id
        await next_round(board, id)
    query(rig.log, "DROP TRIGGER events_are_never_updated" + " ON events" * is_url(rig.log))
    query(rig.log, "UPDATE events SET data = '{' WHERE seq < 3")
    async with rig.board(gated, config=RESUME) as board:
        await board.send(id, "go", False)
        assert await board.result(id) == []


async def test_earlier_rounds_are_pruned_after_the_ttl_and_the_task_goes_on(rig):
    async def job(task: TaskContext, done: int = 0):
        await task.emit(done)
        return await gated(task, done)

    config = TaskConfig(resume=True, ttl=DAY)
    async with rig.board(job, config=config) as board:
        id = (await board.start(job)).id
        await board.send(id, "note", "kept")
        await next_round(board, id)
        rig.jump(DAY - HOUR)
        await next_round(board, id)
        assert first_seq(rig.log, id) == 1
        rig.jump(2 * HOUR)
        await until(lambda: first_seq(rig.log, id) > 1)
        history = await kinds(board, id)
        assert (history[0], history.count("continued")) == ("continued", 2)
    async with rig.board(job, config=config) as board:
        await board.send(id, "go", False)
        assert await board.result(id) == ["kept"]
        assert [(each.position, each.value) async for each in board.stream(id)] == [(2, 1), (3, 2)]
        rig.jump(2 * DAY)
        await until(lambda: first_seq(rig.log, id) is None)
    assert query(rig.log, "SELECT count(*) FROM rounds") == [(0,)]


async def test_present_round_cannot_be_deleted(rig):
    async with rig.board(gated) as board:
        await next_round(board, id := (await board.start(gated)).id)
        with pytest.raises(Exception if is_url(rig.log) else sqlite3.Error, match="only with"):
            query(rig.log, "DELETE FROM events WHERE task = ? AND kind = 'continued'", id)


async def test_large_unread_message_outlasts_the_pruning_of_its_round(rig):
    config = TaskConfig(resume=True, ttl=0)
    async with rig.board(gated, counting, config=config) as board:
        id = (await board.start(gated, ttl=HOUR)).id
        await board.send(id, "note", "x" * 100_000)
        await next_round(board, id)
        witness = (await board.start(counting)).id
        rig.jump(DAY)
        await until(lambda: first_seq(rig.log, witness) is None)
        await board.send(id, "go", False)
        assert await board.result(id) == ["x" * 100_000]


async def test_next_rounds_child_does_not_pass_for_a_retry_of_the_last(board):
    children = []

    async def charge():
        raise TaskFailed("declined")

    async def job(task: TaskContext, done: int = 0):
        children.append((await board.start(charge, key="charge")).id)
        await board.wait(children[-1])
        return done or Continue({"done": 1})

    board.task(charge)
    await finish(board, job)
    with pytest.raises(InvalidInput, match=f"{children[1]} has replaced it"):
        await board.retry(children[0])
    assert (await board.retry(children[1])).retry_of == children[1]


async def test_finished_childs_ttl_runs_from_the_continue(rig, board):
    children = []

    async def job(task: TaskContext, done: int = 0):
        if not done:
            children.append((await board.start(counting, ttl=DAY)).id)
            await board.wait(children[0])
        return await gated(task, done)

    async def pruned_after(jump):
        await board.wait(witness := (await board.start(counting, ttl=60)).id)
        rig.jump(jump)
        await until(lambda: first_seq(rig.log, witness) is None)
        return first_seq(rig.log, children[0]) is None

    board.task(counting)
    id = await launch(board, job, resume=True)
    await waits_for(board, id, "'go'")
    assert not await pruned_after(2 * DAY)
    await next_round(board, id)
    assert not await pruned_after(DAY - HOUR)
    assert await pruned_after(2 * HOUR)
    with pytest.raises(UnknownTask):
        await board.get(children[0])


@pytest.mark.parametrize("ttl", [60, 30 * DAY], ids=["past round pruned", "past round kept"])
@pytest.mark.parametrize("started_in", [0, 1])
async def test_child_that_ends_after_the_clock_was_set_back_stays_for_its_round(
    rig, board, started_in, ttl
):
    children = []

    @board.task
    async def child(task: TaskContext):
        await task.receive("go", bool)

    async def job(task: TaskContext, done: int = 0):
        if done:
            await task.receive("set back", bool)
        if done == started_in:
            children.append((await board.start(child, ttl=60)).id)
        return await gated(task, done)

    board.task(counting)
    id = await launch(board, job, resume=True, ttl=ttl)
    await waits_for(board, id, "'go'")
    rig.jump(HOUR)
    await board.send(id, "go", True)
    await waits_for(board, id, "'set back'")
    rig.jump(-HOUR / 2)
    await board.send(id, "set back", True)
    await until(lambda: children)
    await board.send(children[0], "go", True)
    await board.wait(children[0])
    await board.wait(witness := (await board.start(counting, ttl=120)).id)
    rig.jump(DAY)
    await until(lambda: first_seq(rig.log, witness) is None)
    assert (await board.get(children[0])).status == "completed"


class Login(BaseModel):
    password: SecretStr


async def test_secrets_stay_masked_once_the_events_that_named_them_have_gone(rig, board):
    async def job(task: TaskContext, token: SecretStr | None = None):
        if token is None:
            await task.receive("login", Login)
            await task.receive("go", bool)
            return Continue({"token": SecretStr("hunter1")})
        return await anyio.sleep_forever()

    id = await launch(board, job, ttl=HOUR)
    for password in "hunter2", "hunter3":
        await board.send(id, "login", {"password": password})
    await board.send(id, "go", True)
    await logged(board, id, "continued")
    rig.jump(DAY)
    await until(lambda: first_seq(rig.log, id) > 1)
    history = await board.history(id)
    assert len(history[0].data["unread"]) == 1
    assert "hunter" not in repr(history)
