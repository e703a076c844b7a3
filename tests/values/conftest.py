import pytest

from callboard._core.values.codec import warn_once
from tests.core.conftest import board, rig  # noqa: F401


@pytest.fixture(autouse=True)
def unwarned():
    """A warning is given once in a process, and each test expects its own."""
    warn_once.cache_clear()
