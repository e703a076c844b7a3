"""A step's failure, a wait that was given up and the order of endings outlive a restart."""

import asyncio
import logging

import anyio
import httpx
import pytest

from callboard import InputRequired, TaskConfig, TaskContext, TaskFailed
from callboard._engine.states import States
from callboard._handler.journal import replay
from tests.builders import accept, form
from tests.core.rig import DAY, HOUR, asked, kinds, logged, reason, until, waits_for

RESUME = TaskConfig(resume=True)
only_asyncio = pytest.mark.parametrize("anyio_backend", ["asyncio"])


async def restarted(rig, *handlers, crash=False, config=RESUME, then=None):
    """Run the first handler up to its question `go`, and to its end on another board."""
    async with rig.board(*handlers, config=config) as board:
        id = (await board.start(handlers[0].__name__)).id
        async for task in board.watch(id):
            if "go" in task.questions:
                break
        if crash:
            rig.crash()
    async with rig.board(*(then or handlers), config=config) as board:
        await board.answer(id, {"go": True})
        return await board.wait(id)


class Till:
    """Its card service is down the first time."""

    def __init__(self, hangs=False):
        self.paid, self._tries, self._hangs = [], 0, hangs

    async def by_card(self) -> str:
        self._tries += 1
        if self._tries == 1 and self._hangs:
            await anyio.sleep_forever()
        if self._tries == 1:
            raise ConnectionError("the card service is down")
        self.paid.append("card")
        return "card"

    def by_invoice(self) -> str:
        self.paid.append("invoice")
        return "invoice"


@pytest.mark.parametrize("crash", [False, True], ids=["shutdown", "crash"])
@pytest.mark.parametrize("once", [False, True], ids=["", "once"])
async def test_handler_that_paid_another_way_pays_once(rig, crash, once):
    till, caught = Till(), []

    async def buy(task: TaskContext):
        try:
            how = await task.step("card", till.by_card, once=once)
        except ConnectionError as error:
            caught.append((type(error), error.args))
            how = await task.step("invoice", till.by_invoice)
        await task.ask("Ship it?", bool, key="go")
        return how

    assert (await restarted(rig, buy, crash=crash)).result == "invoice"
    assert till.paid == ["invoice"]
    assert caught == [(ConnectionError, ("the card service is down",))] * 2


async def test_sync_handler_that_paid_another_way_pays_once(rig):
    till, tries = Till(), []

    def by_card() -> str:
        tries.append(1)
        raise ConnectionError

    def buy(task: TaskContext):
        try:
            how = task.blocking.step("card", by_card)
        except ConnectionError:
            how = task.blocking.step("invoice", till.by_invoice)
        task.blocking.ask("Ship it?", bool, key="go")
        return how

    assert (await restarted(rig, buy)).result == "invoice"
    assert (till.paid, tries) == (["invoice"], [1])


@pytest.mark.parametrize("once", [False, True], ids=["", "once"])
async def test_step_that_was_given_up_does_not_run_again(rig, once):
    till = Till(hangs=True)

    async def buy(task: TaskContext):
        how = None
        with anyio.move_on_after(0.2):
            how = await task.step("card", till.by_card, once=once)
        how = how or await task.step("invoice", till.by_invoice)
        await task.ask("Ship it?", bool, key="go")
        return how

    assert (await restarted(rig, buy)).result == "invoice"
    assert till.paid == ["invoice"]


@only_asyncio
@pytest.mark.parametrize("limit", ["timeout", "wait_for"])
async def test_step_under_asyncios_own_timeouts_does_not_run_again(rig, limit):
    till = Till(hangs=True)

    async def by_card(task):
        if limit == "wait_for":
            return await asyncio.wait_for(task.step("card", till.by_card), 0.2)
        async with asyncio.timeout(0.2):
            return await task.step("card", till.by_card)

    async def buy(task: TaskContext):
        try:
            how = await by_card(task)
        except TimeoutError:
            how = await task.step("invoice", till.by_invoice)
        await task.ask("Ship it?", bool, key="go")
        return how

    assert (await restarted(rig, buy, crash=True)).result == "invoice"
    assert till.paid == ["invoice"]


async def test_fallback_does_not_begin_until_the_giving_up_is_on_disk(rig, board):
    till, patience = Till(hangs=True), anyio.CancelScope()

    @board.task(config=RESUME)
    async def buy(task: TaskContext):
        with patience:
            await task.step("card", till.by_card)
        return await task.step("invoice", till.by_invoice)

    id = (await board.start("buy")).id
    await until(lambda: till._tries)
    with rig.disk.held():
        patience.cancel()
        await until(lambda: rig.disk.holding)
        await anyio.sleep(0.02)
        assert till.paid == []
    assert (await board.wait(id)).result == "invoice"


async def test_new_code_that_no_longer_gives_up_goes_on_with_a_warning(rig, caplog, monkeypatch):
    monkeypatch.setattr("callboard._handler.journal.calls.MARGIN", 0.01)

    async def buy(task: TaskContext):
        with anyio.move_on_after(0.02):
            await task.step("card", anyio.sleep_forever)
        await task.ask("Ship it?", bool, key="go")

    async def patient(task: TaskContext):
        how = await task.step("card", str, "by card")
        await task.ask("Ship it?", bool, key="go")
        return how

    patient.__name__ = "buy"
    assert (await restarted(rig, buy, then=[patient])).result == "by card"
    assert "no longer gives up step:card" in caplog.text


@only_asyncio
@pytest.mark.parametrize("cancels", [False, True], ids=["leaves the loser", "cancels the loser"])
@pytest.mark.parametrize("answered", ["while up", "while down", "too late"])
async def test_race_of_a_question_and_a_sleep_has_one_winner(rig, answered, cancels):
    done = []

    async def review(task: TaskContext):
        approval = asyncio.ensure_future(task.ask("Ship it?", bool, key="approve"))
        patience = asyncio.ensure_future(task.sleep("patience", 48 * HOUR))
        first, losers = await asyncio.wait({approval, patience}, return_when="FIRST_COMPLETED")
        try:
            for loser in losers if cancels else ():
                loser.cancel()
            verdict = "ship" if first == {approval} else "reject"
            await task.step(verdict, done.append, verdict)
            await task.ask("Done?", bool, key="go")
            return verdict
        finally:
            for each in approval, patience:
                each.cancel()

    async with rig.board(review, config=RESUME) as board:
        id = (await board.start("review")).id
        await logged(board, id, "sleep_begun")
        await asked(board, id)
        rig.jump(HOUR)
        if answered == "while up":
            await board.answer(id, {"approve": True})
            await logged(board, id, "asked", 2)
    if answered != "while up":
        rig.jump(49 * HOUR if answered == "too late" else 0)
        async with rig.board(run=False) as script:
            await script.answer(id, {"approve": True})
    rig.jump(3 * DAY)
    async with rig.board(review) as board:
        await logged(board, id, "asked", 2)
        await board.answer(id, {"go": True})
        verdict = "reject" if answered == "too late" else "ship"
        assert ((await board.wait(id)).result, done) == (verdict, [verdict])


def slow_down_reads(monkeypatch, turns):
    async def late(*args, read=States.read_many):
        for _ in range(turns):
            await anyio.lowlevel.checkpoint()
        return await read(*args)

    monkeypatch.setattr(States, "read_many", late)


@pytest.mark.parametrize("turns_to_read", [0, 150])
async def test_child_that_ended_in_time_while_its_parent_was_down_wins_its_race(
    rig, monkeypatch, turns_to_read
):
    async def child(task: TaskContext):
        return await task.ask("Go on?", bool)

    async def parent(task: TaskContext):
        winners = []

        async def run(name, wait, *args):
            await wait(*args)
            winners.append(name)
            group.cancel_scope.cancel()

        async def through_every_call():
            id = (await board.start("child", key="only")).id
            await board.get(id)
            await board.send(id, "hello", None, key="once")
            await board.cancel(bystander.id)
            await board.history(id)
            await board.wait(id)

        await task.step("first", int)
        async with anyio.create_task_group() as group:
            group.start_soon(run, "sleep", task.sleep, "patience", DAY)
            group.start_soon(run, "child", through_every_call)
        return winners

    async with rig.board(parent, child, config=RESUME) as board:
        bystander = await board.start("child")
        id = (await board.start("parent")).id
        await logged(board, id, "sleep_begun")
        await board.wait(bystander.id)
        [started] = await board.list(parent=id)
        await asked(board, started.id)
    async with rig.board(child) as board:
        await board.answer(started.id, {"q1": True})
        await board.wait(started.id)
    rig.jump(2 * DAY)
    slow_down_reads(monkeypatch, turns_to_read)
    async with rig.board(parent, child) as board:
        assert (await board.wait(id)).result == ["child"]


async def test_branch_that_never_stops_reading_holds_up_an_overdue_sleep_only_so_long(
    rig, monkeypatch
):
    async def poll(id):
        while True:
            await board.get(id)

    async def impatient(task: TaskContext):
        async with anyio.create_task_group() as group:
            group.start_soon(poll, task.id)
            group.start_soon(poll, task.id)
            await task.sleep("patience", DAY)
            group.cancel_scope.cancel()

    async with rig.board(impatient, config=RESUME) as board:
        id = (await board.start("impatient")).id
        await logged(board, id, "sleep_begun")
    rig.jump(2 * DAY)
    slow_down_reads(monkeypatch, 30)
    monkeypatch.setattr(replay, "LONGEST_AT_STORE", 0.02)
    async with rig.board(impatient) as board:
        assert (await board.wait(id)).status == "completed"


@pytest.mark.parametrize("same_words", [False, True], ids=["other words", "same words"])
async def test_branches_that_ask_under_default_keys_each_get_their_own_answer(rig, same_words):
    b_has_asked = anyio.Event()

    async def inspect(host: str) -> None:
        if host == "a":
            await b_has_asked.wait()

    async def reboot(task: TaskContext):
        answers = {}

        async def one(host):
            await task.step(host, inspect, host)
            answers[host] = await task.ask(f"Reboot {'it' if same_words else host}?", bool)

        async with anyio.create_task_group() as group:
            for host in "ab":
                group.start_soon(one, host)
        return answers

    async with rig.board(reboot, config=RESUME) as board:
        id = (await asked(board, (await board.start("reboot")).id)).id
        b_has_asked.set()
        await logged(board, id, "asked", 2)
    async with rig.board(reboot) as board:
        await board.answer(id, {"q2": True, "q1": False})
        assert (await board.wait(id)).result == {"a": True, "b": False}


async def test_twin_questions_that_could_be_swapped_fail_and_ask_for_keys(rig):
    one_has_asked = anyio.Event()

    async def reboot(task: TaskContext):
        async def one(waits):
            if waits:
                await one_has_asked.wait()
            await task.ask("Reboot it?", bool)

        async with anyio.create_task_group() as group:
            for waits in True, False:
                group.start_soon(one, waits)

    async with rig.board(reboot, config=RESUME) as board:
        id = (await asked(board, (await board.start("reboot")).id)).id
        one_has_asked.set()
        await logged(board, id, "asked", 2)
    async with rig.board(reboot) as board:
        task = await board.wait(id)
        assert reason(task) == "ambiguous"
        assert "key=" in task.message


@only_asyncio
async def test_twin_questions_that_asyncio_asks_in_one_order_keep_their_answers(rig):
    async def twice(task: TaskContext):
        return await asyncio.gather(task.ask("Reboot it?", bool), task.ask("Reboot it?", bool))

    async with rig.board(twice, config=RESUME) as board:
        id = (await board.start("twice")).id
        await logged(board, id, "asked", 2)
    async with rig.board(twice) as board:
        await board.answer(id, {"q2": False, "q1": True})
        assert (await board.wait(id)).result == [True, False]


async def test_timeout_that_runs_out_while_the_replay_is_held_up_costs_no_recorded_step(rig):
    """The first run called `quick` late, and so in time. The second calls it at once."""
    slow_is_over, runs = anyio.Event(), []

    async def quick() -> str:
        runs.append(1)
        return "in time"

    async def job(task: TaskContext):
        results = []

        async def hangs():
            with anyio.move_on_after(0.8):
                await task.step("hang", anyio.sleep_forever)
            slow_is_over.set()

        async def hurries():
            if task.attempt == 1:
                await slow_is_over.wait()
            with anyio.move_on_after(0.4 if task.attempt > 1 else None):
                results.append(await task.step("quick", quick))

        async with anyio.create_task_group() as group:
            group.start_soon(hangs)
            group.start_soon(hurries)
        await task.ask("Done?", bool, key="go")
        return results

    assert ((await restarted(rig, job)).result, runs) == (["in time"], [1])


async def test_unchanged_code_resumes_without_a_warning_or_a_pause(rig, caplog, monkeypatch):
    monkeypatch.setattr(replay, "HOLD", HOUR)

    async def child():
        return 1

    async def job(task: TaskContext):
        pending = await task.park_input({"early": form()})
        await parts[0].answer(task.id, {"early": accept()})
        await task.step("one", int)
        await task.sleep("nap", 0)
        await parts[0].wait((await parts[0].start("child", key="k")).id)
        await parts[0].wait((await parts[0].start("child")).id)
        await pending.wait()
        if "go" not in task.answers:
            return InputRequired({"go": form()})
        return await task.step("two", int)

    async with rig.board(job, child, config=RESUME) as board:
        parts = [board]
        id = (await board.start("job")).id
        await logged(board, id, "suspended")
    async with rig.board(job, child) as parts[0]:
        await parts[0].answer(id, {"go": True})
        assert (await parts[0].wait(id)).result == 0
    assert [r for r in caplog.records if r.levelno >= logging.WARNING] == []


async def test_failure_of_a_live_object_keeps_its_status_code_and_no_header(rig):
    codes = []

    def call_vendor() -> None:
        request = httpx.Request("GET", "http://vendor", headers={"authorization": "hunter2"})
        httpx.Response(402, request=request).raise_for_status()

    async def job(task: TaskContext):
        try:
            await task.step("call", call_vendor)
        except httpx.HTTPStatusError as error:
            codes.append(error.response.status_code)
        await task.ask("Done?", bool, key="go")

    task = await restarted(rig, job)
    assert (task.status, codes) == ("completed", [402, 402])
    async with rig.board() as board:
        assert "hunter2" not in repr(await board.history(task.id))
        assert "vendor" not in repr(await board.history(task.id, owner=None))


@pytest.mark.parametrize("once", [False, True], ids=["", "once"])
async def test_step_does_not_run_again_for_what_its_recorded_exception_lacks(rig, caplog, once):
    runs = []

    def call_vendor() -> None:
        runs.append(1)
        httpx.Response(402, request=httpx.Request("GET", "http://vendor")).raise_for_status()

    async def job(task: TaskContext):
        try:
            await task.step("call", call_vendor, once=once)
        except httpx.HTTPStatusError as error:
            headers = dict(error.response.headers)
        await task.ask("Done?", bool, key="go")
        return headers

    task = await restarted(rig, job)
    assert (task.status, len(runs)) == ("failed", 1)
    assert "AttributeError" in caplog.text


async def test_two_branches_that_fail_on_purpose_fail_the_task_at_once(board):
    @board.task(config=TaskConfig(retries=1))
    async def deploy():
        raise ExceptionGroup("", [TaskFailed(f"There is no region {x}.", code=404) for x in "xy"])

    task = await board.wait((await board.start("deploy")).id)
    assert (task.error.code, task.error.message) == (404, "There is no region x.")
    assert (await kinds(board, task.id)).count("started") == 1


async def test_each_attempt_gets_its_own_arguments_and_results(rig, board):
    @board.task(config=TaskConfig(retries=1))
    async def upload(files: list[str], task: TaskContext):
        found = await task.step("find", lambda: ["c"])
        seen = [files.pop(), found.pop()]
        if task.attempt == 1:
            raise ConnectionError
        return seen

    id = (await board.start("upload", {"files": ["a", "b"]})).id
    await logged(board, id, "attempt_failed")
    rig.jump(HOUR)
    assert (await board.wait(id)).result == ["b", "c"]


async def test_parent_finds_its_child_after_the_childs_handler_gained_a_default(rig):
    async def old(n: int, task: TaskContext):
        return await task.ask("Go on?", bool, key="go")

    async def new(n: int, task: TaskContext, fast: bool = False):
        return await task.ask("Go on?", bool, key="go")

    async def parent():
        return await board.result(await board.start("child", {"n": 1}, key="only"))

    async with rig.board(parent, config=RESUME) as board:
        board.task(name="child", config=RESUME)(old)
        id = (await board.start("parent")).id
        await waits_for(board, id, "which asks")
        [child] = await board.list(parent=id)
        assert f"{child.id} (child), which asks: Go on?" in (await board.get(id)).message
    board = rig.board(parent)
    board.task(name="child")(new)
    async with board:
        await board.answer(child.id, {"go": True})
        assert (await board.wait(id)).result is True
        assert len(await board.list(name="child")) == 1
