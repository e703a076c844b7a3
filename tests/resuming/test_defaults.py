"""The timeout of a task whose author set none."""

import anyio
import pytest

from callboard import Board, TaskConfig, TaskContext
from callboard.testing import Sandbox
from tests.core.rig import DAY, launch, logged, reason, settle, until

RESUME = TaskConfig(resume=True)


@pytest.fixture
def app():
    return Board("unused.db")


@pytest.mark.parametrize("wait", ["sleep", "message", "question", "child"])
async def test_waiting_does_not_count_for_a_task_that_resumes(app, wait):
    @app.task(config=RESUME)
    async def patient(wait: str, task: TaskContext):
        match wait:
            case "sleep":
                await task.sleep("trial", 30 * DAY)
            case "message":
                await task.receive("go", bool)
            case "question":
                await task.ask("Go on?", bool, key="go")
            case "child":
                await app.result(await app.start(patient, {"wait": "sleep"}, key="only"))

    async with Sandbox(app) as sandbox:
        id = (await app.start(patient, {"wait": wait})).id
        await sandbox.advance(15 * DAY)
        await sandbox.restart()
        await sandbox.advance(14 * DAY)
        await app.send(id, "go", True)
        await app.answer(id, {"go": {"action": "accept", "content": {"value": True}}})
        await sandbox.advance(2 * DAY)
        assert (await app.get(id)).status == "completed"


async def test_step_that_hangs_ends_its_task_a_week_after_the_last_record(rig, board):
    began = []

    async def hang() -> None:
        began.append(True)
        await anyio.sleep_forever()

    async def job(task: TaskContext):
        await task.sleep("trial", 10 * DAY)
        await task.step("call", hang)

    id = await launch(board, job, resume=True)
    await logged(board, id, "sleep_begun")
    rig.jump(10 * DAY)
    await logged(board, id, "woke")  # the step does not wait for this
    await until(lambda: began)
    rig.jump(6 * DAY)
    await settle()
    assert (await board.get(id)).status == "working"
    rig.jump(DAY + 1)
    assert reason(await board.wait(id)) == "timeout"


@pytest.mark.parametrize(
    ("config", "days"),
    [
        (TaskConfig(), 7),
        (TaskConfig(resume=True, timeout=7 * DAY), 7),
        (TaskConfig(timeout=DAY), 1),
    ],
)
async def test_timeout_that_is_set_or_of_a_task_that_does_not_resume_counts_waits(
    app, config, days
):
    @app.task(config=config)
    async def patient(task: TaskContext):
        await task.receive("go", bool)

    async with Sandbox(app) as sandbox:
        id = (await app.start(patient)).id
        await sandbox.advance(days * DAY - 60)
        assert (await app.get(id)).status == "working"
        await sandbox.advance(120)
        assert reason(await app.get(id)) == "timeout"


async def test_default_never_cuts_a_wait_that_the_code_gave_a_length(app):
    @app.task
    async def trial(task: TaskContext):
        await task.sleep("trial", 30 * DAY)
        return (await task.receive("paid", int, timeout=14 * DAY)).value

    async with Sandbox(app) as sandbox:
        task = await app.start(trial)
        await sandbox.advance(40 * DAY)
        await app.send(task.id, "paid", 5)
        assert await app.result(task) == 5
