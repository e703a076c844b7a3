"""Each kind of server as a real process that is killed or told to stop."""

import signal

import pytest

from tests.mcp.adapters import ADAPTERS

from .events import interruptions, kinds
from .mcp_peers import McpServer, OverHttp, envelope
from .process import PATIENCE, eventually


@pytest.fixture(params=ADAPTERS)
def serve(request, own, log):
    command = ["-m", "tests.processes.mcp_adapter_server", log, request.param]
    return lambda: own(McpServer(*command, preload="tests.mcp.adapters"))


def test_question_outlives_a_sigkill(serve, log, journal):
    first = serve()
    id = first.tool("order")["taskId"]
    first.answer(id, value="rye")
    eventually(lambda: "q2" in first.reach(id, "input_required")["inputRequests"])
    questions = first.reach(id, "input_required")["inputRequests"]
    first.kill()

    second = serve()
    assert second.reach(id, "input_required")["inputRequests"] == questions
    second.answer(id, value="seeds")
    assert second.reach(id, "completed")["result"]["content"][0]["text"] == "rye with seeds"
    assert (interruptions(log, id), journal.story(id)) == (["crash"], ["charged"])


def test_server_whose_stdin_closes_is_gone_before_its_client_would_kill_it(serve, log, journal):
    """The board's grace is a minute. A kill would be a crash, and three fail the task."""
    server = serve()
    server.send("tools/call", name="work", _meta=envelope(tasks=False))
    id = eventually(lambda: journal.notes())[0]["task"]
    server.close_stdin()
    assert server.wait() == 0
    assert interruptions(log, id) == ["shutdown"]
    assert "cancel_requested" not in kinds(log, id)


@pytest.mark.parametrize("adapter", ["low-level", "FastMCP"])
def test_sigterm_tells_a_waiting_call_that_its_task_goes_on(adapter, own, log, journal):
    server = own(OverHttp(log, adapter=adapter))
    reply = server.send("tools/call", name="work", _meta=envelope(tasks=False))
    id = eventually(lambda: journal.notes())[0]["task"]
    server.signal(signal.SIGTERM)
    assert "goes on" in str(reply.exception(PATIENCE))
    server.wait()
    assert interruptions(log, id) == ["shutdown"]
