import shutil

import anyio
import pytest

from tests.cli.running import callboard
from tests.cli.serving import Server
from tests.inspector.night import write_night


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    path = tmp_path_factory.mktemp("cli") / "tasks.db"
    return path, anyio.run(write_night, path)


@pytest.fixture
def ids(original):
    """The tasks of `night`, by a word for each."""
    return original[1]


@pytest.fixture
def night(original, log):
    """This test's own copy of a realistic log, alone in its folder. No server is running."""
    shutil.copy(original[0], log)
    return log


@pytest.fixture
def exported(night, ids):
    """An export of the deployment that waited across a restart."""
    path = night.with_name("deploy.jsonl")
    path.write_text(callboard("export", night, ids["deploy"]).out)
    return path


@pytest.fixture
def server(log):
    """A server on `log`, which is not running yet."""
    return Server(log)
