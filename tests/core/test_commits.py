"""Commit, then tell: nobody sees a change before it is on disk, and no fault loses one."""

import math

import anyio
import pytest

from callboard import LogError, TaskContext, TaskFailed
from tests.builders import accept
from tests.core.rig import (
    HOUR,
    asked,
    confirm,
    connect,
    count_events,
    finish,
    kinds,
    launch,
    settle,
    until,
)
from tests.internals import (
    Log,
    commits_of,
    disk_is_slow,
    has_looked,
    start_at_one_instant,
    store_of,
)


async def double(n: int = 21):
    return n * 2


async def test_nobody_sees_a_start_before_its_commit(rig, board):
    seen = []

    @board.task()
    async def job():
        seen.append("handler")

    async def start():
        await board.start("job")
        seen.append("reply")

    async with anyio.create_task_group() as group:
        with rig.disk.held():
            group.start_soon(start)
            await until(lambda: rig.disk.holding)
            await settle()
            assert (seen, await board.list(), count_events(rig.log)) == ([], [], 0)
    await until(lambda: sorted(seen) == ["handler", "reply"])


@pytest.mark.parametrize("change", ["answer", "cancel"])
async def test_no_reader_watcher_or_handler_sees_a_change_before_its_commit(rig, board, change):
    seen, contexts = [], []

    async def confirm(task: TaskContext):
        contexts.append(task)
        try:
            await task.ask("Go on?", bool)
        finally:
            seen.append("handler")

    async def send():
        await (board.answer(id, {"q1": accept()}) if change == "answer" else board.cancel(id))
        seen.append("reply")

    async def watch(reader):
        async for task in reader.watch(id):
            if task != before:
                seen.append("watcher")

    id = await launch(board, confirm)
    before = await asked(board, id)
    history = await board.history(id)
    async with rig.board() as other, anyio.create_task_group() as group:
        for reader in (board, other):
            group.start_soon(watch, reader)
        await until(lambda: board.statistics().subscriptions and other.statistics().subscriptions)
        with rig.disk.held():
            group.start_soon(send)
            await until(lambda: rig.disk.holding)
            rig.jump(0)
            await settle()
            for reader in (board, other):
                assert [await reader.get(id)] == await reader.list() == [before]
                assert await reader.history(id) == history
            assert (seen, contexts[0].answers, contexts[0].is_cancelled) == ([], {}, False)
    assert set(seen) == {"handler", "reply", "watcher"}


@pytest.mark.parametrize("call", ["working", "step", "park_input", "return"])
async def test_handlers_change_is_hidden_and_it_waits_until_the_commit(rig, board, call):
    go, went_on = anyio.Event(), []

    async def job(task: TaskContext):
        await go.wait()
        match call:
            case "working":
                await task.working("hello")
            case "step":
                await task.step("count", int)
            case "park_input":
                await task.park_input({"roots": {"method": "roots/list"}})
            case "return":
                return
        went_on.append(True)

    id = await launch(board, job)
    before = await board.get(id)
    with rig.disk.held():
        go.set()
        await until(lambda: rig.disk.holding)
        await settle()
        assert (await board.get(id), went_on) == (before, [])
    assert (await board.wait(id)).status == "completed"


async def test_caller_cancelled_in_the_middle_of_a_write_leaves_no_transaction_open(rig, board):
    board.task()(double)
    with rig.disk.held():
        async with anyio.create_task_group() as group:
            group.start_soon(board.start, "double", {"n": 1})
            await until(lambda: rig.disk.holding)
            group.cancel_scope.cancel()
    await board.start("double", {"n": 2})
    assert [(await board.wait(task.id)).result for task in await board.list()] == [2, 4]


async def test_result_whose_commit_fails_is_not_lost(rig, board):
    runs = []

    async def job():
        runs.append(1)
        rig.disk.failures = 1
        return "precious"

    task = await finish(board, job)
    assert (task.result, runs, rig.disk.failed) == ("precious", [1], 1)


async def test_step_whose_commit_fails_is_recorded_later_and_runs_once(rig, board):
    runs = []

    def charge():
        runs.append(1)
        rig.disk.failures = 1

    async def job(task: TaskContext):
        await task.step("charge", charge)

    task = await finish(board, job)
    assert ((await kinds(board, task.id))[2:], runs) == (["step_recorded", "completed"], [1])


async def test_callers_get_an_error_while_the_log_fails_and_nothing_changes(rig, board):
    async def confirm(task: TaskContext):
        return await task.ask("Go on?", bool)

    id = await launch(board, confirm)
    before = await asked(board, id)
    rig.disk.failures = math.inf
    for call in (
        lambda: board.start("confirm"),
        lambda: board.answer(id, {"q1": accept(False)}),
        lambda: board.cancel(id),
    ):
        with pytest.raises(LogError, match=r"tasks\.db.*disk I/O error"):
            await call()
    assert (await board.list(), board.statistics().held) == ([before], 1)
    rig.disk.failures = 0
    await board.answer(id, {"q1": accept()})
    assert (await board.wait(id)).result is True


async def test_on_error_chooses_what_callers_see_of_a_failing_log(rig):
    seen = []

    def on_error(error, task):
        seen.append((type(error), task))
        return TaskFailed("Try again later", code=503)

    async with rig.board(double, on_error=on_error) as board:
        rig.disk.failures = 1
        with pytest.raises(TaskFailed, match="Try again later"):
            await board.start("double")
    assert seen == [(LogError, None)]


async def test_board_closes_even_if_the_log_never_recovers(rig):
    async with rig.board(timing={"cleanup": 0}) as board:
        id = await launch(board, anyio.sleep_forever, resume=True, timeout=HOUR)
        rig.disk.failures = math.inf
    rig.disk.failures = 0
    async with board:
        assert (await board.get(id)).status == "working"
        assert "interrupted" in await kinds(board, id)


async def test_work_waits_while_another_program_holds_the_write_lock(rig, board):
    done = await finish(board, double)
    async with anyio.create_task_group() as group:
        with connect(rig.log) as other:
            other.execute("BEGIN IMMEDIATE")
            group.start_soon(board.start, "double", {"n": 1})
            await settle()  # which would never end if the loop were stalled
            assert await board.list() == [done]
    assert [(await board.wait(task.id)).result for task in await board.list()] == [42, 2]


async def test_write_gives_up_on_a_lock_that_is_never_released(rig, board, monkeypatch):
    board.task()(double)
    with connect(rig.log) as other, monkeypatch.context() as patch:
        patch.setattr("callboard_storage.sqlite.locks.LOCK_TIMEOUT", 0.01)
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(LogError, match="has held its write lock"):
            await board.start("double")
    assert (await board.wait((await board.start("double")).id)).result == 42


@pytest.mark.parametrize("runs_here", [True, False], ids=["held", "delayed"])
async def test_handlers_start_waits_out_a_failed_commit_and_makes_one_task(
    rig, board, monkeypatch, runs_here
):
    commit, failures = Log.commit, []

    def commits_and_fails(log):
        commit(log)
        if failures:
            raise failures.pop()

    @board.task
    async def child():
        return 1

    async def parent():
        failures.append(LogError("tasks.db cannot be used: disk I/O error."))
        return await board.result(await board.start(child, at=None if runs_here else 0.01))

    monkeypatch.setattr(Log, "commit", commits_and_fails)
    assert (await finish(board, parent)).result == 1
    assert len(await board.list(name="child")) == 1


async def test_loop_has_turns_between_the_replies_to_a_slow_commit(rig, board):
    seen = set()
    with rig.disk.held():
        replies = start_at_one_instant(board, 32)
        await until(lambda: disk_is_slow(board))
    while len(replies) < 32:
        seen.add(len(replies))
        await anyio.lowlevel.checkpoint()
    assert seen & {8, 16, 24}


@pytest.mark.parametrize("quick", [True, False])
async def test_callers_who_come_together_are_split_only_for_a_remote_store_that_is_quick(
    rig, quick
):
    timing = {"quick_task": HOUR if quick else 0, "look_every": HOUR}
    async with rig.board(double, timing=timing) as board:
        await board.wait((await board.start("double")).id)
        await until(lambda: has_looked(board))  # those who come during a write are not split
        await settle()
        commits, replies = commits_of(board), start_at_one_instant(board, 32)
        await until(lambda: len(replies) == 32)
        assert [*map(len, commits)] == ([16, 16] if quick and store_of(board).remote else [32])


async def test_answer_to_another_boards_task_reads_it_once(rig, board, monkeypatch):
    id = await launch(board, confirm)
    await asked(board, id)
    async with rig.board(run=False) as other:
        store, loads = store_of(other), []
        load = store.load
        monkeypatch.setattr(
            store, "load", lambda *asked, **how: loads.append(asked[0]) or load(*asked, **how)
        )
        assert await other.answer(id, {"q1": accept()}) == ["q1"]
        assert loads == [{id: 0}]
    assert (await board.wait(id)).result is True
