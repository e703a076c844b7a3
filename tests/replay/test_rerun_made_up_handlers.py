"""A made-up handler of races, timeouts and task groups matches the record of its own run."""

import functools
import random

import anyio
import pytest

from callboard import Board, TaskContext
from callboard._debug.exports import lines_of
from callboard._debug.rerun.live import try_live
from callboard._debug.sources import open_source
from tests.replay.recording import report_on
from tests.resuming import virtual
from tests.resuming.programs import Run, program
from tests.resuming.test_made_up_handlers import live

SEEDS = [*range(3), *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(3, 60))]


def recorded(seed, log):
    """The first run, and a board that has the same handlers."""
    tree, backend = program(seed), ["asyncio", "trio"][seed % 2]
    first = virtual.run(backend, functools.partial(live, tree, log))
    board = Board("never-opened/tasks.db")
    run = Run(board, anyio.current_time)

    @board.task
    async def child(name: str, duration: float) -> float: ...

    @board.task
    async def main(task: TaskContext):
        run.task = task
        return await run.play(tree)

    return first, board, run, backend


@pytest.mark.parametrize("seed", SEEDS)
def test_it_can_go_on_from_wherever_it_stood(seed, log, record):
    async def troubles():
        with open_source(record) as source:
            return [trouble async for _, trouble in try_live(board, source) if trouble]

    first, board, run, backend = recorded(seed, log)
    lengths = range(1, len(first.records))
    for length in random.Random(seed).sample(lengths, min(len(lengths), 4)):
        record.write_text("\n".join(lines_of(first.records[:length])))
        assert anyio.run(troubles, backend=backend) == [], length
    assert run.began == []


@pytest.mark.parametrize("seed", SEEDS)
def test_it_matches_and_runs_no_step(seed, log, record):
    first, board, run, backend = recorded(seed, log)
    record.write_text("\n".join(lines_of(first.records)))
    report = anyio.run(report_on, board, record, first.records[0].task, backend=backend)
    assert report.verdict == "matches", report.summary
    assert (report.task.result, run.began) == (first.result, [])
