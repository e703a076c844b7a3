import pytest

from callboard_storage import opening
from tests.postgres.proxy import Proxy
from tests.storage.conftest import anyio_backend, waits  # noqa: F401


@pytest.fixture
async def open_store(postgres, schema, waits):  # noqa: F811
    """Each call opens the test's log as one more board would, perhaps `through` a proxy."""
    stores = []

    async def open_store(through=postgres, hint=lambda: None, **parameters):
        url = postgres.url(through.port, **{"schema": schema, **parameters})
        stores.append(await opening.open_store(url, waits, hint))
        return stores[-1]

    yield open_store
    for store in stores:
        await store.close()


@pytest.fixture
async def store(open_store):
    return await open_store()


@pytest.fixture
async def other(open_store):
    return await open_store()


@pytest.fixture
def proxy(postgres):
    with Proxy(postgres.port) as proxy:
        yield proxy
