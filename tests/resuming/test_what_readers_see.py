"""A reader sees where a task stands and what it waits for, and never its replay."""

import anyio
import pytest

from callboard import Board, TaskConfig, TaskContext
from callboard.testing import Sandbox
from tests.core.rig import HOUR

RESUME = TaskConfig(resume=True)


@pytest.fixture
def app():
    return Board("unused.db")


@pytest.mark.parametrize("again", ["restart", "retry"])
async def test_status_does_not_go_back(app, again):
    @app.task(config=TaskConfig(retries=1))
    async def book(task: TaskContext):
        for page in range(1, 4):
            await task.working(f"page {page}")
            await task.step(f"scan {page}", int)
            if page == 2 and again == "restart":
                await task.sleep("rest", 60)
            elif page == 2 and task.attempt == 1:
                raise ConnectionError

    async with Sandbox(app) as sandbox:
        id = (await app.start(book)).id
        await sandbox.restart()
        await sandbox.advance(HOUR)
        said = [each.data["message"] for each in await app.history(id) if each.kind == "status_set"]
    assert said == ["page 1", "page 2", "page 3"]


@pytest.mark.parametrize("status", [None, "packing"])
@pytest.mark.parametrize(
    ("wait", "words"),
    [
        ("sleep", "UTC in the sleep 'rest'."),
        ("message", "the message 'packed'."),
        ("backoff", "UTC to try again the step 'divide'."),
        ("child", "(order)."),
    ],
)
async def test_task_says_what_it_waits_for_beside_its_own_status(app, wait, words, status):
    @app.task(config=RESUME)
    async def order(wait: str, task: TaskContext):
        if status:
            await task.working(status)
        match wait:
            case "sleep":
                await task.sleep("rest", HOUR)
            case "message":
                await task.receive("packed", bool)
            case "backoff":
                await task.step("divide", lambda: 1 / 0, retries=9)
            case "child":
                await app.result(await app.start(order, {"wait": "sleep"}))

    async with Sandbox(app) as sandbox:
        id = (await app.start(order, {"wait": wait})).id
        await sandbox.advance(0.5)
        task = await app.get(id)
    assert task.waiting_for.endswith(words)
    assert task.message == (status or task.waiting_for)


async def test_task_that_works_again_or_has_ended_waits_for_nothing(app):
    @app.task
    async def order(task: TaskContext):
        await task.sleep("rest", 60)
        await task.step("pack", int)
        return (await app.get(task.id)).waiting_for

    async with Sandbox(app) as sandbox:
        id = (await app.start(order)).id
        await sandbox.advance(HOUR)
        task = await app.get(id)
    assert (task.status, task.result, task.waiting_for) == ("completed", None, None)


@pytest.mark.parametrize("says_again", [True, False])
@pytest.mark.parametrize("cut", ["its own retry", "the task's retry", "a crash"])
async def test_output_holds_nothing_of_a_run_that_another_replaced(app, cut, says_again):
    runs = []

    @app.task(config=TaskConfig(retries=1))
    async def reply(task: TaskContext):
        async def generate():
            runs.append(True)
            if len(runs) == 1:
                await task.emit("might be")
                await task.sleep("think", 60) if cut == "a crash" else 1 / 0
            elif says_again:
                await task.emit("is 42")

        await task.emit("The answer ")
        await task.step("generate", generate, retries=int(cut == "its own retry"))

    async with Sandbox(app) as sandbox:
        id = (await app.start(reply)).id
        await sandbox.restart(crash=True)
        await sandbox.advance(HOUR)
        text = "".join([chunk.value async for chunk in app.stream(id)])
    assert text == "The answer " + "is 42" * says_again


async def test_reader_who_comes_between_two_tries_of_a_step_reads_on(app):
    runs, read = [], []

    @app.task()
    async def reply(task: TaskContext):
        async def generate():
            runs.append(True)
            await task.emit(len(runs))
            if len(runs) == 1:
                raise ConnectionError

        await task.emit("first")
        await task.step("generate", generate, retries=1, backoff=HOUR)

    async with Sandbox(app) as sandbox:
        id = (await app.start(reply)).id
        await sandbox.advance(1)
        chunks = app.stream(id)
        await anext(chunks)

        async def read_on():
            read.extend([chunk.value async for chunk in chunks])

        async with anyio.create_task_group() as group:
            group.start_soon(read_on)
            await app.send(id, "an event with no output", True)
            await sandbox.advance(1)
            await sandbox.advance(HOUR)
    assert read == [2]
