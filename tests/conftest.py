import gc
import os

import jsonschema  # noqa: F401 - or whichever test answers first would wait for this import
import pytest

from callboard_storage.locations import Url
from tests.processes.process import STARTUP

pytest_plugins = ["tests.backstop", "tests.postgres.both_stores", "tests.postgres.fixtures"]

gc.set_threshold(20_000)  # rarer than Python's own, yet not the setting that Callboard makes


def pytest_collection_finish():
    gc.freeze()  # so that no collection goes through every module and test again
    os.environ.update(STARTUP)  # only now, so that it is not for pytest's own workers


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers(config):
    """One more than the cores, for the time that tests wait. A PostgreSQL server fills that gap."""
    return (yield) + (not config.getoption("--on-postgres"))


@pytest.fixture(params=["asyncio", "trio"])
def anyio_backend(request):
    """Every async test runs under both hosts."""
    return request.param


@pytest.fixture
def log(request, tmp_path):
    """The path or URL of a log that does not exist yet."""
    if request.node.get_closest_marker("shared"):
        # For a test that passes on the URL as it prints.
        password = request.getfixturevalue("postgres").password
        request.getfixturevalue("monkeypatch").setenv("PGPASSWORD", password)
        return Url(request.getfixturevalue("url"))
    return tmp_path / "tasks.db"
