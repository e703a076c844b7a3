"""Much at once is spread over turns of the loop, and a quick replay takes few. Neither shows."""

import collections
import functools

import anyio
import pytest

from callboard import Board, TaskConfig, TaskContext, TaskFailed
from tests.core.rig import logged

from . import virtual

MANY = 400

on_each_loop = pytest.mark.parametrize("loop", virtual.LOOPS)


async def echo(n: int) -> int:
    return n


def board_with(log, handler):
    board = Board(log)
    board.task(name="job", config=TaskConfig(resume=True))(handler)
    return board


class Turns:
    """Counts the loop's turns while it is `on`. It is no branch of a handler's."""

    def __init__(self):
        self.number, self.on = 0, anyio.Event()

    async def run(self):
        while True:
            await (anyio.lowlevel.checkpoint() if self.on.is_set() else self.on.wait())
            self.number += 1


async def run_twice(log, work):
    """What `work` returns in a first run, and in a resumed one."""
    seen, turns = [], Turns()

    async def job(task: TaskContext):
        turns.on.set()
        seen.append(await work(task, turns))
        turns.on = anyio.Event()
        await task.receive("end", bool)

    async with anyio.create_task_group() as group:
        group.start_soon(turns.run)
        async with board_with(log, job) as board:
            id = (await board.start("job")).id
            await logged(board, id, "waiting")
        async with board:
            await board.send(id, "end", True)
            await board.result(id)
        group.cancel_scope.cancel()
    return seen


@on_each_loop
def test_wide_gather_begins_over_several_turns_and_replays_in_its_order(tmp_path, loop):
    began = collections.Counter()

    async def work(task, turns):
        ended = []

        async def note(n: int) -> int:
            began[turns.number] += 1
            return n

        async def branch(n):
            ended.append(await task.step(f"s{n}", note, n))

        async with anyio.create_task_group() as group:
            for n in range(MANY):
                group.start_soon(branch, n)
        return ended

    first, resumed = virtual.run(loop, functools.partial(run_twice, tmp_path / "tasks.db", work))
    assert resumed == first
    assert sorted(first) == list(range(MANY))
    assert began.total() == MANY
    assert max(began.values()) < MANY * 0.7


@on_each_loop
def test_steps_given_up_before_their_turn_do_not_run_in_a_replay(tmp_path, loop):
    ran = []

    async def hang(attempt):
        ran.append(attempt)
        await anyio.sleep_forever()

    async def work(task, turns):
        async with anyio.create_task_group() as group:
            for n in range(MANY):
                group.start_soon(task.step, f"s{n}", hang, task.attempt)
            for _ in range(4):
                await anyio.lowlevel.checkpoint()
            group.cancel_scope.cancel()
        return await task.step("after", echo, 1)

    assert virtual.run(loop, functools.partial(run_twice, tmp_path / "tasks.db", work)) == [1, 1]
    assert set(ran) == {1}
    assert len(ran) < MANY


@on_each_loop
def test_replay_of_one_branch_waits_only_for_what_it_has_woken(tmp_path, loop):
    taken = []

    async def work(task, turns):
        seen, woken, before = [], anyio.Event(), turns.number

        async def sibling():
            await woken.wait()
            seen.append("sibling")

        async with anyio.create_task_group() as group:
            group.start_soon(sibling)
            for n in range(50):
                seen.append(await task.step(f"s{n}", echo, n))
                if n == 30:
                    woken.set()
        taken.append(turns.number - before)
        return seen

    first, resumed = virtual.run(loop, functools.partial(run_twice, tmp_path / "tasks.db", work))
    assert first == resumed == [*range(31), "sibling", *range(31, 50)]
    assert taken[1] < 25 < taken[0]


async def test_close_lets_many_parked_tasks_go_over_several_turns(log):
    turns, stopped = Turns(), collections.Counter()

    async def job(task: TaskContext):
        try:
            await task.ask("Go on?", bool)
        finally:
            stopped[turns.number] += 1

    async def park(board):
        await board.wait((await board.start("job")).id, until="input_required")

    async with anyio.create_task_group() as group:
        async with board_with(log, job) as board:
            async with anyio.create_task_group() as parking:
                for _ in range(MANY):
                    parking.start_soon(park, board)
            group.start_soon(turns.run)
            turns.on.set()
        group.cancel_scope.cancel()
    assert stopped.total() == MANY
    assert max(stopped.values()) < MANY * 0.7


async def test_retry_of_a_long_task_keeps_every_step_through_a_restart(log):
    ran, first = [], []

    async def note(n: int) -> int:
        ran.append(n)
        return n

    async def job(task: TaskContext):
        async with anyio.create_task_group() as group:
            for n in range(1100):
                group.start_soon(task.step, f"s{n}", note, n)
        if task.id in first:
            raise TaskFailed("Not yet.")
        return await task.ask("Go on?", bool, key="go")

    async with board_with(log, job) as board:
        first.append((await board.start("job")).id)
        await board.wait(first[0])
        retry = await board.wait((await board.retry(first[0])).id, until="input_required")
    async with board:
        await board.answer(retry.id, {"go": True})
        assert await board.result(retry) is True
    assert sorted(ran) == list(range(1100))
