"""`Sandbox`, `rerun` and `callboard worker` on a FastMCP server."""

import runpy
import subprocess
import sys

import pytest
from fastmcp import FastMCP

from callboard import InvalidInput
from callboard.testing import Sandbox, rerun

APP = """
import contextlib, pathlib
from fastmcp import Context, FastMCP
from callboard import Board, current_task
from callboard.fastmcp import TaskConfig, TasksExtension

@contextlib.asynccontextmanager
async def lifespan(server):
    yield {"greeting": "Hello"}

board = Board(pathlib.Path(__file__).with_name("tasks.db"), run=RUN)
mcp = FastMCP("app", lifespan=lifespan)
mcp.add_extension(TasksExtension(board))

@mcp.tool(task=TaskConfig(resume=True))
async def greet(name: str, ctx: Context, pause: float = 0) -> str:
    await current_task().sleep("pause", pause)
    return f"{ctx.lifespan_context['greeting']}, {name}"
"""


@pytest.fixture
def anyio_backend():
    return "asyncio"


def load(folder, run):
    (folder / "app.py").write_text(APP.replace("RUN", str(run)))
    app = runpy.run_path(str(folder / "app.py"))
    return app["mcp"], app["board"]


async def test_sandbox_restarts_a_tool_inside_its_lifespan(tmp_path):
    mcp, board = load(tmp_path, True)
    async with Sandbox(mcp) as sandbox:
        task = await board.start("greet", {"name": "Ada", "pause": 3600})
        await sandbox.restart(crash=True)
        await sandbox.advance(3600)
        assert (await board.result(task.id))["content"][0]["text"] == "Hello, Ada"
    assert not (tmp_path / "tasks.db").exists()


async def test_worker_runs_a_task_that_rerun_then_matches(tmp_path):
    mcp, board = load(tmp_path, False)
    command = [sys.executable, "-m", "callboard"]
    with subprocess.Popen([*command, "worker", "app:mcp"], cwd=tmp_path) as worker:
        try:
            async with mcp.lifespan_context():
                task = await board.wait((await board.start("greet", {"name": "Ada"})).id)
        finally:
            worker.terminate()
    assert task.result["content"][0]["text"] == "Hello, Ada"
    assert (await rerun(mcp, tmp_path / "tasks.db")).result == task.result
    subprocess.run([*command, "rerun", "tasks.db", "--app", "app:mcp"], cwd=tmp_path, check=True)


def test_server_with_no_extension_is_refused():
    with pytest.raises(InvalidInput, match="TasksExtension"):
        Sandbox(FastMCP("bare"))
