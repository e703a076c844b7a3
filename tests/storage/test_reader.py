"""The runtime's queries: what they find, and that finished tasks do not slow them."""

import pytest

from callboard_statemachine import commands as c
from callboard_statemachine.state import State
from callboard_storage.sqlite.queues import Line, admitted
from callboard_storage.store import Key
from tests.storage.writing import NOW, created, then, write, write_finished

QUERIES = {
    "holders": (lambda reader: reader.holders(), ["1-a", "2-b"]),
    "held_by": (lambda reader: reader.held_by("1-a"), ["child", "parent"]),
    "unheld": (lambda reader: reader.unheld(["job"]), ["unheld"]),
    "overdue": (lambda reader: reader.overdue(NOW + 2), ["parent"]),
    "children_to_cancel": (lambda reader: reader.children_to_cancel(), ["child"]),
    "one parent's children": (lambda reader: reader.children_to_cancel("parent"), ["child"]),
    "count": (lambda reader: reader.count("ann"), (5, 1, 0)),
    "find": (lambda reader: reader.find(Key("ann", "job", None, "k")), "keyed"),
    "expired": (lambda reader: reader.expired(NOW + 2, 100), []),
    "page": (lambda reader: reader.page(after="keyed", limit=2), ["other", "parent"]),
    "one owner's page": (lambda reader: reader.page(owner="ann", limit=9), ["keyed"]),
    "catch_up": (lambda reader: reader.catch_up(State("parent")).seq, 3),
}


def work_of(query, reader):
    """The query's result, and how many instructions SQLite ran for it."""
    ticks = []
    query(reader)  # so that preparing it is not counted
    reader._connection.set_progress_handler(lambda: ticks.append(1), 1)
    return query(reader), len(ticks)


@pytest.mark.parametrize("name", QUERIES)
def test_query_does_no_more_work_beside_many_finished_tasks(opened, name):
    query, expected = QUERIES[name]
    parent = created("parent", holder="1-a")
    write(
        opened,
        parent,
        created("child", holder="1-a", parent="parent"),
        created("keyed", holder="2-b", owner="ann", key="k"),
        created("unheld"),
        created("other", name="other"),
    )
    write(opened, then(parent, c.Cancel()))
    seen = []
    for ids in [range(2), range(2, 200)]:
        write_finished(
            opened, [f"done {n}" for n in ids], holder="1-a", parent="parent", owner="bo"
        )
        seen.append(work_of(query, opened.reader))
    assert seen[0] == seen[1]
    assert seen[0][0] == expected


def test_expired_tasks_come_oldest_first_and_not_before_their_time(opened):
    for id, ttl in [("a", 30), ("b", 10), ("c", 20)]:
        write_finished(opened, [id], ttl=ttl)
    expired = [opened.reader.expired(NOW + age, 100) for age in (9, 10, 30)]
    assert expired == [[], ["b"], ["b", "c", "a"]]


def test_task_with_more_events_than_a_batch_is_a_batch_of_its_own(opened):
    write_finished(opened, ["a", "b"])
    assert len(opened.reader.expired(NOW + 60, 1)) == 1


BESIDE_A_BACKLOG = {
    "in_line": lambda reader: Line(reader, "q", ["job", "second"]).next("g1", ["g0"], 4),
    "admitted": lambda reader: admitted(reader, "q"),
    "holders": lambda reader: reader.holders(),
    "unheld": lambda reader: reader.unheld(["job", "second"], 3),
    "overdue": lambda reader: reader.overdue(NOW + 60, 3),
    "next_due": lambda reader: reader.next_due(NOW),
    "find": lambda reader: reader.find(Key(None, "job", None, "0")),
    "page by key": lambda reader: reader.page(key="0", limit=9),
    "page by parent": lambda reader: reader.page(parent="0", limit=9),
}


def backlog(n):
    queued = {"queue": "q", "group": f"g{n % 3}"}
    yield created(f"turn {n:03}", key=str(n), **queued)
    yield created(f"elsewhere {n:03}", name="other", priority=1, **queued)
    yield created(f"time {n:03}", at=NOW + 99)
    yield created(f"unheld {n:03}", name=["job", "second"][n % 2])


@pytest.mark.parametrize("name", BESIDE_A_BACKLOG)
def test_query_does_no_more_work_beside_a_longer_backlog(opened, name):
    write(opened, first := created("first", queue="q", parent="0"))
    write(opened, then(first, c.Admit("1-a")))
    seen = []
    for numbers in [range(20), range(20, 200)]:
        write(opened, *(task for n in numbers for task in backlog(n)))
        seen.append(work_of(BESIDE_A_BACKLOG[name], opened.reader))
    assert seen[0] == seen[1]
    assert seen[0][0]
