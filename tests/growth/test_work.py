"""Ten times the load takes about ten times the work, which is counted and not timed."""

import asyncio
import contextlib
import sqlite3
import sys
import tracemalloc

import pytest

from benchmarks.growth import LOADS, many_steps, nothing, run, start_many, until_asked
from callboard import Limits, TaskContext
from callboard_statemachine.fold import evolve
from callboard_statemachine.state import State
from tests.core.rig import kinds, reason
from tests.internals import commits_of, store_of

SMALL = 25
SQL_STEPS = 20  # of SQLite's virtual machine, counted as one line


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Work:
    """The lines of Callboard that the loop runs, and the steps of its queries."""

    def __init__(self):
        self.done = 0

    def count(self, *_):
        self.done += 1

    def _line(self, frame, event, argument):
        self.done += 1
        return self._line

    def _call(self, frame, event, argument):
        module = frame.f_globals.get("__name__", "")
        # How often the loop turns while a commit is under way depends on the disk.
        return self._line if module.startswith("callboard") and ".loops." not in module else None

    @contextlib.contextmanager
    def counting(self):
        before, earlier = self.done, sys.gettrace()
        sys.settrace(self._call)
        try:
            yield
        finally:
            sys.settrace(earlier)
            self.counted = self.done - before


@pytest.fixture
def work(monkeypatch):
    work, connect = Work(), sqlite3.connect

    def counted(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_progress_handler(work.count, SQL_STEPS)
        return connection

    monkeypatch.setattr(sqlite3, "connect", counted)
    return work


@pytest.mark.parametrize("name", LOADS)
def test_work_grows_no_faster_than_the_load(work, name):
    counts = []
    for size in SMALL, 10 * SMALL:
        run(LOADS[name][0], size, work.counting)
        counts.append(work.counted)
    assert 0 < counts[1] < 12 * counts[0]


async def test_get_from_another_board_reads_a_history_once_and_then_only_what_is_new(rig):
    async with rig.board(many_steps) as board, rig.board(run=False) as other:
        id = await until_asked(board, "many_steps", size=300)
        store, read = store_of(other), []

        async def load(after, limit, load=store.load, **how):
            loaded = await load(after, limit, **how)
            read.extend(record.seq for record in loaded.get(id, ()))
            return loaded

        store.load = load
        for _ in range(3):
            await other.get(id)
        await board.answer(id, {"go": True})
        await board.wait(id)
        assert (await other.get(id)).status == "completed"
        assert read == list(range(1, len(await kinds(board, id)) + 1))


async def test_starts_that_come_together_share_a_count_of_the_backlog(rig):
    async with rig.board(nothing, run=False) as board:
        await start_many(board, "nothing", 100)
        store, counts = store_of(board), []

        async def count(owner, count=store.count):
            counts.append(owner)
            await asyncio.sleep(0)  # as on a thread, or across a network
            return await count(owner)

        store.count = count
        await start_many(board, "nothing", 400)
        assert 0 < len(counts) < 20


async def test_folding_an_event_copies_none_of_the_steps_before_it(rig):
    async with rig.board(many_steps) as board:
        id = await until_asked(board, "many_steps", size=500)
        records = (await store_of(board).load({id: 0}))[id]

    def size_of_every_state(events):
        states = [State(id)]
        tracemalloc.start()
        for record in records[:events]:
            states.append(evolve(states[-1], record))
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return size

    assert size_of_every_state(500) < 15 * size_of_every_state(50)


async def test_start_waits_one_or_two_commits_beside_a_task_that_gathers_steps(rig):
    ran, all_ran = [], asyncio.Event()

    async def step():
        ran.append(True)
        if len(ran) == 3000:
            all_ran.set()
        await all_ran.wait()  # so that all have their results at once

    async def gathers(task: TaskContext):
        await asyncio.gather(*(task.step(f"step {n}", step) for n in range(3000)))

    async with rig.board(gathers, nothing) as board:
        id = (await board.start("gathers")).id
        await all_ran.wait()
        commits = commits_of(board)
        other = await board.start("nothing")
        assert any(other.id in commit for commit in commits[:2])
        assert max(commit.get(id, 0) for commit in commits) < 1500  # most still wait
        await board.cancel(id, grace=0)


async def test_gathered_steps_do_not_pass_the_limit_on_events(rig):
    async with rig.board(many_steps, limits=Limits(events_per_task=100)) as board:
        task = await board.wait((await board.start("many_steps", {"size": 300})).id)
        assert reason(task) == "limit"
        assert len(await kinds(board, task.id)) == 100 + 1  # and the one that ends it
