"""Installing Callboard beside an application that is still on the first major version of mcp."""

import socket
import subprocess
from pathlib import Path

import httpx2
import pytest

from tests.interop.installs import Environment
from tests.processes.process import eventually, listening

pytestmark = [pytest.mark.interop, pytest.mark.timeout(900)]

ROOT = Path(__file__).parents[2]
# Releases of one month. That mcp cannot even be imported beside a much newer pydantic.
APPLICATION = ["mcp==1.12.*", "fastapi==0.116.*", "pydantic==2.11.*", "uvicorn==0.35.*"]
PROGRAM = """
import asyncio, callboard

board = callboard.Board("tasks.db")

@board.task
async def double(n: int) -> int:
    return n * 2

async def main():
    async with board:
        task = await board.wait((await board.start("double", {"n": 21})).id)
        print(task.id, task.result)

asyncio.run(main())
"""


@pytest.fixture(scope="module")
def older(tmp_path_factory):
    older = Environment(tmp_path_factory.mktemp("older"))
    older.before = older.install(*APPLICATION)
    older.after = older.install(ROOT)
    older.task, older.result = older.run("-c", PROGRAM).stdout.split()
    return older


def test_install_changes_no_package_of_the_application(older):
    assert older.before.items() <= older.after.items()
    older.run("-m", "pip", "check")
    older.run("-c", "import fastapi, mcp.server.fastmcp")


def test_board_and_commands_work_there(older):
    assert older.result == "42"
    assert "double" in older.run("-m", "callboard", "list", "tasks.db").stdout
    for command in ("show", "replay", "export"):
        assert "42" in older.run("-m", "callboard", command, "tasks.db", older.task).stdout
    for command in ("stats", "verify"):
        older.run("-m", "callboard", command, "tasks.db")


def test_inspector_works_there(older):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = older.command("-m", "callboard", "ui", "tasks.db", "--port", str(port))
    with subprocess.Popen(command, cwd=older.folder, stdout=subprocess.PIPE, text=True) as ui:
        try:
            url = next(word for line in ui.stdout for word in line.split() if "http://" in word)
            eventually(lambda: listening(port))
            with httpx2.Client(follow_redirects=True, trust_env=False) as browser:
                assert "double" in browser.get(f"{url}tasks").text
        finally:
            ui.terminate()


@pytest.mark.parametrize(
    ("arguments", "needed"),
    [
        (["-c", "import callboard.mcp"], "needs mcp>=2.4.1,<2.5, and this environment has 1.12"),
        (["-m", "callboard", "demo"], "needs mcp>=2.4.1,<2.5, and this environment has 1.12"),
        (["-c", "import callboard.fastmcp"], "pip install 'callboard[fastmcp]'"),
    ],
)
def test_what_needs_a_newer_sdk_says_so(older, arguments, needed):
    done = older.run(*arguments, check=False)
    assert done.returncode == 1
    assert needed in done.stderr.splitlines()[-1]
