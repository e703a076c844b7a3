"""Both revisions' views of a task, for any JSON value and any text."""

import json
import time
from datetime import datetime
from typing import Any

import anyio
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from mcp import types
from pydantic import RootModel

from callboard import Board, InputRequired, TaskCancelled, TaskConfig, TaskContext, TaskFailed
from callboard.mcp import TasksClient, TaskServer
from tests.builders import accept
from tests.mcp.clients import connect, error_of, never_answers, send
from tests.mcp.peer_2025 import RELATED, peer

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=5,
    phases=[Phase.generate],  # each example starts a server, so shrinking would take minutes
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
metas = objects.filter(lambda meta: None not in meta.values())  # which the SDK leaves out
results = st.fixed_dictionaries(
    {"content": st.lists(texts.map(lambda text: {"type": "text", "text": text}), max_size=2)},
    optional={"structuredContent": objects, "isError": st.booleans(), "_meta": metas},
)


def same(a, b):
    """Equal as JSON, where `True` is not `1`, nor `1.0`."""
    return json.dumps(a, sort_keys=True) == json.dumps(b, sort_keys=True)


def with_both_clients(server, check):
    async def run():
        async with peer(server) as old, connect(server) as new:
            await check(old, new)

    anyio.run(run)


@pytest.mark.parametrize("timeout", [None, 500])
@pytest.mark.parametrize("clock", [0, -3600], ids=["steady", "set back"])
async def test_every_view_has_the_fields_of_its_revision_and_status_and_no_others(
    log, monkeypatch, timeout, clock
):
    server = TaskServer("test", board=Board(log, shutdown_grace=0), log_level=None)
    errors = {"fails": TaskFailed("No."), "crashes": KeyError("s3cret"), "quits": TaskCancelled()}

    @server.tool(task=TaskConfig(timeout=timeout, ttl=10_000, poll_interval=0))
    async def job(task: TaskContext) -> str:
        await task.working("Busy.")
        if (how := (await task.receive("how", str)).value) in errors:
            raise errors[how]
        return await task.ask("Who?", str) if how == "asks" else how

    statuses = {  # by the message that the task gets, under 2025-11-25 and 2026-07-28
        None: ("working", "working"),
        "asks": ("input_required", "input_required"),
        "returns": ("completed", "completed"),
        "fails": ("failed", "failed"),
        "crashes": ("failed", "completed"),
        "quits": ("cancelled", "cancelled"),
    }
    payload = {"input_required": "inputRequests", "completed": "result", "failed": "error"}
    async with peer(server) as old, connect(server, elicitation_callback=never_answers) as new:
        started = {how: await send(new, "tools/call", name="job") for how in statuses}
        monkeypatch.setattr(time, "time", lambda now=time.time: now() + clock)
        for how, created in started.items():
            id, (before, now) = created["taskId"], statuses[how]
            if how is not None:
                await server.board.send(id, "how", how)
                await server.board.wait(id, **{"until": now} if how == "asks" else {})
            views = [
                (await old.request("tasks/get", taskId=id), before, "", {None}),
                (
                    await send(new, "tasks/get", taskId=id),
                    now,
                    "Ms",
                    {"resultType", payload.get(now)},
                ),
                (created, "working", "Ms", {"resultType"}),
            ]
            for view, status, unit, extra in views:
                ttl, interval = f"ttl{unit}", f"pollInterval{unit}"
                required = {"taskId", "status", "createdAt", "lastUpdatedAt", ttl, interval, *extra}
                assert view.keys() - {"statusMessage", "_meta"} == required - {None}
                assert (view["status"], view[interval]) == (status, 1)
                assert "s3cret" not in json.dumps(view)
                assert None not in [value for key, value in view.items() if key != ttl]
                born, last = (
                    datetime.fromisoformat(view[k]) for k in ("createdAt", "lastUpdatedAt")
                )
                life = max((last - born).total_seconds(), 0)
                life = timeout if status in ("working", "input_required") else life
                # A client that trusts the TTL never gives up on a task that is still there.
                assert view[ttl] == (
                    life if life is None else pytest.approx((life + 10_000) * 1000, abs=2)
                )


@seeded
@given(st.lists(results, min_size=8, max_size=8))
def test_result_is_whole_in_both_revisions(tmp_path_factory, cases):
    server = TaskServer("test", board=tmp_path_factory.mktemp("wire") / "tasks.db", log_level=None)

    async def give(n: int) -> types.CallToolResult:
        return types.CallToolResult.model_validate(cases[n])

    server.add_tool(give, "plain")
    server.add_tool(give, task=True)

    async def check(old, new):
        for n, result in enumerate(cases):
            plain = {"name": "plain", "arguments": {"n": n}}
            created = await send(new, "tools/call", name="give", arguments={"n": n})
            for task in created["taskId"], await old.start("give", {"n": n}):
                shown = await old.request("tasks/result", taskId=task)
                expected = await old.request("tools/call", **plain)
                del shown["_meta"][RELATED]
                assert same(shown, {"_meta": {}} | expected)
                status = (await old.request("tasks/get", taskId=task))["status"]
                assert status == ("failed" if result.get("isError") else "completed")
                shown = await send(new, "tasks/get", taskId=task)
                assert same(shown["result"], await send(new, "tools/call", **plain))

    with_both_clients(server, check)


@pytest.mark.parametrize("runs", [True, False], ids=["live", "on another worker"])
async def test_structured_list_is_wrapped_for_2025_alone(log, runs):
    def serving(board):
        server = TaskServer("test", board=board, log_level=None)

        @server.tool(task=True)
        async def numbers() -> RootModel[list[int]]:
            return RootModel[list[int]]([1, 2])

        return server

    async with peer(first := serving(Board(log, run=runs))) as old, connect(first) as new:
        tasks = (
            await old.start("numbers"),
            (await send(new, "tools/call", name="numbers"))["taskId"],
        )
    async with peer(server := serving(log)) as old, connect(server) as new:
        for task in tasks:
            result = await old.request("tasks/result", taskId=task)
            assert result["structuredContent"] == {"result": [1, 2]}
            assert (await new.extension(TasksClient).wait(task)).structured_content == [1, 2]


async def test_input_requests_are_exactly_the_open_questions(server):
    keys = ["result", "status", "_meta"]

    def form(key):
        schema = {"type": "object", "properties": {"value": {"type": "string"}}}
        params = {"mode": "form", "message": key, "requestedSchema": schema}
        return {"method": "elicitation/create", "params": params}

    @server.tool(task=True)
    async def asks() -> InputRequired | str:
        return InputRequired({key: form(key) for key in keys})

    async with peer(server) as old, connect(server, elicitation_callback=never_answers) as new:
        task = (await new.extension(TasksClient).start("asks")).id
        await server.board.wait(task, until="input_required")
        await server.board.answer(task, {keys[0]: accept(value="s3cret")})
        assert (await old.request("tasks/get", taskId=task))["status"] == "input_required"
        shown = await send(new, "tasks/get", taskId=task)
    assert shown["inputRequests"] == {key: form(key) for key in keys[1:]}


@seeded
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
                for view in (
                    await old.request("tasks/get", taskId=task),
                    await send(new, "tasks/get", taskId=task),
                ):
                    assert (view["status"], view.get("statusMessage", "")) == ("failed", text)

    anyio.run(run)
