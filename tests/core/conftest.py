import functools
import inspect

import anyio
import pytest

from tests.core.rig import Rig

PATIENCE = 30


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Fail an async test that waits for ever, with a traceback that shows where."""
    test = pyfuncitem.obj
    if inspect.iscoroutinefunction(test):

        @functools.wraps(test)
        async def bounded(**fixtures):
            with anyio.fail_after(PATIENCE):
                await test(**fixtures)

        pyfuncitem.obj = bounded
    return (yield)


@pytest.fixture
def rig(log):
    return Rig(log)


@pytest.fixture
async def board(rig):
    """An open board."""
    async with rig.board() as board:
        yield board
