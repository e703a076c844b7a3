"""Who is taken for dead, and what becomes of them."""

import threading
import time

import pytest
import trio

from callboard_storage.errors import LogError
from callboard_storage.store import Selection
from tests.core.rig import until
from tests.postgres.servers import free_port
from tests.storage.contract.test_holders import dies
from tests.storage.writing import completed, created

pytestmark = pytest.mark.postgres

LEASE = 1


def cut_off(proxy):
    """Until what this returns is called."""
    ports, proxy.ports = proxy.ports, [free_port()]
    proxy.cut()
    return lambda: setattr(proxy, "ports", ports)


async def test_holder_knows_of_its_lapse_before_others_fence_it(open_store, proxy):
    hinted = []
    away = await open_store(proxy, lambda: hinted.append(away.holder), lease=LEASE)
    other, old = await open_store(lease=LEASE), away.holder
    mend = cut_off(proxy)
    await dies(old, to=other)
    assert not away.leased
    mend()
    await until(lambda: away.leased)
    assert away.holder != old
    assert away.holder in hinted
    assert (await away.is_alive(old), await other.is_alive(away.holder)) == (False, True)


async def test_fenced_holder_commits_nothing_and_settles_under_a_new_id(
    open_store, postgres, schema
):
    store = await open_store(lease=3600)
    old = store.holder
    postgres.query(f"DELETE FROM {schema}.holders")
    with pytest.raises(LogError, match="taken for dead"):
        await store.append([created("a")])
    await store.settle()
    assert store.holder != old
    await store.append([created("b")])
    assert await store.page(Selection(), None, 9) == ["b"]


async def test_first_back_after_an_outage_gives_the_others_a_whole_lease(store, postgres, schema):
    def fenced(steady, renewed):
        postgres.query(
            f"INSERT INTO {schema}.holders VALUES"
            f" ('back', 0, '10 s', now() - interval '{renewed}', now() - interval '{steady}'),"
            " ('silent', 0, '10 s', now() - interval '1 min', now() - interval '1 h');"
            f"SELECT {schema}.renew('back', 0)"
        )
        left = postgres.query(f"DELETE FROM {schema}.holders RETURNING id")
        return ("silent",) not in left

    await store.close()
    assert not fenced(steady="1 h", renewed="1 min")
    assert not fenced(steady="8 s", renewed="2 s")
    assert fenced(steady="11 s", renewed="2 s")


async def test_blocked_loop_keeps_its_lease(open_store):
    store = await open_store(lease=LEASE)
    time.sleep(2 * LEASE)
    assert store.leased


async def test_loop_keeps_the_lease_without_the_thread(open_store, monkeypatch):
    run = threading.Thread.run  # the lease's thread never gets to work
    monkeypatch.setattr(threading.Thread, "run", lambda t: t.name == "callboard-lease" or run(t))
    store = await open_store(lease=LEASE)
    await trio.sleep(2 * LEASE)
    assert store.leased


async def test_clock_is_the_databases(open_store, monkeypatch):
    real = time.time
    for error in (-300, 300):
        monkeypatch.setattr(time, "time", lambda error=error: real() + error)
        assert (await open_store()).now() == pytest.approx(real(), abs=1)


async def test_board_that_finds_commits_lost_starts_afresh(store, other, postgres, schema):
    await store.append([first := created("a")])
    await store.append([completed(first)])
    old = store.holder
    postgres.query(
        f"SET session_replication_role = replica; DELETE FROM {schema}.events WHERE seq = 3"
    )
    assert await store.load({"a": 3}) == {"a": None}
    assert store.holder != old
    assert not await other.is_alive(old)


async def test_lapse_that_anyone_saw_is_hinted_and_so_is_its_end(open_store, proxy):
    hinted = []
    store = await open_store(proxy, lambda: hinted.append(store.leased), lease=LEASE)
    mend = cut_off(proxy)
    await until(lambda: not store.leased)
    mend()
    await until(lambda: len(hinted) > 1)
    assert hinted == [False, True]
