import runpy

import httpx

from tests.docs.pages import ROOT, blocks


async def test_order_of_the_web_app_is_shipped_once_its_webhook_comes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [block] = [block for block in blocks(ROOT / "docs" / "jobs.md") if block.title]
    (tmp_path / block.title).write_text(block.text, encoding="utf-8")
    module = runpy.run_path(block.title)
    app, board = module["app"], module["board"]
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://shop")

    async with module["lifespan"](app), client:
        id = (await client.post("/orders/A7")).json()["id"]
        for _ in range(2):
            sent = await client.post("/webhook?order=A7&event=evt_1&cents=2500")
            assert sent.status_code == 200
        assert [chunk.value async for chunk in board.stream(id)] == ["2500 cents from bank"]
        assert await board.result(id) == "shipped A7"
