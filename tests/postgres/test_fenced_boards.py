"""A board that was taken for dead goes on as a new holder, and may claim its own tasks again."""

import contextlib

import anyio
import pytest

from callboard import LogError, TaskConfig, TaskContext
from callboard_storage.locations import Url
from callboard_storage.postgres.store import PostgresStore
from tests.core.rig import HOUR, Rig, logged, query

pytestmark = pytest.mark.postgres


@pytest.fixture
def rig(postgres, schema):
    return Rig(Url(postgres.url(schema=schema, lease=HOUR)))  # so only a write meets the fence


def fence(rig):
    query(rig.log, "DELETE FROM holders")


@contextlib.asynccontextmanager
async def resends_held_back(rig, board, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("callboard._engine.router.RETRY_AFTER", HOUR)
        yield
    rig.disk.failures = 1  # which sets the time of the next resend anew
    with contextlib.suppress(LogError):
        await board.start(board.task(name="idle")(lambda: None))


async def test_task_that_is_claimed_before_its_refused_result_is_dropped_runs_again(
    rig, monkeypatch
):
    async def job(task: TaskContext):
        if task.attempt == 1:
            fence(rig)
        return task.attempt

    async with rig.board(job, config=TaskConfig(resume=True)) as board:
        with anyio.fail_after(30):
            async with resends_held_back(rig, board, monkeypatch):
                id = (await board.start("job")).id
                await logged(board, id, "claimed")
            assert await board.result(id) == 2


async def test_child_that_is_claimed_before_its_start_has_a_reply_runs(rig, monkeypatch):
    append, children = PostgresStore.append, []

    async def lands_and_fails(store, appends, *others):
        losers = await append(store, appends, *others)
        if not children and appends[0].state.spec.name == "child":
            children.append(appends[0].state.id)
            fence(rig)
            landed.set()
            raise LogError("The connection was lost.")
        return losers

    async def child():
        return "done"

    async def parent():
        await board.start("child", detached=True)

    landed = anyio.Event()
    monkeypatch.setattr(PostgresStore, "append", lands_and_fails)
    async with rig.board(parent, child, config=TaskConfig(resume=True)) as board:
        with anyio.fail_after(30):
            async with resends_held_back(rig, board, monkeypatch):
                await board.start("parent")
                await landed.wait()
                await logged(board, children[0], "claimed")
            assert await board.result(children[0]) == "done"
