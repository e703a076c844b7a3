"""The shop's handlers that need format 2."""

import anyio

from callboard import Queue, TaskCancelled, TaskConfig, TaskContext
from tests.format.shop import KEPT


def add_workshop(board, steps):
    async def glue():
        steps.append("glue")
        raise ConnectionError("no glue")

    async def nail():
        steps.append("nail")
        return "nailed"

    @board.task(config=TaskConfig(resume=True, **KEPT))
    async def mend(task: TaskContext):
        try:
            how = await task.step("glue", glue)
        except ConnectionError:
            how = await task.step("nail", nail)
        await task.emit(how)
        with anyio.move_on_after(0.05):
            await task.sleep("lunch", 3600)
        child = await board.start("sweep", key="sweep")
        async with anyio.create_task_group() as branches:
            branches.start_soon(task.sleep, "dry", 0.05)
            branches.start_soon(board.wait, child.id)
            size = await task.receive("size", int)
        return [how, size.value, (await task.receive("paid", bool)).value]

    @board.task(config=TaskConfig(**KEPT))
    async def sweep():
        return "swept"

    @board.task(config=TaskConfig(on_cancel="unwind", **KEPT))
    async def lend(task: TaskContext):
        try:
            await task.receive("returned", bool)
        except TaskCancelled:
            await task.step("nail", nail)
            raise

    @board.task(config=TaskConfig(resume=True, queue=Queue("kiln", concurrency=1), **KEPT))
    async def fire(task: TaskContext):
        return (await task.receive("cooled", str)).value

    @board.task(config=TaskConfig(resume=True, **KEPT))
    async def commission(task: TaskContext):
        await task.step("nail", nail)
        child = await board.start("fire", key="pot")
        if task.first_id == task.id:
            raise ConnectionError("the customer is away")
        return (await board.wait(child.id)).result
