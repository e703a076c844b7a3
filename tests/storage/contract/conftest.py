"""What every store must do. One joins with a fixture that gives the location of a new log."""

import pytest


@pytest.fixture(
    params=[
        pytest.param("log", id="sqlite"),
        pytest.param("url", id="postgres", marks=pytest.mark.postgres),
        pytest.param("pooled_url", id="pgbouncer", marks=pytest.mark.postgres),
    ]
)
def location(request):
    return str(request.getfixturevalue(request.param))


@pytest.fixture
async def other(open_store):
    """The same log, as a second board has it."""
    return await open_store()
