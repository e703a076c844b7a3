import pytest

from callboard.mcp import TaskServer


@pytest.fixture
def server(log):
    return TaskServer("test", board=log, log_level=None)
