"""The SQLite store's reads do no more work beside many finished tasks, or a long backlog."""

import contextlib
import sqlite3
import threading

import pytest
from msgspec.structs import replace

from callboard_statemachine import commands as c
from callboard_statemachine.events import NULL, Json, StepRecorded, encode
from callboard_storage.store import Key, Selection
from tests.storage.writing import NOW, append_finished, completed, created, then


@pytest.fixture
async def store(connections, open_store):
    return await open_store()


def on_each_instruction(connections, note):
    for connection in connections:
        with contextlib.suppress(sqlite3.ProgrammingError):  # it is closed
            connection.set_progress_handler(note, 1)


@pytest.fixture
def work_of(store, connections):
    async def work_of(read):
        """Its result, and how many instructions SQLite ran for it."""
        ticks = []
        await read(store)  # so that preparing it is not counted
        on_each_instruction(connections, lambda: ticks.append(1))
        found = await read(store)
        on_each_instruction(connections, None)
        assert ticks
        return found, len(ticks)

    return work_of


BESIDE_FINISHED_TASKS = {
    "work": (
        lambda store: store.work(NOW + 2, ["job"], 9),
        (["1-a", "2-b"], ["unheld"], ["parent"], NOW + 60),
    ),
    "held_by": (lambda store: store.held_by("1-a"), ["child", "parent"]),
    "children_to_cancel": (lambda store: store.children_to_cancel(), ["child"]),
    "one parent's children": (lambda store: store.children_to_cancel("parent"), ["child"]),
    "count": (lambda store: store.count("ann"), (5, 1, 0)),
    "find": (lambda store: store.find(Key("ann", "job", None, "k")), "keyed"),
    "find a retry": (lambda store: store.find(Key("ann", "job", None, "k", "keyed")), None),
    "prune": (lambda store: store.prune(NOW + 2, 100), 0),
    "page": (lambda store: store.page(Selection(), "keyed", 2), ["other", "parent"]),
    "one owner's page": (lambda store: store.page(Selection(owner="ann"), None, 9), ["keyed"]),
    "load": (lambda store: store.load({"parent": 3}), {"parent": []}),
}


@pytest.mark.parametrize("name", BESIDE_FINISHED_TASKS)
async def test_read_does_no_more_work_beside_many_finished_tasks(store, work_of, name):
    read, expected = BESIDE_FINISHED_TASKS[name]
    await store.append(
        [
            parent := created("parent", holder="1-a"),
            created("child", holder="1-a", parent="parent"),
            created("keyed", holder="2-b", owner="ann", key="k"),
            created("unheld"),
            created("other", name="other"),
        ]
    )
    await store.append([then(parent, c.Cancel())])
    seen = []
    for numbers in [range(2), range(2, 200)]:
        ids = [f"done {n}" for n in numbers]
        await append_finished(store, ids, holder="1-a", parent="parent", owner="bo")
        seen.append(await work_of(read))
    assert seen[0] == seen[1]
    assert seen[0][0] == expected


BESIDE_A_BACKLOG = {
    "in_line": lambda store: store.in_line("q", ["job", "second"], "g1", ["g0"], 4),
    "in_line, below a full group": lambda store: store.in_line("r", ["job"], "", ["full"], 1),
    "admitted": lambda store: store.admitted("q"),
    "work": lambda store: store.work(NOW + 60, ["job", "second"], 3),
    "find": lambda store: store.find(Key(None, "job", None, "0")),
    "find the newest": lambda store: store.find(Key(None, "job", None, "chain")),
    "page by key": lambda store: store.page(Selection(key="0"), None, 9),
    "page by parent": lambda store: store.page(Selection(parent="0"), None, 9),
}


def backlog(n):
    queued = {"queue": "q", "group": f"g{n % 3}"}
    yield created(f"turn {n:03}", key=str(n), **queued)
    yield created(f"elsewhere {n:03}", name="other", priority=1, **queued)
    yield created(f"ahead {n:03}", queue="r", group="full", priority=n + 1)
    yield created(f"behind {n:03}", queue="r")
    earlier = f"time {n - 1:03}" if n else None
    yield created(f"time {n:03}", at=NOW + 99, key="chain", replaces=earlier)
    yield created(f"unheld {n:03}", name=["job", "second"][n % 2])


@pytest.mark.parametrize("name", BESIDE_A_BACKLOG)
async def test_read_does_no_more_work_beside_a_longer_backlog(store, work_of, name):
    await store.append([first := created("first", queue="q", parent="0")])
    await store.append([then(first, c.Admit("1-a"))])
    seen = []
    for numbers in [range(20), range(20, 200)]:
        await store.append([replace(task, is_copy=True) for n in numbers for task in backlog(n)])
        seen.append(await work_of(BESIDE_A_BACKLOG[name]))
    assert seen[0][1] == seen[1][1]
    assert seen[0][0]


async def test_pruning_a_long_task_gives_the_loop_no_more_to_do(store, connections):
    def note():
        on_loop.append(threading.get_ident() == loop)

    loop, seen = threading.get_ident(), []
    for id, steps in [("first", 1), ("short", 1), ("long", 300)]:
        await store.append([task := created(id)])
        for n in range(steps):
            await store.append(
                [task := then(task, c.RecordCall(1, StepRecorded(str(n), NULL, NOW)))]
            )
        await store.append([completed(task)])
        on_loop = []
        on_each_instruction(connections, note)
        assert await store.prune(NOW + 10, 100) == 1
        on_each_instruction(connections, None)
        seen.append(sum(on_loop))
    # Not equal, since a few instructions depend on where the commit before was made.
    assert seen[2] - seen[1] < steps / 10


async def test_large_value_is_written_and_read_off_the_loop(store, connections):
    def note(sql):
        on_loop.extend([sql] * (threading.get_ident() == loop and " events" in sql))

    await store.append([task := created("a")])
    task = then(task, c.RecordCall(1, StepRecorded("large", Json(encode("x" * 100_000)), NOW)))
    loop, on_loop = threading.get_ident(), []
    for connection in connections:
        with contextlib.suppress(sqlite3.ProgrammingError):  # it is closed
            connection.set_trace_callback(note)
    await store.append([task])
    assert await store.load({"a": 2}) == {"a": task.records}
    assert on_loop == []
    await store.load({"a": 2}, None, True)
    assert on_loop
