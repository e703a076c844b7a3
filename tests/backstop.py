"""End the process if a test outlives its timeout, so that no test can hang the suite.

pytest-timeout raises in the main thread. That does not stop a test whose event loop lives on, and
its timer is off by the time that the teardown waits for that loop.
"""

import faulthandler
import os
import sys

import pytest

MARGIN = 10
LIMIT = pytest.StashKey[float]()
STDERR = pytest.StashKey[int]()


def pytest_configure(config):
    config.stash[STDERR] = os.dup(sys.__stderr__.fileno())  # the real one, not the captured one


def arm(item):
    if limit := item.stash.get(LIMIT, None):
        faulthandler.dump_traceback_later(limit, exit=True, file=item.config.stash[STDERR])


@pytest.hookimpl(tryfirst=True)
def pytest_timeout_set_timer(item, settings):
    item.stash[LIMIT] = settings.timeout + MARGIN
    arm(item)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item):
    arm(item)  # again, because pytest disarms it when a test fails
    try:
        return (yield)
    finally:
        faulthandler.cancel_dump_traceback_later()
