"""What boards on one log share, and what they know of each other."""

import time

import pytest
import trio

from callboard_storage.errors import LogError
from tests.storage.writing import created


async def dies(holder, *, to):
    with trio.fail_after(30):
        while await to.is_alive(holder):
            await trio.sleep(0.005)


async def test_new_log_is_ready_for_anything(store):
    assert store.leased
    assert store.now() == pytest.approx(time.time(), abs=30)


async def test_secret_is_shared_and_lasts(open_store):
    first = await open_store()
    secret = first.secret
    await first.close()
    assert (len(secret), (await open_store()).secret) == (32, secret)


async def test_boards_that_create_a_log_at_once_share_it(open_store):
    stores = []

    async def open_one():
        stores.append(await open_store())

    async with trio.open_nursery() as nursery:
        for _ in range(3):
            nursery.start_soon(open_one)
    assert len({store.secret for store in stores}) == 1
    assert len({store.holder for store in stores}) == 3


async def test_holder_is_alive_until_its_store_is_closed(store, other):
    assert await store.is_alive(store.holder)
    assert await store.is_alive(other.holder)
    await other.close()
    await dies(other.holder, to=store)


async def test_retained_holder_outlives_its_store(store, other):
    release = other.retain()
    await other.close()
    assert await store.is_alive(other.holder)
    await trio.to_thread.run_sync(release)
    await dies(other.holder, to=store)


async def test_closed_store_raises_log_errors(store):
    await store.close()
    with pytest.raises(LogError):
        await store.load({"a": 0})
    with pytest.raises(LogError):
        await store.append([created("a")])
