import hashlib
import os
import re
import signal
import socket
import zipfile

import anyio.lowlevel
import pytest
from click.testing import CliRunner
from mcp import Client, types

from callboard._cli import main
from callboard._demo.client import run
from callboard.mcp import TasksClient
from callboard_storage.sqlite.locks import folder_of
from tests.processes.events import interruptions, kinds, query
from tests.processes.process import eventually, free_port

from .terminal import COLUMNS, Demo


def only_task(folder):
    [log] = folder.glob("callboard-demo-*/tasks.db")
    [(id,)] = query(log, "SELECT id FROM tasks")
    return log, id


def assert_gone(pids):
    assert pids
    for pid in pids:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


def test_piped_demo_finishes_its_task_across_a_kill_and_prints_the_log(own, tmp_path):
    (tmp_path / "mcp.py").write_text("raise SystemExit('a stray file was imported')")
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{refusing.getsockname()[1]}"
        demo = own(Demo(tmp_path, env={"http_proxy": proxy, "no_proxy": "", "NO_PROXY": ""}))
        assert demo.wait() == 0

    log, id = only_task(tmp_path)
    first, second = demo.servers
    assert_gone([first, second])
    assert interruptions(log, id) == ["crash"]
    assert (log.parent / "runs.txt").read_text() == f"checksum {first}\narchive {second}\n"
    assert (log.parent / "server.txt").read_text() == ""
    demo.expect(f"checksum +once, in process {first}, before the kill")
    demo.expect(f"archive +once, in process {second}, after the restart")
    demo.expect(r"working +(checksum|archive) \d/4")
    assert b"\x1b" not in demo.raw

    name, digest = demo.expect(r"completed +Wrote (\S+), checksum (\w+)\.").groups()
    with zipfile.ZipFile(log.parent / name) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert hashlib.blake2b(content, digest_size=6).hexdigest() == digest

    timeline = CliRunner().invoke(main, ["replay", str(log)]).output.splitlines()
    assert len(timeline) > len(kinds(log, id))
    assert "\n".join(line and f"   {line}" for line in timeline) in demo.text
    assert f"The log is {log}" in demo.text


def test_person_at_a_terminal_is_asked_and_may_say_no(own, tmp_path):
    demo = own(Demo(tmp_path, terminal=True))
    demo.expect(r"Archive 4 files\? \[Y/n\]")
    demo.type("n\n")
    assert demo.wait() == 0

    demo.expect("completed +Nothing was archived")
    demo.expect("archive +never")
    assert not list(tmp_path.glob("*/*.zip"))
    assert b"\x1b[32mcompleted" in demo.raw
    assert len(demo.expect(r".*running -> completed.*")[0]) == COLUMNS
    assert_gone(demo.servers)


@pytest.mark.parametrize("moment", [r"task +\w{20}", r"\[Y/n\]"], ids=["working", "asking"])
def test_ctrl_c_leaves_no_process_no_folder_and_no_traceback(own, tmp_path, moment):
    demo = own(Demo(tmp_path, terminal=True))
    demo.expect(moment)
    demo.type("\x03")
    assert demo.wait() == 1

    assert demo.text.endswith("Aborted!\n")
    assert "Traceback" not in demo.text
    assert_gone(demo.servers)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("presses", "expected"), [(1, ["finished"]), (2, [])])
def test_first_ctrl_c_waits_for_the_call_under_way_and_the_second_does_not(presses, expected):
    async def call():
        for _ in range(presses):
            signal.raise_signal(signal.SIGINT)
        await anyio.lowlevel.checkpoint()
        seen.append("finished")

    seen, before = [], signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            run(call)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    assert seen == expected


def test_server_stops_by_itself_when_the_demo_is_killed(own, tmp_path):
    demo = own(Demo(tmp_path, terminal=True))  # where it cannot get past the question
    demo.expect(r"task +\w{20}")
    demo.process.kill()

    log, id = only_task(tmp_path)
    eventually(lambda: "shutdown" in interruptions(log, id))
    eventually(lambda: not list(folder_of(log).glob("*.holder")))


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_serve_offers_the_tool_to_any_client_until_ctrl_c(own, tmp_path, anyio_backend):
    async def agree(context, params):
        return types.ElicitResult(action="accept", content={"value": True})

    port = free_port()
    demo = own(Demo(tmp_path, "--serve", "--port", str(port)))
    url = demo.expect(rf"http://127\.0\.0\.1:{port}/mcp")[0]
    async with Client(url, extensions=[TasksClient()], elicitation_callback=agree) as client:
        result = await client.call_tool("backup")
    assert re.match("Wrote backup-", result.content[0].text)

    demo.process.send_signal(signal.SIGINT)
    assert demo.wait() == 0
    assert "Traceback" not in demo.text
    assert str(only_task(tmp_path)[0]) in demo.text


def test_port_that_is_taken_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = CliRunner().invoke(main, ["demo", "--serve", "--port", str(port)])
    assert result.exit_code == 1
    assert f"cannot listen on port {port}: Address already in use" in result.output


def test_port_without_serve_is_refused():
    result = CliRunner().invoke(main, ["demo", "--port", "8000"])
    assert result.exit_code == 2
    assert "--port goes with --serve" in result.output
