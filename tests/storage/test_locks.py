"""The files beside a log: who may read them, and what their locks say."""

import contextlib
import itertools
import os
import stat
import subprocess
import sys
import time

import pytest

from callboard_storage.errors import LogError
from callboard_storage.sqlite import locks
from callboard_storage.sqlite.log import Busy, Log
from tests.storage.writing import created, write

HOLD = """
import sys
from callboard_storage.sqlite.log import Log

log = Log(sys.argv[1])
log.stage_barrier()
print(log.holder.id, flush=True)
sys.stdin.read()
"""


def holder_files(log):
    return {path.stem for path in locks.folder_of(log).glob("*.holder")}


@pytest.mark.parametrize("existing", [False, True], ids=["new", "empty file"])
def test_every_file_is_for_its_user_alone_whatever_the_umask(log, existing):
    umask = os.umask(0)
    try:
        if existing:
            log.touch()
        with Log(log) as opened:
            write(opened, created("a"))
            modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in log.parent.rglob("*")}
    finally:
        os.umask(umask)
    files = ["tasks.db", "tasks.db-wal", "tasks.db-shm", "write", "secret"]
    files.append(f"{opened.holder.id}.holder")
    assert modes == {"tasks.db-callboard": 0o700, **dict.fromkeys(files, 0o600)}


def test_mode_that_the_operator_gave_a_log_is_kept(log):
    Log(log).close()
    log.chmod(0o640)
    Log(log).close()
    assert stat.S_IMODE(log.stat().st_mode) == 0o640


def test_holder_is_alive_until_its_log_is_closed_and_its_threads_have_stopped(opened, log):
    with Log(log) as other:
        other.holder.retain()
        assert opened.is_alive(other.holder.id)
    assert opened.is_alive(other.holder.id)
    other.holder.release()
    assert not opened.is_alive(other.holder.id)
    assert holder_files(log) == {opened.holder.id}


def test_killed_process_frees_the_write_lock_is_dead_at_once_and_is_swept(opened, log):
    command = [sys.executable, "-c", HOLD, log]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        holder = process.stdout.readline().decode().strip()
        assert (locks.pid_of(holder), opened.is_alive(holder)) == (process.pid, True)
        with pytest.raises(Busy):
            opened.stage([created("a")])
        process.kill()
    assert not opened.is_alive(holder)
    assert write(opened, created("a")) == set()
    with Log(log) as later:
        assert holder_files(log) == {opened.holder.id, later.holder.id}


def test_holders_id_from_the_log_cannot_name_another_file(opened, log):
    with contextlib.closing(locks.FileLock(log.with_name("1-a.holder"))) as outside:
        assert outside.try_acquire()
        assert not opened.is_alive("../1-a")


def test_every_name_for_a_log_finds_the_same_locks(opened, log, tmp_path):
    (link := tmp_path / "link.db").symlink_to(log)
    with Log(link) as other:
        assert other.is_alive(opened.holder.id)
        assert opened.is_alive(other.holder.id)


def test_opening_gives_up_on_a_write_lock_that_is_never_released(opened, log, monkeypatch):
    monkeypatch.setattr(time, "monotonic", itertools.count(step=4).__next__)
    opened.stage_barrier()
    with pytest.raises(LogError, match="another process has held its write lock"):
        Log(log)
    opened.commit()
    assert holder_files(log) == {opened.holder.id}


def test_secret_is_shared_by_one_logs_processes_and_lasts(log, tmp_path):
    with Log(log) as one, Log(log) as two, Log(tmp_path / "other.db") as other:
        assert one.secret == two.secret != other.secret
    with Log(log) as later:
        assert later.secret == one.secret


def test_secret_that_a_crash_cut_short_is_made_anew(log):
    Log(log).close()
    (locks.folder_of(log) / "secret").write_bytes(b"short")
    with Log(log) as one, Log(log) as two:
        assert (len(one.secret), one.secret) == (32, two.secret)


def test_log_that_is_closed_or_refused_keeps_no_file_open(log, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("Buy milk.")
    Log(log).close()
    before = set(os.listdir("/dev/fd"))
    Log(log).close()
    with pytest.raises(LogError) as refusal:  # which keeps the traceback's variables alive
        Log(notes)
    assert set(os.listdir("/dev/fd")) <= before, refusal
