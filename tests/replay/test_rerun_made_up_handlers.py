"""A made-up handler of races, timeouts and task groups matches the record of its own run."""

import functools

import anyio
import pytest

from callboard import Board, TaskContext
from callboard._debug.exports import lines_of
from tests.replay.recording import report_on
from tests.resuming import virtual
from tests.resuming.programs import Run, program
from tests.resuming.test_made_up_handlers import by_task, live

SEEDS = [*range(3), *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(3, 60))]


@pytest.mark.parametrize("seed", SEEDS)
def test_it_matches_and_runs_no_step(seed, log, record):
    tree, backend = program(seed), ["asyncio", "trio"][seed % 2]
    first = virtual.run(backend, functools.partial(live, tree, log))
    tasks = by_task(first.records)
    record.write_text("\n".join(line for each in tasks.values() for line in lines_of(each)))
    board = Board("never-opened/tasks.db")
    run = Run(board, anyio.current_time)

    @board.task
    async def child(name: str, duration: float) -> float: ...

    @board.task
    async def main(task: TaskContext):
        run.task = task
        return await run.play(tree)

    report = anyio.run(report_on, board, record, first.records[0].task, backend=backend)
    assert report.verdict == "matches", report.summary
    assert (report.task.result, run.began) == (first.result, [])
