"""Both revisions' projections of a task, for any JSON value and any text."""

import json
from datetime import datetime
from typing import Any

import anyio
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from mcp import MCPError, types

from callboard import Limits, TaskContext, TaskFailed
from callboard._core.values import to_json
from callboard.mcp import TasksClient, TaskServer
from callboard.mcp._protocol import wire
from callboard_statemachine import events as e
from callboard_statemachine.fold import fold
from tests.mcp.clients import connect, error_of, send
from tests.mcp.peer_2025 import peer

OLD, NEW = "2025-11-25", "2026-07-28"
STAMP = {types.SERVER_INFO_META_KEY: {"name": "test"}}
seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)

# The protocol's own words are among the texts, so that a user's value can be mistaken for ours.
words = st.sampled_from(["result", "resultType", "_meta", "isError", "status", "taskId", "text"])
texts = words | st.text(max_size=12)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
    | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)  # fmt: skip
objects = st.dictionaries(texts, values, min_size=1, max_size=3)
durations = st.floats(0, 3e9)
results = st.fixed_dictionaries(
    {"content": st.lists(texts.map(lambda text: {"type": "text", "text": text}), max_size=2)},
    optional={"structuredContent": values, "isError": st.booleans(), "_meta": objects},
)


def raw(value):
    return to_json(value, "A value", Limits())


def same(a, b):
    """Equal as JSON, where `True` is not `1`, nor `1.0`."""
    return json.dumps(a, sort_keys=True) == json.dumps(b, sort_keys=True)


@st.composite
def tasks(draw, *events, wrapped=False):
    """A task that was created in any way, and then had `events`. The clock may jump either way."""
    created = e.Created(
        name="job",
        arguments=raw({}),
        timeout=draw(st.none() | durations),
        ttl=draw(durations),
        grace=0,
        holder="here",
        meta=raw(draw(st.none() | objects)),
        origin=raw({"method": "tools/call", "version": NEW, "wrapped": wrapped}),
    )
    history = enumerate([created, e.Started(1), e.StatusSet(draw(texts)), *events], 1)
    return fold("id", [e.Record("id", n, draw(durations), "test", event) for n, event in history])


def asked(questions):
    return e.Asked({key: raw(question) for key, question in questions.items()})


def failed(code, message, data, reply=None):
    return e.Failed(e.Error(code, message, raw(data)), "Traceback: s3cret", raw(reply))


last_events = st.one_of(
    st.builds(e.StatusSet, texts),
    st.builds(asked, st.dictionaries(texts, objects, min_size=1, max_size=2)),
    st.builds(e.CancelRequested, durations),
    st.builds(e.Completed, results.map(raw)),
    st.builds(failed, st.integers(), texts, values, st.none() | results),
    st.builds(e.Cancelled, st.none() | texts),
)


@settings(seeded, max_examples=150)
@given(last_events.flatmap(tasks), durations)
def test_every_view_has_the_fields_of_its_revision_and_status_and_no_others(state, poll):
    old, new = (
        wire.task_2025(state, wire.stored_ending(state), poll),
        wire.task_2026(state, wire.stored_ending(state), poll, STAMP),
    )
    payload = {"input_required": "inputRequests", "completed": "result", "failed": "error"}
    views = [
        (old, "ttl", "pollInterval", None),
        (new, "ttlMs", "pollIntervalMs", payload.get(new["status"])),
        (wire.created_2026(state, poll), "ttlMs", "pollIntervalMs", "resultType"),
    ]
    for view, ttl, interval, extra in views:
        required = {"taskId", "status", "createdAt", "lastUpdatedAt", ttl, interval, extra} - {None}
        assert view.keys() - {"statusMessage", "_meta"} == required
        assert "s3cret" not in json.dumps(view, allow_nan=False)
        assert None not in [value for key, value in view.items() if key != ttl]
        assert same(view.get("_meta"), json.loads(bytes(state.spec.meta)))
        assert type(view[interval]) is int
        assert view[interval] > 0
        for key, at in ("createdAt", state.created_at), ("lastUpdatedAt", state.updated_at):
            assert datetime.fromisoformat(view[key]).timestamp() == pytest.approx(at, abs=0.002)
        if state.live and state.spec.timeout is None:
            assert view[ttl] is None
        else:  # a client that trusts the TTL never gives up on a task that is still there
            end = state.created_at + state.spec.timeout if state.live else state.updated_at
            assert type(view[ttl]) is int
            assert state.created_at + view[ttl] / 1000 >= end + state.spec.ttl - 0.001
            assert view[ttl] >= 0


@seeded
@given(results, st.booleans(), st.booleans(), st.data())
def test_result_is_whole_in_both_revisions(result, wrapped, crashed, data):
    result = result | {"isError": True} if crashed else result
    end = failed(-32603, "crashed", None, result) if crashed else e.Completed(raw(result))
    state = data.draw(tasks(end, wrapped=wrapped))
    is_error = result.get("isError", False)

    new = wire.task_2026(state, wire.stored_ending(state), 1, STAMP)
    meta = STAMP | result.get("_meta", {})
    assert new["status"] == "completed"
    assert same(new["result"], result | {"resultType": "complete", "_meta": meta})
    assert same(wire.reply(state, wire.stored_ending(state), NEW, STAMP), new["result"])

    assert wire.task_2025(state, wire.stored_ending(state), 1)["status"] == (
        "failed" if is_error else "completed"
    )
    expected = dict(result)
    if wrapped and not is_error and "structuredContent" in result:
        expected["structuredContent"] = {"result": result["structuredContent"]}
    assert same(wire.reply(state, wire.stored_ending(state), OLD, STAMP), expected)

    for version in OLD, NEW:
        shown = wire.reply(state, wire.stored_ending(state), version, STAMP)
        assert same(wire.to_stored(shown, version, wrapped, STAMP), result)


@seeded
@given(st.integers(), texts, values, st.data())
def test_error_is_whole_in_both_revisions(code, message, detail, data):
    state = data.draw(tasks(failed(code, message, detail)))
    error = {"code": code, "message": message} | ({} if detail is None else {"data": detail})
    assert same(wire.task_2026(state, wire.stored_ending(state), 1, STAMP)["error"], error)
    for view in (
        wire.task_2025(state, wire.stored_ending(state), 1),
        wire.task_2026(state, wire.stored_ending(state), 1, STAMP),
    ):
        assert (view["status"], view.get("statusMessage", "")) == ("failed", message)
    for version in OLD, NEW:
        with pytest.raises(MCPError) as caught:
            wire.reply(state, wire.stored_ending(state), version, STAMP)
        raised = caught.value.error
        assert same([raised.code, raised.message, raised.data], [code, message, detail])


@seeded
@given(st.dictionaries(texts, objects, min_size=2, max_size=4), st.data())
def test_input_requests_are_exactly_the_open_questions(questions, data):
    answered = data.draw(st.sampled_from(list(questions)))
    state = data.draw(tasks(asked(questions), e.Answered({answered: raw("s3cret")})))
    shown = wire.task_2026(state, wire.stored_ending(state), 1, STAMP)
    assert (
        shown["status"]
        == wire.task_2025(state, wire.stored_ending(state), 1)["status"]
        == "input_required"
    )
    assert same(shown["inputRequests"], {k: q for k, q in questions.items() if k != answered})


@settings(seeded, max_examples=5)
@given(st.lists(st.tuples(objects, texts), min_size=4, max_size=4))
def test_values_and_text_pass_through_a_real_server_unchanged(tmp_path_factory, cases):
    server = TaskServer("test", board=tmp_path_factory.mktemp("wire") / "tasks.db", log_level=None)

    @server.tool(task=True)
    async def echo(value: dict[str, Any], text: str, fail: bool, task: TaskContext) -> Any:
        await task.working(text)
        if fail:
            raise TaskFailed(text, code=7, data=value)
        content = [types.TextContent(text=text)]
        return types.CallToolResult(content=content, structured_content=value, _meta={"m": value})

    async def run():
        async with peer(server) as old, connect(server) as new:
            for value, text in cases:
                arguments = {"value": value, "text": text, "fail": False}
                task = await old.start("echo", arguments)
                for result in (
                    await old.request("tasks/result", taskId=task),
                    (await send(new, "tasks/get", taskId=task))["result"],
                ):
                    seen = result["structuredContent"], result["_meta"]["m"], result["content"]
                    assert same(seen, [value, value, [{"type": "text", "text": text}]])

                remote = new.extension(TasksClient)
                task = (await remote.start("echo", arguments | {"fail": True})).id
                for ending in old.request("tasks/result", taskId=task), remote.wait(task):
                    error = await error_of(ending)
                    assert same([error.code, error.message, error.data], [7, text, value])

    anyio.run(run)
