"""`TasksClient` while its server cannot be reached."""

import asyncio
import math

import httpx2
import pytest
from mcp import ConnectionClosedError, types
from mcp.client.streamable_http import streamable_http_client

from callboard import TaskConfig, TaskContext
from tests.mcp.clients import connect, only_task, over_http

pytestmark = pytest.mark.parametrize("anyio_backend", ["asyncio"])  # for uvicorn


class Network(httpx2.AsyncHTTPTransport):
    """Offers no push, and fails as many requests of each method as `failures` says."""

    def __init__(self, failures, status, on_lasting_outage):
        super().__init__()
        self.status = status
        self.failures = failures
        self.on_lasting_outage = on_lasting_outage

    async def handle_async_request(self, request):
        method = request.headers.get("mcp-method")
        if method == "subscriptions/listen":
            return httpx2.Response(503)
        if self.failures.get(method):
            self.failures[method] -= 1
            if self.failures[method] == math.inf:
                self.on_lasting_outage()
            if self.status is not None:
                return httpx2.Response(self.status)
            raise httpx2.ConnectError("down")
        return await super().handle_async_request(request)


@pytest.fixture
def call(server, monkeypatch):
    def let_a_minute_pass():
        loop = asyncio.get_running_loop()
        monkeypatch.setattr(loop, "time", lambda now=loop.time: now() + 61)

    @server.tool(task=TaskConfig(poll_interval=0.01))
    async def confirm(task: TaskContext) -> bool:
        return await task.ask("Sure?", bool)

    async def yes(context, params):
        return types.ElicitResult(action="accept", content={"value": True})

    async def call(url, failures, *, keep_open, status=None):
        async with httpx2.AsyncClient(
            transport=Network(failures, status, let_a_minute_pass)
        ) as http:
            transport = streamable_http_client(
                url, http_client=http, keep_open_on_network_error=keep_open
            )
            async with connect(transport, elicitation_callback=yes) as client:
                try:
                    return await client.call_tool("confirm")
                except ConnectionClosedError as error:
                    return error

    return call


async def test_polls_and_answers_are_repeated_while_the_session_stays_open(server, call):
    failures = {"tasks/get": 2, "tasks/update": 1}
    async with over_http(server) as url:
        result = await call(url, failures, keep_open=True)
    assert result.structured_content == {"result": True}
    assert not any(failures.values())


@pytest.mark.parametrize("status", [429, 503])
async def test_polls_and_answers_are_repeated_after_a_gateways_refusal(server, call, status):
    failures = {"tasks/get": 1, "tasks/update": 1}
    async with over_http(server) as url:
        result = await call(url, failures, keep_open=False, status=status)
    assert result.structured_content == {"result": True}
    assert not any(failures.values())


async def test_answer_that_never_gets_through_leaves_its_task_waiting(server, call):
    async with over_http(server) as url:
        error = await call(url, {"tasks/update": math.inf}, keep_open=True)
        task = await only_task(server.board)
    assert task.id in error.__notes__[0]
    assert (task.status, task.cancel_requested) == ("input_required", False)


async def test_outage_that_lasts_names_the_task(server, call):
    async with over_http(server) as url:
        error = await call(url, {"tasks/get": math.inf}, keep_open=True)
        task = await only_task(server.board)
    assert task.id in error.__notes__[0]
    assert not task.cancel_requested


async def test_session_that_closes_logs_the_task(server, call, caplog):
    async with over_http(server) as url:
        with pytest.RaisesGroup(httpx2.ConnectError, flatten_subgroups=True):
            await call(url, {"tasks/get": 1, "tasks/cancel": 1}, keep_open=False)
        assert f"Task {(await only_task(server.board)).id} may still be running" in caplog.text
