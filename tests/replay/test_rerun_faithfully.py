"""Unchanged code matches its record, whatever that holds, and no step runs."""

import asyncio
import contextlib
import shutil
from pathlib import Path

import anyio
import pytest
from mcp import Client
from msgspec.structs import replace

from callboard import Board, Queue, TaskCancelled, TaskConfig, TaskContext, TaskFailed
from callboard._debug.exports import lines_of
from callboard._debug.sources import open_source
from callboard._debug.verify import verify
from callboard.mcp import TasksClient, TaskServer
from callboard.testing import Sandbox, rerun
from callboard_statemachine.events import GaveUp, Kept, StepBegun
from tests.format.shop import open_shop
from tests.format.workshop import add_workshop
from tests.replay.recording import answer, export, report_on

HOUR = 3600


@pytest.fixture(autouse=True)
def short_linger(monkeypatch):
    monkeypatch.setattr("callboard._debug.rerun.runner.LINGER", 0.1)
    monkeypatch.setattr("callboard._debug.settling.LONGEST_SILENCE", 0.1)


class Shop:
    """A board, and steps that say when they run."""

    def __init__(self, record):
        self.board, self.ran, self.record = Board("never-opened/tasks.db"), [], record

    def job(self, **config):
        return self.board.task(config=TaskConfig(resume=True, **config))

    async def works(self, value=1):
        self.ran.append("works")
        return value

    async def fails(self):
        self.ran.append("fails")
        raise ConnectionError("declined")

    async def hangs(self):
        self.ran.append("hangs")
        await anyio.sleep_forever()

    @contextlib.asynccontextmanager
    async def recording(self, name="job"):
        async with Sandbox(self.board) as self.sandbox:
            self.task = await self.board.start(name)
            yield self.task
            self.ended = await self.board.wait(self.task.id)
            export(self.board, self.record, *await self.board.list())
        self.ran.clear()

    async def run(self, advance=0):
        async with self.recording():
            await self.sandbox.advance(advance)

    async def assert_matches(self, result=None):
        report = await report_on(self.board, self.record, self.task.id)
        assert report.summary.startswith("The handler matches the record: it ")
        assert (report.task.status, report.task.result) == (self.ended.status, result)
        assert self.ran == []
        with open_source(self.record) as source:
            assert verify(source).problems == []


@pytest.fixture
def shop(record):
    return Shop(record)


async def first_of(*branches):
    async def run(branch):
        won.append(await branch())
        group.cancel_scope.cancel()

    won = []
    async with anyio.create_task_group() as group:
        for branch in branches:
            group.start_soon(run, branch)
    return won[0]


async def test_a_caught_failure_of_a_step_that_was_retried(shop):
    @shop.job()
    async def job(task: TaskContext):
        try:
            return await task.step("card", shop.fails, retries=2)
        except ConnectionError as error:
            return await task.step("invoice", shop.works, str(error))

    await shop.run(advance=60)
    await shop.assert_matches("declined")
    assert (await rerun(shop.board, shop.record, run_steps=True)).result == "declined"
    assert shop.ran == []


async def test_a_sync_handler(shop):
    @shop.job()
    def job(task: TaskContext):
        with contextlib.suppress(ConnectionError):
            task.blocking.step("card", shop.fails)
        task.blocking.emit("waiting")
        return task.blocking.receive("paid", int).value

    async with shop.recording() as task:
        await shop.board.send(task.id, "paid", 5)
    await shop.assert_matches(5)


async def test_timeouts_around_steps_after_a_restart(shop):
    @shop.job()
    async def job(task: TaskContext):
        await task.receive("go", bool)
        with anyio.move_on_after(0.05):
            await task.step("slow", shop.hangs)
        with contextlib.suppress(TimeoutError):
            await task.step("slower", shop.hangs, timeout=0.01)
        return await task.step("default", shop.works)

    async with shop.recording() as task:
        await shop.sandbox.restart(crash=True)
        await shop.board.send(task.id, "go", True)
    await shop.assert_matches(1)


@pytest.mark.parametrize("winner", ["answer", "message", "sleep"])
async def test_a_race(shop, winner):
    @shop.job()
    async def job(task: TaskContext):
        async def message():
            return (await task.receive("news", str)).value

        won = await first_of(
            lambda: task.ask("Well?", str),
            message,
            lambda: task.sleep("deadline", HOUR),
            lambda: task.step("poll", shop.hangs),
        )
        return await task.step("note", shop.works, won or "sleep")

    async with shop.recording() as task:
        await shop.sandbox.advance(HOUR if winner == "sleep" else 60)
        if winner == "answer":
            await answer(shop.board, task, q1="answer")
        elif winner == "message":
            await shop.board.send(task.id, "news", "message")
    await shop.assert_matches(winner)


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_step_that_lost_a_race_and_left_no_record(shop):
    @shop.job()
    async def job(task: TaskContext):
        steps = task.step("slow", shop.hangs), task.step("quick", shop.works)
        slow, quick = map(asyncio.ensure_future, steps)
        await asyncio.wait([slow, quick], return_when=asyncio.FIRST_COMPLETED)
        slow.cancel()
        return quick.result()

    await shop.run()
    await shop.assert_matches(1)


@pytest.mark.parametrize("how", ["cancel", "timeout", "cancel, then restart"])
async def test_unwinding(shop, how):
    @shop.job(on_cancel="unwind", timeout=2 * HOUR)
    async def job(task: TaskContext):
        if not task.is_cancelled or task.attempt > 1:
            await task.step("charge", shop.works)
        try:
            await task.receive("paid", bool)
        except TaskCancelled:
            await task.sleep("cool off", 60)
            await task.step("refund", shop.works)
            raise

    async with shop.recording() as task:
        await shop.sandbox.advance(2 * HOUR if how == "timeout" else 1)
        if how != "timeout":
            await shop.board.cancel(task.id)
            await shop.sandbox.advance(1)
        if "restart" in how:
            await shop.sandbox.restart()
        await shop.sandbox.advance(120)
    await shop.assert_matches()

    changed = Shop(shop.record)
    changed.board.task(name="job", config=TaskConfig(on_cancel="unwind"))(forgets_the_refund)
    with pytest.raises(AssertionError, match="never comes to the sleep 'cool off'"):
        await rerun(changed.board, shop.record)


async def forgets_the_refund(task: TaskContext):
    await task.step("charge", int)
    await task.receive("paid", bool)


async def test_messages_and_output(shop):
    @shop.job()
    async def job(task: TaskContext):
        got = []
        with contextlib.suppress(TimeoutError):
            while True:
                message = await task.receive("line", int, timeout=HOUR)
                await task.emit(message.value)
                await task.step(f"echo {len(got)}", task.emit, message.by)
                got.append([message.value, message.by])
        return got

    async with shop.recording() as task:
        for value in 1, "no number", 2:
            await shop.board.send(task.id, "line", value, by="till")
        await shop.sandbox.advance(2 * HOUR)
    await shop.assert_matches([[1, "till"], [2, "till"]])


async def test_a_message_that_is_no_longer_received_is_a_departure(shop):
    shop.board.task(name="job")(forgets_the_refund)
    async with shop.recording() as task:
        await shop.board.send(task.id, "paid", True)

    changed = Shop(shop.record)
    changed.board.task(name="job")(lambda: None)
    assert (await report_on(changed.board, shop.record)).verdict == "departs"


async def test_children_that_race(shop):
    @shop.job(queue=Queue("q", concurrency=5))
    async def child(task: TaskContext, hours: int):
        await task.sleep("work", hours * HOUR)
        return await task.step("done", shop.works, hours)

    @shop.job()
    async def job():
        slow, quick = [await shop.board.start(child, {"hours": n}, key=f"{n}") for n in (2, 1)]
        won = await first_of(lambda: shop.board.result(slow), lambda: shop.board.result(quick))
        return [won, await shop.board.result(slow)]

    await shop.run(advance=3 * HOUR)
    await shop.assert_matches([1, 2])


async def test_a_retried_task_and_the_one_before_it(shop):
    @shop.job()
    async def child(task: TaskContext):
        return (await task.receive("n", int)).value

    @shop.job()
    async def job(task: TaskContext):
        first = await task.step("first", shop.works)
        done, live = [await shop.board.start(child, key=key) for key in ("done", "live")]
        total = first + await shop.board.result(done) + (await task.receive("n", int)).value
        if task.first_id == task.id:
            raise TaskFailed("try again")
        return total + await shop.board.result(live)

    async with shop.recording() as old:
        await shop.sandbox.advance(1)
        done, live = await shop.board.list(parent=old.id)
        await shop.board.send(done.id, "n", 10)
        await shop.board.send(old.id, "n", 100)
        await shop.board.wait(old.id)
        shop.task = await shop.board.retry(old.id)
        await shop.sandbox.advance(1)
        await shop.board.send(live.id, "n", 1000)
    await shop.assert_matches(1111)
    assert (await rerun(shop.board, shop.record, old.id)).error.message == "try again"


async def test_a_fallback_that_a_later_attempt_had_no_need_of(shop):
    @shop.job(retries=1)
    async def job(task: TaskContext):
        try:
            return await task.step("card", shop.fails if task.attempt == 1 else shop.works)
        except ConnectionError:
            await task.sleep("complain", 1)
            raise

    await shop.run(advance=60)
    await shop.assert_matches(1)


async def test_a_step_that_ended_the_task_runs_again_only_if_asked(shop):
    @shop.job()
    async def job(task: TaskContext):
        try:
            return await task.step("card", lambda: card())
        except ConnectionError:
            await task.step("complain", shop.works)
            raise

    card = shop.fails
    await shop.run()
    card = shop.works
    assert (await report_on(shop.board, shop.record)).verdict == "stops"
    assert shop.ran == []
    assert (await rerun(shop.board, shop.record, run_steps=True)).result == 1


async def test_a_long_timeout_of_the_handlers_own_stops_the_rerun(shop, monkeypatch):
    @shop.job()
    async def job(task: TaskContext):
        with anyio.move_on_after(patience):
            await task.receive("paid", bool)

    patience = 0.05
    await shop.run()
    patience = HOUR
    monkeypatch.setattr("callboard._debug.rerun.runner.LONGEST_OWN_TIMEOUT", 0.1)
    with pytest.raises(AssertionError, match="stops at the message 'paid', which on record"):
        await rerun(shop.board, shop.record)


async def test_a_question_given_up_under_release_1_0(shop):
    @shop.job()
    async def job(task: TaskContext):
        with anyio.move_on_after(0.3):
            return await task.ask("Quick?", int)
        return await task.step("default", shop.works)

    await shop.run()
    with open_source(shop.record) as source:
        kept = [
            r
            for r in source.records(shop.task.id)
            if not isinstance(r.event, GaveUp | Kept | StepBegun)
        ]
    renumbered = [replace(record, seq=seq) for seq, record in enumerate(kept, 1)]
    shop.record.write_text("\n".join(lines_of(renumbered)))
    await shop.assert_matches(1)


async def test_rerun_raises_what_a_resumed_run_would_for_an_attribute_that_the_log_lacks(shop):
    class Refusal(Exception):
        pass

    async def refuse():
        error = Refusal()
        error.headers = {"retry-after": 5}
        raise error

    @shop.job()
    async def job(task: TaskContext):
        try:
            await task.step("call", refuse)
        except Exception as error:
            return error.headers

    await shop.run()
    with pytest.raises(AttributeError, match="headers"):
        await rerun(shop.board, shop.record)


async def test_a_step_that_is_no_longer_given_up_is_not_run(shop):
    @shop.job()
    async def job(task: TaskContext):
        with anyio.move_on_after(patience):
            await task.step("slow", shop.hangs)

    patience = 0.01
    await shop.run()
    patience = None
    with pytest.raises(AssertionError, match="'slow', which is no longer given up and was not run"):
        await rerun(shop.board, shop.record)
    assert shop.ran == []


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("catches", [True, False])
async def test_a_tool(shop, catches):
    server = TaskServer("shop", board=shop.board)

    @server.tool(task=TaskConfig(resume=True))
    async def pay(task: TaskContext) -> int:
        with contextlib.suppress(ConnectionError if catches else KeyError):
            await task.step("card", shop.fails)
        return await task.step("invoice", shop.works)

    async with Sandbox(server), Client(server, extensions=[TasksClient()]) as client:
        started = await client.extension(TasksClient).start("pay", {})
        export(server.board, shop.record, await server.board.wait(started.id))
    shop.ran.clear()
    report = await report_on(server.board, shop.record)
    assert (report.verdict, shop.ran) == ("matches" if catches else "stops", [])


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("format", [1, 2])
async def test_the_pinned_logs(tmp_path, format):
    log = shutil.copy(Path(__file__).parents[1] / "format" / f"format-{format}.db", tmp_path)
    server, steps = open_shop(tmp_path / "unused.db")
    add_workshop(server.board, steps)
    with open_source(log) as source:
        skipped = "deliver", "pack"  # they hang in their own code
        tasks = [task for task in source.tasks(limit=100) if task.name not in skipped]
    for task in tasks:
        report = await report_on(server.board, log, task.id)
        assert report.verdict in ("matches", "reproduces"), (task.name, report.summary)
    assert steps == []
