"""Real MCP servers on one log, side by side and one after another."""

import json

from .events import interruptions
from .mcp_peers import OverHttp, OverStdio, envelope


def reply_to(round, **content):
    """The parameters with which a call goes on after an `input_required` result."""
    [key] = round["inputRequests"]
    responses = {key: {"action": "accept", "content": content}}
    return {"inputResponses": responses, "requestState": round["requestState"]}


def test_resolver_question_lifespan_and_result_meta_all_outlive_a_sigkill(own, log):
    first = own(OverStdio(log))
    paid = first.tool("receipt")["taskId"]
    result = first.reach(paid, "completed")["result"]
    id = first.tool("introduce", **reply_to(first.tool("introduce"), name="Ada"))["taskId"]
    questions = first.reach(id, "input_required")["inputRequests"]
    first.kill()

    second = own(OverStdio(log, "trio"))
    assert second.reach(id, "input_required")["inputRequests"] == questions
    second.answer(id, name="Bob")
    met = second.reach(id, "completed")["result"]
    assert met["structuredContent"] == {"result": "Ada met Bob with the pool open"}
    assert interruptions(log, id) == ["crash"]

    assert second.reach(paid, "completed")["result"] == result
    assert result.pop("_meta")["shop/receipt"] == {"lines": [1, None, "é"]}
    assert "lines" not in json.dumps(result)


def test_exchange_of_several_rounds_moves_between_workers(own, log):
    """For a client with no Tasks support: a resolver's question, the task's, and the result."""
    one, other = own(OverHttp(log)), own(OverHttp(log))
    call = {"name": "introduce", "_meta": envelope(tasks=False)}
    who = one.call("tools/call", **call)
    to_whom = other.call("tools/call", **call, **reply_to(who, name="Ada"))
    met = one.call("tools/call", **call, **reply_to(to_whom, name="Bob"))
    assert met["structuredContent"] == {"result": "Ada met Bob with the pool open"}


def test_three_windows_share_their_tasks_and_go_on_when_one_closes(own, log, journal):
    windows = [own(OverStdio(log)) for _ in range(3)]
    ids = [window.tool("order")["taskId"] for window in windows]
    for window in windows:
        for id in ids:
            window.reach(id, "input_required")
    windows[0].close_stdin()
    assert windows[0].wait() == 0

    for id in ids:
        windows[1].answer(id, value=True)
        assert windows[2].reach(id, "completed")["result"]["structuredContent"] == {"result": True}
        assert journal.story(id) == ["charged"]
