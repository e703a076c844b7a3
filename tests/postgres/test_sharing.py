"""What one replica begins, any other carries on, with notifications and without."""

import contextlib

import anyio
import pytest

from callboard import Board, Queue, TaskConfig, TaskContext
from tests.core.rig import until

pytestmark = pytest.mark.postgres


@pytest.fixture(params=["url", "pooled_url"])
def location(request):
    return request.getfixturevalue(request.param)


@contextlib.asynccontextmanager
async def replicas(location, handler, config=None):
    async with contextlib.AsyncExitStack() as stack:
        boards = [Board(location, shutdown_grace=0) for _ in range(3)]
        for board in boards:
            board.task(config=config)(handler)
            await stack.enter_async_context(board)
        with anyio.fail_after(60):
            yield boards


async def test_question_message_and_output_cross_replicas(location):
    async def chat(task: TaskContext) -> None:
        await task.emit(await task.ask("Who is there?", str))
        await task.emit((await task.receive("note", str)).value)

    async with replicas(location, chat) as (holder, second, third):
        id = (await holder.start("chat")).id
        await second.wait(id, until="input_required")
        await third.answer(id, {"q1": "Ada"})
        heard = []
        async for chunk in second.stream(id):
            heard.append(chunk.value)
            if len(heard) == 1:
                await third.send(id, "note", "hello")
        assert heard == ["Ada", "hello"]


async def test_queue_limits_all_replicas_together(location):
    running, most = set(), [0]

    async def job(n: int) -> int:
        running.add(n)
        most[0] = max(most[0], len(running))
        await until(lambda: most[0] >= 2)
        await anyio.sleep(0.01)
        running.remove(n)
        return n

    async with replicas(location, job, TaskConfig(queue=Queue("q", concurrency=2))) as boards:
        tasks = [await boards[n % 3].start("job", {"n": n}) for n in range(15)]
        assert [await boards[0].result(task) for task in tasks] == list(range(15))
    assert most == [2]


async def test_board_shows_no_password(url, postgres):
    async with Board(url) as board:
        assert postgres.password not in f"{board!r}{board}"
