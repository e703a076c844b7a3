"""Real MCP servers are told to stop while stdin, streams and waiting calls are open."""

import re
import signal
from importlib import metadata

import httpx2
import pytest
from packaging.version import Version

from .events import interruptions, kinds
from .mcp_peers import HELLO, OverHttp, OverStdio, envelope
from .process import PATIENCE, TWO_WORKERS, Gone, Process, Refused, eventually, free_port, listening

HOUR = 3600
STOPS = {
    "SIGTERM": lambda server: server.signal(signal.SIGTERM),
    "Ctrl-C": lambda server: server.signal(signal.SIGINT),
    "closed stdin": lambda server: server.close_stdin(),
    "dead client": lambda server: server.hang_up(),
}
with_a_stream_of_the_sdk = pytest.mark.skipif(
    Version(metadata.version("sse-starlette")) < Version("3.1.1"),
    reason="this sse-starlette keeps any server from exiting, as docs/production.md says",
)


def began(journal, count):
    eventually(lambda: len(journal.notes(what="began")) == count)
    return [note["task"] for note in journal.notes(what="began")]


def keep_busy_2026(server, journal):
    """A parked task, a working one, a call that waits for a third, and two streams."""
    parked = server.tool("order")["taskId"]
    server.reach(parked, "input_required")
    server.tool("work")
    call = server.send("tools/call", name="work", _meta=envelope(tasks=False))
    streams = [server.listen(parked), server.listen()]
    return parked, began(journal, 2), [call], streams


def keep_busy_2025(server, journal):
    """The same with `tasks/result`, in which the question is put to a client that ignores it."""
    server.initialize()
    parked, working = (
        server.call("tools/call", name=name, task={})["task"]["taskId"]
        for name in ("order", "work")
    )
    calls = [server.send("tasks/result", taskId=id) for id in (working, parked)]
    calls.append(server.send("tools/call", name="work"))
    eventually(lambda: "elicitation/create" in [each["method"] for each in server.notifications])
    return parked, began(journal, 2), calls, []


def assert_clean_shutdown(log, journal, parked, working):
    for id in (parked, *working):
        assert interruptions(log, id) == ["shutdown"]
        assert kinds(log, id)[-1] == "interrupted", "a shutdown never ends a resumable task"
    for id in working:
        assert journal.story(id) == ["began", "unwound with the pool open"]
    assert journal.story("lifespan") == ["opened", "closed"]


def assert_told_of_the_shutdown(calls, streams):
    for call in calls:
        with pytest.raises(Refused, match="shutting down"):
            call.result(PATIENCE)
    for stream in streams:
        assert stream.result(PATIENCE)["resultType"] == "complete"


@pytest.mark.parametrize(
    ("stop", "host", "keep_busy"),
    [
        ("SIGTERM", "asyncio", keep_busy_2026),
        ("SIGTERM", "trio", keep_busy_2025),
        ("Ctrl-C", "asyncio", keep_busy_2025),
        ("Ctrl-C", "trio", keep_busy_2026),
        ("closed stdin", "asyncio", keep_busy_2026),
        ("closed stdin", "trio", keep_busy_2025),
        ("dead client", "asyncio", keep_busy_2025),
    ],
)
def test_busy_stdio_server_shuts_down_cleanly(own, log, journal, stop, host, keep_busy):
    server = own(OverStdio(log, host))
    parked, working, calls, streams = keep_busy(server, journal)
    STOPS[stop](server)

    assert server.wait() == 0
    # Since 3.13, Python reports the replies that are left in the SDK's own buffer for stdout.
    unflushed = r"(Exception ignored .*BufferedWriter.*\nBrokenPipeError.*\n)?"
    assert re.fullmatch(unflushed if stop == "dead client" else "", server.stderr)
    assert_clean_shutdown(log, journal, parked, working)
    if stop in ("SIGTERM", "Ctrl-C"):
        assert_told_of_the_shutdown(calls, streams)


@pytest.mark.parametrize(
    ("number", "how"),
    [
        (signal.SIGTERM, "streamable-http"),
        (signal.SIGINT, "streamable-http"),
        (signal.SIGTERM, "inside the board"),
    ],
)
def test_busy_http_server_shuts_down_cleanly(own, log, journal, number, how):
    server = own(OverHttp(log, how))
    server.close_stdin()  # as under a service manager, where it must mean nothing
    parked, working, calls, streams = keep_busy_2026(server, journal)
    server.signal(number)

    assert server.wait() in (0, -number)
    assert "ERROR" not in server.stderr
    assert_clean_shutdown(log, journal, parked, working)
    assert_told_of_the_shutdown(calls, streams)


@with_a_stream_of_the_sdk
def test_http_server_shuts_down_cleanly_with_a_session_of_2025_and_its_stream(own, log, journal):
    server = own(OverHttp(log))
    parked, working, calls, _ = keep_busy_2025(server, journal)
    with server.stream("GET") as stream:
        assert stream.status_code == 200
        server.signal(signal.SIGTERM)
        assert server.wait() == -signal.SIGTERM

    assert_clean_shutdown(log, journal, parked, working)
    for call in calls:
        assert isinstance(call.exception(PATIENCE), Refused | Gone)


@with_a_stream_of_the_sdk
def test_sse_server_shuts_down_cleanly_with_its_stream_open(own, log, journal):
    server = own(OverHttp(log, "sse"))
    with server.stream("GET", "/sse") as stream:
        lines = stream.iter_lines()
        endpoint = next(line for line in lines if line.startswith("data: ")).removeprefix("data: ")
        params = {"name": "work", "_meta": envelope(tasks=False)}
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        with server.stream("POST", endpoint, json=call):
            [id] = began(journal, 1)
        server.signal(signal.SIGTERM)
        assert server.wait() == -signal.SIGTERM

    assert_clean_shutdown(log, journal, id, [id])


@pytest.mark.parametrize("Server", [OverStdio, OverHttp])
def test_waiting_call_gets_the_result_of_work_that_ends_within_the_grace(own, log, journal, Server):
    server = own(Server(log, grace=HOUR))
    parked = server.tool("order")["taskId"]
    server.reach(parked, "input_required")
    call = server.send("tools/call", name="work", _meta=envelope(tasks=False))
    began(journal, 1)
    server.signal(signal.SIGTERM)
    eventually(lambda: interruptions(log, parked))

    journal.release()
    assert call.result(PATIENCE)["structuredContent"] == {"result": "done"}
    assert server.wait() in (0, -signal.SIGTERM)


def test_sigterm_after_a_closed_stdin_cuts_the_grace_short(own, log, journal):
    """That is how an MCP client ends a server, and SIGKILL is the next thing that it sends."""
    server = own(OverStdio(log, grace=HOUR))
    parked, working, _, _ = keep_busy_2026(server, journal)
    server.close_stdin()
    eventually(lambda: interruptions(log, parked))
    server.signal(signal.SIGTERM)

    assert server.wait() == 0
    assert_clean_shutdown(log, journal, parked, working)


def test_second_ctrl_c_does_not_wait_for_the_grace(own, log, journal):
    server = own(OverStdio(log, grace=HOUR))
    parked, *_ = keep_busy_2026(server, journal)
    server.signal(signal.SIGINT)
    eventually(lambda: interruptions(log, parked))
    server.signal(signal.SIGINT)
    assert server.wait() == -signal.SIGINT


def test_worker_that_a_tool_forks_still_dies_of_sigterm_and_the_server_goes_on(own, log):
    server = own(OverStdio(log))
    result = server.call("tools/call", name="terminate_a_worker", _meta=envelope(tasks=False))
    assert result["structuredContent"] == {"result": -signal.SIGTERM}
    server.reach(server.tool("receipt")["taskId"], "completed")


@with_a_stream_of_the_sdk
def test_uvicorn_with_workers_exits_while_a_client_of_2025_holds_its_stream(own, log):
    port = free_port()
    command = ["-m", "uvicorn", "tests.processes.mcp_workers:app", *TWO_WORKERS, "--port", port]
    server = own(Process(*command, env={"LOG": str(log)}))
    eventually(lambda: listening(port))
    url, headers = f"http://127.0.0.1:{port}/mcp", {"accept": "application/json, text/event-stream"}
    # One connection, so that one worker gets both requests.
    with httpx2.Client(headers=headers, timeout=PATIENCE, trust_env=False) as client:
        hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}
        client.headers["mcp-session-id"] = client.post(url, json=hello).headers["mcp-session-id"]
        with client.stream("GET", url) as stream:
            assert stream.status_code == 200
            server.signal(signal.SIGTERM)
            assert server.wait() == 0
