"""A client sees the server that it would have seen."""

import sys
from pathlib import Path

import anyio
import httpx2
import pytest
from mcp import types

from tests.interop import serving
from tests.mcp.adapters import text
from tests.mcp.clients import KINDS, connect, error_of, saying, send
from tests.proxy.rig import is_gone, until, value

pytestmark = pytest.mark.filterwarnings("ignore::mcp.MCPDeprecationWarning")


async def repeats(context, params):
    return types.ElicitResult(action="accept", content={"value": params.message})


@pytest.mark.parametrize("kind", KINDS)
async def test_all_passes_through_and_each_call_is_a_task(rig, kind):
    heard, progress = [], []

    async def hear(message):
        heard.append(message.method)

    async def on_progress(done, total, message):
        progress.append((done, total))

    async def roots(context):
        return types.ListRootsResult(roots=[types.Root(uri="file:///home")])

    callbacks = {"elicitation_callback": repeats, "list_roots_callback": roots}
    async with rig.stdio(kind, message_handler=hear, log_level="info", **callbacks) as client:
        call = client.call_tool
        assert (client.server_info.name, client.instructions) == ("small", "Be brief.")
        assert client.server_capabilities.prompts is None
        first = await client.list_tools()
        assert [tool.name for tool in first.tools] == ["echo", "ask", "hold"]
        assert len((await client.list_tools(cursor=first.next_cursor)).tools) == 5
        assert (await client.read_resource("note://a")).contents[0].text == "read"
        assert (await send(client, "small/custom", say="hi"))["said"] == "hi"
        assert value(await call("roots")) == {"roots": [{"uri": "file:///home"}]}

        sent = {"pin": "s3cret", "seconds": 0.2}
        assert value(await call("echo", sent, progress_callback=on_progress)) == sent
        if kind != "tasks":  # which has no stream for them
            assert progress == [(1, 2)]
            assert "notifications/message" in heard
        assert value(await call("ask", {"what": "Who?"}))["content"] == {"value": "Who?"}
        failed = await error_of(call("fail"))
        assert (failed.code, failed.message, failed.data) == (-32601, "Not here", "tools/call")

        if kind == "waits-2025":
            await client.subscribe_resource("note://a")
            await call("grow")
            news = {"notifications/tools/list_changed", "notifications/resources/updated"}
            await until(lambda: news <= set(heard))
        else:
            async with client.listen(
                tools_list_changed=True, resource_subscriptions=["note://a"]
            ) as events:
                await call("grow")
                seen = {type(await anext(events)).__name__ for _ in range(2)}
            assert seen == {"ToolsListChanged", "ResourceUpdated"}
        assert value(await call("grown", {"a": 1})) == {"a": 1}

        async with anyio.create_task_group() as group:
            group.start_soon(call, "hold")
            await rig.effect("hold")
            await anyio.sleep(0.1)  # for a task's id to reach its client
            group.cancel_scope.cancel()
        await rig.effect("cancelled")
    assert len(rig.lines("pids")) == 1
    await until(lambda: is_gone(rig.pids()[0]))
    async with rig.board() as board:
        tasks = await board.list()
        assert [task.name.partition("@")[0] for task in tasks] == [
            *("roots", "echo", "ask", "fail", "grow", "grown", "hold")
        ]
        assert "s3cret" not in str((await board.history(tasks[1].id))[0])


async def test_over_http_each_answer_reaches_its_asker_and_no_question_another_client(rig):
    async def asks(name, kind, url):
        async def answer(context, params):
            assert params.message.startswith(name)
            return await repeats(context, params)

        async def one(what):
            result = await client.call_tool("ask", {"what": what, "after": "go"})
            assert value(result)["content"] == {"value": what}

        info = types.Implementation(name=name, version="1")
        async with (
            connect(url, kind, elicitation_callback=answer, client_info=info) as client,
            anyio.create_task_group() as group,
        ):
            for n in range(3):
                group.start_soon(one, f"{name} {n}")

    with rig.http() as url:
        async with anyio.create_task_group() as group:
            for name, kind in zip(["ada", "bob", "cy"], KINDS, strict=True):
                group.start_soon(asks, name, kind, url)
            await rig.effect("ask", 9)
            (rig.folder / "go").touch()

        async with httpx2.AsyncClient(trust_env=False) as http:
            for headers, status in (
                ({"host": "app.example"}, 421),
                ({"origin": "http://app.example"}, 403),
            ):
                assert (await http.post(url, json={}, headers=headers)).status_code == status
    for line in rig.lines("pids"):
        await until(lambda: is_gone(int(line.split()[0])))  # noqa: B023


async def test_client_of_2025_is_asked_the_questions_of_an_upstream_of_2026(rig):
    answers = saying({"value": "Ada"}, {"value": "Bob"})
    upstream = [sys.executable, str(Path(__file__).with_name("upstream_2026.py"))]
    async with rig.stdio("waits-2025", upstream=upstream, elicitation_callback=answers) as client:
        assert text(await client.call_tool("in_rounds")) == "Ada"
        assert text(await client.call_tool("as_task")) == "Bob"


@pytest.mark.parametrize("kind", ["tasks", "waits-2025"])
async def test_url_is_an_upstream_and_its_credentials_are_not_stored(rig, kind):
    answers = saying({"value": "rye"}, {"value": "seeds"})
    with serving.over_http("bakery", rig.folder / "theirs.db") as url:
        upstream = [url.replace("//", "//ada:s3cret@") + "?key=s3cret"]
        async with rig.stdio(kind, upstream=upstream, elicitation_callback=answers) as client:
            assert text(await client.call_tool("order")) == "rye with seeds"
            assert (await client.get_prompt("recipe", {"bread": "rye"})).messages
            assert (await error_of(client.call_tool("fail"))).code == 4711
    assert b"s3cret" not in rig.stored()
