"""A process of an earlier release, from this repository's history, that does what it is told."""

import contextlib
import io
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import anyio
import pytest

COMMITS = {"1.0": "cd5d853", "1.1": "efc8c1d"}
PACKAGES = ["runtime", "statemachine", "storage"]
ROOT = Path(__file__).parents[2]


def install(release, folder):
    """Returns the environment in which Python imports that release."""
    command = ["git", "archive", COMMITS[release], *PACKAGES]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("This copy of the repository lacks its history.")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return {**os.environ, "PYTHONPATH": os.pathsep.join(str(folder / each) for each in PACKAGES)}


class OldProcess(contextlib.AbstractContextManager):
    def __init__(self, environment, log, *, run=True):
        self.process = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("old_program.py"), log, "run" * run],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.opened = self.process.stdout.readline() == "open\n"

    async def __call__(self, expression):
        """Await an expression there, in which `board` is its board."""
        print(expression, file=self.process.stdin, flush=True)
        reply = await anyio.to_thread.run_sync(self.process.stdout.readline, abandon_on_cancel=True)
        assert reply, self.stop()
        return json.loads(reply)

    def stop(self):
        """Let it close its board, and return what it complained of."""
        return self.process.communicate(timeout=30)[1]

    def __exit__(self, *exc_info):
        with self.process:
            self.process.kill()
