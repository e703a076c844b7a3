"""Whose turn it is in a queue."""

import pytest

from callboard_statemachine import commands as c
from callboard_storage.store import InLine
from tests.storage.writing import NOW, completed, created, then


async def line(store, after="", without=(), limit=9, names=("job", "second"), damaged=()):
    found = await store.in_line("q", names, after, without, limit, damaged)
    return " ".join(each.task for each in found)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "a1 b1 c1 1 a2 c2 a3"),
        ({"after": "a"}, "b1 c1 1 a1 c2 a2 a3"),
        ({"after": "bb"}, "c1 1 a1 b1 c2 a2 a3"),
        ({"after": "c"}, "1 a1 b1 c1 a2 c2 a3"),
        ({"limit": 2}, "a1 b1"),
        ({"limit": 5}, "a1 b1 c1 1 a2"),
        ({"without": ["a", ""]}, "b1 c1 c2"),
        ({"without": ["", "a", "b", "c"]}, ""),
        ({"names": ["second"]}, "a2 c1"),
        ({"names": []}, ""),
    ],
)
async def test_groups_take_turns_and_each_gives_its_oldest_first(store, options, expected):
    names = {"a2": "second", "c1": "second", "b0": "unknown"}
    ids = ["a3", "a2", "a1", "b0", "b1", "c1", "c2", "1"]
    tasks = [created(id, queue="q", group=id[:-1], name=names.get(id, "job")) for id in ids]
    await store.append([*tasks, created("a0", queue="other", group="a")])
    assert await line(store, **options) == expected


async def test_only_the_highest_priority_that_can_run_is_in_line(store):
    priorities = {"a1": 0, "a2": 2**40, "b1": -1, "b2": 0, "c1": -1}
    await store.append(
        [created(id, queue="q", group=id[0], priority=n) for id, n in priorities.items()]
    )
    await store.append([created("d1", queue="q", group="d", priority=2**41, name="unknown")])
    assert await store.in_line("q", ["job"], "", [], 9) == [InLine("a2", "a")]
    assert await line(store, without=["a"]) == "b2"
    assert await line(store, without=["a", "b"]) == "c1"
    assert await line(store, damaged=["a2", "a1"], limit=1) == "b2"


async def test_task_counts_from_its_turn_to_its_end(store, other):
    tasks = [created(id, queue="q", group=id[0]) for id in ("a1", "a2", "b1", "b2", "b3")]
    await store.append(tasks)
    assert await other.admitted("q") == {}
    admitted = [then(each, c.Admit(store.holder)) for each in tasks[:3]]
    await store.append([*admitted, then(tasks[3], c.Cancel())])
    assert (await other.admitted("q"), await line(other)) == ({"a": 2, "b": 1}, "b3")
    await store.append([completed(admitted[2])])
    assert (await other.admitted("q"), await other.admitted("other")) == ({"a": 2}, {})


async def test_task_joins_the_line_when_its_time_has_come(store):
    await store.append([later := created("a", queue="q", at=NOW + 5)])
    assert (await line(store), await store.admitted("q")) == ("", {})
    await store.append([then(later, c.FallDue())])
    assert (await line(store), await store.admitted("q")) == ("a", {})


async def test_line_is_found_below_any_number_of_priorities_that_only_full_groups_have(store):
    full = [created(f"f{n}", queue="q", group="full", priority=n) for n in range(10, 30)]
    await store.append(full)
    assert await store.in_line("q", ["job"], "", ["full"], 9) == []
    others = [("a", "", 1), ("b", "x", 2), ("c", "y", 2), ("damaged", "y", 3), ("d", "y", 1)]
    await store.append([created(id, queue="q", group=g, priority=p) for id, g, p in others])
    found = await store.in_line("q", ["job", "other"], "x", ["full"], 9, ["damaged"])
    assert [each.task for each in found] == ["c", "b"]
    assert await store.in_line("q", ["job"], "", ["full", "x", "y"], 9) == [InLine("a", "")]
