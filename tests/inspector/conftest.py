import contextlib

import anyio
import pytest
from starlette.testclient import TestClient

from callboard._debug.inspector.access import Access
from callboard._debug.inspector.server import application
from callboard._debug.sources import open_source
from tests.inspector.extremes import write_crowd, write_hostile
from tests.inspector.night import write_night


def written(write, tmp_path_factory):
    path = tmp_path_factory.mktemp("inspector") / "tasks.db"
    return path, anyio.run(write, path)


@pytest.fixture(scope="session")
def night(tmp_path_factory):
    """A realistic log, and its tasks' ids by a word for each. No test may change it."""
    return written(write_night, tmp_path_factory)


@pytest.fixture(scope="session")
def hostile(tmp_path_factory):
    return written(write_hostile, tmp_path_factory)


@pytest.fixture(scope="session")
def crowd(tmp_path_factory):
    return written(write_crowd, tmp_path_factory)


@pytest.fixture
def client_of():
    """Makes a client of the inspector on a log. Its relative URLs have the token."""
    with contextlib.ExitStack() as stack:

        def client_of(path, host="127.0.0.1"):
            access = Access(host)
            app = application(stack.enter_context(open_source(path)), access)
            return TestClient(app, base_url=f"http://127.0.0.1:8000/{access.token}/")

        yield client_of
