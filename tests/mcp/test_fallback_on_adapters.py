"""`fallback_after` on each kind of server."""

import re

import anyio
import pytest

from callboard import current_task
from tests.mcp.adapters import ADAPTERS, text
from tests.mcp.clients import connect, saying

pytestmark = [
    pytest.mark.parametrize("anyio_backend", ["asyncio"]),
    pytest.mark.parametrize("adapter", ADAPTERS.values(), ids=list(ADAPTERS)),
    pytest.mark.parametrize("kind", ["waits-2026", "waits-2025"]),
]


async def test_long_call_is_followed_through_the_added_tools(adapter, kind, log, anyio_backend):
    go = anyio.Event()

    async def greet():
        await go.wait()
        return f"Hello, {await current_task().ask('Who?', str)}"

    async def start():
        return {"task_id": re.search('task_id="(.*?)"', text(await call("greet")))[1]}

    served = adapter(log, {greet: {}}, fallback_after=0.05)
    async with connect(served.server, kind, elicitation_callback=saying({"value": "Ada"})) as c:
        call, listed = c.call_tool, (await c.list_tools()).tools
        assert {tool.name for tool in listed} == {"greet", "wait_for_task", "cancel_task"}
        kept, dropped = await start(), await start()
        assert "still running" in text(await call("wait_for_task", kept))
        assert not (await call("cancel_task", dropped)).is_error
        assert (await served.board.wait(dropped["task_id"])).status == "cancelled"
        go.set()
        while "still running" in (said := text(await call("wait_for_task", kept))):
            pass
        assert said == "Hello, Ada"
        assert (await call("wait_for_task", {"task_id": "none"})).is_error
        assert (await call("wait_for_task", {})).is_error
