"""The demo's side of MCP: the SDK's own client, with `TasksClient`.

Each call connects anew, so nothing but the task's id is carried from one server to the next.
"""

import contextlib
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

import anyio
from mcp import Client

from ..mcp import RemoteTask, RemoteTasks, TasksClient

T = TypeVar("T")


def run(call: Callable[..., Awaitable[T]], *arguments: object) -> T:
    """Hold one Ctrl-C until the call is over: in a half-made loop it would print a traceback."""

    def hold(*_: object) -> None:
        signal.signal(signal.SIGINT, usual)

    usual = signal.getsignal(signal.SIGINT)
    signal.signal(signal.SIGINT, hold)
    try:
        return anyio.run(call, *arguments)
    finally:
        if signal.signal(signal.SIGINT, usual) is not hold:
            signal.raise_signal(signal.SIGINT)


@contextlib.asynccontextmanager
async def _connect(url: str) -> AsyncIterator[RemoteTasks]:
    async with Client(url, extensions=[TasksClient()], elicitation_callback=_leave_open) as client:
        yield client.extension(TasksClient)


async def _leave_open(context: object, params: object) -> Any:
    """Having a callback tells the server that it may ask. The demo answers by id instead."""
    await anyio.sleep_forever()


async def start(url: str) -> RemoteTask:
    async with _connect(url) as tasks:
        return await tasks.start("backup")


async def get(url: str, id: str) -> RemoteTask:
    async with _connect(url) as tasks:
        return await tasks.get(id)


async def answer(url: str, id: str, key: str, value: bool) -> None:
    async with _connect(url) as tasks:
        await tasks.answer(id, {key: {"action": "accept", "content": {"value": value}}})


async def follow(url: str, id: str, show: Callable[[RemoteTask], None]) -> RemoteTask:
    """Show each change until the task asks or ends, and return it then."""
    async with _connect(url) as tasks:
        async for task in tasks.watch(id):
            show(task)
            if task.questions:
                break
    return task
