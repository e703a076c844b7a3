"""Run on an earlier release, this leaves a waiting task in a log for each made-up value."""

import asyncio
import json
import logging
import sys

from callboard import Board, CallboardError, TaskConfig, TaskContext
from tests.values.made_up import cases, spelled


def board_for(log, made, seen):
    """Each handler notes in `seen` its argument and its step's result."""
    board = Board(log)

    def add(seed, annotation, value):
        async def make() -> annotation:
            return value

        async def job(given: annotation, task: TaskContext):
            seen[seed] = [spelled(given), spelled(await task.step("make", make))]
            await task.ask("Go on?", bool)

        board.task(name=f"job{seed}", config=TaskConfig(resume=True))(job)

    for case in made:
        add(*case)
    return board


async def main(log):
    made, seen, waiting = list(cases(range(300))), {}, {}
    async with board_for(log, made, seen) as board:
        for seed, _, value in made:
            try:
                task = await board.start(f"job{seed}", {"given": value})
            except CallboardError:  # that release could not take it
                continue
            if (await board.wait(task.id, until="input_required")).status == "input_required":
                waiting[seed] = task.id, seen[seed]
    print(json.dumps(waiting))


if __name__ == "__main__":
    logging.disable()
    asyncio.run(main(sys.argv[1]))
