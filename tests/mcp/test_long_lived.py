"""A tool that publishes and continues, on each kind of server."""

import pytest

from callboard import Board, Continue, current_task
from callboard.mcp import TasksClient
from tests.core.rig import waits_for
from tests.mcp.adapters import ADAPTERS, text
from tests.mcp.clients import KINDS, connect, saying, send

pytestmark = pytest.mark.parametrize("adapter", ADAPTERS.values(), ids=list(ADAPTERS))


@pytest.fixture
def anyio_backend():
    return "asyncio"


async def count(left: int) -> Continue | str:
    task = current_task()
    await task.publish({"left": left})
    await task.receive(f"go {left}", bool)
    return Continue({"left": left - 1}) if left else "done"


async def test_client_sees_what_is_published_in_rounds_on_each_side_of_a_restart(adapter, log):
    async def go_on(served, client, id, left):
        await waits_for(served.board, id, f"go {left}")
        shown = await send(client, "tasks/get", taskId=id)
        assert shown["_meta"]["callboard/published"] == {"left": left}
        await served.board.send(id, f"go {left}", True)

    def server():
        return adapter(Board(log, shutdown_grace=0), {count: {"resume": True}})

    async with connect((served := server()).server) as client:
        id = (await client.extension(TasksClient).start("count", {"left": 3})).id
        for left in 3, 2:
            await go_on(served, client, id, left)
    async with connect((served := server()).server) as client:
        for left in 1, 0:
            await go_on(served, client, id, left)
        assert text(await client.extension(TasksClient).wait(id)) == "done"


@pytest.mark.parametrize("kind", KINDS)
async def test_each_round_asks_its_own_question(adapter, log, kind):
    async def spell(word: str = "") -> Continue | str:
        word += await adapter.elicit("Next letter?")
        return word if len(word) == 2 else Continue({"word": word})

    answers = saying({"value": "o"}, {"value": "k"})
    async with connect(
        adapter(log, {spell: {}}).server, kind, elicitation_callback=answers
    ) as client:
        assert text(await client.call_tool("spell", {})) == "ok"
