"""Connections that break, and commits in doubt."""

import pytest
import trio

from callboard_statemachine.events import Json, encode
from callboard_storage.errors import LogDamaged, LogError
from callboard_storage.store import Cursor, Key, Selection
from tests.core.rig import until
from tests.storage.writing import NOW, append_finished, completed, created

pytestmark = pytest.mark.postgres


async def test_commit_whose_reply_was_lost_is_there_once_settled(open_store, proxy):
    store = await open_store(proxy)
    proxy.lose_reply(to=b".append(")
    with pytest.raises(LogError):
        await store.append([append := created("a")])
    await until(proxy.trapped.is_set)
    await store.settle()
    assert await store.load({"a": 0}) == {"a": append.records}


async def test_commit_that_arrives_after_settling_is_refused(open_store, proxy):
    store = await open_store(proxy)
    holder, release = store.holder, proxy.hold_back(b".append(")
    with pytest.raises(LogError):
        await store.append([created("late")])
    await store.settle()
    release.set()
    await until(proxy.trapped.is_set)
    assert await store.append([created("next")]) == set()
    assert (await store.page(Selection(), None, 9), store.holder) == (["next"], holder)


async def test_settling_waits_for_a_commit_that_is_under_way(open_store, proxy, postgres, schema):
    store = await open_store(proxy)
    await store.append([first := created("a")])

    async def blocked(count):
        while len(postgres.query(waiting, f"%{schema}%")) < count:
            await trio.sleep(0.005)

    async def write():
        with pytest.raises(LogError):
            await store.append([completed(first)])
        await store.settle()
        assert await store.load({"a": 2}) == {"a": completed(first).records}

    waiting = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE %s"
    async with trio.open_nursery() as nursery:
        with postgres.connect() as connection, connection.transaction(), trio.fail_after(30):
            connection.execute(f"SELECT FROM {schema}.tasks FOR UPDATE")
            nursery.start_soon(write)
            await blocked(1)
            proxy.cut()
            await blocked(2)


async def test_end_of_an_applications_transaction_is_hinted_to_every_board(open_store, postgres):
    here, there = trio.Event(), trio.Event()
    store, other = await open_store(hint=here.set), await open_store(hint=there.set)
    await other.changes()
    with postgres.connect() as connection, connection.transaction():
        await (await store.transaction(connection)).create(created("a"))
        assert await other.changes() == set()
    with trio.fail_after(30):
        await here.wait()
        await there.wait()
    assert await other.changes() == {"a"}


async def test_read_outlives_its_connection_and_then_anything_may_have_changed(open_store, proxy):
    store = await open_store(proxy)
    await store.changes()
    assert await store.changes() == set()
    proxy.lose_reply(to=b".load(")
    assert await store.load({"a": 0}) == {"a": None}
    assert [await store.changes(), await store.changes()] == [None, set()]


async def test_server_that_stops_answering_is_given_up(open_store, proxy):
    store = await open_store(proxy, lease=5)
    await store.append([created("a")])
    proxy.delay = 60
    with pytest.raises(LogError, match="has not answered for 5 s"):
        await store.append([created("b")])
    proxy.delay = 0
    proxy.cut()


async def test_reads_share_a_query_and_one_that_fails_spares_the_rest(store):
    await store.append([created("a"), created("b")])
    found = []

    async def read(limit):
        try:
            found.append(len((await store.work(NOW, ["job"], limit)).unheld))
        except LogError:
            found.append(-1)

    async with trio.open_nursery() as nursery:
        for limit in [1, 2, -1] * 100:
            nursery.start_soon(read, limit)
    assert sorted(found) == [-1] * 100 + [1] * 100 + [2] * 100


async def test_value_larger_than_the_sockets_buffers_comes_back(store):
    append = created("a", arguments=Json(encode("'x\\" * 4_000_000)))
    await store.append([append])
    assert await store.load({"a": 0}) == {"a": append.records}


@pytest.mark.parametrize(
    "text",
    ["a\0b", "a\1\1b", r"a\u0000\\u0001'", "".join(map(chr, range(0x4E00, 0x6000)))],
    ids=["nul", "its stand-in", "escapes", "long"],
)
async def test_any_text_is_an_owner_name_key_queue_and_group(store, text):
    fields = ("owner", "name", "key", "queue", "group")
    tasks = {id: created(id, **dict.fromkeys(fields, text + id)) for id in "ab"}
    assert await store.append(list(tasks.values()), [Cursor(f"q:{text}", 1, text)]) == set()
    mine = text + "b"
    assert await store.page(Selection(owner=mine, name=mine, key=mine), None, 9) == ["b"]
    assert await store.find(Key(mine, mine, None, mine)) == "b"
    assert await store.in_line(mine, [mine], "", [], 9) == [("b", mine)]
    assert await store.cursor(f"q:{text}") == (f"q:{text}", 1, text)
    assert await store.load({"b": 0, text: 0}) == {"b": tasks["b"].records, text: None}


async def test_groups_that_meet_in_any_order_do_not_deadlock(open_store):
    stores, won = [await open_store() for _ in range(3)], []

    async def race(number, store):
        for turn in range(10):
            tasks = [created(f"{number}-{turn}-{n}", key=f"{turn}-{n}") for n in range(40)]
            cursors = [Cursor(f"q:{turn}-{n}", 1) for n in range(5) if turn % 2]
            order = 1 if number % 2 else -1
            losers = await store.append(tasks[::order], cursors[::order])
            won.extend(each for each in tasks if each.state.id not in losers)

    async with trio.open_nursery() as nursery:
        for number, store in enumerate(stores):
            nursery.start_soon(race, number, store)
    assert len(won) == 400


async def test_events_are_guarded_and_one_that_was_changed_is_damage(store, postgres, schema):
    await store.append([created("a"), b := created("b")])
    change = f"UPDATE {schema}.events SET at = 5 WHERE task = 'a'"
    for sql in (change, f"DELETE FROM {schema}.events WHERE seq = 2"):
        with pytest.raises(Exception, match="events are"):
            postgres.query(sql)
    postgres.query(f"SET session_replication_role = replica; {change}")
    loaded = await store.load({"a": 0, "b": 0})
    assert (type(loaded["a"]), loaded["b"]) == (LogDamaged, b.records)


async def test_commits_are_synchronous_whatever_the_session_says(open_store, postgres, schema):
    store = await open_store(options="-c%20synchronous_commit%3Doff")
    postgres.query(
        f"""CREATE FUNCTION {schema}.tell() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN RAISE 'it is %', current_setting('synchronous_commit'); END $$;
        CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON {schema}.tasks INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION {schema}.tell()"""
    )
    with pytest.raises(LogError, match="it is on"):
        await store.append([created("a")])


async def test_board_uses_four_connections_and_leaves_none(open_store, postgres, schema):
    def connections():
        return len(
            postgres.query("SELECT FROM pg_stat_activity WHERE application_name = %s", schema)
        )

    store = await open_store(application_name=schema)
    await store.append([created("a")])
    await store.page(Selection(), None, 1)
    await store.changes()
    assert connections() == 4
    await store.close()
    await until(lambda: connections() == 0)


async def test_batch_of_large_tasks_is_pruned_a_few_at_a_time(store):
    await append_finished(store, "abcdef", arguments=Json(encode("x" * 2**19)))
    assert [await store.prune(NOW + 10, 600) for _ in range(4)] == [2, 2, 2, 0]


async def test_loads_that_share_a_statement_each_get_what_they_asked_for(store):
    await store.append([append := created("a")])

    async def load(after, limit):
        loaded = await store.load({"unknown": 0, "a": after}, limit)
        assert loaded == {"unknown": None, "a": append.records[after:][:limit]}

    async with trio.open_nursery() as nursery:
        for after, limit in [(0, None), (0, 1), (1, 1), (2, 1)] * 50:
            nursery.start_soon(load, after, limit)
