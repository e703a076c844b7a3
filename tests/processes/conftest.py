import pytest

from .fixtures import own  # noqa: F401
from .journal import Journal
from .server import Server


@pytest.fixture
def journal(log):
    return Journal(log)


@pytest.fixture
def serve(own, log):  # noqa: F811
    """Start one more server on the log."""
    return lambda host="asyncio", **options: own(Server(host)).open(log, **options)
