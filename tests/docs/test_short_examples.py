"""Each `py` block of the manual, run after the prelude and put to the use that its page says."""

import contextlib
import contextvars
import shutil
from datetime import timedelta
from types import SimpleNamespace

import anyio
import pytest
from mcp import Client
from mcp.server.mcpserver import Context

from callboard import Board, TaskCancelled, TaskConfig, TaskContext, TaskFailed
from callboard.mcp import TasksClient, TaskServer
from callboard.testing import Sandbox
from tests.cli.test_planted_bug import BUG, MENDED, SERVER
from tests.docs import api_page
from tests.docs.pages import PAGES, ROOT, blocks
from tests.docs.prelude import prelude

EXAMPLES = [
    block
    for page in PAGES
    for block in blocks(page)
    if block.language == "py" and page != api_page.PAGE  # which shows signatures
]
USES = {}


def uses(words):
    """Mark the function as the use of the one example that has these words."""
    return lambda function: USES.setdefault(words, function)


def run(text, **names):
    names = prelude() | names
    exec(text, names)
    return SimpleNamespace(**names)


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("block", EXAMPLES, ids=lambda block: block.place)
async def test_short_example_does_what_its_page_says(block, anyio_backend, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [use] = [use for words, use in USES.items() if words in block.text]
    await use(block.text)


@uses("def renew(")
async def charges_after_the_notice(text):
    example = run(text)
    async with Sandbox(example.board) as sandbox:
        task = await example.board.start("renew", {"order": 7})
        await sandbox.restart(crash=True)
        await sandbox.advance(timedelta(days=3))
        assert await example.board.result(task) == "receipt"
    assert example.calls == ["quote", "charge"]


@uses("def subscription(")
async def charges_once_in_each_round(text):
    example = run(text)
    async with Sandbox(example.board) as sandbox:
        task = await example.board.start("subscription", {"customer": "acme"})
        await sandbox.advance(timedelta(days=45))
        await sandbox.restart(crash=True)
        await sandbox.advance(timedelta(days=20))
        assert (await example.board.get(task.id)).published == {"months": 2}
    assert example.calls == ["charge"] * 3


@uses("def retry_after(")
async def waits_as_long_as_the_vendor_says(text):
    board, busy = Board("tasks.db"), ConnectionError()
    busy.retry_after = 3600

    @board.task(config=TaskConfig(retries=1, backoff=run(text).retry_after))
    async def call(task: TaskContext) -> None:
        if task.attempt == 1:
            raise busy

    async with Sandbox(board) as sandbox:
        task = await board.start(call)
        for status in "working", "completed":
            await sandbox.advance(3000)
            assert (await board.get(task.id)).status == status


@uses("def lease(")
async def sends_no_statement_for_the_past(text):
    sent = []
    board = run(text, print=sent.append).board

    async def not_yet_written(task, name):
        return False

    async with Sandbox(board) as sandbox:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(TaskContext, "patched", not_yet_written)
            await board.start("lease", {"tenant": "ann"})
            await sandbox.advance(timedelta(days=100))
        await sandbox.restart()
        await sandbox.advance(timedelta(days=30))
    assert sent == ["ann"]


@uses("def around(")
async def sets_the_tenant_for_a_delayed_task(text):
    tenant = contextvars.ContextVar("tenant")
    board = run(text, tenant=tenant, contextmanager=contextlib.contextmanager).board
    board.task(name="whose")(lambda: tenant.get())
    async with board:
        assert await board.result(await board.start("whose", owner="ann", at=0.01)) == "ann"


@uses("class Rollout")
async def takes_a_form_or_times_out(text):
    board = run(text).board
    async with Sandbox(board) as sandbox:
        answered, ignored = await board.start("deploy"), await board.start("deploy")
        await sandbox.advance(0)
        await board.answer(answered.id, {"where": {"region": "eu"}})
        await sandbox.advance(timedelta(hours=4))
        assert [await board.result(answered), await board.result(ignored)] == ["eu", "skipped"]


@uses("def on_error(")
async def shows_the_chosen_error(text):
    board = run(text).board

    @board.task
    async def deploy():
        raise PermissionError("a secret")

    async with board:
        with pytest.raises(TaskFailed, match="You may not deploy"):
            await board.result(await board.start(deploy))


@uses('on_cancel="unwind"')
async def refunds_once(text):
    example = run(text)
    async with Sandbox(example.board) as sandbox:
        task = await example.board.start("fulfil", {"order": 7})
        await sandbox.restart(crash=True)
        await example.board.cancel(task.id)
        await sandbox.restart(crash=True)
        with pytest.raises(TaskCancelled):
            await example.board.result(task)
    assert example.calls == ["charge", "refund"]


@uses("def scan(")
async def reports_from_its_thread(text):
    async with run(text).board as board:
        assert await board.result(await board.start("scan", {"pages": 3})) == 3


@uses("def squares(")
async def gathers_its_children(text):
    async with run(text).board as board:
        assert await board.result(await board.start("squares", {"count": 4})) == [0, 1, 4, 9]


@uses("def test_a_trial_survives_a_crash(")
async def passes_as_a_test(text):
    await run(text).test_a_trial_survives_a_crash()


def shop(source):
    return run(source, __file__="shop.py").server


@uses("def test_a_gift_has_no_price(")
async def fails_until_the_bug_is_mended(text):
    shutil.copy(ROOT / "tests" / "cli" / "refund.jsonl", ".")
    with pytest.raises(KeyError, match="price"):
        await run(text, server=shop(SERVER)).test_a_gift_has_no_price()
    await run(text, server=shop(SERVER.replace(BUG, MENDED))).test_a_gift_has_no_price()


@uses("def refund(")
async def is_the_tool_whose_failure_the_guide_shows(text):
    assert text in SERVER


@uses("with board.blocking:")
async def runs_from_a_plain_thread(text):
    await anyio.to_thread.run_sync(run, text)


@uses("def back_up(")
async def copies_a_live_log(text):
    example = run(text)
    async with example.board as board:
        task = await board.start(board.task(name="answer")(lambda: 42))
        await board.result(task)
        await anyio.to_thread.run_sync(example.back_up, "tasks.db", "backup.db")
    async with Board("backup.db", run=False) as restored:
        assert (await restored.get(task.id)).result == 42


@uses("def report(")
async def serves_a_client_with_tasks_or_without(text):
    for extensions in [], [TasksClient()]:
        server = run(text, TaskServer=TaskServer, Context=Context).server
        async with Client(server, extensions=extensions) as client:
            result = await client.call_tool("report", {"month": "May"})
            assert result.content[0].text == "May: 12 pages"
            assert (await server.board.list())[-1].status == "completed"


@uses("def count_twice(")
async def starts_a_tool_as_its_child(text):
    server = run(text).server
    async with server.board as board:
        task = await server.call_tool("count_twice", {"text": "a b c"}, task=True)
        assert (await board.wait(task.id)).result["structuredContent"] == {"result": 6}
        assert len(await board.list(parent=task.id)) == 1


@uses("postgresql://")
async def names_a_database_without_connecting(text):
    assert "db.internal" in repr(run(text).board)


@uses("def greet(")
async def tells_someone_of_its_question(text):
    example = run(text)
    async with example.board as board:
        task = await board.start("greet")
        await board.wait(task.id, until="input_required")
        await board.answer(task.id, {"who": {"name": "Ada"}})
        assert await board.result(task) == "accept"
    assert example.calls == ["send_link"]


@uses("def prepare(")
async def refuses_or_hands_over_its_state(text):
    example = run(text)

    @example.board.task(config=TaskConfig(prepare=example.prepare))
    async def deploy(service: str, task: TaskContext) -> str:
        return task.state

    async with example.board as board:
        with pytest.raises(TaskFailed, match="no such service"):
            await board.start(deploy, {"service": "mail"})
        assert await board.result(await board.start(deploy, {"service": "shop"})) == "token"


@uses("CallboardDurability(")
async def pays_back_once_it_is_approved(text):
    example = run(text, model="test")
    async with Sandbox(example.board) as sandbox:
        board = example.board
        task = await board.start(example.support, {"request": "Refund order 7."})
        task = await board.wait(task.id, until="input_required")
        await sandbox.restart(crash=True)
        assert example.calls == []
        await board.answer(task.id, dict.fromkeys(task.questions, True))
        await board.result(task)
    assert example.calls == ["refund"]
