"""The clock that every run shares, sleeping until a time, and the waits between tries."""

import time
import uuid
from datetime import UTC, date, datetime, timedelta

import anyio
import pytest

from callboard import InvalidInput, TaskConfig, TaskContext, TaskFailed
from callboard_statemachine.effects import backoff
from tests.core.rig import DAY, HOUR, asked, finish, launch, logged, waits_for

RESUME = TaskConfig(resume=True)


async def child() -> None: ...


async def test_now_is_the_same_in_every_run_and_in_a_retry(rig):
    runs = []

    async def inside(task, times):
        await task.step("inner", int)
        return task.now()

    async def job(task: TaskContext):
        runs.append(times := [task.now()])
        times.append(await task.step("outer", inside, task, times) and task.now())
        await task.sleep("nap", HOUR)
        times.append(task.now())
        await board.wait((await board.start(child)).id)
        times.append(task.now())
        await task.receive("note", str)
        times.append(task.now())
        await task.ask("Go on?", bool)
        times.append(task.now())
        await task.receive("end", str)
        if len(runs) < 3:
            raise TaskFailed("no")

    async with rig.board(job, child, config=RESUME) as board:
        id = (await board.start(job)).id
        await waits_for(board, id, "nap")
        rig.jump(DAY)
        await board.send(id, "note", "")
        await asked(board, id)
        await board.answer(id, {"q1": {"action": "accept", "content": {"value": True}}})
        await waits_for(board, id, "'end'")
    rig.jump(DAY)
    async with rig.board(job, child, config=RESUME) as board:
        await board.send(id, "end", "")
        await board.wait(id)
        events = {each.kind: each for each in reversed(await board.history(id))}
        await board.result((await board.retry(id)).id)
    first, resumed, retried = runs
    assert first == resumed == retried == sorted(set(first))
    assert first[0] == events["started"].at
    assert first[2] == datetime.fromtimestamp(events["sleep_begun"].data["until"], UTC)
    assert first[4:] == [events["received"].at, events["answered"].at]


async def test_outcome_inside_a_step_counts_only_there(board):
    inner_ended, seen = anyio.Event(), {}

    async def outer(task):
        seen["before"] = task.now()
        await task.step("inner", int)
        seen["inside"] = task.now()
        inner_ended.set()
        await task.receive("go", bool)

    async def job(task: TaskContext):
        async with anyio.create_task_group() as group:
            group.start_soon(task.step, "outer", outer, task)
            await inner_ended.wait()
            seen["outside"] = task.now()
            await board.send(task.id, "go", True)

    await finish(board, job)
    assert seen["before"] == seen["outside"] < seen["inside"]


async def test_sync_handler_has_it_all(board):
    def job(task: TaskContext):
        began = task.blocking.now()
        task.blocking.sleep("past", began - timedelta(days=1))
        key = task.blocking.step("key", lambda: task.blocking.idempotency_key, backoff=1)
        task.blocking.publish(key)
        return task.now() > began, task.blocking.patched("new")

    task = await finish(board, job)
    assert task.result == [True, True]
    assert uuid.UUID(task.published)


async def test_idempotency_key_is_one_steps_through_its_tries_and_retries(board):
    keys = []

    async def job(task: TaskContext, fails: int):
        async def flaky():
            keys.append(task.idempotency_key)
            if len(keys) < fails:
                raise ConnectionError

        await task.step("a", flaky, retries=1, backoff=0)
        await task.step("b", flaky)

    failed = await finish(board, job, {"fails": 3})
    await board.result((await board.retry(failed.id)).id)
    await board.result((await board.start("job", {"fails": 0})).id)
    assert [keys.index(key) for key in keys] == [0, 0, 0, 3, 4, 5]


async def test_idempotency_key_outside_a_step_is_refused(board):
    async def job(task: TaskContext):
        return task.idempotency_key

    assert "inside its function" in (await finish(board, job)).error.message


@pytest.mark.parametrize("when", [datetime(1960, 1, 1, tzinfo=UTC), -1, timedelta(days=-1)])
async def test_sleep_that_is_over_ends_at_once(board, when):
    async def job(task: TaskContext):
        before = task.now()
        await task.sleep("late", when)
        return task.now() >= before

    assert (await finish(board, job)).result is True


async def test_sleep_until_a_time_ends_then(rig, board):
    when = datetime.now().astimezone().replace(microsecond=0) + timedelta(days=30)

    async def job(task: TaskContext) -> datetime:
        await task.sleep("month", when)
        return task.now()

    await logged(board, id := await launch(board, job), "sleep_begun")
    rig.jump(31 * DAY)
    assert await board.result(id) == when


@pytest.mark.parametrize("when", [datetime(2040, 1, 1), date(2040, 1, 1)])
async def test_time_with_no_zone_is_refused_and_its_name_is_still_free(board, when):
    async def job(task: TaskContext):
        with pytest.raises(InvalidInput, match="time zone"):
            await task.sleep("month", when)
        await task.sleep("month", 0)

    assert (await finish(board, job)).status == "completed"


@pytest.mark.parametrize("given", ["as a time", "as what is left"])
async def test_loop_that_receives_until_a_time_outlasts_an_outage_past_it(rig, given):
    async def job(task: TaskContext):
        due, plans = task.now() + timedelta(days=1), []
        try:
            while True:
                timeout = due if given == "as a time" else due - task.now()
                plans.append((await task.receive("plan", str, timeout=timeout)).value)
        except TimeoutError:
            return plans

    async with rig.board(job, config=RESUME) as board:
        await waits_for(board, id := (await board.start(job)).id, "'plan'")
    async with rig.board(run=False) as other:
        await other.send(id, "plan", "pro")
    rig.jump(2 * DAY)
    async with rig.board(job, config=RESUME) as board:
        assert await board.result(id) == ["pro"]


async def test_question_is_open_until_its_time(rig, board):
    async def job(task: TaskContext):
        due = task.now() + timedelta(days=1)
        for key in "in time", "too late":
            with pytest.raises(TimeoutError):
                await task.ask("Renew?", bool, key=key, timeout=due)
        return round((task.now() - due).total_seconds() / HOUR)

    await asked(board, id := await launch(board, job))
    rig.jump(DAY)
    assert await board.result(id) == 0


@pytest.mark.parametrize("of", ["step", "task"])
async def test_backoff_function_gets_the_tries_and_the_exception(rig, board, of):
    given = []

    def retry_after(tries, error):
        given.append((tries, error.args))
        return timedelta(days=tries)

    async def vendor():
        raise ConnectionError("busy")

    async def job(task: TaskContext):
        await task.step("vendor", vendor, retries=2 * (of == "step"), backoff=retry_after)

    id = await launch(board, job, retries=2 * (of == "task"), backoff=retry_after)
    kind, field = {"step": ("step_failed", "retry_at"), "task": ("attempt_failed", "not_before")}[
        of
    ]
    for tries in 1, 2:
        await logged(board, id, kind, tries)
        event = [each for each in await board.history(id) if each.kind == kind][-1]
        assert event.data[field] - event.at.timestamp() == pytest.approx(tries * DAY, abs=30)
        rig.jump(tries * DAY)
    assert (await board.wait(id)).status == "failed"
    assert given == [(1, ("busy",)), (2, ("busy",))]


@pytest.mark.parametrize("of", ["step", "task"])
@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        (lambda tries, error: {}["private"], "raised KeyError, after ConnectionError."),
        (lambda tries, error: "soon", "returned no duration"),
        (lambda tries, error: time.time(), "Unix timestamp"),
    ],
)
async def test_backoff_function_that_goes_wrong_is_named_and_loses_nothing(board, of, wrong, words):
    failures, charges = [ConnectionError("busy")], []

    async def vendor():
        if failures:
            raise failures.pop()

    async def job(task: TaskContext):
        await task.step("charge", charges.append, 1)
        await task.step("vendor", vendor, retries=int(of == "step"), backoff=wrong)

    task = await finish(board, job, retries=int(of == "task"), backoff=wrong)
    assert words in task.error.message
    assert "private" not in task.error.message
    assert "busy" in (await board.history(task.id))[-1].data["traceback"]
    await board.result((await board.retry(task.id)).id)
    assert charges == [1]


@pytest.mark.parametrize("given", ["1s", -1, child])
def test_backoff_that_is_none_is_refused(given):
    with pytest.raises(InvalidInput):
        TaskConfig(backoff=given)


def test_default_backoff_doubles_up_to_a_bound_and_spreads_tasks_out():
    for failures, most in (0, 1), (3, 8), (1000, 300):
        waits = [backoff(failures, f"task {number}") for number in range(200)]
        assert 0.8 * most <= min(waits) < 0.82 * most < 0.98 * most < max(waits) <= most
