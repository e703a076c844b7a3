"""A log survives what its own process does with its files, with OFD locks or without."""

import contextlib
import fcntl
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import threading

import anyio
import pytest

from callboard import Board
from tests.cli.running import data, error_of
from tests.core.rig import connect, query, until

LOOK = """
import contextlib, sqlite3, sys
with contextlib.closing(sqlite3.connect(sys.argv[1])) as connection:
    print(connection.execute("SELECT count(*) FROM tasks").fetchone()[0])
"""
KEEP_LOOKING = """
import contextlib, itertools, sqlite3, sys, time
for mode in itertools.cycle(["rw", "ro"]):
    with contextlib.closing(sqlite3.connect(f"file:{sys.argv[1]}?mode={mode}", uri=True)) as log:
        with contextlib.suppress(sqlite3.OperationalError):  # it is busy
            log.execute("SELECT max(position) FROM events").fetchall()
    time.sleep(0.001)
"""


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=["ofd", "posix"], autouse=True)
def way(request, monkeypatch):
    if request.param == "posix":
        monkeypatch.delattr(fcntl, "F_OFD_SETLK", raising=False)
    return request.param


def board_on(log):
    board = Board(log, shutdown_grace=0)

    @board.task
    async def quick(text: str = ""):
        pass

    @board.task
    async def endless():
        await anyio.sleep_forever()

    return board


def seen_by_another_program(log):
    return int(subprocess.check_output([sys.executable, "-c", LOOK, log]))


def open_and_close(log):
    for suffix in ("", "-wal", "-shm"):
        os.close(os.open(f"{log}{suffix}", os.O_RDONLY))


async def test_archiving_the_folder_loses_no_later_task(log, tmp_path_factory):
    async with board_on(log) as board:
        shutil.make_archive(tmp_path_factory.mktemp("backup") / "all", "zip", log.parent)
        for count in range(3):
            assert seen_by_another_program(log) == count
            await board.start("quick")
    assert not os.path.exists(f"{log}-wal")


async def test_board_that_closes_leaves_the_others_in_its_process_safe(log):
    async with board_on(log) as board:
        async with board_on(log):
            pass
        open_and_close(log)
        assert seen_by_another_program(log) == 0
        await board.start("quick")
        assert seen_by_another_program(log) == 1


async def test_board_that_closes_leaves_the_programs_own_connection_its_locks(log):
    with contextlib.ExitStack() as stack:
        async with board_on(log):
            stack.enter_context(connect(log)).execute("SELECT * FROM tasks").fetchall()
        seen_by_another_program(log)
        assert os.path.exists(f"{log}-wal")


async def test_forked_child_does_not_unlock(log):
    async with board_on(log) as board:
        if not (child := os.fork()):
            os._exit(0)
        os.waitpid(child, 0)
        open_and_close(log)
        assert seen_by_another_program(log) == 0
        await board.start("quick")
        assert seen_by_another_program(log) == 1


async def test_index_that_a_power_cut_left_behind_its_wal_is_not_believed(log, tmp_path):
    async with board_on(log) as board:
        shutil.copy(f"{log}-shm", tmp_path / "copy.db-shm")
        task = await board.wait((await board.start("quick")).id)
        for suffix in ("", "-wal"):
            shutil.copy(f"{log}{suffix}", tmp_path / f"copy.db{suffix}")
    (tmp_path / "copy.db-callboard").mkdir()
    async with board_on(tmp_path / "copy.db") as board:
        assert await board.get(task.id) == task


def test_read_that_lost_its_lock_to_a_checkpoint_is_made_again(connections, opened, log):
    change = (
        "import sqlite3, sys; log = sqlite3.connect(sys.argv[1], isolation_level=None);"
        " log.execute('UPDATE cursors SET version = 2'); log.execute('PRAGMA wal_checkpoint')"
    )

    def halfway(name):
        if name == "0200" and not changed:
            open_and_close(log)
            changed.append(subprocess.run([sys.executable, "-c", change, log], check=True))
        return True

    rows = "WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 400)"
    query(log, f"{rows} INSERT INTO cursors SELECT printf('%04d', i), 1, hex(zeroblob(200)) FROM n")
    query(log, "PRAGMA wal_checkpoint(TRUNCATE)")
    changed = []
    for connection in connections:
        with contextlib.suppress(sqlite3.ProgrammingError):  # it is closed
            connection.create_function("halfway", 1, halfway)
    assert opened.reader.rows("SELECT DISTINCT version FROM cursors WHERE halfway(name)") == [(2,)]


@pytest.mark.parametrize("what", ["", "*.holder"], ids=["folder", "holder's file"])
async def test_holder_whose_files_were_deleted_keeps_its_tasks(log, what):
    folder = log.with_name("tasks.db-callboard")
    cancel_if_dead = (
        "import sys, trio, callboard\n"
        "async def main():\n"
        "    async with callboard.Board(sys.argv[1]) as board:\n"
        "        print((await board.get(sys.argv[2])).status)\n"
        "trio.run(main)"
    )
    async with board_on(log) as board:
        task = await board.start("endless")
        next(folder.glob(what)).unlink() if what else shutil.rmtree(folder)
        # This blocks the board, which so has no chance to put anything back.
        status = subprocess.check_output([sys.executable, "-c", cancel_if_dead, log, task.id])
        assert status.split() == [b"working"]
        assert (await board.wait((await board.start("quick")).id)).status == "completed"
        await until(lambda: list(folder.glob("*.holder")))
        refusal = await anyio.to_thread.run_sync(error_of, "copy", log, log.with_name("copy.db"))
        assert "is in use by 1 board" in refusal


@pytest.mark.parametrize(
    "kills", [4, pytest.param(100, marks=[pytest.mark.soak, pytest.mark.timeout(1800)])]
)
async def test_processes_that_keep_closing_the_files_lose_nothing_in_kills(log, way, kills):
    rng, acknowledged, running, listeners = random.Random(kills), [], [], []

    def launch():
        command = [sys.executable, "-m", "tests.storage.fidget", log, way]
        running.append(process := subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        listeners.append(threading.Thread(target=lambda: acknowledged.extend(process.stdout)))
        listeners[-1].start()

    def kill(process):
        running.remove(process)
        process.kill()
        assert process.wait() == -9  # and so of nothing else

    async with board_on(log):
        pass
    with subprocess.Popen([sys.executable, "-c", KEEP_LOOKING, log]) as reader:
        try:
            for _ in range(kills):
                while len(running) < 2:
                    launch()
                enough = len(acknowledged) + rng.randrange(10, 200)
                while len(acknowledged) < enough:
                    assert [process.poll() for process in running] == [None, None]
                    await anyio.sleep(0.01)
                for process in rng.sample(running, rng.choice([1, 2])):
                    kill(process)
            assert reader.poll() is None
        finally:
            for process in [reader, *running]:
                process.kill()
                process.wait()
    for listener in listeners:
        listener.join()

    with contextlib.closing(sqlite3.connect(log)) as connection:
        kept = {id for (id,) in connection.execute("SELECT id FROM tasks")}
    assert {id.strip() for id in acknowledged} - kept == set()
    assert data("verify", log)["ok"]
    print(f"{way}: {len(listeners)} processes were killed; all {len(acknowledged)} tasks are there")
