import pytest

from callboard import Board
from tests.core.conftest import board, rig  # noqa: F401
from tests.values.trips import Trips


@pytest.fixture(scope="module")
def trips(tmp_path_factory):
    log = tmp_path_factory.mktemp("values") / "tasks.db"
    with (opened := Board(log)).blocking:
        yield Trips(opened, log)


@pytest.fixture(params=["as_step", "as_argument", "as_result"])
def trip(request, trips):
    return getattr(trips, request.param)
