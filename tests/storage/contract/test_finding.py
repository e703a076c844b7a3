"""Paging, counting, and finding work."""

import pytest

from callboard_statemachine import commands as c
from callboard_storage.store import Load, Selection, Work
from tests.storage.writing import NOW, append_finished, completed, created, then


@pytest.mark.parametrize(
    ("which", "expected"),
    [
        (Selection(), "ABab"),
        (Selection(owner="ann"), "Aa"),
        (Selection(owner=None), "Bb"),
        (Selection(statuses=["completed", "failed"]), "B"),
        (Selection(statuses=[]), ""),
        (Selection(name="other"), "b"),
        (Selection(key="k"), "ab"),
        (Selection(parent="a"), "Ab"),
        (Selection(owner="ann", key="k", statuses=["working"]), "a"),
    ],
)
async def test_page_has_the_selected_tasks_in_order(store, which, expected):
    await store.append([created("b", name="other", key="k", parent="a")])
    await store.append([created("a", owner="ann", key="k"), created("A", owner="ann", parent="a")])
    await append_finished(store, ["B"])
    assert await store.page(which, None, 9) == list(expected)
    assert await store.page(which, expected[:1], 2) == list(expected[1:3])


async def test_count_tells_active_tasks_from_waiting_ones(store):
    waiting = [created("turn", owner="ann", queue="q"), created("time", at=NOW + 5)]
    await store.append([created("a", owner="ann"), created("b"), created("c"), *waiting])
    await append_finished(store, ["done"], owner="ann")
    assert await store.count("ann") == Load(active=3, owned=1, waiting=2)
    assert await store.count(None) == Load(active=3, owned=2, waiting=2)
    await store.append([then(waiting[0], c.Admit(store.holder)), then(waiting[1], c.Cancel())])
    assert await store.count("ann") == Load(active=4, owned=2, waiting=0)


async def test_count_of_a_long_backlog_is_exact(store):
    await store.append([created(f"{n:04}", queue="q") for n in range(2100)])
    await store.append([created("a", owner="ann", holder=store.holder)])
    assert await store.count("ann") == Load(active=1, owned=1, waiting=2100)


async def test_empty_log_has_no_work(store):
    assert await store.work(NOW, ["job"], 9) == Work([], [], [], None)


async def test_work_has_holders_unheld_tasks_and_deadlines(store, other):
    await store.append(
        [
            created("a", holder=store.holder, timeout=1),
            created("b", holder=store.holder, timeout=None),
            created("c", name="second"),
            created("d"),
            created("e", name="unknown", timeout=2),
            created("f", queue="q"),
            created("g", at=NOW + 3),
        ]
    )
    await append_finished(other, ["done"], holder=other.holder, timeout=1)
    names = ["job", "second"]
    assert await other.work(NOW + 2, names, 9) == ([store.holder], ["c", "d"], ["a", "e"], NOW + 3)
    assert await other.work(NOW + 2, names, 1) == ([store.holder], ["c"], ["a"], NOW + 3)
    assert await other.held_by(store.holder) == ["a", "b"]
    assert await other.held_by(other.holder) == []


async def test_task_whose_time_has_come_is_due_and_then_unheld(store):
    await store.append([later := created("a", at=NOW + 3, timeout=None)])
    assert await store.work(NOW + 3, ["job"], 9) == Work([], [], ["a"], None)
    await store.append([then(later, c.FallDue())])
    assert await store.work(NOW + 3, ["job"], 9) == Work([], ["a"], [], None)


async def test_children_are_to_be_cancelled_until_they_have_heard(store):
    parents = [created(id) for id in "pqr"]
    children = [created(f"{id}1", parent=id) for id in "pqr"]
    await store.append([*parents, *children, created("p2", parent="p", queue="q")])
    await store.append([then(parent, c.Cancel()) for parent in parents[:2]])
    assert sorted(await store.children_to_cancel()) == ["p1", "p2", "q1"]
    assert await store.children_to_cancel("q") == ["q1"]
    await store.append([then(children[0], c.Cancel()), completed(children[1])])
    assert await store.children_to_cancel() == ["p2"]


async def test_adopted_task_is_its_new_parents_child_and_keeps_its_key(store):
    old, child = created("old"), created("child", parent="old", key="k")
    await store.append([old, created("new"), child])
    await store.append([then(old, c.Cancel()), then(child, c.Adopt("new"))])
    assert await store.page(Selection(parent="new"), None, 9) == ["child"]
    assert await store.children_to_cancel() == []
    assert await store.append([created("twin", parent="old", key="k")]) == {"twin"}
