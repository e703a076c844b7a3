"""Runs one of the drivers of drivers/ against a bakery, and collects what it saw."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.interop import installs, serving

DRIVERS = Path(__file__).parent / "drivers"
PATIENCE = 90


def drive(driver, style, transport, server, log):
    """Run a driver to its end, and return its reports as one dictionary."""
    command = [*_command(driver, log.parent), style]
    if transport == "stdio":
        return _reports([*command, *serving.stdio_command(server, log)])
    with serving.over_http(server, log) as url:
        return _reports([*command, url])


def outcomes(driver, style, server, calls, folder):
    """What a driver gets from these calls of the stdio server that the command `server` starts."""
    command = [*_command(driver, folder), style, *server]
    return _reports(command, CALLS=json.dumps(calls))["outcomes"]


def _command(driver, folder):
    if driver.startswith("typescript"):
        # Node looks for packages beside the script, so the script goes to where they are.
        (folder / "node_modules").symlink_to(installs.node_modules())
        for script in DRIVERS.glob("*.mjs"):
            shutil.copy(script, folder)
        return [installs.node(), folder / f"{driver}.mjs"]
    own = driver.startswith(("fastmcp", "openai"))
    python = installs.python(driver.replace("_", "-")) if own else sys.executable
    return [python, DRIVERS / f"{driver}.py"]


def _reports(command, **variables):
    env = installs.ENVIRONMENT | variables
    with subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, text=True, process_group=0
    ) as process:
        try:
            output, _ = process.communicate(timeout=PATIENCE)
        except subprocess.TimeoutExpired as hung:
            seen = (hung.output or b"").decode()
            pytest.fail(f"The driver hung after it had seen:\n{seen}", pytrace=False)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # with any stdio server that it left
    if process.returncode:
        pytest.fail(f"The driver failed after it had seen:\n{output}", pytrace=False)
    return {key: seen for line in output.splitlines() for key, seen in json.loads(line).items()}
