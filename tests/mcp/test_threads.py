"""A sync tool has anyio's way back to the loop, and is still one of the board's threads."""

import contextvars
import subprocess
import sys
import threading
import time

import anyio
import pytest
from anyio import from_thread
from mcp.server.mcpserver import Context
from pydantic import BaseModel

from callboard import Board, TaskConfig, TaskContext
from callboard.mcp import TasksClient, TaskServer
from tests.mcp.clients import KINDS, connect, never_answers, only_task, saying


class Name(BaseModel):
    name: str


def greet(ctx: Context) -> str:
    from_thread.check_cancelled()
    from_thread.run(ctx.report_progress, 1, 2, "half")
    return from_thread.run(ctx.elicit, "Who?", Name).data.name


@pytest.mark.parametrize("kind", KINDS)
async def test_sync_tool_reports_and_asks_from_its_thread(server, kind):
    server.add_tool(greet, task=True)
    async with connect(server, kind, elicitation_callback=saying({"name": "Ada"})) as client:
        assert (await client.call_tool("greet")).content[0].text == "Ada"
        history = await server.board.history((await only_task(server.board)).id)
    assert [e.data["message"] for e in history if e.kind == "status_set"] == ["half"]


async def test_sync_tool_that_asks_from_its_thread_resumes(server):
    server.add_tool(greet, task=TaskConfig(resume=True))
    async with connect(server, elicitation_callback=never_answers) as client:
        task = await client.extension(TasksClient).start("greet")
        await server.board.wait(task.id, until="input_required")
    async with connect(server, elicitation_callback=saying({"name": "Ada"})) as client:
        assert (await client.extension(TasksClient).wait(task.id)).content[0].text == "Ada"
        history = await server.board.history(task.id)
    assert [event.kind for event in history].count("asked") == 1


async def test_calls_from_the_thread_run_on_the_boards_loop_with_the_callers_variables(server):
    mark, seen = contextvars.ContextVar("mark"), []

    def where():
        return threading.get_ident(), anyio.lowlevel.current_token(), mark.get()

    async def after_a_timeout():
        with anyio.move_on_after(0):
            await anyio.sleep_forever()
        return where()

    @server.tool(task=True)
    def looks() -> None:
        seen.extend([from_thread.run_sync(where), from_thread.run(after_a_timeout)])

    async with server.board:
        mark.set("the caller's")
        await server.board.wait((await server.call_tool("looks", {}, task=True)).id)
    assert seen == [where(), where()]


async def test_sync_tools_are_counted_and_not_held_to_anyios_limit(server):
    count = anyio.to_thread.current_default_thread_limiter().total_tokens + 5
    arrived, go = anyio.Semaphore(0), anyio.Event()

    @server.tool(task=True)
    def meets() -> None:
        from_thread.run_sync(arrived.release)
        from_thread.run(go.wait)

    async with server.board:
        tasks = [await server.board.start("meets") for _ in range(count)]
        for _ in tasks:
            await arrived.acquire()
        assert server.board.statistics().threads == count
        go.set()
        assert {(await server.board.wait(task.id)).status for task in tasks} == {"completed"}
        assert server.board.statistics().threads == 0


def polls(running):
    from_thread.run_sync(running.set)
    while True:
        from_thread.check_cancelled()
        time.sleep(0.001)


@pytest.mark.parametrize("doing", ["polls", "asks"])
async def test_cancel_reaches_the_thread(server, doing):
    running = anyio.Event()

    @server.tool(task=True)
    def job(ctx: Context) -> None:
        polls(running) if doing == "polls" else greet(ctx)

    async with connect(server, elicitation_callback=never_answers) as client:
        task = await client.extension(TasksClient).start("job")
        await (
            running.wait()
            if doing == "polls"
            else server.board.wait(task.id, until="input_required")
        )
        await server.board.cancel(task.id)
        await server.board.wait(task.id)
        history = await server.board.history(task.id)
    assert [event.kind for event in history[-2:]] == ["cancel_requested", "cancelled"]


async def test_shutdown_reaches_the_thread(log):
    server = TaskServer("test", board=Board(log, shutdown_grace=0), log_level=None)
    running, stopped = anyio.Event(), threading.Event()

    @server.tool(task=TaskConfig(resume=True))
    def job() -> None:
        try:
            polls(running)
        finally:
            stopped.set()

    async with server.board:
        task = await server.call_tool("job", {}, task=True)
        await running.wait()
    assert await anyio.to_thread.run_sync(stopped.wait, 20)
    async with Board(log, run=False) as board:
        assert (await board.get(task.id)).status == "working"


async def test_tool_that_wants_only_a_notice_is_not_cancelled(server):
    running = anyio.Event()

    @server.tool(task=TaskConfig(on_cancel="notify"))
    def job(task: TaskContext) -> None:
        from_thread.run_sync(running.set)
        task.blocking.cancelled()
        from_thread.run(anyio.sleep, 0.01)
        from_thread.check_cancelled()

    async with server.board:
        task = await server.call_tool("job", {}, task=True)
        await running.wait()
        await server.board.cancel(task.id)
        assert (await server.board.wait(task.id)).status == "completed"


STUCK = """
import sys, threading, anyio
from callboard import Board
from callboard.mcp import TaskServer

server = TaskServer("test", board=sys.argv[1], log_level=None)

async def main():
    running = anyio.Event()

    @server.tool(task=True)
    def stuck() -> None:
        anyio.from_thread.run_sync(running.set)
        threading.Event().wait()

    async with server.board:
        task = await server.call_tool("stuck", {}, task=True)
        await running.wait()
        task = await server.board.cancel(task.id, grace=0)
        print(task.status, server.board.statistics().threads)

anyio.run(main, backend=sys.argv[2])
"""


def test_stuck_tool_does_not_keep_the_process_from_exiting(log, anyio_backend):
    command = [sys.executable, "-c", STUCK, log, anyio_backend]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=50, check=False)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "cancelled 1\n", "")
