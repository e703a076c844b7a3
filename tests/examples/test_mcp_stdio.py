import ast
import json
import shutil
import sys

import pytest
from mcp import Client, StdioServerParameters, types

from callboard.mcp import TasksClient
from tests.processes.process import ROOT, STARTUP

EXAMPLE = ROOT / "examples" / "mcp_stdio.py"


def pasted_configuration(folder):
    """The one in the example's docstring, for a copy of the example in `folder`."""
    text = ast.get_docstring(ast.parse(EXAMPLE.read_text()))
    text = text[text.index("{") : text.rindex("}") + 1]
    text = text.replace("/path/to/.venv/bin/python", sys.executable)
    text = text.replace("/path/to/examples/mcp_stdio.py", shutil.copy(EXAMPLE, folder))
    return StdioServerParameters(**json.loads(text)["mcpServers"]["duplicates"], env=STARTUP)


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_question_left_open_in_one_session_is_answered_in_the_next(tmp_path, anyio_backend):
    (photos := tmp_path / "photos").mkdir()
    for name, content in {"a.jpg": "sea", "b.jpg": "sea", "c.jpg": "hill"}.items():
        (photos / name).write_text(content)
    server, asked = pasted_configuration(tmp_path), []

    async def agree(context, params):
        asked.append(params.message)
        return types.ElicitResult(action="accept", content={"value": True})

    async with Client(server, extensions=[TasksClient()], elicitation_callback=agree) as client:
        refused = await client.call_tool("set_aside_duplicates", {"folder": str(photos / "a.jpg")})
        assert refused.is_error
        assert "is not a folder" in refused.content[0].text
        tasks = client.extension(TasksClient)
        id = (await tasks.start("set_aside_duplicates", {"folder": str(photos)})).id
        async for task in tasks.watch(id):
            if task.questions:
                break

    (photos / "d.jpg").write_text("hill")  # too late: the scan is on record
    async with Client(server, extensions=[TasksClient()], elicitation_callback=agree) as client:
        result = await client.extension(TasksClient).wait(id)

    assert asked == ["Set aside b.jpg?"]
    [moved] = photos.glob("duplicates-*/*")
    assert result.content[0].text == f"Moved 1 to {moved.parent}."
    assert moved.name == "b.jpg"
    assert sorted(path.name for path in photos.glob("*.jpg")) == ["a.jpg", "c.jpg", "d.jpg"]
