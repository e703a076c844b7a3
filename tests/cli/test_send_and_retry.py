"""`send` and `retry`, and what the commands show of them."""

import json
import shutil
from pathlib import Path

import anyio
import pytest

from callboard import Board, TaskConfig, TaskContext, TaskFailed
from tests.cli.running import attempt, callboard, data, error_of


def pinned(format, log):
    """A copy of a pinned log, and its tasks' ids by label. Of two alike, the older has it."""
    shutil.copy(Path(__file__).parents[1] / "format" / f"format-{format}.db", log)
    ids = [task["id"] for task in data("list", log, "--limit", 100)]
    return {json.loads(callboard("export", log, id).lines[0])["event"].get("key"): id for id in ids}


@pytest.fixture
def shop(log):
    return pinned(2, log)


class Orders:
    """A program that runs only inside its methods, so the commands find no server."""

    def __init__(self, log):
        self.board, self.ran, self.broken = Board(log), [], True

        @self.board.task(config=TaskConfig(resume=True))
        async def order(task: TaskContext, n: int):
            await task.step("charge", self.ran.append, f"charge {n}")
            if self.broken:
                raise TaskFailed("broken")
            return n

        @self.board.task(config=TaskConfig(resume=True))
        async def batch():
            return await self.board.result(await self.board.start("order", {"n": 9}, key="only"))

        @self.board.task(config=TaskConfig(resume=True))
        async def listen(task: TaskContext):
            message = await task.receive("paid", dict)
            return [message.value, message.by]

    def start(self, name, until="failed", **arguments):
        async def run():
            async with self.board:
                task = await self.board.start(name, arguments)
                return (await self.board.wait(task.id, until=until)).id

        return anyio.run(run)

    def result(self, id):
        async def run():
            async with self.board:
                return await self.board.result(id)

        return anyio.run(run)


@pytest.fixture
def orders(log):
    return Orders(log)


@pytest.mark.parametrize("encoding", [None, "utf-8-sig", "utf-16"])
def test_a_message_waits_in_the_log_for_the_next_server(log, orders, encoding):
    task, text = orders.start("listen", until="working"), '{"lines": [1, {"to": "Åse"}]}'
    value, piped = ("-", f"{text}\r\n".encode(encoding)) if encoding else (text, None)
    ran = callboard("send", log, task[:13], "paid", value, "--by", "bank", input=piped)
    assert ran.out == f"Task {task[:13]} has the message 'paid'.\n"
    assert orders.result(task) == [json.loads(text), "bank"]


def test_a_key_is_delivered_once_and_a_wrong_name_is_pointed_out(log, shop):
    arguments = "send", log, shop["mending"], "payed", "true", "--key", "k"
    assert "It waits for the message 'paid'" in callboard(*arguments).err
    assert "so this one was not sent" in callboard(*arguments).out
    assert data("show", log, shop["mending"])["unread"] == {"payed": 1}
    assert "unread payed = true, from operator" in callboard("show", log, shop["mending"]).lines


@pytest.mark.parametrize(
    ("label", "value", "message"),
    [
        ("mending", "yes", "Text needs quotes of its own"),
        ("mending", "NaN", "cannot be written as JSON"),
        ("completed", "1", "has ended (completed), and takes no message"),
    ],
)
def test_a_refused_message_writes_nothing(log, shop, label, value, message):
    before = callboard("export", log, shop[label]).out
    assert message in error_of("send", log, shop[label], "paid", value)
    assert callboard("export", log, shop[label]).out == before


@pytest.mark.parametrize(("options", "charges"), [([], 1), (["--from-step", "charge"], 2)])
def test_a_retry_keeps_finished_steps_and_is_linked_both_ways(log, orders, options, charges):
    old = orders.start("order", n=1)
    new = data("retry", log, old[:13], *options)["id"]
    assert f"has been retried before, as {new[:13]}" in callboard("retry", log, old).out
    orders.broken = False
    assert orders.result(new) == 1
    assert orders.ran == ["charge 1"] * charges
    assert f"retried as {new}" in callboard("show", log, old).lines
    shown = callboard("show", log, new).lines
    assert f"retry of {old}" in shown
    assert ("inherited steps: charge" in shown) == (charges == 1)


def test_filters_retry_each_failed_task_once_and_leave_children_to_their_parent(log, orders):
    old = [orders.start("order", n=1), orders.start("batch")]
    assert data("retry", log, "--status", "failed", "--dry-run")["tasks"] == old
    assert len(data("list", log)) == 3
    retries = data("retry", log, "--newer-than", "1h")["retries"]
    assert list(retries) == old
    assert callboard("retry", log, "--name", "batch").err == "No tasks match.\n"
    assert callboard("retry", log, "--status", "failed").err == "No tasks match.\n"
    orders.broken = False
    assert [orders.result(new) for new in retries.values()] == [1, 9]
    assert orders.ran == ["charge 1", "charge 9", "charge 9"]


def test_a_retry_that_is_refused_says_why(log, shop):
    assert "either TASK or a filter" in error_of("retry", log)
    assert "either TASK or a filter" in error_of("retry", log, shop["failed"], "--name", "x")
    assert "not working ones" in error_of("retry", log, "--status", "working")
    assert "is completed. Only a failed or" in error_of("retry", log, shop["completed"])
    assert "Pass --from-step" in error_of("retry", log, shop["unwound"])
    assert "has no step 'x'" in error_of("retry", log, shop["failed"], "--from-step", "x")
    ran = attempt("retry", log, "--status", "cancelled")
    assert (ran.code, ran.out.count("is retried"), ran.err.count("on its way out")) == (1, 1, 1)


def test_every_kind_of_event_is_put_in_words(log, shop):
    replayed = "\n".join(callboard("replay", log, task["id"]).out for task in data("list", log))
    for words in (
        "glue raised ConnectionError: no glue after",
        "stopped waiting for the sleep 'lunch'",
        "dry ended",
        "size = 3, from operator",
        'output 1: "nailed"',
        "TaskCancelled is raised in the message 'returned'",
        f"a retry of {shop['commission'][:13]}",
        "steps: nail",
        "its wait to start is over",
        "its turn has come",
        "a retry of its parent",
    ):
        assert words in replayed
    assert {
        "step glue raised ConnectionError: no glue",
        "waits for the message 'paid'",
        "gave up the sleep 'lunch'",
        "received size = 3, from operator",
        'output 1 of 1: "nailed"',
    } <= set(callboard("show", log, shop["mending"]).lines)
    assert "size = 3" in callboard("tail", _exported(log, shop["mending"])).out


def _exported(log, task):
    path = log.with_name("task.jsonl")
    path.write_text(callboard("export", log, task).out)
    return path
