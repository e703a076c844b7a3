import pytest
from mcp import Client, types

from callboard.mcp import TasksClient
from tests.processes.process import ROOT, Process, eventually, free_port, listening


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_client_approves_the_refund_after_a_kill(own, tmp_path, anyio_backend):
    port, asked = free_port(), []

    def serve():
        example = ROOT / "examples" / "agent_server.py"
        server = own(Process(example, port, cwd=tmp_path, env={"MODEL": ""}))
        eventually(lambda: listening(port))
        return server

    async def agree(context, params):
        asked.append(params.message)
        return types.ElicitResult(action="accept", content={"value": True})

    def connect():
        url = f"http://127.0.0.1:{port}/mcp"
        return Client(url, extensions=[TasksClient()], elicitation_callback=agree)

    server = serve()
    async with connect() as client:
        tasks = client.extension(TasksClient)
        id = (await tasks.start("support", {"request": "Refund order 7"})).id
        async for task in tasks.watch(id):
            if task.questions:
                break
    server.kill()
    assert not (tmp_path / "refunds.txt").exists()

    serve()
    async with connect() as client:
        result = await client.extension(TasksClient).wait(id)

    assert asked == ["Allow refund(order=7, euros=25)?"]
    assert result.content[0].text == "Refunded 25 euros for order 7."
    assert (tmp_path / "refunds.txt").read_text() == "7 25\n"
