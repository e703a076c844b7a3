"""What a start does about a key that has been used."""

import contextlib
import itertools
import subprocess
import sys

import anyio
import pytest

from callboard import Board, InvalidInput, Queue, TaskConfig, TaskContext
from tests.core.rig import HOUR, MINUTE, kinds, launch, outlast_cancel, query, until
from tests.dispatch.jobs import ends, rest, start
from tests.dispatch.racer import KEYS, ROUNDS
from tests.internals import commits_of
from tests.processes.process import ROOT

LIVE, REPLACE = ({"key": "k", "if_exists": each} for each in ("join_live", "replace"))


async def test_join_live_joins_a_live_task_whatever_its_arguments_and_then_starts_anew(board, jobs):
    jobs.add_to(board, None)
    first, joined = await start(board, "a b", **LIVE)
    jobs.release("a")
    await board.wait(first)
    [second] = await start(board, "c", **LIVE)
    assert first == joined != second
    assert await start(board, "c", key="k") == [second]
    assert await jobs.reach(2, board) == ["a", "c"]


@pytest.mark.parametrize("queue", [None, Queue("q")])
async def test_replacement_waits_until_every_earlier_task_has_ended(rig, board, queue):
    started, may_stop = [], anyio.Event()

    @board.task(config=TaskConfig(queue=queue, cancel_grace=HOUR))
    async def job(label: str):
        started.append(label)
        await outlast_cancel(may_stop)

    [first] = await start(board, "a", **REPLACE)
    await until(lambda: started)
    second, third = await start(board, "b c", **REPLACE)
    await board.cancel(third)
    [last] = await start(board, "d", **LIVE)
    await rest(board)
    assert started == ["a"]
    assert first in (await board.get(last)).waiting_for
    may_stop.set()
    assert await ends(board, [second, third, last]) == ["cancelled", "cancelled", "completed"]
    assert started == ["a", "d"]


async def test_replace_with_a_delay_is_a_debounce(rig, board, jobs):
    jobs.add_to(board, None)
    jobs.release_all()
    for label in "abc":
        [last] = await start(board, label, at=MINUTE, **REPLACE)
        rig.jump(40)
        await rest(board)
    assert jobs.started == []
    rig.jump(21)
    await board.wait(last)
    assert jobs.started == ["c"]


async def test_cancel_and_replacement_are_one_commit(board, jobs):
    [old] = await start(jobs.add_to(board, None), "a", at=HOUR, **REPLACE)
    commits = commits_of(board)
    [new] = await start(board, "b", at=HOUR, **REPLACE)
    assert set(commits[0]) == {old, new}


async def test_crowd_of_replacements_leaves_one_task(board, jobs):
    jobs.add_to(board, None)
    async with anyio.create_task_group() as group:
        for _ in range(20):
            group.start_soon(lambda: start(board, "a", at=HOUR, **REPLACE))
    statuses = [task.status for task in await board.list(key="k")]
    assert statuses == ["cancelled"] * 19 + ["working"]


@pytest.mark.parametrize("options", [LIVE, REPLACE])
async def test_replaced_task_cannot_be_retried_but_the_newest_can(board, jobs, options):
    [old] = await start(jobs.add_to(board, None), "a", at=HOUR, key="k")
    await board.cancel(old)
    [new] = await start(board, "b", at=HOUR, **options)
    with pytest.raises(InvalidInput, match=f"{new} has replaced it"):
        await board.retry(old)
    await board.cancel(new)
    retry = await board.retry(new)
    assert (await board.retry(new)).id == retry.id
    assert await start(board, "c", **LIVE) == [retry.id]


@pytest.mark.parametrize("options", [LIVE, REPLACE])
@pytest.mark.parametrize("detached", [False, True])
async def test_retried_handler_does_not_make_its_starts_again(board, jobs, options, detached):
    jobs.add_to(board, None)
    jobs.release_all()
    runs = []

    async def parent(task: TaskContext):
        runs.append(ids := [])
        for label in "ab":
            ids += await start(board, label, detached=detached, **options)
            await board.wait(ids[-1])
        if len(runs) == 1:
            raise ConnectionError

    failed = await board.wait(await launch(board, parent))
    assert (await board.wait((await board.retry(failed.id)).id)).status == "completed"
    assert runs[0] == runs[1]
    assert jobs.started == ["a", "b"]


async def test_board_that_runs_nothing_replaces_a_task_of_another(rig, jobs):
    async with jobs.add_to(rig.board(), None), jobs.add_to(rig.board(run=False), None) as web:
        [old] = await start(web, "a", **REPLACE)
        await jobs.reach(1)
        await start(web, "b", **REPLACE)
        assert await jobs.reach(2) == ["a", "b"]
        assert (await kinds(web, old))[-1] == "cancelled"


@pytest.mark.parametrize(
    ("options", "why"),
    [({"if_exists": "replace"}, "needs a key"), ({"key": "k", "if_exists": "skip"}, "not 'skip'")],
)
async def test_bad_if_exists_is_refused(board, jobs, options, why):
    with pytest.raises(InvalidInput, match=why):
        await start(jobs.add_to(board, None), "a", **options)


@pytest.mark.parametrize("if_exists", ["join", "join_live", "replace"])
def test_racing_processes_keep_the_promise(log, if_exists):
    command = [sys.executable, "-m", "tests.dispatch.racer", str(log), if_exists]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with contextlib.ExitStack() as stack:
        racers = [stack.enter_context(subprocess.Popen(command, cwd=ROOT, **pipes)) for _ in "123"]
        for racer in racers:
            stack.callback(racer.kill)
        assert [racer.stdout.readline() for racer in racers] == ["ready\n"] * 3
        for racer in racers:
            racer.stdin.write("go\n")
        assert [racer.stdout.readline() for racer in racers] == ["done\n"] * 3
    for key in KEYS:
        rows = query(log, "SELECT replaces, id FROM tasks WHERE key = ?", key)
        follows, line = dict(rows), [None]
        while line[-1] in follows:
            line.append(follows[line[-1]])
        assert len(line) - 1 == len(rows), "the tasks of a key make one line"
        expected = {"join": [1], "join_live": range(2, 99), "replace": [3 * (ROUNDS + 1)]}
        assert len(rows) in expected[if_exists]
        with Board(log, run=False).blocking as board:
            histories = [board.history(task) for task in line[1:]]
        assert histories[-1][-1].kind == "completed"
        begins = "started" if if_exists == "replace" else "created"
        times = [(e.at, each[-1].at) for each in histories for e in each if e.kind == begins]
        if if_exists != "join":
            assert all(end <= next for (_, end), (next, _) in itertools.pairwise(times))
