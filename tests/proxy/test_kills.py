"""Real kills of the proxy and of the upstream, and upstreams that never work."""

import json
import os
import signal
import subprocess
import sys

import anyio
import pytest

from callboard import CallboardError
from callboard.mcp import TasksClient
from callboard.mcp._proxy.calls import Rules
from callboard.mcp._proxy.serving import serve
from tests.builders import accept
from tests.mcp.adapters import text
from tests.mcp.clients import error_of, send
from tests.proxy.rig import SMALL, is_gone, until, value


async def test_after_a_kill_of_the_proxy_only_what_is_safe_is_sent_again(rig):
    stubborn = [*SMALL, "--stubborn"]
    async with rig.stdio("tasks", "--approve", "EC*", upstream=stubborn) as client:
        tasks = client.extension(TasksClient)
        look, hold, echo = [(await tasks.start(name)).id for name in ("look", "hold", "echo")]
        await rig.effect("look")
        await rig.effect("hold")
        upstream, proxy = rig.pids()
        os.kill(proxy, signal.SIGKILL)
    await until(lambda: is_gone(upstream))
    (rig.folder / "go").touch()

    # Another upstream on the same log neither runs them nor shows them.
    async with rig.stdio("tasks", upstream=stubborn, env={"ACCOUNT": "other"}) as client:
        assert "no such task" in (await error_of(client.extension(TasksClient).get(look))).message
    assert rig.lines("effects").count("look") == 1

    async with rig.stdio("tasks", upstream=stubborn) as client, rig.board() as board:
        tasks = client.extension(TasksClient)
        assert value(await tasks.wait(look)) == {}
        assert (await error_of(tasks.wait(hold))).data["reason"] == "interrupted"
        await board.wait(echo, until="input_required")
        await tasks.answer(echo, {"approve": accept(value=True)})
        held = await tasks.get(echo)
        assert (held.status, held.questions) == ("working", {})
        assert await board.answer(echo, {"approve": True}, owner=None) == []
        assert "echo" not in rig.lines("effects")
        command = [sys.executable, "-m", "callboard", "answer", rig.log, echo, '{"approve": true}']
        await anyio.run_process(command)
        assert value(await tasks.wait(echo)) == {}
    assert sorted(rig.lines("effects")) == ["echo", "hold", "look", "look"]


async def test_approved_call_that_a_kill_cuts_short_is_not_sent_again(rig):
    async with rig.stdio("tasks", "--approve", "hold") as client, rig.board() as board:
        id = (await client.extension(TasksClient).start("hold")).id
        await board.wait(id, until="input_required")
        await board.answer(id, {"approve": True})
        await rig.effect("hold")
        os.kill(rig.pids()[1], signal.SIGKILL)
    async with rig.stdio("tasks") as client:
        error = await error_of(client.extension(TasksClient).wait(id))
    assert (error.data["reason"], rig.lines("effects")) == ("interrupted", ["hold"])


async def test_after_a_kill_of_the_upstream_only_what_is_safe_is_sent_again(rig):
    options = "--approve", "echo", "--repeatable", "die"
    async with rig.stdio("tasks", *options, env={"TOKEN": "s3cret"}) as client:
        tasks = client.extension(TasksClient)
        look, hold, echo = [(await tasks.start(name)).id for name in ("look", "hold", "echo")]
        await rig.effect("look")
        await rig.effect("hold")
        async with client.listen(resource_subscriptions=["note://a"]):
            os.kill(rig.pids()[0], signal.SIGKILL)
            await rig.effect("subscribed", 2)
        (rig.folder / "go").touch()
        assert value(await tasks.wait(look)) == {}
        assert (await error_of(tasks.wait(hold))).data["reason"] == "interrupted"
        assert "each of 3 calls" in (await error_of(client.call_tool("die"))).message
        assert "operator" in (await tasks.get(echo)).message
    effects = rig.lines("effects")
    assert [effects.count(name) for name in ("look", "hold", "die", "echo")] == [2, 1, 3, 0]
    assert b"s3cret" not in rig.stored()


async def test_client_of_2025_is_never_asked_for_the_approval(rig):
    async def says_yes(context, params):
        raise AssertionError

    options = "--approve", "echo", "--fallback-after", "0.2"
    async with (
        rig.stdio("waits-2025", *options, elicitation_callback=says_yes) as client,
        rig.board() as board,
    ):
        assert "still running" in text(await client.call_tool("echo", {"pin": "s3cret"}))
        task = await board.wait((await board.list())[0].id, until="input_required")
        assert "s3cret" not in str(task.questions)
        assert (await send(client, "tasks/get", taskId=task.id))["status"] == "working"
        assert "operator" in text(await client.call_tool("wait_for_task", {"task_id": task.id}))
        assert "Unknown tool" in (await error_of(client.call_tool("other-name"))).message
        await board.answer(task.id, {"approve": False})
        assert (await board.wait(task.id)).error.data == {"reason": "denied"}
    assert rig.lines("effects") == []


DIES = "echo $$ > pids; echo 'No API key' >&2; exit 3"


@pytest.mark.parametrize(
    ("upstream", "said"),
    [
        (["no-such-server"], ["'no-such-server' was not found"]),
        (["sh", "-c", DIES], ["exit status was 3", "No API key"]),
        (["sh", "-c", "echo $$ > pids; exec yes"], ["not MCP: 'y y'"]),
        (["sh", "-c", "sleep 60 & echo $! > pids; echo Stuck >&2; wait"], ["no answer", "Stuck"]),
        (["http://ada:s3cret@:x/"], ["no host"]),
    ],
    ids=["missing", "dies", "rubbish", "hangs", "bad URL"],
)
async def test_upstream_that_does_not_work_is_reported_and_ended(rig, monkeypatch, upstream, said):
    monkeypatch.chdir(rig.folder)
    with pytest.raises(CallboardError) as raised:
        await serve(rig.log, upstream, Rules(), 0, None, timeout=1)
    assert [part for part in said if part not in str(raised.value)] == []
    assert all(is_gone(int(pid)) for pid in rig.lines("pids"))


def test_host_is_told_why_the_upstream_did_not_start_and_the_proxy_exits(rig):
    client = {"name": "host", "version": "1"}
    params = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
    hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params}
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = rig.command(upstream=["sh", "-c", DIES])
    with subprocess.Popen(command, cwd=rig.folder, text=True, **pipes) as proxy:
        print(json.dumps(hello), file=proxy.stdin, flush=True)
        assert "No API key" in json.loads(proxy.stdout.readline())["error"]["message"]
        assert proxy.wait(20) == 1
        assert "Error: The server 'sh'" in proxy.stderr.read()
