"""A finished task holds no memory beyond a bounded cache."""

import contextlib
import logging

import anyio

from callboard import InputRequired, TaskConfig, TaskContext
from tests.builders import accept, form
from tests.core.rig import asked, launch, settle, until
from tests.internals import CACHED_TASKS, reachable, runners_of


async def job(ending: str, task: TaskContext):
    if ending == "called again":
        return task.answers or InputRequired({"q1": form()})
    await task.working("busy")
    await task.step("step", int)
    await task.sleep("nap", 0)
    await task.ask("Go on?", bool)
    if ending == "failed":
        raise KeyError
    return None


async def live_and_end(board, ending, n):
    id = (await board.start("job", {"ending": ending}, owner=f"owner {n}", key=ending)).id
    await asked(board, id)
    async with contextlib.aclosing(board.watch(id)) as changes:
        await anext(changes)
    if ending in ("cancelled", "abandoned"):
        await board.cancel(id, grace=0 if ending == "abandoned" else None)
    else:
        await board.answer(id, {"q1": accept()})
    await board.wait(id)


async def test_finished_tasks_leave_nothing_in_memory_however_they_ended(rig, monkeypatch):
    monkeypatch.setattr(logging.getLogger("callboard"), "disabled", True)  # pytest keeps records
    async with rig.board(job, config=TaskConfig(max_running=3)) as board:
        parked = (await board.start("job", {"ending": "never"})).id
        await asked(board, parked)
        async with anyio.create_task_group() as group:
            for ending in ["completed", "failed", "cancelled", "abandoned", "called again"]:
                for n in range(8):
                    group.start_soon(live_and_end, board, ending, n)
        await until(lambda: (board.statistics().held, board.statistics().running) == (1, 0))
        assert len(await board.list()) == 41
        await settle()
        assert reachable(board) == (1, 1)
        assert runners_of(await board.list()) == {"Actor": 1, "Attempt": 1}


async def test_cache_of_long_finished_tasks_is_bounded(rig):
    async def long(task: TaskContext):
        for n in range(40):
            await task.sleep(str(n), 0)

    async with rig.board(long) as board:
        async with anyio.create_task_group() as group:
            for _ in range(CACHED_TASKS + 5):
                group.start_soon(board.start, "long")
        await until(lambda: board.statistics().held == 0)
        assert {task.status for task in await board.list()} == {"completed"}
        assert reachable(board) == (CACHED_TASKS, CACHED_TASKS)


async def test_chain_of_children_does_not_keep_its_ancestors_in_memory(board):
    last = anyio.Event()

    async def link(left: int):
        if left:
            await board.start("link", {"left": left - 1})
        else:
            last.set()
            await anyio.sleep_forever()

    await launch(board, link, {"left": 10})
    await last.wait()
    await until(lambda: board.statistics().held == 1)
    await settle()
    assert runners_of(await board.list()) == {"Actor": 1, "Attempt": 1}
