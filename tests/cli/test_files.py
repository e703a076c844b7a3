"""What the commands do to the files that they are given."""

import contextlib
import json
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.cli.running import COMMANDS, callboard, data, error_of

AFTER_THE_LOG = {
    "copy": ["never-made.db"],
    "rerun": ["--app", "a:b"],
    "answer": ["6", "{}"],
    "send": ["6", "paid", "1"],
    "retry": ["6"],
    "cancel": ["6"],
    "pause": ["--queue", "q"],
    "resume": ["--queue", "q"],
    "trigger": ["nightly"],
}
ON_A_LOG = [command for command in COMMANDS if command not in ("demo", "proxy", "worker")]

# Root may write anywhere, so the child gives that up once it has imported all that it needs.
AS_A_USER = """
import json, os, sys
from callboard._cli import main
from click.testing import CliRunner
CliRunner().invoke(main, ["--help"])
CliRunner().invoke(main, ["cancel", *json.loads(sys.argv[1])])
if os.getuid() == 0:
    os.setuid(65534)
results = [CliRunner().invoke(main, each) for each in json.loads(sys.argv[2])]
print(json.dumps([[result.exit_code, result.output] for result in results]))
"""


def readings(log, task):
    whole = [[command, str(log), "--json"] for command in ("list", "stats", "verify")]
    return whole + [
        [command, str(log), task, "--json"] for command in ("show", "replay", "tail", "export")
    ]


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("command", ON_A_LOG)
def test_a_missing_log_is_not_created(log, command):
    assert error_of(command, log, *AFTER_THE_LOG.get(command, [])) == f"{log} does not exist."
    assert list(log.parent.iterdir()) == []


def database(*statements):
    def write(path):
        with contextlib.closing(sqlite3.connect(path)) as connection:
            connection.executescript(";".join(statements))

    return write


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (Path.touch, "is empty"),
        (Path.mkdir, "is not a file"),
        (lambda path: path.write_bytes(b"x"), "is not a Callboard log"),
        (lambda path: path.write_bytes(b"\x89PNG" * 500), "is neither a Callboard log nor"),
        (database("CREATE TABLE events (x)"), "is not a Callboard log"),
        (
            database(
                f"PRAGMA application_id = {int.from_bytes(b'CALB')}", "PRAGMA user_version = 99"
            ),
            "was written by a newer Callboard",
        ),
    ],
    ids=["empty", "folder", "one byte", "picture", "foreign", "newer"],
)
def test_another_kind_of_file_is_refused_and_left_alone(log, write, message):
    write(log)
    before = files_in(log.parent)
    for command in ON_A_LOG:
        assert message in error_of(command, log, *AFTER_THE_LOG.get(command, []))
    assert files_in(log.parent) == before
    assert list(log.parent.iterdir()) == [log]


def test_reading_changes_and_creates_no_file(night, ids):
    before = files_in(night.parent)
    for arguments in [
        *readings(night, ids["deploy"]),
        ["prune", night, "--older-than", 0, "--dry-run"],
    ]:
        callboard(*arguments)
    assert files_in(night.parent) == before
    assert list(night.parent.iterdir()) == [night]


def test_reading_a_live_log_sees_its_newest_commit_and_makes_none(log, server):
    with server:
        task = server.start("quick")
        written = Path(f"{log}-wal").read_bytes()
        for arguments in readings(log, task):
            callboard(*arguments)
        assert data("show", log)["status"] == "completed"
        assert Path(f"{log}-wal").read_bytes() == written


def test_a_logs_name_may_have_any_character(night, ids):
    odd = night.rename(night.with_name("my tasks?mode=rw#50%é.db"))
    assert data("cancel", odd, ids["asking"])["status"] == "cancelled"
    assert data("verify", odd)["ok"]


def test_read_only_copies_are_read_and_refuse_a_write_in_one_line(log, server):
    with tempfile.TemporaryDirectory() as name:  # pytest's own folders let no other user in
        folder = Path(name)
        copies = {"wal.db": ["", "-wal"], "shm.db": ["", "-wal", "-shm"], "closed.db": []}
        with server:
            asking, task = server.start("ask"), server.start("quick")
            for copy, suffixes in copies.items():
                for suffix in suffixes:  # by another process, or this one would lose its locks
                    subprocess.run(["cp", f"{log}{suffix}", f"{folder / copy}{suffix}"], check=True)
        shutil.copy(log, folder / "closed.db")
        for path in folder.iterdir():
            path.chmod(0o444)
        folder.chmod(0o555)
        before = files_in(folder)
        reads = [each for copy in copies for each in readings(folder / copy, task)]
        write = ["cancel", str(folder / "closed.db"), asking]
        arguments = map(json.dumps, [[str(log), asking], [*reads, write]])
        output = subprocess.check_output([sys.executable, "-c", AS_A_USER, *arguments])
        assert files_in(folder) == before
    *results, (code, refusal) = json.loads(output)
    assert [text for code, text in results if code] == []
    exports = [text for (_, text), read in zip(results, reads, strict=True) if read[0] == "export"]
    assert exports == ["".join(callboard("export", log, task)[1:])] * 3
    assert (code, refusal.count("\n")) == (1, 1)
    assert "closed.db cannot be used" in refusal
