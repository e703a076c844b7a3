"""Fixtures for every folder whose tests run real processes."""

import sys

import pytest


@pytest.fixture
def own():
    """Hand it a process, which then ends with the test. A failure shows what it wrote."""
    processes = []

    def own(process):
        processes.append(process)
        return process

    yield own
    for process in processes:
        sys.stderr.write(process.close())
