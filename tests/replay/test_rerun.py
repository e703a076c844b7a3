import anyio
import pytest

from callboard import Board, InputRequired, InvalidInput, TaskConfig, TaskContext, TaskFailed
from callboard.testing import Sandbox, rerun
from tests.replay.recording import answer, export, form, report_on

HOUR = 3600


@pytest.fixture(autouse=True)
def short_linger(monkeypatch):
    """These handlers have no second branch that is slow outside steps, so none is cut short."""
    monkeypatch.setattr("callboard._debug.rerun.runner.LINGER", 0.05)


def board_with(handler, **config):
    board = Board("never-opened/tasks.db")
    board.task(name="job", config=TaskConfig(**config))(handler)
    return board


async def make_record(path, handler, *, answers=(), advance=0, **config):
    board = board_with(handler, **config)
    async with Sandbox(board) as sandbox:
        task = await board.start("job")
        for values in answers:
            await answer(board, task, **values)
        await sandbox.advance(advance)
        if not advance and not answers:
            await board.wait(task.id, until="input_required")
        export(board, path, task)
    return board


async def one() -> int:
    return 1


async def forbidden() -> int:
    raise SystemExit("a step ran")


def following(*actions, step=one, result="done"):
    """A handler that runs steps, and asks those of `actions` that end in a question mark."""

    async def handler(task: TaskContext):
        for action in actions:
            if action.endswith("?"):
                await task.ask(action, bool)
            else:
                await task.step(action, step)
        if isinstance(result, Exception):
            raise result
        return result

    return handler


async def test_a_rerun_takes_everything_from_the_record(record):
    calls = []

    async def job(task: TaskContext):
        built = await task.step("build", lambda: calls.append("build") or 7)
        early = dict(task.answers)
        go = await task.ask("Go?", bool)
        await task.sleep("bake", HOUR)
        try:
            await task.ask("Still?", bool, timeout=HOUR)
        except TimeoutError:
            return [task.id, built, early, go, "late"]

    board = await make_record(record, job, answers=[{"q1": True}], advance=3 * HOUR)
    before = record.read_bytes()
    task = await rerun(board, record)
    assert task.result == [task.id, 7, {}, True, "late"]
    assert calls == ["build"]
    assert record.read_bytes() == before


async def test_a_sync_handler_is_rerun_and_held_before_a_new_step(record):
    def job(task: TaskContext):
        return task.blocking.step("a", one) / task.blocking.ask("By?", int)

    def mended(task: TaskContext):
        task.blocking.step("a", forbidden)
        task.blocking.ask("By?", int)
        task.blocking.step("b", lambda: 1 / 0)

    board = await make_record(record, job, answers=[{"q1": 0}])
    with pytest.raises(ZeroDivisionError, match="raises the recorded exception"):
        await rerun(board, record)
    report = await report_on(board_with(mended), record)
    assert report.verdict == "gets_past"
    assert "the step 'b', which is not on record and was not run" in report.summary


DEPARTURES = {
    "renamed": (
        following("x", "Go?", "b"),
        "comes to the step 'x', which is not on record.* the record has the step 'a' .event 3",
    ),
    "skipped": (following("a", "Go?"), "returns \"done\", and never comes to the step 'b'"),
    "reordered": (following("b", "Go?", "a"), "comes to the step 'b' .event 6. before the quest"),
    "added": (following("a", "Go?", "b", "More?"), "the question 'q2', which is not on record"),
    "reworded": (following("a", "Stop?", "b"), "a different question under the key 'q1'"),
    "result": (following("a", "Go?", "b", result=1), 'returns 1, but on record .* returns "done"'),
    "refusal": (following("a", "Go?", "b", result=TaskFailed("no")), "fails with 'no', but"),
    "arguments": (lambda needed: None, "arguments no longer fit"),
}


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_the_first_departure_is_named(record):
    await make_record(record, following("a", "Go?", "b"), answers=[{"q1": True}])
    for handler, message in DEPARTURES.values():
        with pytest.raises(AssertionError, match=message):
            await rerun(board_with(handler), record)


async def test_a_new_exception_is_told_from_the_recorded_one(record):
    await make_record(record, following("a", result=KeyError("eu")))
    report = await report_on(board_with(following("a", result=KeyError("us"))), record)
    assert report.verdict == "raises"
    assert report.summary.endswith("KeyError: 'us' (on record: KeyError: 'eu')")
    assert report.where.endswith("in handler: raise result")


async def test_an_exception_inside_a_step_is_not_called_mended_until_the_step_has_run(record):
    async def broken() -> int:
        raise KeyError("eu")

    board = await make_record(record, following("a", step=broken))
    with pytest.raises(AssertionError, match="came from inside a step"):
        await rerun(board, record)
    with pytest.raises(KeyError):
        await rerun(board, record, run_steps=True)
    assert (await rerun(board_with(following("a")), record, run_steps=True)).result == "done"


async def test_a_step_that_raised_and_was_caught_is_no_departure_when_it_raises_again(record):
    async def job(task: TaskContext):
        try:
            return await task.step("primary", lambda: 1 / 0)
        except ZeroDivisionError:
            return await task.step("fallback", one)

    board = await make_record(record, job)
    assert (await rerun(board, record, run_steps=True)).result == 1


async def test_a_failure_that_the_handler_meant_is_a_match(record):
    board = await make_record(record, following("a", result=TaskFailed("sold out", data=[1])))
    assert (await rerun(board, record)).error.message == "sold out"
    assert (await report_on(board_with(following("a")), record)).verdict == "gets_past"


async def test_of_several_attempts_the_last_is_repeated(record):
    async def job(task: TaskContext):
        await task.step("a", one)
        if task.attempt < 3:
            raise ConnectionError
        return task.attempt

    board = await make_record(record, job, advance=HOUR, retries=5)
    assert (await rerun(board, record)).result == 3


async def test_an_exception_that_awaits_its_retry_is_reproduced(record):
    board = await make_record(
        record, following("a", result=OSError("down")), advance=60, retries=99
    )
    assert (await report_on(board, record)).verdict == "reproduces"


async def test_each_round_gets_the_answers_that_it_had(record):
    seen = []

    def rounds(second):
        async def job(task: TaskContext):
            seen.append(sorted(task.answers))
            for key, text in {"a": "First?", "b": second}.items():
                if key not in task.answers:
                    return InputRequired({key: form(text)})
            return task.answers["b"]["content"]["value"]

        return job

    board = await make_record(record, rounds("Second?"), answers=[{"a": "x"}, {"b": "y"}])
    seen.clear()
    assert (await rerun(board, record)).result == "y"
    assert seen == [[], ["a"], ["a", "b"]]
    with pytest.raises(AssertionError, match=r"returns the questions 'b' \(Other\?\), but"):
        await rerun(board_with(rounds("Other?")), record)


async def test_a_task_that_still_waits_shows_where(record):
    board = await make_record(record, following("a", "Go?"))
    report = await report_on(board, record)
    assert report.verdict == "matches"
    assert report.summary.endswith("waits for an answer to 'q1' (Go?).")
    assert report.where.endswith("await task.ask(action, bool)")
    assert report.task.status == "input_required"


async def test_a_recorded_cancel_reaches_the_handler_and_its_cleanup(record):
    async def job(task: TaskContext):
        try:
            await task.ask("Go?", bool)
        finally:
            if task.is_cancelled:
                raise KeyError("cleanup")

    board = board_with(job)
    async with Sandbox(board):
        task = await board.start("job")
        await board.wait(task.id, until="input_required")
        await board.cancel(task.id)
        export(board, record, await board.wait(task.id))
    assert (await report_on(board, record)).verdict == "reproduces"


async def test_a_recorded_timeout_shows_where_the_handler_hung(record, monkeypatch):
    monkeypatch.setattr("callboard._debug.settling.LONGEST_SILENCE", 0.05)
    started = anyio.Event()

    async def job():
        started.set()
        await anyio.sleep_forever()

    board = board_with(job, timeout=HOUR)
    async with Sandbox(board) as sandbox:
        task = await board.start("job")
        await started.wait()
        await sandbox.advance(HOUR)
        export(board, record, await board.wait(task.id))
    report = await report_on(board, record)
    assert report.summary == "The handler matches the record: it times out."
    assert report.where.endswith("await anyio.sleep_forever()")


async def test_a_question_that_the_handler_gave_up_on_is_given_up_again(record, monkeypatch):
    monkeypatch.setattr("callboard._debug.rerun.runner.LINGER", 30)

    async def job(task: TaskContext):
        pending = await task.park_input({"q": form("Quick?")})
        with anyio.move_on_after(0.01):
            return await pending.wait()
        return await task.step("default", one)

    board = board_with(job)
    async with Sandbox(board):
        export(board, record, await board.wait((await board.start("job")).id))
    assert (await rerun(board, record)).result == 1


async def test_concurrent_steps_may_interleave_differently(record):
    def branches(*names):
        async def job(task: TaskContext):
            async def branch(name):
                await task.step(f"{name}1", one)
                await task.step(f"{name}2", one)

            async with anyio.create_task_group() as group:
                for name in names:
                    group.start_soon(branch, name)

        return job

    await make_record(record, branches("a", "b"))
    assert (await report_on(board_with(branches("b", "a")), record)).verdict == "matches"


async def test_children_come_from_the_record_and_are_never_run(record, tmp_path):
    board, ran = Board(tmp_path / "tasks.db"), []

    @board.task(config=TaskConfig(prepare=lambda id, arguments: ran.append("prepare")))
    async def child(task: TaskContext, asks: bool):
        ran.append("child")
        return await task.ask("Well?", int) if asks else 4

    @board.task(config=TaskConfig(resume=True))
    async def parent(asks: bool):
        started = await board.start("child", {"asks": asks}, key="only")
        return (await board.wait(started.id)).result

    async with Sandbox(board) as sandbox:
        done = await board.wait((await board.start("parent", {"asks": False})).id)
        waiting = await board.start("parent", {"asks": True})
        await sandbox.advance(0)
        export(board, record, *await board.list())
        export(board, alone := tmp_path / "alone.jsonl", done)
    ran.clear()

    assert (await rerun(board, record, done.id)).result == 4
    assert (await report_on(board, record, waiting.id)).summary.endswith("for another task.")
    with pytest.raises(
        AssertionError, match=r"looks for a task that is not on record.*board\.wait"
    ):
        await rerun(board, alone, run_steps=True)
    assert ran == []


async def test_a_live_log_is_only_read(log):
    script = Board(log, run=False)
    script.task(name="job")(following("a"))
    async with script:
        task = await script.start("job")
        history = await script.history(task.id)
        assert (await rerun(board_with(following("a")), log, run_steps=True)).result == "done"
        assert await script.history(task.id) == history


async def test_a_missing_handler_is_named(record):
    await make_record(record, following())
    other = Board("other.db")
    other.task()(one)
    with pytest.raises(InvalidInput, match=r"no handler named 'job'\. It has: 'one'"):
        await rerun(other, record)
