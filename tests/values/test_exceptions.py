"""An exception comes back from the log as its class, with what a handler reads from it."""

import dataclasses
import errno
import json
import subprocess
import sys
from decimal import Decimal
from urllib.error import HTTPError

import anyio
import httpx
import pydantic
import pytest

from callboard import Board, Declined, TaskCancelled, TaskConfig, TaskContext, TaskFailed
from callboard.testing import Sandbox


class Overdrawn(ValueError):
    def __init__(self, *, by):
        super().__init__(f"Overdrawn by {by}")
        self.by = by


@dataclasses.dataclass(frozen=True)
class Frozen(Exception):
    code: int


def caught(fn, *args):
    try:
        fn(*args)
    except Exception as error:
        return error
    raise AssertionError("Nothing was raised.")


def replayed(error):
    """What a step that raises `error` raises after a restart, and what its history shows."""
    board, met = Board("unused.db"), []

    async def fail():
        raise error

    @board.task(config=TaskConfig(resume=True))
    async def job(task: TaskContext):
        try:
            await task.step("fail", fail)
        except Exception as raised:
            met[:] = [raised]
        await task.ask("Go on?", bool)

    async def main():
        async with Sandbox(board) as sandbox:
            task = await board.wait((await board.start(job)).id, until="input_required")
            met.clear()
            await sandbox.restart()
            await board.answer(task.id, {"q1": True})
            await board.wait(task.id)
            history = await board.history(task.id)
        return met[0], next(each.data["error"] for each in history if each.kind == "step_failed")

    return anyio.run(main)


def again(error):
    return replayed(error)[0]


def refused():
    request = httpx.Request("GET", "http://localhost/a", headers={"Authorization": "hunter2"})
    response = httpx.Response(402, request=request, headers={"Set-Cookie": "hunter2"})
    return caught(response.raise_for_status)


@pytest.mark.parametrize(
    ("error", "names"),
    [
        (KeyError(("a", 1)), ["args"]),
        (TimeoutError(), ["args", "errno"]),
        (Overdrawn(by=Decimal("1.50")), ["args", "by"]),
        (OSError(errno.ENOENT, "No such file", "a.txt"), ["errno", "strerror", "filename"]),
        (caught(b"\xff".decode), ["object", "start", "reason"]),
        (caught(json.loads, "{"), ["pos", "msg"]),
        (subprocess.CalledProcessError(2, ["ls"], b"\xff"), ["returncode", "cmd", "stdout"]),
        (TaskFailed("No.", code=7, data={"a": [1]}), ["message", "code", "data"]),
        (Declined("cancel"), ["action", "data"]),
        (HTTPError("http://localhost", 404, "Gone", {}, None), ["code", "reason"]),
        (TaskCancelled(), ["message"]),
    ],
)
def test_exception_keeps_its_class_message_and_attributes(error, names):
    for back in (again(error), again(again(error))):
        assert (type(back), str(back)) == (type(error), str(error))
        for name in names:
            assert repr(getattr(back, name)) == repr(getattr(error, name))


def test_validation_error_keeps_its_class_and_problems():
    back = again(caught(pydantic.TypeAdapter(list[int]).validate_python, ["x"]))
    assert type(back) is pydantic.ValidationError
    assert [(each["type"], each["loc"]) for each in back.errors()] == [("int_parsing", (0,))]


def test_group_and_cause_come_back():
    group = ExceptionGroup("Both", [KeyError("a"), ExceptionGroup("Inner", [Overdrawn(by=1)])])
    group.__cause__ = OSError(errno.EIO, "Disk")
    group.__cause__.__context__ = group
    back = again(group)
    assert repr(back) == repr(group)
    assert back.exceptions[1].exceptions[0].by == 1
    assert back.__cause__.errno == errno.EIO


def test_frozen_exception_comes_back():
    assert again(ExceptionGroup("One", [Frozen(3)])).exceptions == (Frozen(3),)


BEFORE_THE_DEPLOY = """
import sys
from callboard import Board, TaskConfig, TaskContext
class Retired(ValueError):
    def __str__(self): return "Overdrawn by 1"
async def fail():
    error = Retired()
    error.by = 1
    raise error
board = Board(sys.argv[1])
@board.task(config=TaskConfig(resume=True))
async def job(task: TaskContext):
    try: await task.step("fail", fail)
    except Retired: await task.ask("Go on?", bool)
with board.blocking:
    print(board.blocking.wait(board.blocking.start(job).id, until="input_required").id)
"""


def test_class_that_is_gone_comes_back_as_its_nearest_base(log):
    id = subprocess.check_output([sys.executable, "-c", BEFORE_THE_DEPLOY, log], text=True).strip()
    board = Board(log)

    @board.task(config=TaskConfig(resume=True))
    async def job(task: TaskContext):
        try:
            await task.step("fail", lambda: None)
        except ValueError as error:
            await task.ask("Go on?", bool)
            return [type(error).__name__, str(error), error.by]

    with board.blocking:
        board.blocking.answer(id, {"q1": True})
        assert board.blocking.result(id) == ["ValueError", "Overdrawn by 1", 1]


def test_live_object_leaves_its_scalar_fields_and_never_its_headers():
    error = refused()
    error.reply = {"Code": "Slow", "Meta": {"HTTPHeaders": {"a": "hunter2"}}}
    back, record = replayed(error)
    assert "hunter2" not in str(record)
    assert record["type"] == "httpx.HTTPStatusError"
    assert type(back) is httpx.HTTPStatusError
    assert (back.response.status_code, back.request.method) == (402, "GET")
    assert back.reply["Code"] == "Slow"


def test_what_the_record_lacks_says_so():
    class BadBatch(Exception):
        rows = ()

    error = BadBatch("No.")
    error.rows = error.others = list(range(100_000))
    back = again(error)
    with pytest.raises(AttributeError, match="comes from the task's log"):
        again(refused()).response.headers  # noqa: B018
    with pytest.raises(AttributeError, match="comes from the task's log"):
        len(back.rows)
    assert not hasattr(back, "others")
    assert "lacks: rows, others" in back.__notes__[0]


def test_any_exception_is_recorded_within_bounds():
    class Unreadable(Exception):
        def __str__(self):
            raise RuntimeError

    chain = ValueError("\ud800")
    for _ in range(2000):
        chain, chain.__cause__ = ValueError("x" * 10_000), chain
    many = ExceptionGroup("Many", [*(ValueError(n) for n in range(5000)), KeyError()])
    for error in (Unreadable(object()), ValueError("x" * 10**7, 10**5000), chain, many):
        back, record = replayed(error)
        assert len(json.dumps(record, separators=(",", ":"))) < 130_000
        assert {"type", "message"} <= record.keys()
        assert type(back) is type(error)
    assert again(many).subgroup(KeyError)
