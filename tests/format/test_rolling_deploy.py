"""Release 1.0 keeps running on a log while today's code migrates it."""

import contextlib
import functools
import logging
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from callboard import Board, LogError, TaskConfig, TaskContext
from callboard_statemachine.commands import Cancel
from callboard_storage.sqlite.log import Log
from tests.builders import accept
from tests.cli.running import callboard
from tests.core.rig import query
from tests.format import release
from tests.storage.writing import created, then, write

YES = {"go": accept()}

pytestmark = pytest.mark.parametrize("anyio_backend", ["asyncio"])


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    return release.install(tmp_path_factory.mktemp("release"))


@pytest.fixture
def start_old(environment, log):
    return functools.partial(release.OldProcess, environment, log)


def new_board(log, *names, **options):
    async def confirm(item: str, task: TaskContext):
        label = await task.step("label", lambda: f"{item} from today")
        return [label, await task.ask("Go on?", bool, key="go")]

    board = Board(log, shutdown_grace=0, **options)
    for name in names:
        board.task(name=name, config=TaskConfig(resume=True))(confirm)
    return board


async def test_both_releases_start_and_answer_each_others_tasks(start_old, log, caplog):
    with start_old() as old:
        parked = (await old("board.start('both', {'item': 'parked'})"))["id"]
        await old(f"board.wait({parked!r}, until='input_required')")
        assert query(log, "PRAGMA user_version") == [(1,)]
        async with (
            new_board(log, "new", "both") as board,
            new_board(log, "old", run=False) as front,
        ):
            assert query(log, "PRAGMA user_version") == [(2,)]
            there = await front.start("old", {"item": "tea"}, key="k")
            here = (await old("front.start('new', {'item': 'milk'})"))["id"]
            assert (await old("board.start('old', {'item': 'tea'}, key='k')"))["id"] == there.id

            await board.wait(there.id, until="input_required")
            await board.answer(there.id, YES)
            await old(f"board.wait({here!r}, until='input_required')")
            await old(f"board.answer({here!r}, {YES})")
            assert (await board.wait(there.id)).result == ["tea from 1.0", True]
            assert (await old(f"board.wait({here!r})"))["result"] == ["milk from today", True]

            assert old.stop() == ""
            await board.answer(parked, YES)
            assert (await board.wait(parked)).result == ["parked from 1.0", True]
    assert [record for record in caplog.records if record.levelno >= logging.WARNING] == []
    assert "is sound: 3 tasks" in callboard("verify", log).out
    assert query(log, "SELECT DISTINCT checksum IS NULL FROM events ORDER BY 1") == [(0,), (1,)]


async def test_nothing_new_is_written_until_the_old_process_has_ended(start_old, log):
    async def flaky(task: TaskContext):
        with contextlib.suppress(ZeroDivisionError):
            await task.step("divide", lambda: 1 / 0)
        return await task.ask("Go on?", bool, key="go")

    board = new_board(log)
    board.task(config=TaskConfig(resume=True))(flaky)
    with start_old() as old:
        async with board:
            task = await board.wait((await board.start("flaky")).id, until="input_required")
            with pytest.raises(LogError, match=f"Process {old.process.pid} "):
                await board.send(task.id, "note", 1)
            with pytest.raises(LogError, match=f"Process {old.process.pid} "):
                await board.start("flaky", at=60)
            assert (await old(f"board.get({task.id!r})"))["id"] == task.id
            assert old.stop() == ""
            await board.send(task.id, "note", 1)


async def test_log_is_outdated_until_the_last_old_process_has_ended(start_old, log):
    with start_old() as first, Log(log) as new, Log(log):
        assert f"Process {first.process.pid} has {log} open with Callboard 1.0" in new.outdated()
        await first("recover_from_a_failed_commit()")
        assert query(log, "PRAGMA user_version") == [(1,)]
        with start_old() as second, Log(log) as later:
            assert (second.opened, later.has_queues()) == (True, True)
            first.stop()
            assert f"Process {second.process.pid} " in new.outdated()
        assert new.outdated() is None
        with start_old() as too_late:
            assert "written by a newer Callboard (format 2" in too_late.stop()
    assert "is sound" in callboard("verify", log).out


async def test_commands_leave_a_log_in_format_1(environment, log):
    shutil.copy(Path(__file__).with_name("format-1.db"), log)
    assert callboard("prune", log, "--older-than", "0s").out == "Removed 4 tasks.\n"
    callboard("verify", log, "--repair")
    with Log(log, migrate=False) as opened:
        assert "still in format 1" in opened.outdated()
        write(opened, created("a"))
    command = [sys.executable, "-m", "callboard", "verify", log]
    assert "is sound" in subprocess.check_output(command, env=environment, text=True)


async def test_command_that_is_under_way_follows_a_migration(log):
    shutil.copy(Path(__file__).with_name("format-1.db"), log)
    with Log(log, migrate=False) as command, Log(log) as board:
        write(board, waiting := created("a", queue="q"))
        assert command.reader.records("a") == waiting.records
        write(command, then(waiting, Cancel()))
        assert command.outdated() is None
    assert query(log, "SELECT count(checksum) = count(*) FROM events WHERE task = 'a'") == [(1,)]
    assert "is sound" in callboard("verify", log).out


async def test_export_of_the_old_release_reads_like_its_log(environment, log, tmp_path):
    shutil.copy(Path(__file__).with_name("format-1.db"), log)
    script = (
        "import sys; from callboard._cli import main\n"
        "for id in sys.argv[2:]: main(['export', sys.argv[1], id], standalone_mode=False)"
    )
    ids = [id for (id,) in query(log, "SELECT id FROM tasks")]
    exported = subprocess.check_output([sys.executable, "-c", script, log, *ids], env=environment)
    (export := tmp_path / "old.jsonl").write_bytes(exported)
    assert f"is sound: {len(ids)} tasks" in callboard("verify", export).out
    for id in ids:
        assert callboard("export", export, id).out == callboard("export", log, id).out
