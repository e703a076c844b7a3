"""A child's start is a call like any other, so a restart does not make it twice."""

import anyio
import pytest
from pydantic import SecretStr

from callboard import Board, TaskConfig, TaskContext
from callboard.testing import Sandbox
from tests.core.rig import DAY, HOUR, asked, reason

RESUME = TaskConfig(resume=True)


class Post:
    def __init__(self, down=(), **config):
        self.board, self.sent, self.down = Board("unused.db"), [], list(down)
        self.board.task(config=TaskConfig(resume=True, **config))(self.mail)

    async def mail(self, to: str) -> str:
        if to in self.down:
            self.down.remove(to)
            raise ConnectionError
        self.sent.append(to)
        return to


@pytest.mark.parametrize("detached", [False, True], ids=["children", "detached"])
async def test_child_is_found_by_its_arguments_and_their_count_in_any_order(detached):
    post = Post()
    board, orders = post.board, [["ann", "bob", "ann"], ["bob", "ann", "ann"]]

    @board.task(config=RESUME)
    async def campaign(task: TaskContext):
        names = orders[task.attempt - 1]
        started = [await board.start("mail", {"to": to}, detached=detached) for to in names]
        await task.ask("Close?", bool, key="close")
        return [await board.result(each) for each in started]

    async with Sandbox(board) as sandbox:
        task = await board.start(campaign)
        await sandbox.restart(crash=True)
        await board.answer(task.id, {"close": True})
        assert await board.result(task) == ["bob", "ann", "ann"]
    assert sorted(post.sent) == ["ann", "ann", "bob"]


async def test_start_that_would_pass_over_a_recorded_one_fails_before_it_has_an_effect():
    post = Post()

    @post.board.task(config=RESUME)
    async def campaign(task: TaskContext):
        await post.board.start("mail", {"to": f"customer {task.attempt}"})
        await task.ask("Close?", bool)

    async with Sandbox(post.board) as sandbox:
        id = (await post.board.start(campaign)).id
        await sandbox.restart()
        assert reason(await post.board.wait(id)) == "changed"
    assert post.sent == ["customer 1"]


async def test_child_is_found_after_its_handler_gained_a_default(rig):
    async def old(n: int):
        return n

    async def new(n: int, fast: bool = False):
        raise AssertionError("it ran again")

    async def parent(task: TaskContext):
        results = [await board.result(await board.start("child", {"n": n})) for n in (1, 2, 1)]
        await task.ask("Close?", bool, key="close")
        return results

    async with rig.board(parent, config=RESUME) as board:
        board.task(name="child")(old)
        task = await asked(board, (await board.start(parent)).id)
    board = rig.board(parent)
    board.task(name="child")(new)
    async with board:
        await board.answer(task.id, {"close": True})
        assert await board.result(task) == [1, 2, 1]


@pytest.mark.parametrize("way", ["retries", "a step's retries", "board.retry"])
async def test_retry_starts_anew_only_the_child_that_failed(way):
    post = Post(down=["bob"])
    board = post.board

    async def send_all():
        started = [await board.start("mail", {"to": to}) for to in ("ann", "bob")]
        if "failed" in [(await board.wait(each.id)).status for each in started]:
            raise ConnectionError

    @board.task(config=TaskConfig(retries=int(way == "retries")))
    async def campaign(task: TaskContext):
        await (task.step("send", send_all, retries=1) if way == "a step's retries" else send_all())

    async with Sandbox(board) as sandbox:
        task = await board.start(campaign)
        await sandbox.advance(HOUR)
        await board.result(await board.retry(task.id) if way == "board.retry" else task)
    assert post.sent == ["ann", "bob"]


async def test_detached_task_that_was_pruned_is_not_started_again():
    post = Post(ttl=HOUR)

    @post.board.task(config=RESUME)
    async def campaign(task: TaskContext):
        started = await post.board.start("mail", {"to": "ann"}, detached=True)
        await task.sleep("rest", 2 * DAY)
        return started.name

    async with Sandbox(post.board) as sandbox:
        task = await post.board.start(campaign)
        await sandbox.advance(DAY)
        assert await post.board.list(name="mail") == []
        await sandbox.restart()
        await sandbox.advance(DAY)
        assert (await post.board.result(task), post.sent) == ("mail", ["ann"])


async def test_name_of_a_start_says_nothing_of_a_secret_among_its_arguments(rig):
    async def log_in(password: SecretStr): ...

    async def parent(password: SecretStr):
        await board.start(log_in, {"password": password})

    async with rig.board(log_in, parent) as board:
        names = set()
        for password in "one", "other":
            task = await board.wait((await board.start(parent, {"password": password})).id)
            [start] = [e for e in await board.history(task.id) if e.kind == "child_started"]
            names.add(str(start.data["call"]))
    assert len(names) == 1


async def test_step_that_runs_again_may_start_a_child_with_other_arguments():
    post = Post()

    @post.board.task(config=TaskConfig(resume=True))
    async def campaign(task: TaskContext):
        async def send():
            await post.board.result(await post.board.start("mail", {"to": str(task.attempt)}))
            await task.sleep("rest", HOUR)

        await task.step("send", send)

    async with Sandbox(post.board) as sandbox:
        task = await post.board.start(campaign)
        await sandbox.restart(crash=True)
        await sandbox.advance(DAY)
        await post.board.result(task)
    assert post.sent == ["1", "2"]


async def test_retry_from_a_later_step_does_not_start_a_detached_task_again():
    post = Post()

    @post.board.task
    async def campaign(task: TaskContext):
        await post.board.result(await post.board.start("mail", {"to": "ann"}, detached=True))
        await task.step("last", lambda: 1 / 0)

    async with Sandbox(post.board):
        old = await post.board.wait((await post.board.start(campaign)).id)
        await post.board.wait((await post.board.retry(old.id, from_step="last")).id)
    assert post.sent == ["ann"]


@pytest.mark.parametrize("learns", ["get", "watch", "wait", "gives up"])
async def test_child_that_the_parent_did_without_is_not_started_again_by_a_retry(learns):
    post = Post(down=["card", "ship"])
    board = post.board

    @board.task
    async def order(task: TaskContext):
        id = (await board.start("mail", {"to": "card"}, at=DAY * (learns == "gives up"))).id
        match learns:
            case "get":
                await task.sleep("rest", 60)
                await board.get(id)
            case "watch":
                [each async for each in board.watch(id)]
            case "wait":
                await board.wait(id, until="input_required")
            case "gives up":
                with anyio.move_on_after(0.01):
                    await board.wait(id)
                await board.cancel(id)
        await task.step("invoice", post.mail, "invoice")
        await task.step("ship", post.mail, "ship")

    async with Sandbox(board) as sandbox:
        id = (await board.start(order)).id
        await sandbox.advance(HOUR)
        task = await board.retry((await board.wait(id)).id)
        await board.result(task)
        assert len(await board.list(name="mail")) == 1
    assert post.sent == ["invoice", "ship"]
