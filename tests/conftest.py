import jsonschema  # noqa: F401 - or whichever test answers first would wait for this import
import pytest

pytest_plugins = ["tests.backstop", "tests.postgres.fixtures"]


@pytest.fixture(params=["asyncio", "trio"])
def anyio_backend(request):
    """Every async test runs under both hosts."""
    return request.param


@pytest.fixture
def log(tmp_path):
    """The path of a log that does not exist yet."""
    return tmp_path / "tasks.db"
