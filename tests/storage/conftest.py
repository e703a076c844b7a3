import pytest

from callboard_storage.sqlite.log import Log


@pytest.fixture
def opened(log):
    with Log(log) as opened:
        yield opened


@pytest.fixture
def other(log, opened):
    """The same log, as a second process has it."""
    with Log(log) as other:
        yield other
