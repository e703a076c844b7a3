"""Makes a board, then forks two workers that each open it and start a task."""

import os
import sys

import anyio

from .board_server import make_board


async def work(board):
    async with board:
        await board.start("work")
        await anyio.sleep_forever()


if __name__ == "__main__":
    log, host = sys.argv[1:]
    board = make_board(log)
    for _ in range(2):
        if os.fork() == 0:
            anyio.run(work, board, backend=host)
    os.wait()
    os.wait()
