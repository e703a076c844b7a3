import pytest


@pytest.fixture
def record(tmp_path):
    """The path for an export."""
    return tmp_path / "task.jsonl"
