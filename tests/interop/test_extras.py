"""A wheel and a git URL, with each extra and with none, do their main job outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import tomllib

import pytest

from tests.docs.pages import ROOT, blocks
from tests.interop.installs import Environment
from tests.processes.process import eventually

pytestmark = [pytest.mark.interop, pytest.mark.timeout(900)]

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]

CALL_DEPLOY = """
import asyncio, fastmcp, server

async def agree(*question):
    return {"value": True}

async def main():
    async with fastmcp.Client(server.mcp, elicitation_handler=agree) as client:
        print((await client.call_tool("deploy", {"service": "shop"})).data)

asyncio.run(main())
"""
RUN_AGENT = """
from pydantic_ai import Agent
from callboard import Board, TaskConfig
from callboard.pydantic_ai import CallboardDurability

agent = Agent("test", name="support", capabilities=[CallboardDurability()])
board = Board("tasks.db")

@agent.tool_plain
def look_up() -> str:
    return "found"

@board.task(config=TaskConfig(resume=True))
async def support() -> str:
    return (await agent.run("Hi.")).output

print(board.blocking.result(board.blocking.start(support)))
"""
ENQUEUE = """
from shop.models import Order
from shop.tasks import ship

ship.enqueue(Order.objects.create(item="kettle").id)
"""


def program_of(page):
    return next(each.text for each in blocks(ROOT / "docs" / page) if each.language == "python")


def statuses(environment, log="tasks.db"):
    listed = environment.run("-m", "callboard", "list", log, "--json").stdout
    return {task["name"]: task["status"] for task in json.loads(listed)}


def with_none(environment, request):
    assert "completed" in environment.run("-m", "callboard", "demo").stdout
    environment.run("-c", program_of("concepts.md"))
    assert statuses(environment) == {"sell": "completed"}


def with_postgres(environment, request):
    url = request.getfixturevalue("postgres").url(schema=environment.folder.name)
    environment.run("-c", program_of("concepts.md").replace("tasks.db", url))
    assert statuses(environment, url) == {"sell": "completed"}


def with_fastmcp(environment, request):
    (environment.folder / "server.py").write_text(program_of("fastmcp.md"), encoding="utf-8")
    assert environment.run("-c", CALL_DEPLOY).stdout == "live\n"
    assert statuses(environment) == {"deploy": "completed"}


def with_pydantic_ai(environment, request):
    assert "found" in environment.run("-c", RUN_AGENT).stdout
    assert statuses(environment) == {"support": "completed"}


def with_openai_agents(environment, request):
    assert environment.run("-c", program_of("agents.md")).stdout == "Hello.\n"
    assert statuses(environment) == {"support": "completed"}


def with_django(environment, request):
    shutil.copytree(ROOT / "examples" / "django_site", environment.folder, dirs_exist_ok=True)
    environment.run("manage.py", "migrate", "--run-syncdb")
    environment.run("manage.py", "shell", "-c", ENQUEUE)
    command = environment.command("manage.py", "callboard_worker")
    with subprocess.Popen(command, cwd=environment.folder, env=environment.variables) as worker:
        try:
            eventually(lambda: statuses(environment)["shop.tasks.ship"] == "completed")
        finally:
            worker.terminate()


def python_for_django():
    python = os.environ.get("DJANGO_PYTHON", sys.executable)
    if subprocess.run([python, "-c", "import sys; exit(sys.version_info < (3, 12))"]).returncode:
        pytest.skip("Django 6 needs Python 3.12. Try: make interop DJANGO_PYTHON=python3.12")
    return python


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    build = [sys.executable, "-m", "build", "--wheel", "--outdir", folder, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    return folder / f"callboard-{PROJECT['version']}-py3-none-any.whl"


@pytest.mark.parametrize(
    "extra", ["none", *sorted(PROJECT["optional-dependencies"].keys() - {"dev"})]
)
def test_wheel_and_git_url_do_their_main_job(extra, wheel, tmp_path, request):
    job = globals()[f"with_{extra.replace('-', '_')}"]
    name = "callboard" if extra == "none" else f"callboard[{extra}]"
    environment = Environment(
        tmp_path, python_for_django() if extra == "django" else sys.executable
    )
    sources = {"wheel": wheel.as_uri(), "git": f"git+file://localhost{ROOT}"}  # git's is HEAD
    for kind, source in sources.items():
        if kind == "git" and not (ROOT / ".git").exists():
            pytest.skip("This copy of the repository lacks its history.")
        (folder := tmp_path / kind).mkdir()
        environment.folder = folder
        installed = environment.install(f"{name} @ {source}")
        assert ("fastmcp" in installed) == (extra == "fastmcp")
        version = environment.run("-m", "callboard", "--version").stdout
        assert version.split()[-1] == PROJECT["version"]
        job(environment, request)
        environment.run("-m", "pip", "uninstall", "--yes", "callboard")
