"""Paths that are not logs, and logs that are damaged: a clear error, and nothing overwritten."""

import os
import re

import pytest

from callboard import Board, LogError, TaskConfig
from callboard_storage.sqlite.schema import FORMAT
from tests.builders import accept
from tests.core.rig import DAY, asked, confirm, connect, count_events, query, until


async def pad(size: int = 0):
    return "x" * size


async def run(board, size=0):
    return await board.wait((await board.start("pad", {"size": size})).id)


async def assert_refused(path, why):
    before = path.read_bytes()
    for run in (True, False):
        with pytest.raises(LogError, match=f"{re.escape(str(path))} {why}"):
            async with Board(path, run=run):
                pass
    assert path.read_bytes() == before


async def test_file_that_is_not_a_log_is_refused_and_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("Buy milk.\n" * 500)
    (tmp_path / "newline.txt").write_bytes(b"\n")
    query(tmp_path / "shop.db", "CREATE TABLE events (name)")
    files = sorted(tmp_path.iterdir())
    for path in files:
        await assert_refused(path, "is not a Callboard log")
    assert sorted(tmp_path.iterdir()) == files


async def test_folder_is_refused(tmp_path):
    with pytest.raises(LogError, match=re.escape(str(tmp_path))):
        async with Board(tmp_path):
            pass
    assert list(tmp_path.parent.glob(f"{tmp_path.name}-*")) == list(tmp_path.iterdir()) == []


async def test_log_from_a_newer_version_is_refused_and_left_alone(rig, log):
    async with rig.board(pad) as board:
        await run(board)
    query(log, f"PRAGMA user_version = {FORMAT + 1}")
    await assert_refused(log, rf"was written by a newer Callboard \(format {FORMAT + 1};.*Upgrade")


async def test_truncated_log_is_refused_and_left_alone(rig, log):
    async with rig.board(pad) as board:
        await run(board, 100_000)
    size = log.stat().st_size
    for length in [size - 1, size - 1000, size - 4096, size // 2, 4096, 100, 20, 1]:
        os.truncate(log, length)
        await assert_refused(log, "is (damaged|not a Callboard log)")


DAMAGE = {
    "torn": "UPDATE events SET data = substr(data, 1, 12)",
    "unknown kind": """UPDATE events SET data = '{"kind":"exploded"}'""",
    "wrong type": """UPDATE events SET data = '{"kind":"started","attempt":"one"}'""",
    "not UTF-8": "UPDATE events SET by = CAST(x'ff' AS TEXT)",
    "not a time": "UPDATE events SET at = 1e300",
    "out of place": """UPDATE events SET data = '{"kind":"answered","responses":{"k":{}}}'""",
    "missing": "DELETE FROM events",
}


def damage(log, task, how):
    with connect(log) as connection:
        connection.execute("DROP TRIGGER IF EXISTS events_are_never_updated")
        connection.execute("DROP TRIGGER IF EXISTS events_go_only_with_their_task")
        connection.execute(f"{DAMAGE[how]} WHERE task = ? AND seq = 2", [task])


def rows_of(log, task):
    sql = "SELECT seq, at, CAST(by AS BLOB), data FROM events WHERE task = ?"
    return query(log, sql, task) + query(log, "SELECT * FROM tasks WHERE id = ?", task)


@pytest.mark.parametrize("how", DAMAGE)
async def test_unreadable_event_names_file_and_task_and_other_tasks_work(rig, log, how, caplog):
    async with rig.board(pad, confirm, config=TaskConfig(resume=True)) as board:
        bad, good = [(await asked(board, (await board.start("confirm")).id)).id for _ in range(2)]
    damage(log, bad, how)
    before, error = rows_of(log, bad), f"{log} is damaged at task {bad}: event 2 "
    async with board:
        await until(lambda: error in caplog.text)  # the operator hears of it without asking
        for call in [board.get, board.wait, board.history, board.cancel]:
            with pytest.raises(LogError, match=re.escape(error)):
                await call(bad)
        with pytest.raises(LogError, match=re.escape(error)):
            await board.answer(bad, {"q1": accept()})
        await board.answer(good, {"q1": accept()})
        assert (await board.wait(good)).result is True
        new = await run(board)
        assert [task.id for task in await board.list(limit=2)] == [good, new.id]
    assert rows_of(log, bad) == before


async def test_unreadable_finished_task_still_goes_after_its_ttl(rig, log):
    async with rig.board(pad) as board:
        damage(log, (await run(board)).id, "torn")
        rig.jump(8 * DAY)
        await until(lambda: count_events(log) == 0)


async def test_broken_page_costs_only_its_own_task(rig, log):
    async with rig.board(pad) as board:
        bad, good = await run(board, 100_000), await run(board, 1)
    pages = bytearray(log.read_bytes())
    middle = pages.index(b"x" * 4092) - 4 + 4096 * 5
    pages[middle : middle + 4096] = bytes(4096)
    log.write_bytes(pages)
    async with board:
        with pytest.raises(LogError, match=re.escape(f"{log} is damaged at task {bad.id}")):
            await board.get(bad.id)
        assert await board.list() == [good]
        assert (await run(board, 2)).result == "xx"
        rig.jump(8 * DAY)
        await until(lambda: query(log, "SELECT id FROM tasks") == [(bad.id,)])
