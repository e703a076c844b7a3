"""The three kinds of client, all made of the SDK's own."""

import contextlib
import socket
from typing import Any

import anyio
import uvicorn
from mcp import Client, MCPError, Method, types
from pydantic import ConfigDict, RootModel

from callboard.mcp import TasksClient

KINDS = ["tasks", "waits-2026", "waits-2025"]
Raw = RootModel[dict[str, Any]]


class Params(types.RequestParams):
    model_config = ConfigDict(extra="allow")


def connect(server, kind="tasks", **options):
    if kind == "tasks":
        options["extensions"] = [TasksClient()]
    return Client(server, mode="legacy" if kind.endswith("2025") else "auto", **options)


def saying(*contents, seen=None):
    """An elicitation callback that accepts with each of `contents` in turn."""
    remaining = list(contents)

    async def callback(context, params):
        if seen is not None:
            seen.append(params)
        return types.ElicitResult(action="accept", content=remaining.pop(0))

    return callback


async def never_answers(context, params):
    await anyio.sleep_forever()


async def send(client, method, **params):
    """A request and its result, both as they are on the wire."""
    name = "taskId" if "taskId" in params and client.protocol_version > "2026" else None
    declared = Method(method, Params, Raw, name_param=name)
    return (await client.request(declared, Params(**params))).root


async def error_of(awaitable):
    try:
        result = await awaitable
    except MCPError as error:
        return error.error
    raise AssertionError(f"expected an error, got {result}")


async def only_task(board):
    [task] = await board.list()
    return task


@contextlib.asynccontextmanager
async def over_http(server, **options):
    """Serve on a free loopback port, and yield the URL. uvicorn needs asyncio."""

    class Embedded(uvicorn.Server):
        capture_signals = staticmethod(contextlib.nullcontext)

        async def startup(self, sockets=None):
            await super().startup(sockets)
            started.set()

    started = anyio.Event()
    app = server.streamable_http_app(**options)
    http = Embedded(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        async with anyio.create_task_group() as group:
            group.start_soon(http.serve, [listener])
            await started.wait()
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            finally:
                http.should_exit = True
