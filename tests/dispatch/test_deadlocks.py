"""A parent that waits for a child in its own queue."""

import anyio
import pytest

from callboard import Queue, TaskConfig, TaskContext
from tests.core.rig import DAY, reason, until
from tests.dispatch.jobs import rest


def add_family(board, queue, go=None, **config):
    """`node` waits for the first of `below`, which is a handler's name, and so on down."""

    async def node(below: list[str], task: TaskContext, in_step: bool = False) -> int:
        async def descend() -> int:
            child = await board.start(below[0], {"below": below[1:]}, key="child")
            return 1 + await board.result(child.id)

        if go is not None:
            await go.wait()
        if not below:
            return 0
        return await (task.step("descend", descend) if in_step else descend())

    board.task(name="queued", config=TaskConfig(queue=queue, **config))(node)
    board.task(name="free")(node)
    return board


async def descend(board, *below, owner=None, **arguments):
    return (await board.start("queued", {"below": list(below), **arguments}, owner=owner)).id


@pytest.mark.parametrize(
    ("queue", "below", "in_step"),
    [
        (Queue("q", concurrency=1), ["queued"], False),
        (Queue("q", concurrency=1), ["queued"], True),
        (Queue("q", concurrency=1), ["free", "free", "queued"], False),
        (Queue("q", concurrency=5, per_group=1), ["queued"], False),
        (Queue("q", concurrency=2), ["queued", "queued"], False),
    ],
    ids=["child", "in a step", "through others", "its group", "grandchild"],
)
async def test_parent_that_takes_the_room_of_its_child_fails_with_the_cause(
    board, queue, below, in_step
):
    add_family(board, queue, retries=3)
    task = await board.wait(await descend(board, *below, in_step=in_step))
    assert reason(task) == "deadlock"
    assert "fill the queue 'q'. Give the children another queue." in task.error.message
    for task in await board.list():
        await board.wait(task.id)


async def test_parent_that_waits_on_after_its_timeout_does_not_hold_the_queue_for_its_grace(
    rig, board
):
    began, queue = anyio.Event(), Queue("q", concurrency=1)
    add_family(board, queue)

    @board.task(config=TaskConfig(queue=queue, timeout=60, cancel_grace=DAY, on_cancel="notify"))
    async def parent(task: TaskContext) -> None:
        began.set()
        await task.cancelled()
        await board.wait(await descend(board))

    id = (await board.start(parent)).id
    await began.wait()
    rig.jump(61)
    assert (await board.wait(id)).status == "failed"
    assert "abandoned" not in [event.kind for event in await board.history(id)]


async def test_parent_with_room_beside_it_gets_all_its_children(board):
    config = TaskConfig(queue=Queue("q", concurrency=2))

    @board.task(config=config)
    async def child() -> None: ...

    @board.task(config=config)
    async def parent() -> None:
        async with anyio.create_task_group() as group:
            for _ in range(8):
                group.start_soon(board.result, await board.start(child))

    await board.result(await board.start(parent))


async def test_parent_waits_for_room_that_a_working_task_will_leave(board, jobs):
    queue = Queue("q", concurrency=2)
    jobs.add_to(add_family(board, queue), queue)
    await board.start("job", {"label": "a"})
    parent = await descend(board, "queued")
    await until(lambda: board.statistics().subscriptions)
    await rest(board)
    assert "waits its turn in the queue 'q'" in (await board.get(parent)).message
    jobs.release("a")
    assert await board.result(parent) == 1


async def test_of_parents_in_two_processes_only_the_younger_fails(rig):
    go, queue = anyio.Event(), Queue("q", concurrency=2)
    async with add_family(rig.board(), queue, go, max_running=1) as one:
        older = await descend(one, "queued")
        await until(lambda: one.statistics().held)
        async with add_family(rig.board(), queue, go) as two:
            younger = await descend(two, "queued")
            await until(lambda: two.statistics().held)
            go.set()
            await rest(one, two, one, two)
            assert reason(await one.wait(younger)) == "deadlock"
            assert await one.result(older) == 1
