"""The examples for FastMCP and for the low-level server, each across two processes."""

import gzip
import shutil
import sys

import pytest
from mcp import StdioServerParameters

from callboard.mcp import TasksClient
from tests.mcp.clients import connect, never_answers, saying
from tests.processes.process import ROOT, STARTUP

pytestmark = pytest.mark.parametrize("anyio_backend", ["asyncio"])


def copy_of(example, folder):
    script = shutil.copy(ROOT / "examples" / example, folder)
    return StdioServerParameters(command=sys.executable, args=[script], env=STARTUP)


async def test_fastmcp_question_left_open_is_answered_in_the_next_process(tmp_path, anyio_backend):
    server, seen = copy_of("fastmcp_server.py", tmp_path), []
    (tmp_path / "a.log").write_text("started")
    async with connect(server, elicitation_callback=never_answers) as client:
        tasks = client.extension(TasksClient)
        id = (await tasks.start("compress_logs", {"folder": str(tmp_path)})).id
        async for task in tasks.watch(id):
            if task.questions:
                break

    (tmp_path / "b.log").write_text("too late: the files are on record")
    async with connect(server, elicitation_callback=saying({"value": True}, seen=seen)) as client:
        result = await client.extension(TasksClient).wait(id)
    assert [each.message for each in seen] == ["Compress a.log?"]
    assert result.content[0].text == "Compressed 1."
    assert gzip.decompress((tmp_path / "a.log.gz").read_bytes()) == b"started"
    assert [path.name for path in tmp_path.glob("*.log")] == ["b.log"]


async def test_lowlevel_call_to_the_next_process_joins_the_first_task(tmp_path, anyio_backend):
    server, arguments = copy_of("lowlevel_server.py", tmp_path), {"path": str(tmp_path / "a.csv")}
    async with connect(server) as client:
        first = await client.extension(TasksClient).start("wait_for_file", arguments)

    async with connect(server) as client:
        tasks = client.extension(TasksClient)
        assert (await tasks.start("wait_for_file", arguments)).id == first.id
        (tmp_path / "draft").write_text("1,2")
        (tmp_path / "draft").rename(tmp_path / "a.csv")
        assert (await tasks.wait(first.id)).content[0].text == "a.csv has 3 bytes."
