"""Upgrading a log: beside real processes of earlier releases, and under commands that read it."""

import functools
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import anyio
import pytest

from callboard import Board, LogError, TaskConfig, TaskContext
from callboard._debug.sources import open_source
from callboard_statemachine.events import decode
from tests.builders import accept
from tests.cli.running import callboard, data, error_of
from tests.core.rig import query
from tests.format import release
from tests.format.pinned import restore
from tests.postgres.servers import installed

YES = {"go": accept()}
ON_POSTGRES = pytest.mark.postgres

pytestmark = pytest.mark.parametrize("anyio_backend", ["asyncio"])


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    return functools.cache(lambda name: release.install(name, tmp_path_factory.mktemp("release")))


@pytest.fixture(params=["1.0", "1.1", pytest.param("1.1 on PostgreSQL", marks=ON_POSTGRES)])
def old(request, install, tmp_path):
    """The environment of an earlier release, and a place for its log."""
    if "PostgreSQL" in request.param:
        return install("1.1"), f"{request.getfixturevalue('url')}&lease=2"
    return install(request.param), tmp_path / "tasks.db"


@pytest.fixture(params=["format-1", "release-1.1", pytest.param("PostgreSQL", marks=ON_POSTGRES)])
def pinned(request, tmp_path):
    if request.param == "PostgreSQL":
        return restore("release-1.1", request.getfixturevalue("url"))
    return restore(request.param, tmp_path / "tasks.db")


def new_board(log):
    board = Board(log, shutdown_grace=0)

    @board.task(config=TaskConfig(resume=True))
    async def confirm(task: TaskContext):
        label = await task.step("label", lambda: "new")
        return [label, await task.ask("Go on?", bool, key="go")]

    return board


async def upgrade(log):
    async with Board(log, run=False):
        pass


async def park(process):
    id = (await process("board.start('confirm')"))["id"]
    await process(f"board.wait({id!r}, until='input_required')")
    return id


def events(log):
    return query(log, "SELECT task, seq, at, by, kind, data FROM events ORDER BY position")


async def test_living_process_is_named_and_its_work_is_unharmed(old):
    environment, log = old
    with release.OldProcess(environment, log) as process:
        first, second = await park(process), await park(process)
        named = rf"older Callboard \(process {process.process.pid}\).*Stop"
        with pytest.raises(LogError, match=named):
            await upgrade(log)
        assert f"process {process.process.pid}" in error_of("cancel", log, first)
        assert data("show", log, first)["status"] == "input_required"

        await process(f"board.answer({first!r}, {YES})")
        assert (await process(f"board.wait({first!r})"))["result"] == ["old", True]
        assert process.stop() == ""
    async with new_board(log) as board:
        await board.answer(second, YES)
        assert (await board.wait(second)).result == ["old", True]


async def test_process_that_was_killed_holds_nothing_up(old):
    environment, log = old
    with release.OldProcess(environment, log) as process:
        id = await park(process)
    async with new_board(log) as board:
        await board.answer(id, YES)
        assert (await board.wait(id)).result == ["old", True]


async def test_old_process_cannot_open_an_upgraded_log(old):
    environment, log = old
    with release.OldProcess(environment, log) as process:
        id = await park(process)
        process.stop()
    await upgrade(log)
    before = events(log)
    with release.OldProcess(environment, log, run=False) as process:
        assert "written by a newer Callboard (format 3" in process.stop()
    command = [sys.executable, "-m", "callboard", "cancel", log, id]
    ran = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "written by a newer Callboard (format 3" in ran.stderr
    assert events(log) == before


async def test_old_process_that_the_upgrade_could_not_see_writes_nothing(old):
    environment, log = old
    with release.OldProcess(environment, log, run=False) as process:
        id = (await process("board.start('confirm')"))["id"]
        process.process.send_signal(signal.SIGSTOP)  # so that its lease runs out
        if isinstance(log, Path):
            shutil.rmtree(f"{log}-callboard")
        await upgrade(log)
        before = events(log)
        process.process.send_signal(signal.SIGCONT)
        for call in ["board.start('confirm')", f"board.cancel({id!r})"] * 2:
            assert re.search("cannot be used|refused a write", (await process(call))["error"])
    assert events(log) == before
    assert data("verify", log)["ok"]


async def test_boards_that_start_together_upgrade_once_and_change_no_event(pinned):
    before = events(pinned)
    async with anyio.create_task_group() as boards:
        for _ in range(3):
            boards.start_soon(upgrade, pinned)
    assert events(pinned)[: len(before)] == before
    assert data("verify", pinned)["ok"]


async def test_reading_leaves_a_log_as_it_is_and_follows_its_upgrade(pinned):
    def keys(source):
        return source.reader.rows("SELECT id, key, key_parent, replaces FROM tasks ORDER BY id")

    columns = len(query(pinned, "SELECT * FROM tasks")[0])
    with open_source(pinned) as source:
        before = keys(source)
        for command in (["list"], ["stats"], ["verify"], ["prune", "--dry-run"]):
            callboard(command[0], pinned, *command[1:])
        assert len(query(pinned, "SELECT * FROM tasks")[0]) == columns
        await upgrade(pinned)
        assert keys(source) == before
    assert any(key for _, key, _, _ in before)


async def test_command_that_writes_upgrades(pinned):
    assert data("prune", pinned, "--older-than", "0s")["tasks"] > 0
    assert query(pinned, "SELECT count(*) FROM outlines") == [(0,)]
    assert data("verify", pinned)["ok"]


async def test_old_log_that_has_lost_an_index_is_repaired(pinned):
    query(pinned, "DROP INDEX tasks_keyed")
    query(pinned, "DROP INDEX tasks_due")
    assert data("verify", pinned, "--repair")["repaired"] == 2


async def test_old_log_is_copied(pinned, tmp_path):
    callboard("copy", pinned, copy := tmp_path / "copy.db")
    copied, old = (
        {row[:2]: (*row[2:-1], decode(row[-1])) for row in events(each)} for each in (copy, pinned)
    )
    assert copied == old


async def test_keys_of_any_text_are_found_after_the_upgrade(old):
    environment, log = old
    keys = ["k", "k k", "[1]", '"', "\\u0000", "é✈"]
    with release.OldProcess(environment, log, run=False) as process:
        ids = [(await process(f"board.start('confirm', key={key!r})"))["id"] for key in keys]
        process.stop()
    assert data("verify", log)["ok"]
    async with new_board(log) as board:
        assert [(await board.start("confirm", key=key)).id for key in keys] == ids
    assert data("verify", log)["ok"]


@ON_POSTGRES
@pytest.mark.parametrize("rights", ["granted", "as the owner"])
async def test_role_that_used_the_log_still_can_when_another_has_upgraded_it(
    postgres, url, schema, rights
):
    restore("release-1.1", url)
    postgres.query(f"CREATE ROLE {schema} LOGIN PASSWORD 'hush'")
    postgres.query(f"GRANT USAGE ON SCHEMA {schema} TO {schema}")
    postgres.query(f"GRANT USAGE ON ALL SEQUENCES IN SCHEMA {schema} TO {schema}")
    for (table,) in postgres.query("SELECT tablename FROM pg_tables WHERE schemaname = %s", schema):
        postgres.query(
            f"GRANT SELECT, INSERT, UPDATE, DELETE ON {schema}.{table} TO {schema}"
            if rights == "granted"
            else f"ALTER TABLE {schema}.{table} OWNER TO {schema}"
        )
    await upgrade(url)
    async with new_board(postgres.url(schema=schema, user=schema, password="hush")) as board:
        task = await board.wait((await board.start("confirm")).id, until="input_required")
        await board.answer(task.id, YES)
        assert await board.result(task) == ["new", True]


@ON_POSTGRES
async def test_upgraded_schema_is_like_a_new_one(postgres, url, schema):
    def dump(name):
        command = [installed("pg_dump"), "--schema-only", f"--schema={name}", postgres.url()]
        lines = subprocess.check_output(command, text=True).replace(name, "").splitlines()
        return [line for line in lines if "restrict " not in line]

    await upgrade(restore("release-1.1", url))
    await upgrade(f"{url}_new")
    assert dump(schema) == dump(f"{schema}_new")


@pytest.mark.parametrize(("name", "file"), [("1.0", "format-1"), ("1.1", "release-1.1")])
async def test_export_of_an_old_release_reads_like_its_log(install, log, tmp_path, name, file):
    restore(file, log)
    script = (
        "import sys; from callboard._cli import main\n"
        "for id in sys.argv[2:]: main(['export', sys.argv[1], id], standalone_mode=False)"
    )
    ids = [id for (id,) in query(log, "SELECT id FROM tasks")]
    exported = subprocess.check_output([sys.executable, "-c", script, log, *ids], env=install(name))
    (export := tmp_path / "old.jsonl").write_bytes(exported)
    assert f"is sound: {len(ids)} tasks" in callboard("verify", export).out
    for id in ids:
        assert callboard("export", export, id).out == callboard("export", log, id).out
