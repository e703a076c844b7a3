"""Appending, loading, cursors and pruning."""

import pytest
import trio
from msgspec.structs import replace

from callboard_statemachine import commands as c
from callboard_statemachine.events import NULL, Json
from callboard_storage.store import Cursor, Key, Selection
from tests.storage.writing import NOW, append_finished, completed, created, then


async def ids(store):
    return await store.page(Selection(), None, 1000)


@pytest.mark.parametrize("count", [1, 3, 129])
async def test_group_of_any_size_reads_back_in_another_board(store, other, count):
    appends = {f"{n:03}": created(f"{n:03}", owner=f"owner {n}", key="k") for n in range(count)}
    assert await store.append(list(appends.values())) == set()
    loaded = await other.load(dict.fromkeys(appends, 0))
    assert loaded == {id: append.records for id, append in appends.items()}


async def test_values_come_back_byte_for_byte(store):
    arguments = Json(r'{"z":1.0,"a":"\u0000 é ✈ \\ \"","n":1e400}'.encode())
    append = created("a", arguments=arguments)
    await store.append([append])
    assert await store.load({"a": 0}) == {"a": append.records}


async def test_load_gives_what_is_after_a_number_and_tells_nothing_new_from_no_task(store):
    first = created("a")
    last = completed(first)
    await store.append([first, created("b")])
    await store.append([last])
    loaded = await store.load({"a": 1, "b": 2, "unknown": 0, "removed": 2})
    assert loaded == {
        "a": [first.records[1], *last.records],
        "b": [],
        "unknown": None,
        "removed": None,
    }
    assert await store.load({"a": 1}, limit=1) == {"a": first.records[1:]}
    assert await store.load({}) == {}


async def test_append_on_an_old_state_loses_and_the_rest_of_its_group_commits(store, other):
    a, b = created("a"), created("b")
    await store.append([a, b])
    await other.append([cancel := then(a, c.Cancel())])
    assert await store.append([completed(a), completed(b)]) == {"a"}
    assert await store.load({"a": 2, "b": 2}) == {"a": cancel.records, "b": completed(b).records}


async def test_task_is_created_once(store):
    await store.append([created("a")])
    assert await store.append([created("a", name="again")]) == {"a"}


async def test_of_boards_that_race_for_the_same_tasks_one_wins_each(open_store):
    stores, won = [await open_store() for _ in range(3)], []
    tasks = [created(f"{n:02}") for n in range(20)]
    await stores[0].append(tasks)

    async def race(store, tasks):
        losers = await store.append([completed(each) for each in tasks])
        won.extend({each.state.id for each in tasks} - losers)

    async with trio.open_nursery() as nursery:
        for store, order in zip(stores, [tasks, tasks[::-1], tasks[7:] + tasks[:7]], strict=True):
            nursery.start_soon(race, store, order)
    assert sorted(won) == await ids(stores[0])


async def test_key_goes_to_one_task_within_a_group_and_across_boards(store, other):
    assert await store.append([created("a", key="k"), created("b", key="k")]) == {"b"}
    scoped = [created(field, key="k", **{field: "x"}) for field in ("owner", "name", "parent")]
    assert await other.append([created("c", key="k"), *scoped]) == {"c"}
    assert await other.find(Key(None, "job", None, "k")) == "a"
    assert await other.find(Key(None, "job", "x", "k")) == "parent"
    assert await other.find(Key(None, "job", None, "other")) is None


async def test_keys_that_look_alike_are_told_apart(store):
    keys = ["", "k", "K", "k ", "k\0", "k\0k", 'k"', 'k","a', "k%", "é✈", "k" * 9000, "k" * 9001]
    tasks = {f"{n:02}": key for n, key in enumerate(keys)}
    assert await store.append([created(id, key=key) for id, key in tasks.items()]) == set()
    for id, key in tasks.items():
        assert await store.find(Key(None, "job", None, key)) == id
        assert await store.page(Selection(key=key), None, 9) == [id]


async def test_key_finds_the_last_of_the_tasks_that_replace_each_other(store):
    for id, replaces in [("b", None), ("c", "b"), ("a", "c")]:  # clocks differ, so ids say nothing
        assert await store.append([created(id, key="k", replaces=replaces)]) == set()
        assert await store.find(Key(None, "job", None, "k")) == id
    assert await store.find(Key(None, "job", None, "k", "b")) == "c"
    assert await store.page(Selection(key="k"), None, 9) == ["a", "b", "c"]


@pytest.mark.parametrize("key", ["k", None])
async def test_task_is_replaced_once(store, key):
    await store.append([created("a", key=key)])
    await store.append([created("b", key=key, replaces="a")])
    assert await store.append([created("c", key=key, replaces="a")]) == {"c"}
    assert await store.find(Key(None, "job", None, key, "a")) == "b"
    assert await store.find(Key(None, "job", None, None)) is None


@pytest.mark.parametrize("key", ["k", None])
async def test_task_cannot_take_the_place_of_one_that_is_pruned(store, other, key):
    await append_cancelled(store, "old", key=key)
    assert await other.prune(NOW + 10, 100) == 1
    retry = created("retry", key=key, replaces="old", lineage=("old",))
    assert await store.append([retry, created("fresh", key=key)]) == {"retry"}


async def test_start_that_saw_an_older_task_of_its_key_or_none_loses(store):
    await append_cancelled(store, "a", key="k", ttl=50)
    await append_cancelled(store, "b", key="k", replaces="a")
    await store.append([created("c", key="k", replaces="b")])
    assert await store.prune(NOW + 10, 100) == 1
    assert await store.append([created("late", key="k", replaces="a")]) == {"late"}
    assert await store.prune(NOW + 100, 100) == 1
    assert await store.append([created("later", key="k")]) == {"later"}
    assert await ids(store) == ["c"]


async def test_copy_has_the_tasks_of_a_key_whose_first_is_pruned(store):
    line = [created("c", key="k", replaces="b"), created("b", key="k", replaces="a")]
    assert await store.append([replace(each, is_copy=True) for each in line]) == set()
    assert await store.find(Key(None, "job", None, "k")) == "c"


async def test_cursor_is_written_only_over_the_version_before(store, other):
    assert await store.cursor("queue:q") == Cursor("queue:q", 0, "")
    for version, losers in [(2, {"queue:q"}), (1, set()), (1, {"queue:q"}), (2, set())]:
        assert await store.append([], [Cursor("queue:q", version, f"v{version}")]) == losers
    assert await other.cursor("queue:q") == Cursor("queue:q", 2, "v2")


async def test_append_under_a_cursor_that_did_not_move_is_left_out(store, other):
    await other.append([], [Cursor("queue:late", 1, "theirs")])
    appends = [replace(created(name), under=f"queue:{name}") for name in ("late", "early")]
    cursors = [Cursor("queue:late", 1, "ours"), Cursor("queue:early", 1, "ours")]
    assert await store.append([*appends, created("plain")], cursors) == {"late", "queue:late"}
    assert await ids(store) == ["early", "plain"]
    assert (await store.cursor("queue:late")).value == "theirs"


async def test_settling_changes_nothing(store):
    await store.append([append := created("a")])
    await store.settle()
    assert await store.load({"a": 0}) == {"a": append.records}
    assert await store.append([completed(append)]) == set()


async def test_pruning_takes_whole_tasks_that_have_expired_and_have_no_live_parent(store):
    await store.append([parent := created("parent")], [Cursor("schedule:s", 1, "kept")])
    await append_finished(store, ["expired"], key="k")
    await append_finished(store, ["fresh"], ttl=100)
    await append_finished(store, ["child"], parent="parent")
    assert [await store.prune(NOW + age, 100) for age in (9, 10, 10)] == [0, 1, 0]
    assert await store.load({"expired": 0}) == {"expired": None}
    assert await store.append([created("again", key="k")]) == set()
    await store.append([then(parent, c.Complete(1, NULL))])
    assert await store.prune(NOW + 10, 100) == 2
    assert await ids(store) == ["again", "fresh"]
    assert (await store.cursor("schedule:s")).value == "kept"


async def append_cancelled(store, id, **spec):
    await store.append([append := created(id, at=NOW + 1, **spec)])
    assert await store.append([then(append, c.Cancel())]) == set()


async def test_pruning_keeps_what_a_retry_needs_while_one_is_live_or_can_be_made(store):
    await append_cancelled(store, "first", ttl=20)
    await append_finished(store, ["keyed"], parent="first", key="k")
    await append_finished(store, ["unkeyed"], parent="first")
    assert await store.prune(NOW + 10, 100) == 1
    await append_cancelled(store, "second", replaces="first", lineage=("first",))
    third = created("third", replaces="second", lineage=("first", "second"))
    await store.append([third])
    assert await store.prune(NOW + 1000, 100) == 0
    assert await ids(store) == ["first", "keyed", "second", "third"]
    await store.append([completed(third)])
    assert await store.prune(NOW + 1000, 100) == 4


async def test_task_that_only_takes_a_start_key_over_keeps_nothing_from_pruning(store):
    await append_cancelled(store, "old", key="k")
    await append_finished(store, ["child"], parent="old", key="k")
    await store.append([created("new", key="k", replaces="old")])
    assert await store.prune(NOW + 10, 100) == 2


async def test_pruning_goes_a_batch_at_a_time(store):
    await append_finished(store, [f"{n:02}" for n in range(30)])
    assert 5 <= await store.prune(NOW + 10, 30) <= 15
    assert await store.prune(NOW + 10, 1) == 1


async def test_pruning_takes_the_oldest_first(store):
    for id, ttl in [("a", 30), ("b", 10), ("c", 20)]:
        await append_finished(store, [id], ttl=ttl)
    for left in (["a", "c"], ["a"], []):
        await store.prune(NOW + 30, 1)
        assert await ids(store) == left


async def test_append_does_not_bring_back_a_pruned_task(store, other):
    await append_finished(store, ["a"])
    await other.prune(NOW + 10, 100)
    assert await store.append([then(created("a"), c.Cancel())]) == {"a"}
    assert await ids(store) == []


async def test_changes_name_what_others_committed(store, other):
    await store.changes()
    await other.append([a := created("a")])
    await store.append([created("own")])
    changed = await store.changes()
    assert changed is None or "a" in changed
    await other.append([completed(a)])
    await other.prune(NOW + 10, 100)
    changed = await store.changes()
    assert changed is None or "a" in changed
