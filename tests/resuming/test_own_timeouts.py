"""Of a handler's own nested timeouts, a resumed run meets the one that the first run met."""

import functools

import anyio
import pytest

from callboard import Board, TaskConfig, TaskContext
from tests.core.rig import logged, reason
from tests.internals import in_world

from . import virtual


async def run_twice(log, changed):
    did, began = [], anyio.current_time()

    async def hang() -> None:
        await anyio.sleep_forever()

    async def do(what: str) -> str:
        did.append(what)
        return what

    async def order(task: TaskContext):
        with anyio.move_on_after(None if changed and task.attempt > 1 else 20):
            await task.step("reserve", anyio.sleep, 12)
            with anyio.move_on_after(14):
                await task.step("card", hang)
            return await task.step("invoice", do, "invoiced")
        how = await task.step("call off", do, "called off")
        await task.receive("close", bool)
        return how

    board = in_world(Board(log), now=lambda: 1e6 + anyio.current_time() - began)
    board.task(config=TaskConfig(resume=True))(order)
    async with board:
        id = (await board.start(order)).id
        await logged(board, id, "waiting")
    async with board:
        await board.send(id, "close", True)
        return await board.wait(id), did


@pytest.mark.parametrize("loop", virtual.LOOPS)
@pytest.mark.parametrize("changed", [False, True], ids=["same code", "outer timeout dropped"])
def test_order_that_was_called_off_is_never_invoiced(tmp_path, loop, changed):
    task, did = virtual.run(loop, functools.partial(run_twice, tmp_path / "tasks.db", changed))
    assert did == ["called off"]
    assert reason(task) == "changed" if changed else task.result == "called off"
