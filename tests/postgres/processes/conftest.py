import pytest

from tests.postgres.servers import Postgres
from tests.processes.conftest import journal, own  # noqa: F401


@pytest.fixture
def fragile():
    """A server that the test may kill."""
    with Postgres() as server:
        yield server
