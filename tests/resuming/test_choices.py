"""No retry, of any kind, undoes a choice that the handler has acted on."""

import asyncio
import collections
import contextlib

import anyio
import pytest

from callboard import Board, InputRequired, InvalidInput, TaskConfig, TaskContext, TaskFailed
from callboard.testing import Sandbox
from tests.builders import form
from tests.core.rig import HOUR, kinds

RETRIES, RESUME = TaskConfig(retries=3), TaskConfig(resume=True)
WAYS = ["retries", "board.retry", "InputRequired"]


class Shop:
    """Whatever is `down` fails the first time."""

    def __init__(self, *down):
        self.board, self.down = Board("unused.db"), set(down)
        self.done, self.tries = [], collections.Counter()
        self.board.task(name="do", config=RESUME)(self.do)

    async def do(self, what: str) -> str:
        self.tries[what] += 1
        if what in self.down and self.tries[what] == 1:
            if what == "slow card":
                await anyio.sleep_forever()
            raise ConnectionError(what)
        self.done.append(what)
        return what

    async def run(self, job, way):
        """The task once its second go has ended."""
        board = self.board
        board.task(name="job", config=RETRIES if way == "retries" else RESUME)(job)
        async with Sandbox(board) as sandbox:
            id = (await board.start("job")).id
            await sandbox.advance(HOUR)
            if way == "board.retry":
                await board.wait(id)
                id = (await board.retry(id)).id
            elif way == "InputRequired":
                await board.wait(id, until="input_required")
                await board.answer(id, {"again": True})
            await sandbox.advance(HOUR)
            task = await board.wait(id)
            self.history = await kinds(board, id)
            self.shown = repr(await board.history(id, owner=None))
            return task


async def fails(shop, task, how):
    """Try to pay, in a way that comes to nothing the first time."""
    match how:
        case "step":
            await task.step("card", shop.do, "card")
        case "own timeout":
            with anyio.fail_after(0.02):
                await task.step("card", shop.do, "slow card")
        case "question":
            await task.ask("Pay by card?", bool, timeout=60)
        case "message":
            await task.receive("paid", int, timeout=60)
        case "child":
            await shop.board.result(await shop.board.start("do", {"what": "card"}, key="card"))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("how", ["step", "own timeout", "question", "message", "child"])
async def test_failure_that_a_fallback_followed_is_never_forgotten(how, way):
    shop, outcomes = Shop("card", "slow card", "notify"), []

    async def job(task: TaskContext):
        try:
            await fails(shop, task, how)
        except (ConnectionError, TimeoutError, TaskFailed):
            outcomes.append("failed")
            await task.step("invoice", shop.do, "invoice")
        if way == "InputRequired" and not task.answers:
            return InputRequired({"again": form()})
        return way == "InputRequired" or await shop.do("notify")

    assert (await shop.run(job, way)).status == "completed"
    assert ([each for each in shop.done if each != "notify"], outcomes) == (
        ["invoice"],
        ["failed"] * 2,
    )
    assert way != "board.retry" or not {"asked", "waiting"} & set(shop.history)
    assert "ConnectionError" not in shop.shown


@pytest.mark.parametrize("way", WAYS[:2])
@pytest.mark.parametrize("effect", ["step", "once", "child"])
async def test_later_failure_inside_the_except_block_is_forgotten_alone(effect, way):
    shop = Shop("card", "ship")

    async def job(task: TaskContext):
        try:
            await task.step("card", shop.do, "card")
        except ConnectionError:
            if effect == "child":
                await shop.board.result(await shop.board.start("do", {"what": "invoice"}, key="k"))
            else:
                await task.step("invoice", shop.do, "invoice", once=effect == "once")
            await task.step("ship", shop.do, "ship")

    assert ((await shop.run(job, way)).status, shop.done) == ("completed", ["invoice", "ship"])


@pytest.mark.parametrize("way", WAYS[:2])
async def test_fallback_that_failed_too_leaves_both_ways_open(way):
    shop = Shop("card", "invoice")

    async def job(task: TaskContext):
        try:
            await task.step("card", shop.do, "card")
        except ConnectionError:
            await task.step("invoice", shop.do, "invoice")

    assert ((await shop.run(job, way)).status, shop.done) == ("completed", ["card"])


@pytest.mark.parametrize("in_step", [True, False], ids=["a step fails", "other code fails"])
async def test_task_that_refunded_on_its_way_out_fails_at_once_and_says_why(in_step):
    shop = Shop("ship")

    async def job(task: TaskContext):
        await task.step("charge", shop.do, "charge")
        try:
            await (task.step("ship", shop.do, "ship") if in_step else shop.do("ship"))
        except ConnectionError:
            await task.step("refund", shop.do, "refund")
            raise

    task = await shop.run(job, "retries")
    assert (task.status, shop.done) == ("failed", ["charge", "refund"])
    assert "not retried, since it went on to 'refund'" in task.message
    assert shop.history.count("started") == 1


async def test_retry_of_a_failure_that_was_acted_on_and_raised_later_asks_for_from_step():
    shop = Shop("card")

    async def job(task: TaskContext):
        try:
            return await task.step("card", shop.do, "card")
        except ConnectionError as error:
            failure = error
        await task.step("apologise", shop.do, "apologise")
        raise failure

    with pytest.raises(InvalidInput, match=r"'apologise'.*from_step"):
        await shop.run(job, "board.retry")


@pytest.mark.parametrize("way", WAYS[:2])
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("then", ["raises", "falls back", "falls back in a branch"])
async def test_only_the_failed_branch_and_those_who_started_it_follow_a_failure(then, way):
    shop, failed = Shop("card", "notify"), anyio.Event()

    async def job(task: TaskContext):
        async def pay():
            try:
                return await task.step("card", shop.do, "card")
            finally:
                failed.set()

        async def pack():
            await task.step("pick", failed.wait)
            await task.step("pack", shop.do, "pack")

        async def invoice():
            await task.step("invoice", shop.do, "invoice")

        paid, _ = await asyncio.gather(pay(), pack(), return_exceptions=True)
        if isinstance(paid, Exception):
            if then == "raises":
                raise paid
            await (invoice() if then == "falls back" else asyncio.gather(invoice()))
            await shop.do("notify")

    assert (await shop.run(job, way)).status == "completed"
    assert shop.done == (["pack", "card"] if then == "raises" else ["pack", "invoice", "notify"])


@pytest.mark.parametrize("reraises", [False, True])
async def test_failure_that_a_message_followed_is_forgotten_only_if_it_ends_the_attempt(reraises):
    shop = Shop("card", "notify")

    async def job(task: TaskContext):
        try:
            await task.step("card", shop.do, "card")
        except ConnectionError:
            await shop.board.send(task.id, "transfer", 5, key="once")
            await task.receive("transfer", int)
            if reraises:
                raise
            await shop.do("notify")

    assert (await shop.run(job, "retries")).status == "completed"
    assert shop.done == (["card"] if reraises else ["notify"])


async def test_retry_of_a_task_that_died_in_its_fallback_goes_on_with_the_fallback():
    shop, board = Shop("card", "slow card"), Board("unused.db")

    @board.task
    async def job(task: TaskContext):
        with contextlib.suppress(ConnectionError):
            return await task.step("card", shop.do, "card")
        return await task.step("other card", shop.do, "slow card")

    async with Sandbox(board) as sandbox:
        id = (await board.start(job)).id
        await sandbox.restart(crash=True)
        assert await board.result(await board.retry(id)) == "slow card"
