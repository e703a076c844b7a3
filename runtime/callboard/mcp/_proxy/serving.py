"""Running the proxy, over stdio or on a loopback port."""

import os
import socket
from collections.abc import Sequence

import anyio
import uvicorn
from mcp.server.stdio import stdio_server
from starlette.types import Receive, Scope, Send

from ... import InvalidInput
from ..._api.protocol import logger
from .._protocol.groups import ungrouped
from .._protocol.tasks import ServedTasks
from .._servers.mcpserver.stdio import closing_on_signals
from .calls import Rules
from .connection import UpstreamError
from .server import Proxy
from .transports import Target
from .upstream import Upstream

TIME_TO_START = 30.0  # `npx` may have to download the server first
FIRST_REQUEST = 1.0  # a host sends it at once, and so saves a start of the upstream just to check


async def serve(
    log: str | os.PathLike[str],
    words: Sequence[str],
    rules: Rules,
    port: int | None,
    fallback_after: float | None,
    timeout: float = TIME_TO_START,
) -> None:
    """Raises `UpstreamError` if the upstream's first start fails."""
    target, tasks = Target.of(words), ServedTasks.of(log, None, fallback_after)
    with ungrouped():
        async with anyio.create_task_group() as group:
            proxy = Proxy(Upstream(target, group, port is not None, timeout), tasks, rules)
            await (_over_stdio(proxy, tasks) if port is None else _over_http(proxy, port))
            group.cancel_scope.cancel()


async def _over_stdio(proxy: Proxy, tasks: ServedTasks) -> None:
    async def stop_if_broken() -> None:
        await anyio.sleep(FIRST_REQUEST)
        try:
            await proxy.check()
            await proxy.failed.wait()
        except UpstreamError:
            pass
        await anyio.sleep(0.1)  # for the reply that tells the client why
        stop()

    tasks.sees_stdin, server = True, proxy.server
    async with closing_on_signals(tasks) as stop, anyio.create_task_group() as group:
        group.start_soon(stop_if_broken)
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())
        group.cancel_scope.cancel()
    await proxy.check()


async def _over_http(proxy: Proxy, port: int) -> None:
    # For a loopback host, the SDK refuses any other in `Host` and `Origin`.
    app = proxy.server.streamable_http_app(host="127.0.0.1")

    async def ending_sessions(scope: Scope, receive: Receive, send: Send) -> None:
        async def sending(message: dict[str, object]) -> None:
            if scope.get("method") == "DELETE" and message.get("status") == 200:
                proxy.upstream.forget(dict(scope["headers"])[b"mcp-session-id"].decode())
            await send(message)

        await app(scope, receive, sending)  # type: ignore[arg-type]

    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        why = os.strerror(error.errno or 0)
        raise InvalidInput(f"The proxy cannot listen on port {port}: {why}.") from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        await proxy.check()
        async with proxy.tasks.board:  # here, so that uvicorn does not bury the log's errors
            logger.info("Serving http://127.0.0.1:%d/mcp", listener.getsockname()[1])
            config = uvicorn.Config(ending_sessions, log_config=None, timeout_graceful_shutdown=1)
            await uvicorn.Server(config).serve([listener])
