import pytest

from tests.core.conftest import board, pytest_pyfunc_call, rig  # noqa: F401
from tests.dispatch.jobs import Jobs


@pytest.fixture
def jobs():
    return Jobs()
