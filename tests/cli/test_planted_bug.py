"""From a failure in a real server to a regression test, as docs/debugging.md tells it."""

import os
import re
import runpy
import signal
import sys

import anyio
import pytest
from mcp import Client, StdioServerParameters

from callboard.mcp import TasksClient
from callboard.testing import rerun
from tests.cli.running import callboard, data, in_a_process
from tests.docs.pages import printed_by
from tests.processes.process import STARTUP

SERVER = """\
import contextlib
from pathlib import Path

from mcp.server.mcpserver import Context

from callboard import TaskConfig, TaskContext
from callboard.mcp import TaskServer

HERE = Path(__file__).parent


@contextlib.asynccontextmanager
async def lifespan(server):
    yield {"currency": "EUR"}


server = TaskServer("shop", board=HERE / "tasks.db", lifespan=lifespan)


def fetch(order: int) -> list[dict]:
    with (HERE / "fetches").open("a") as file:
        file.write("fetch\\n")
    return [{"price": 12}, {"gift": True}, {"price": 30}]


@server.tool(task=TaskConfig(resume=True))
async def refund(order: int, task: TaskContext, ctx: Context) -> str:
    lines = await task.step("fetch", fetch, order)
    share = await task.ask("Refund what percentage?", int)
    total = sum(line["price"] for line in lines)
    return f"{total * share // 100} {ctx.request_context.lifespan_context['currency']}"


if __name__ == "__main__":
    server.run()
"""
BUG, MENDED = 'line["price"]', 'line.get("price", 0)'


async def fail_after_a_question_and_a_crash(script, log):
    command = StdioServerParameters(command=sys.executable, args=[str(script)], env=STARTUP)

    def connect():
        # Having a callback declares that the client can answer. This one answers by hand.
        return Client(command, extensions=[TasksClient()], elicitation_callback=pytest.fail)

    async def reach(client, status):
        while (task := await client.extension(TasksClient).get(id)).status == "working":
            await anyio.sleep(0.02)
        assert task.status == status

    async with connect() as client:
        id = (await client.extension(TasksClient).start("refund", {"order": 7})).id
        await reach(client, "input_required")
        os.kill(data("show", log)["holder"]["pid"], signal.SIGKILL)
    async with connect() as client:
        answer = {"action": "accept", "content": {"value": 50}}
        await client.extension(TasksClient).answer(id, {"q1": answer})
        await reach(client, "completed")  # on the wire, a crash is an `isError` result


def assert_as_in_the_guide(ran, options, folder):
    """The guide leaves out lines, and its terminal echoes what is typed at the debugger."""
    shown = printed_by(f"callboard rerun refund.jsonl {options}", "docs/debugging.md")
    lines = iter(ran.out.replace(str(folder), "/app").replace("(Pdb) ", "").splitlines())
    for line in re.findall(r"^(?!\.\.\.|\(Pdb\)).+", shown, re.MULTILINE):
        assert line in lines, ran.out


def test_a_bug_is_reproduced_from_an_export_and_the_mended_handler_gets_past_it(tmp_path, log):
    script, export = tmp_path / "shop.py", tmp_path / "report.jsonl"
    script.write_text(SERVER)
    anyio.run(fail_after_a_question_and_a_crash, script, log)
    export.write_text(callboard("export", log).out)
    log_before = log.read_bytes()

    story = callboard("replay", export)
    assert "its process died" in story.out
    assert "running -> failed KeyError: 'price'" in "\n".join(story.lines)
    assert story.lines[-1].endswith(", 2 attempts")
    first_frame = next(line for line in story.lines if line.startswith("File"))
    assert first_frame == f'File "{script}", line 30, in refund'
    seen = data("replay", export, "--at", data("show", export)["events"])["client"]
    assert seen["mcp_result"]["isError"] is True

    keys = "p line\nup\np share\nquit\n"
    ran = in_a_process("rerun", export, "--app", "shop:server", "--pdb", cwd=tmp_path, input=keys)
    assert (ran.code, ran.err) == (1, "")
    assert "The handler raises the recorded exception: KeyError: 'price'" in ran.lines
    assert "(Pdb) {'gift': True}" in ran.lines
    assert "(Pdb) 50" in ran.lines
    assert_as_in_the_guide(ran, "--app shop:server --pdb", tmp_path)

    with pytest.raises(KeyError, match="price"):
        anyio.run(rerun, runpy.run_path(script)["server"], export)

    script.write_text(SERVER.replace(BUG, MENDED))
    ran = in_a_process("rerun", export, "--app", "shop:server", cwd=tmp_path)
    assert (ran.code, ran.err) == (0, "")
    assert ran.lines[-1].startswith("The handler gets past the recorded failure (KeyError: 'pri")
    assert_as_in_the_guide(ran, "--app shop:server", tmp_path)

    task = anyio.run(rerun, runpy.run_path(script)["server"], export)
    assert task.result["structuredContent"] == {"result": "21 EUR"}
    assert (tmp_path / "fetches").read_text() == "fetch\n"
    assert log.read_bytes() == log_before
