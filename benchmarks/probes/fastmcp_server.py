"""FastMCP with its tasks extension, and its worker in the server's process."""

from datetime import timedelta

from fastmcp import FastMCP
from fastmcp_tasks import TasksExtension

from . import serving


def serve(folder: str, listener: int, workers: int, poll: float, url: str = "memory://") -> None:
    server = FastMCP("bench")
    interval = timedelta(seconds=poll)
    server.add_extension(
        TasksExtension(url=url, concurrency=workers, minimum_check_interval=interval)
    )

    @server.tool(task=True)
    async def noop(n: int) -> int:
        return n

    serving.on_asyncio(server.http_app(json_response=True, stateless_http=True), listener)
