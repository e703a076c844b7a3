"""`callboard worker`, and the collector's settings while it runs."""

import gc
import signal

import pytest

from tests.cli.running import PROGRAM, attempt
from tests.internals import collector
from tests.processes.events import query
from tests.processes.fixtures import own  # noqa: F401
from tests.processes.process import Process, eventually

SERVER = """
import contextlib, gc, sys
import anyio
from mcp.server.mcpserver import Context
from callboard import Board, TaskContext
from callboard.mcp import TaskServer

@contextlib.asynccontextmanager
async def lifespan(server):
    print("lifespan entered", file=sys.stderr)
    try:
        yield "the pool"
    finally:
        print("lifespan left", file=sys.stderr)

server = TaskServer(board=Board("tasks.db", run=False, shutdown_grace=20), lifespan=lifespan)

@server.tool(task=True)
async def work(context: Context) -> None:
    state = context.request_context.lifespan_context
    print("working with", state, gc.get_threshold()[0], gc.get_freeze_count() > 0, file=sys.stderr)
    while not await anyio.Path("released").exists():
        await anyio.sleep(0.01)

server.board.schedule("work", "* * * * * *")
"""


@pytest.mark.parametrize(
    ("number", "options", "status"),
    [(signal.SIGTERM, [], -signal.SIGTERM), (signal.SIGINT, ["--trio"], 0)],
)
def test_worker_runs_a_server_and_lets_its_handlers_finish(own, tmp_path, number, options, status):  # noqa: F811
    (tmp_path / "app.py").write_text(SERVER)
    where = {"cwd": tmp_path, "env": {"PYTHONPATH": ""}}  # so that only the worker freezes objects
    worker = own(Process(*PROGRAM[1:], "worker", "app:server", *options, **where))
    eventually(lambda: f"working with the pool {collector.THRESHOLD} True" in worker.stderr)
    worker.signal(number)
    (tmp_path / "released").touch()
    assert worker.wait() == status
    assert set(query(tmp_path / "tasks.db", "SELECT status FROM tasks")) == {("completed",)}
    assert worker.stderr.count("lifespan entered") == worker.stderr.count("lifespan left") == 1
    assert "Traceback" not in worker.stderr


@pytest.mark.parametrize(
    ("app", "why"),
    [
        ("app.py", "is not MODULE:OBJECT"),
        ("no_such_module:board", "cannot be loaded: ModuleNotFoundError"),
        ("json:loads", "Expected a Board, a TaskServer"),
    ],
)
def test_worker_says_what_is_wrong_with_its_argument(app, why):
    ran = attempt("worker", app)
    assert ran.code != 0
    assert why in ran.err


@pytest.mark.parametrize("prepare", [gc.unfreeze, gc.freeze])
def test_collector_is_put_back_as_it_was(request, prepare):
    request.addfinalizer(gc.freeze)  # as the suite has it
    prepare()
    before = gc.get_threshold(), gc.get_freeze_count()
    with collector.collecting_rarely():
        assert gc.get_threshold()[0] == collector.THRESHOLD
        assert gc.get_freeze_count() > before[1]
    assert gc.get_threshold() == before[0]
    assert bool(gc.get_freeze_count()) == bool(before[1])
