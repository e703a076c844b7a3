import runpy
import zipfile

from mcp import Client
from mcp.types import ElicitResult

from tests.docs.pages import ROOT, blocks


async def test_readme_server_does_its_job(tmp_path, monkeypatch):
    async def agree(context, question):
        return ElicitResult(action="accept", content={"value": True})

    monkeypatch.chdir(tmp_path)
    [block] = [block for block in blocks(ROOT / "README.md") if block.title]
    (tmp_path / block.title).write_text(block.text, encoding="utf-8")
    for folder in ("photos", "vault"):
        (tmp_path / folder).mkdir()
    (tmp_path / "photos" / "cat.jpg").touch()

    async with Client(runpy.run_path(block.title)["server"], elicitation_callback=agree) as client:
        result = await client.call_tool("back_up", {"folder": "photos", "vault": "vault"})

    with zipfile.ZipFile(result.content[0].text) as archive:
        assert archive.namelist() == ["cat.jpg"]
    assert (tmp_path / "vault" / "photos.zip").exists()
