"""Following what the others commit."""

import pytest
import trio

from tests.core.rig import until
from tests.storage.writing import NOW, append_finished, completed, created

pytestmark = pytest.mark.postgres


async def test_changes_are_exactly_what_others_committed_or_pruned(store, other):
    await append_finished(other, ["old"])
    await store.changes()
    await other.append([created("a"), created("old")])
    await store.append([created("own")])
    assert await store.changes() == {"a"}
    await other.prune(NOW + 10, 100)
    assert [await store.changes(), await store.changes()] == [{"old"}, set()]


async def test_commit_that_is_overtaken_is_not_missed(store, other, postgres, schema):
    await store.changes()
    with postgres.connect() as slow, slow.transaction():
        slow.execute(f"INSERT INTO {schema}.commits (holder, tasks) VALUES ('slow', '{{first}}')")
        await other.append([created("second")])
        assert [await store.changes(), await store.changes()] == [{"second"}, set()]
    assert await store.changes() == {"first"}


async def test_only_a_reader_that_fell_far_behind_loses_track(store, other, postgres, schema):
    def trim():
        postgres.query(f"UPDATE {schema}.callboard SET trimmed_at = now() - interval '1 min'")
        postgres.query(f"SELECT {schema}.trim_commits()")

    await store.changes()
    for id in "abc":
        await other.append([created(id)])
        trim()
        assert await store.changes() == {id}
    await other.append([created("d")])
    trim()
    trim()
    assert postgres.query(f"SELECT FROM {schema}.commits") == []
    assert await store.changes() is None


async def test_only_commits_that_concern_others_are_announced(open_store, store, postgres, schema):
    hints = []
    await (await open_store(hint=lambda: hints.append(True))).changes()
    with postgres.connect() as listener:
        listener.execute(f"LISTEN {schema}")
        await store.append([own := created("own", holder=store.holder)])
        await store.append([completed(own)])
        await store.append([created("for anyone")])
        await until(lambda: hints)
        await trio.sleep(0.05)
        assert len(list(listener.notifies(timeout=0.01))) == 1


async def test_nothing_is_left_in_a_poolers_sessions(open_store, pgbouncer):
    await (await open_store(pgbouncer)).changes()
    for _ in range(6):
        assert pgbouncer.query("SELECT pg_listening_channels()") == []


async def test_task_is_not_pruned_while_its_successor_is_being_written(store, postgres, schema):
    await append_finished(store, ["old"], key="k")
    with postgres.connect() as slow, slow.transaction():
        check = f"SELECT {schema}.is_as_found(NULL, 'job', NULL, 'k', 'old')"
        assert slow.execute(check).fetchone() == (True,)
        assert await store.prune(NOW + 10, 100) == 0
    assert await store.prune(NOW + 10, 100) == 1
