"""The reasons that the overview gives for a queue that is backed up, or a blocked schedule."""

import threading

import pytest

from callboard import Board, Queue, TaskConfig, TaskContext
from callboard._debug import holdups
from tests.inspector.night import Clock, on_clock
from tests.inspector.test_overview import rows_of
from tests.internals import rest


@pytest.fixture
def anyio_backend():
    return "asyncio"


def board_with(log, queue=None, **options):
    board = Board(log, shutdown_grace=0, **options)

    @board.task(config=TaskConfig(resume=True, timeout=None, queue=queue))
    async def job(task: TaskContext) -> None:
        await task.ask("Go on?", bool)

    return board


async def asked(board, task):
    return (await board.wait(task.id, until="input_required")).id


def row(client, card):
    [(text, _)] = rows_of(client.get(""), card)
    return text


@pytest.mark.parametrize(
    ("limits", "reason"),
    [
        ({"concurrency": 1}, "Full, at its concurrency of 1. Behind job {} ,"),
        ({"concurrency": 5, "per_group": 1}, "waits is at its limit of 1. Behind job {} ,"),
        ({"concurrency": 5, "rate": (1, 3600)}, "At its rate of 1 in 1h00m."),
    ],
)
async def test_a_queue_names_the_limit_that_it_is_at(log, client_of, limits, reason):
    async with board_with(log, Queue("vendor", **limits)) as board:
        first = await asked(board, await board.start("job"))
        await board.start("job")
        assert reason.format(first[:13]) in row(client_of(log), "queues")
    assert "No process has the log open." in row(client_of(log), "queues")


async def test_a_queue_that_no_process_serves_says_so(log, client_of, monkeypatch):
    async with board_with(log, Queue("vendor"), run=False) as board:
        await board.start("job")
        monkeypatch.setattr(holdups, "PROMPT", 3600)
        assert "process" not in row(client_of(log), "queues")
        monkeypatch.setattr(holdups, "PROMPT", 0)
        assert "Is one running that has job?" in row(client_of(log), "queues")


async def test_a_thread_that_outlives_its_task_is_named(log, client_of):
    board, release = Board(log), threading.Event()

    @board.task(config=TaskConfig(queue=Queue("vendor", concurrency=1)))
    async def job(task: TaskContext) -> None:
        await task.step("call", release.wait, timeout=0.05)

    async with board:
        try:
            first = await board.wait((await board.start(job)).id)
            await board.start(job)
            reason = f"outlives its task still takes room. Behind job {first.id[:13]} , failed."
            assert reason in row(client_of(log), "queues")
        finally:
            release.set()


async def test_a_schedule_is_blocked_by_its_last_task_or_the_retry_of_that(log, client_of):
    clock = Clock(behind=2 * 3600)
    board = on_clock(board_with(log), clock)
    board.schedule("job", "0 * * * *")
    async with board:
        await rest(board)
        first = await asked(board, await board.trigger("job"))
        await board.cancel(first)
        await board.wait(first)
        await rest(board)
        assert f"Its last task: job {first[:13]} , cancelled." in row(client_of(log), "schedules")
        retry = await asked(board, await board.retry(first))
    await clock.spend(clock.behind)
    async with board:
        await rest(board)
        text = row(client_of(log), "schedules")
    assert text.startswith("blocked job")
    assert f"Ticks are skipped until its last task ends. job {retry[:13]}" in text
    assert "It asks: Go on?" in text
