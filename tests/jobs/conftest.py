from tests.core.conftest import board, pytest_pyfunc_call, rig  # noqa: F401
from tests.processes.fixtures import own  # noqa: F401
