"""Makes a board, then forks two workers that each open it and start a task.

`python -m tests.processes.forking_server LOG HOST [open]`, where `open` forks too late.
"""

import os
import sys

import anyio
import anyio.from_thread

from callboard import LogError

from .board_server import make_board


async def work(board):
    async with board:
        await board.start("work")
        await anyio.sleep_forever()


def fork_workers(board, host):
    for _ in range(2):
        if os.fork() == 0:
            try:
                anyio.run(work, board, backend=host)
            except LogError as error:
                print(error, file=sys.stderr, flush=True)
                os._exit(1)
    os.wait()
    os.wait()


if __name__ == "__main__":
    log, host, *already_open = sys.argv[1:]
    if already_open:
        with (
            anyio.from_thread.start_blocking_portal(host) as portal,
            portal.wrap_async_context_manager(make_board(log)),
        ):
            fork_workers(make_board(log), host)
    else:
        fork_workers(make_board(log), host)
