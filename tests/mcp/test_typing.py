"""Types are part of the API."""

import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def test_overloads_of_call_tool_give_exact_types():
    # With no options of its own, this shares its cache with `make lint`.
    command = [sys.executable, "-m", "mypy", HERE / "typed_calls.py"]
    done = subprocess.run(command, cwd=HERE.parents[1], capture_output=True, text=True)
    assert done.stdout.startswith("Success: no issues found in 1 source"), done.stdout + done.stderr
