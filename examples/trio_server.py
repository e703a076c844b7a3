"""A kitchen timer that keeps counting while it is switched off: a TCP server on plain trio.

    python trio_server.py 4000

    echo "tea 180" | nc localhost 4000

Stop the server, start it again and send the same line. It is the same timer, and it rings on time.
"""

import contextlib
import sys

import trio

from callboard import Board, CallboardError, TaskConfig, TaskContext

board = Board("timers.db")


@board.task(config=TaskConfig(resume=True, ttl=60))  # a minute after it rings, its name is free
async def timer(name: str, seconds: float, task: TaskContext) -> str:
    await task.working("ticking")
    await task.sleep("countdown", seconds)  # its deadline is in the log
    return f"{name} is ready"


async def attend(stream: trio.SocketStream) -> None:
    """Read `NAME SECONDS`, and send a line for each change of that timer."""

    async def say(text: object) -> None:
        await stream.send_all(f"{text}\n".encode())

    with contextlib.suppress(trio.BrokenResourceError):  # a timer does not need its client
        try:
            name, seconds = (await stream.receive_some()).decode().split()
            arguments = {"name": name, "seconds": float(seconds)}
            started = await board.start("timer", arguments, key=name)
            async for task in board.watch(started.id):
                await say(task.result or task.message or task.status)
        except CallboardError as error:
            await say(error)
        except ValueError:
            await say("Send a name and a number of seconds, such as: tea 180")


async def main(port: int) -> None:
    async with board:
        await trio.serve_tcp(attend, port, host="127.0.0.1")


if __name__ == "__main__":
    trio.run(main, int(sys.argv[1]))
