"""What a later board makes of the tasks that a crash left behind."""

import contextvars

import anyio
import pytest

from callboard import TaskConfig, TaskContext
from tests.builders import accept
from tests.core.rig import (
    DAY,
    HOUR,
    asked,
    confirm,
    kinds,
    launch,
    logged,
    outlast_cancel,
    reason,
    settle,
    until,
    waits_for,
)

RESUME = TaskConfig(resume=True)


async def crash_while_asking(rig, handler, arguments=None, **config):
    async with rig.board() as board:
        id = await launch(board, handler, arguments, **config)
        await asked(board, id)
        rig.crash()
    return id


async def test_task_that_is_not_set_to_resume_fails_as_interrupted(rig):
    id = await crash_while_asking(rig, confirm)
    async with rig.board(confirm) as board:
        task = await board.get(id)
        assert (reason(task), task.questions) == ("interrupted", {})
        assert "its process died" in task.message
        assert (await kinds(board, id)).count("started") == 1


async def test_task_that_had_not_started_just_starts(rig):
    runs = []

    async def job(n: int):
        runs.append(n)
        if n == 1:
            await anyio.sleep_forever()

    async with rig.board(job, config=TaskConfig(max_running=1)) as board:
        ids = [(await board.start("job", {"n": n})).id for n in (1, 2)]
        await until(lambda: runs)
        rig.crash()
    async with rig.board(job) as board:
        assert [(await board.wait(id)).status for id in ids] == ["failed", "completed"]
    assert runs == [1, 2]


async def test_tasks_are_taken_over_at_start_up_without_anyone_asking(rig):
    attempts = []

    async def job(task: TaskContext):
        attempts.append(task.attempt)
        await confirm(task)

    await crash_while_asking(rig, job, retries=1)
    async with rig.board(job):
        await until(lambda: attempts == [1, 2])


async def test_open_question_can_be_answered_before_the_handler_has_caught_up(rig):
    go = anyio.Event()

    async def job(task: TaskContext):
        if task.attempt > 1:
            await go.wait()
        return await task.ask("How many?", int)

    id = await crash_while_asking(rig, job, resume=True)
    async with rig.board(job) as board:
        await logged(board, id, "started", 2)
        assert list((await board.get(id)).questions) == ["q1"]
        assert await board.answer(id, {"q1": accept(3)}) == ["q1"]
        go.set()
        assert (await board.wait(id)).result == 3
        assert (await kinds(board, id)).count("asked") == 1


async def test_cancel_requested_before_a_crash_ends_the_task_without_running_it(rig):
    runs, release = [], anyio.Event()

    async def slow_to_stop():
        runs.append(1)
        await outlast_cancel(release)

    async with rig.board() as board:
        id = await launch(board, slow_to_stop, resume=True)
        await board.cancel(id)
        rig.crash()
        release.set()
    async with rig.board(slow_to_stop) as board:
        assert ((await board.wait(id)).status, runs) == ("cancelled", [1])


async def test_resumed_handler_sees_no_callers_context_variables(rig):
    who = contextvars.ContextVar("who")

    async def job(task: TaskContext):
        await confirm(task)
        return who.get("nobody")

    who.set("starter")
    id = await crash_while_asking(rig, job, resume=True)
    who.set("opener")
    async with rig.board(job) as board:
        who.set("answerer")
        await board.answer(id, {"q1": accept()})
        assert (await board.wait(id)).result == "nobody"


# Changed code


async def test_task_whose_handler_is_missing_says_so_and_waits_for_one(rig):
    id = await crash_while_asking(rig, confirm, resume=True)
    async with rig.board() as board:
        task = await board.get(id)
        assert task.message == "Waiting for a process that has the handler 'confirm'."
        await board.answer(id, {"q1": accept()})
        async with rig.board(confirm) as newer:
            assert (await newer.wait(id)).result is True


@pytest.mark.parametrize("ending", ["cancelled", "failed"])
async def test_cancel_and_timeout_end_a_task_whose_handler_is_missing(rig, ending):
    id = await crash_while_asking(rig, confirm, resume=True, timeout=DAY)
    async with rig.board() as board:
        await board.get(id)
        if ending == "cancelled":
            await board.cancel(id)
        else:
            rig.jump(DAY)
        assert (await board.wait(id)).status == ending


async def test_changed_code_fails_only_the_task_that_it_does_not_fit(rig):
    async def old(n: int, task: TaskContext):
        await task.step("count", lambda: 1)
        return await confirm(task)

    async def retyped(n: str): ...

    async def renamed(count: int): ...

    async def reworded(n: int, task: TaskContext):
        try:
            return await task.ask("Delete everything?", bool)
        except Exception:
            return "carried on"

    async def restepped(n: int, task: TaskContext):
        await task.step("count", str)

    async def extended(n: int, task: TaskContext, added: int = 5):
        return [await old(n, task), added]

    handlers = [retyped, renamed, reworded, restepped, extended]
    async with rig.board() as board:
        for handler in handlers:
            board.task(name=handler.__name__, config=RESUME)(old)
        ids = [(await board.start(handler.__name__, {"n": 1})).id for handler in handlers]
        for id in ids:
            await asked(board, id)
        rig.crash()
    async with rig.board(*handlers) as board:
        for id in ids:
            await board.answer(id, {"q1": accept()})
        *misfits, survivor = [await board.wait(id) for id in ids]
    assert survivor.result == [True, 5]
    complaints = ["argument 'n'", "no argument 'n'", "under the key 'q1'", "step 'count'"]
    for task, complaint in zip(misfits, complaints, strict=True):
        assert reason(task) == "changed"
        assert complaint in task.message


# Tasks that kill their process


async def test_third_crash_while_working_fails_the_task_and_spares_its_parked_neighbour(rig):
    async def killer(task: TaskContext):
        await task.working("about to crash")
        await anyio.sleep_forever()

    async with rig.board(killer, confirm, config=RESUME) as board:
        neighbour = (await board.start("confirm")).id
        await asked(board, neighbour)
        id = (await board.start("killer")).id
        rig.crash()
    for attempt in (2, 3):
        async with rig.board(killer, confirm) as board:
            await logged(board, id, "started", attempt)
            await logged(board, neighbour, "caught_up", attempt - 1)
            rig.crash()
    async with rig.board(killer, confirm) as board:
        assert reason(await board.wait(id)) == "crashed"
        await board.answer(neighbour, {"q1": accept()})
        assert (await board.wait(neighbour)).result is True


async def test_crashes_do_not_count_against_a_task_that_makes_progress(rig):
    async def plodder(task: TaskContext):
        await task.step(f"part {task.attempt}", int)
        if task.attempt < 5:
            await anyio.sleep_forever()

    for attempt in range(1, 5):
        async with rig.board(plodder, config=RESUME) as board:
            id = (await board.start("plodder", key="k")).id
            await logged(board, id, "step_recorded", attempt)
            rig.crash()
    async with rig.board(plodder) as board:
        assert (await board.wait(id)).status == "completed"


async def test_suspects_resume_one_at_a_time(rig):
    resumed, go = [], anyio.Event()

    async def suspect(task: TaskContext):
        if task.attempt == 3:
            resumed.append(task.id)
            await go.wait()
            await task.step("progress", int)
        await anyio.sleep_forever()

    async with rig.board(suspect, config=RESUME) as board:
        ids = [(await board.start("suspect")).id for _ in range(2)]
        rig.crash()
    async with rig.board(suspect) as board:
        await until(lambda: rig.jump(HOUR / 100) or board.statistics().running == 2)
        for id in ids:
            await logged(board, id, "started", 2)
        rig.crash()
    async with rig.board(suspect) as board:
        await until(lambda: resumed and board.statistics().queued == 1)
        rig.jump(HOUR)
        await settle()
        assert len(resumed) == 1
        go.set()
        await until(lambda: len(resumed) == 2)


async def test_new_code_may_add_drop_and_reorder_steps_and_named_questions(rig):
    async def old(task: TaskContext):
        for name in ["a", "dropped", "b"]:
            await task.step(name, str, "old")
        await task.ask("Go on?", bool, key="go")

    async def new(task: TaskContext):
        go = await task.ask("Go on?", bool, key="go")
        return [go] + [await task.step(name, str, "new") for name in ["b", "added", "a"]]

    async with rig.board() as board:
        board.task(name="job", config=TaskConfig(resume=True))(old)
        id = (await asked(board, (await board.start("job")).id)).id
    async with rig.board() as board:
        board.task(name="job")(new)
        await board.answer(id, {"go": accept()})
        assert (await board.wait(id)).result == [True, "old", "new", "old"]


async def test_coming_again_to_a_child_that_has_ended_is_no_progress(rig):
    doomed = []

    async def child():
        await until(lambda: board.statistics().subscriptions)

    async def killer(task: TaskContext):
        await board.wait((await board.start("child")).id)
        doomed.append(task.attempt)
        await anyio.sleep_forever()

    for attempt in (1, 2, 3):
        async with rig.board(killer, child, config=RESUME) as board:
            id = (await board.start("killer", key="k")).id
            await until(lambda attempt=attempt: attempt in doomed)
            await logged(board, id, "joined")
            rig.crash()
    async with rig.board(killer, child) as board:
        assert reason(await board.get(id)) == "crashed"


async def test_crashes_do_not_count_against_a_parent_that_waits_for_its_keyed_child(rig):
    async def parent():
        return (await board.wait((await board.start("confirm", key="k")).id)).result

    async with rig.board(parent, confirm, config=RESUME) as board:
        id = (await board.start("parent")).id
        await until(lambda: board.statistics().subscriptions)
        [child] = await board.list(name="confirm")
        await waits_for(board, id, "which asks")
        rig.crash()
    for crashes in range(1, 5):
        async with rig.board(parent, confirm) as board:
            await logged(board, id, "caught_up", crashes)
            await logged(board, child.id, "caught_up", crashes)
            rig.crash()
    async with rig.board(parent, confirm) as board:
        await board.answer(child.id, {"q1": accept()})
        assert (await board.wait(id)).result is True


async def test_open_question_does_not_excuse_a_step_that_runs_beside_it(rig):
    doomed = []

    async def kill(attempt: int):
        doomed.append(attempt)
        await anyio.sleep_forever()

    async def killer(task: TaskContext):
        async with anyio.create_task_group() as group:
            group.start_soon(confirm, task)
            group.start_soon(task.step, "kill", kill, task.attempt)

    for attempt in (1, 2, 3, 4):  # asking was progress, so the first crash does not count
        async with rig.board(killer, config=RESUME) as board:
            id = (await asked(board, (await board.start("killer", key="k")).id)).id
            await until(lambda attempt=attempt: attempt in doomed)
            await settle()
            rig.crash()
    async with rig.board(killer) as board:
        assert reason(await board.get(id)) == "crashed"
