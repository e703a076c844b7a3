"""A server with nothing but a board: `python -m tests.processes.board_server trio|asyncio`.

Its first request, `open`, opens the board. After that, a method of the board is a method here.
"""

import contextlib
import dataclasses
import json
import os
import signal
import sys

import anyio
import msgspec

from callboard import Board, CallboardError

from . import handlers
from .journal import Journal
from .workload import add_workload


def reply(request, **outcome):
    sys.stdout.buffer.write(msgspec.json.encode({"id": request["id"], **outcome}) + b"\n")
    sys.stdout.buffer.flush()


def make_board(log, release=1, journal=True, **options):
    board = Board(log, **options)
    handlers.add_scenes(board, Journal(log))
    (handlers.add_first_release if release == 1 else handlers.add_second_release)(board)
    add_workload(board, Journal(log).note if journal else lambda *_, **__: None)
    return board


async def read_some(board, id, after, most, until):
    """One short connection of a reader, which also ends at the value `until`."""
    chunks = []
    async with contextlib.aclosing(board.stream(id, after=after)) as stream:
        async for chunk in stream:
            chunks.append(chunk)
            if len(chunks) == most or chunk.value == until:
                break
    return chunks


async def handle(board, request):
    try:
        if request["method"] == "statistics":
            result = dataclasses.asdict(board.statistics()) | {"blocks": sys.getallocatedblocks()}
        elif request["method"] == "stream":
            result = await read_some(board, **request["params"])
        else:
            result = await getattr(board, request["method"])(**request["params"])
    except CallboardError as error:
        reply(request, error=f"{type(error).__name__}: {error}")
    else:
        reply(request, result=result)


class Requests:
    def __init__(self):
        self._unread = b""

    async def next(self):
        """None once stdin has closed."""
        while b"\n" not in self._unread:
            await anyio.wait_readable(0)
            if not (chunk := os.read(0, 2**16)):
                return None
            self._unread += chunk
        line, self._unread = self._unread.split(b"\n", 1)
        return json.loads(line)


async def serve():
    requests = Requests()
    while (opening := await requests.next())["method"] == "ping":
        reply(opening, result=None)
    async with make_board(**opening["params"]) as board, anyio.create_task_group() as group:
        reply(opening, result=None)
        while request := await requests.next():
            group.start_soon(handle, board, request)
        group.cancel_scope.cancel()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell ignores it
    anyio.run(serve, backend=sys.argv[1])
