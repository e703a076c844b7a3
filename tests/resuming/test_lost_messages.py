"""No acknowledged message is lost in silence."""

import logging

import pytest

from callboard import Board, TaskConfig, TaskContext
from callboard.testing import Sandbox
from tests.core.rig import DAY


@pytest.fixture
def app():
    board = Board("unused.db")

    @board.task(config=TaskConfig(resume=True))
    async def till(task: TaskContext) -> list[int]:
        await task.sleep("closed", 60)
        paid = []
        while True:
            try:
                paid.append((await task.receive("paid", int, timeout=3600)).value)
            except TimeoutError:
                return paid

    return board


@pytest.mark.parametrize("crash", [False, True])
@pytest.mark.parametrize("corrected", ["before the first is read", "after it"])
async def test_message_that_does_not_fit_leaves_its_key_to_one_that_does(app, corrected, crash):
    async with Sandbox(app) as sandbox:
        task = await app.start("till")
        await app.send(task.id, "paid", "12.50 EUR", key="event")
        await sandbox.advance(90 if corrected == "after it" else 1)
        for value in 1250, 1250:
            await app.send(task.id, "paid", value, key="event")
            await sandbox.restart(crash=crash)
        await sandbox.advance(90)
        await app.send(task.id, "paid", 9, key="event")
        await sandbox.advance(DAY)
        assert await app.result(task) == [1250]
        assert (await app.get(task.id)).message is None


async def test_task_that_ends_with_unread_messages_says_so(app, caplog):
    async with Sandbox(app) as sandbox:
        task = await app.start("till")
        await app.send(task.id, "new address", "2 High Street")
        await sandbox.advance(DAY)
        task = await app.get(task.id)
    said = "It ended with 1 unread of the messages 'new address'."
    assert (task.status, task.message) == ("completed", said)
    assert [r.levelno for r in caplog.records if said in r.getMessage()] == [logging.WARNING]
