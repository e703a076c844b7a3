"""The whole programs of the guides, saved under their titles and put to work."""

import contextlib
import json
import runpy
from datetime import timedelta

import anyio
import httpx
import mcp
import pytest
from fastmcp import Client

from callboard import Board, TaskContext
from callboard.mcp import TaskServer
from callboard.testing import Sandbox
from tests.docs.pages import ROOT, blocks


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(page):
        [block] = [block for block in blocks(ROOT / "docs" / page) if block.title]
        (tmp_path / block.title).write_text(block.text, encoding="utf-8")
        return runpy.run_path(block.title)

    monkeypatch.chdir(tmp_path)
    return load


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_fastmcp_server_deploys_once_it_is_approved(load, anyio_backend):
    async def agree(*question):
        return {"value": True}

    server = load("fastmcp.md")["mcp"]
    async with Client(server, elicitation_handler=agree) as client:
        assert (await client.call_tool("deploy", {"service": "shop"})).data == "live"


async def test_nightly_task_runs_within_a_day(load):
    board = load("queues.md")["board"]
    async with Sandbox(board) as sandbox:
        await sandbox.advance(timedelta(hours=25))  # the longest night has that many
        assert {(task.name, task.status) for task in await board.list()} == {
            ("reconcile", "completed")
        }


async def test_order_of_the_web_app_is_shipped_once_its_webhook_comes(load):
    module = load("jobs.md")
    app, board = module["app"], module["board"]
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://shop")

    async with module["lifespan"](app), client:
        assert (await client.post("/webhook?order=A7&event=early&cents=1")).status_code == 404
        id = (await client.post("/orders/A7")).json()["id"]
        for _ in range(2):
            sent = await client.post("/webhook?order=A7&event=evt_1&cents=2500")
            assert sent.status_code == 200
        assert [chunk.value async for chunk in board.stream(id)] == ["2500 cents from bank"]
        assert await board.result(id) == "shipped A7"
        assert (await client.post("/webhook?order=A7&event=late&cents=1")).status_code == 409


async def test_output_resource_reads_as_the_guide_shows(tmp_path):
    server = TaskServer("builds", board=Board(tmp_path / "tasks.db", shutdown_grace=0))

    @server.tool(task=True)
    async def build(task: TaskContext) -> None:
        await task.emit("built")
        await anyio.sleep_forever()

    async with mcp.Client(server) as client:
        id = (await server.call_tool("build", {}, task=True)).id
        async with contextlib.aclosing(server.board.stream(id)) as chunks:
            await anext(chunks)
        [page] = (await client.read_resource(f"callboard://tasks/{id}/output")).contents

    [shown] = [block for block in blocks(ROOT / "docs" / "mcp.md") if block.language == "json"]
    assert json.loads(page.text.replace(id, "ID")) == json.loads(shown.text)
