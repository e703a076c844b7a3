"""What `release.OldProcess` runs. It may use only what release 1.0 has."""

import asyncio
import json
import sys

from callboard import Board, CallboardError, TaskConfig, TaskContext

board = Board(sys.argv[1], shutdown_grace=0, run=sys.argv[2] == "run")


@board.task(config=TaskConfig(resume=True))
async def confirm(task: TaskContext):
    label = await task.step("label", lambda: "old")
    return [label, await task.ask("Go on?", bool, key="go")]


async def main():
    async with board:
        print("open", flush=True)
        while expression := await asyncio.to_thread(sys.stdin.readline):
            try:
                task = await eval(expression)
                reply = {name: getattr(task, name, None) for name in ("id", "result")}
            except CallboardError as error:
                reply = {"error": str(error)}
            print(json.dumps(reply), flush=True)


asyncio.run(main())
