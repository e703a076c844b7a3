import pytest

from .simulation import simulator


@pytest.fixture
def simulate():
    with simulator() as simulate:
        yield simulate
