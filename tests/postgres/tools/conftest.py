import anyio
import pytest

from tests.cli.running import callboard
from tests.inspector.conftest import client_of  # noqa: F401
from tests.inspector.mess import write_mess


@pytest.fixture(scope="session")
def mess(tmp_path_factory):
    """A SQLite log of a bad day, and its tasks' ids by a word for each. No test may change it."""
    path = tmp_path_factory.mktemp("mess") / "tasks.db"
    return path, anyio.run(write_mess, path)


@pytest.fixture
def copied(mess, url):
    """The URL of a copy of it."""
    callboard("copy", mess[0], url)
    return url
