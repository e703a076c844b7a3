"""What `release.OldProcess` runs. It may use only what release 1.0 has."""

import asyncio
import json
import sys

from callboard import Board, TaskConfig, TaskContext
from callboard._core.board import engine_of

board = Board(sys.argv[1], shutdown_grace=0)
front = Board(sys.argv[1], run=False)  # which starts tasks for others to run


async def confirm(item: str, task: TaskContext):
    label = await task.step("label", lambda: f"{item} from 1.0")
    return [label, await task.ask("Go on?", bool, key="go")]


board.task(name="old", config=TaskConfig(resume=True))(confirm)
board.task(name="both", config=TaskConfig(resume=True))(confirm)
front.task(name="new", config=TaskConfig(resume=True))(confirm)


async def recover_from_a_failed_commit():
    log = engine_of(board).log
    log.stage_barrier()
    log.commit()


async def main():
    async with board, front:
        print("open", flush=True)
        while expression := await asyncio.to_thread(sys.stdin.readline):
            task = await eval(expression)
            reply = {name: getattr(task, name, None) for name in ("id", "result")}
            print(json.dumps(reply), flush=True)


asyncio.run(main())
