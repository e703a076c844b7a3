"""Serves an ASGI application on an inherited socket, until standard input closes.

Every server, the peers too, gets the garbage collector's settings of `TaskServer.run`.
"""

import socket
import sys
import threading
from typing import Any

try:
    from callboard._engine.loops.collector import collecting_rarely
except ModuleNotFoundError:  # release 1.1, which is measured beside today's code
    from callboard._core.loops.collector import collecting_rarely

KEEP_ALIVE = 600


def on_asyncio(app: Any, listener: int) -> None:
    import uvicorn

    server = uvicorn.Server(
        uvicorn.Config(
            app,
            loop="asyncio",
            http="h11",
            log_level="warning",
            access_log=False,
            timeout_keep_alive=KEEP_ALIVE,
        )
    )

    def stop_when_told() -> None:
        sys.stdin.read()
        server.should_exit = True

    threading.Thread(target=stop_when_told, daemon=True).start()
    with collecting_rarely():
        server.run([socket.socket(fileno=listener)])


def on_trio(app: Any, listener: int) -> None:
    import hypercorn.trio
    import trio

    config = hypercorn.Config.from_mapping(
        bind=[f"fd://{listener}"],
        backlog=1024,
        loglevel="WARNING",
        keep_alive_timeout=KEEP_ALIVE,
        keep_alive_max_requests=sys.maxsize,
    )

    async def told_to_stop() -> None:
        await trio.lowlevel.wait_readable(sys.stdin)

    async def main() -> None:
        await hypercorn.trio.serve(app, config, shutdown_trigger=told_to_stop)

    with collecting_rarely():
        trio.run(main)
