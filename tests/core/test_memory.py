"""A finished task holds no memory beyond a bounded cache."""

import collections
import contextlib
import gc
import re
import types

import anyio

from callboard import InputRequired, TaskConfig, TaskContext
from callboard._core import states as cache
from callboard._core.board import parts_of
from callboard_statemachine.state import State
from tests.builders import accept, form
from tests.core.rig import asked, launch, settle, until

TASK_ID = re.compile(r"[0-9a-f]{45}")


def census(board):
    """Count the states, and the distinct task ids, that can be reached from an open board."""
    parts = parts_of(board)
    # The host leads to the event loop, and from there to the test's own variables.
    seen, todo, states, ids = {id(parts.host): parts.host}, [parts], 0, set()
    outside = (type, types.ModuleType, types.FunctionType, types.CoroutineType)
    while todo:
        item = todo.pop()
        if id(item) in seen or isinstance(item, outside):
            continue
        seen[id(item)] = item
        states += isinstance(item, State)
        if isinstance(item, str) and TASK_ID.fullmatch(item):
            ids.add(item)
        if not type(item).__module__.startswith(("trio", "asyncio", "_asyncio", "tests")):
            todo += gc.get_referents(item)
            todo += item if isinstance(item, dict) else ()
    return states, len(ids)


def services_of(runner):
    return getattr(runner, "services", None) or runner._services


def alive(board):
    """Count the board's objects of each kind that anything at all still refers to."""
    gc.collect()
    parts = parts_of(board)
    kinds = (each for each in gc.get_objects() if type(each).__name__ in ("Actor", "Attempt"))
    return collections.Counter(
        type(each).__name__ for each in kinds if services_of(each).router is parts.router
    )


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
    monkeypatch.setattr("callboard._core.telemetry.logger.disabled", True)  # pytest keeps records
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
        assert census(board) == (1, 1)
        assert alive(board) == {"Actor": 1, "Attempt": 1}
        assert list(parts_of(board).actors.owned) == [None]


async def test_cache_of_long_finished_tasks_is_bounded(rig, monkeypatch):
    monkeypatch.setattr(cache, "CACHED_TASKS", 3)

    async def long(task: TaskContext):
        for n in range(cache.WORTH_CACHING):
            await task.sleep(str(n), 0)

    async with rig.board(long) as board:
        for _ in range(8):
            await board.start("long")
        await until(lambda: board.statistics().held == 0)
        assert {task.status for task in await board.list()} == {"completed"}
        assert census(board) == (3, 3)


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
    assert alive(board) == {"Actor": 1, "Attempt": 1}
