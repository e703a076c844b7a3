"""A board whose process keeps opening and closing the log's files. It prints each task's id.

Its arguments are the log, and `posix` to do without OFD locks.
"""

import asyncio
import contextlib
import fcntl
import os
import sys
import threading
import time
from pathlib import Path

from callboard import Board


def fidget(log):
    while True:
        for path in log.parent.rglob("*"):
            with contextlib.suppress(OSError):
                path.open("rb").close()
        time.sleep(0.0005)


async def work(board):
    while True:
        task = await board.start("echo", {"text": (text := os.urandom(2000).hex())})
        os.write(1, f"{task.id}\n".encode())
        assert await board.result(task) == text
        await board.list(limit=20)


async def main(log):
    board = Board(log)

    @board.task
    async def echo(text: str) -> str:
        return text

    threading.Thread(target=fidget, args=[log], daemon=True).start()
    async with board:
        await asyncio.gather(*(work(board) for _ in range(4)))


if __name__ == "__main__":
    if sys.argv[2] == "posix":
        del fcntl.F_OFD_SETLK
    asyncio.run(main(Path(sys.argv[1])))
