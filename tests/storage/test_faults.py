"""A disk that fills up or flips a bit, a file that goes, a crash, and a process with no threads."""

import itertools
import os
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
import trio
import trio.testing

from callboard._debug.sources import open_source
from callboard._debug.verify import verify
from callboard_statemachine import commands as c
from callboard_statemachine.events import Json, StepRecorded
from callboard_storage.errors import LogDamaged, LogError
from callboard_storage.sqlite.locks import folder_of
from callboard_storage.sqlite.log import Log
from callboard_storage.store import Selection
from tests.storage.writing import NOW, created, kinds, then, write

FILL_AND_PRUNE = """
import itertools, sys
from callboard_statemachine.events import Json
from callboard_storage.errors import LogError
from callboard_storage.sqlite.log import Log
from tests.storage.writing import NOW, remove, write_finished

ids, value = itertools.count(), Json(b'"%b"' % (b"x" * int(sys.argv[2])))
for _ in range(3):
    with Log(sys.argv[1]) as log:
        try:
            for written in itertools.count():
                write_finished(log, [str(next(ids)) for _ in range(4)], arguments=value)
        except LogError as error:
            print(written, error)
        while expired := log.batch_of(log.expired(NOW + 60, 600), 600):
            remove(log, *expired)
"""

CRASH = """
import os, sys
from callboard_storage.sqlite.log import Log
from tests.storage.writing import created, write

write(Log(sys.argv[1]), created("a"))
os._exit(1)
"""


@pytest.mark.parametrize(("volume", "value"), [("2m", 1000), ("12m", 50_000)])
def test_log_that_fills_its_own_volume_is_pruned_and_goes_on(log, volume, value):
    mount = f'mount -t tmpfs -o size={volume} tmpfs "$0" && "$@"'
    on_a_small_volume = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, log.parent]
    if not shutil.which("unshare") or subprocess.run([*on_a_small_volume, "true"]).returncode:
        pytest.skip("This system gives a process no volume of its own.")
    command = [*on_a_small_volume, sys.executable, "-c", FILL_AND_PRUNE, log, str(value)]
    lines = subprocess.check_output(command, text=True).splitlines()
    assert all(line.endswith("Free some space.") for line in lines)
    first, _, last = (int(line.split()[0]) for line in lines)
    assert last > 0.8 * first > 10


@pytest.mark.parametrize("suffix", ["", "-wal", "-shm"])
@pytest.mark.parametrize("replaced", [False, True], ids=["deleted", "replaced"])
@pytest.mark.parametrize("later", [0, 60], ids=["in a busy folder", "in a still folder"])
async def test_log_whose_file_has_gone_acknowledges_nothing(
    store, log, suffix, replaced, later, monkeypatch
):
    if later:  # than the folder's last change, by which a commit then goes
        (probe := log.with_name("tick")).touch()
        changed_at = log.parent.stat().st_ctime_ns
        while probe.stat().st_ctime_ns <= changed_at:  # until the file system's clock has moved
            probe.touch()
        monkeypatch.setattr(time, "time_ns", lambda: changed_at + later * 10**9)
    await store.append([created("a")])
    os.unlink(path := f"{log}{suffix}")
    if replaced:
        Log(backup := log.with_name("backup.db")).close()
        os.rename(backup, path)
    operations = [lambda: store.append([created("b")]), store.settle, store.changes]
    for operation in operations:
        with pytest.raises(LogError, match=f"tasks.db{suffix} was deleted or replaced"):
            await operation()


async def test_commits_in_a_deleted_wal_are_saved_at_the_next_write(store, log, tmp_path):
    await store.append([created("a")])
    os.unlink(f"{log}-wal")
    with pytest.raises(LogError, match="was deleted"):
        await store.append([created("b")])
    with Log(shutil.copy(log, tmp_path / "as a kill leaves it.db")) as opened:
        assert kinds(opened, "a") == ["created", "started"]


@pytest.mark.skipif(sys.platform != "linux", reason="It reads what Linux says of its mounts.")
@pytest.mark.parametrize("kind", ["nfs4", "cifs", "fuse.sshfs"])
def test_network_file_system_is_refused_before_any_file_is_made(log, monkeypatch, kind):
    device = log.parent.stat().st_dev
    line = f"36 25 {os.major(device)}:{os.minor(device)} / /mnt rw shared:1 - {kind} nas:/ rw\n"
    monkeypatch.setattr(Path, "read_text", lambda *_, **__: line)  # of the system's mounts
    with pytest.raises(LogError, match=rf"is on a network file system \({kind}\)"):
        Log(log)
    assert list(log.parent.iterdir()) == []


def test_closing_a_replaced_log_leaves_the_new_file_alone(log, tmp_path):
    with Log(backup := tmp_path / "backup.db") as opened:
        write(opened, created("restored"))
    with Log(log) as opened:
        write(opened, created("a"))
        for suffix in ("-wal", "-shm"):
            os.unlink(f"{log}{suffix}")
        backup.rename(log)
    with Log(log) as opened:
        assert (kinds(opened, "restored"), kinds(opened, "a")) == (["created", "started"], [])


@pytest.mark.parametrize("place", [b"1234567", b"charge", b"test"])
async def test_flipped_bit_damages_its_task_and_no_other(open_store, log, place):
    with Log(log) as opened:
        write(opened, a := created("a"), b := created("b"))
        write(opened, then(a, c.RecordCall(1, StepRecorded("charge", Json(b"1234567"), NOW))))
    data = bytearray(log.read_bytes())
    data[data.index(place, data.index(b"teststep_recorded"))] ^= 1
    log.write_bytes(data)

    loaded = await (await open_store()).load({"a": 0, "b": 0})
    assert isinstance(loaded["a"], LogDamaged)
    assert "event 3 is unreadable (its checksum does not match)" in str(loaded["a"])
    assert loaded["b"] == b.records
    with open_source(log) as source:
        assert [(each.task, each.seq) for each in verify(source).problems] == [("a", 3)]


@pytest.mark.parametrize("moved", [False, True], ids=["in place", "without its folder"])
def test_log_opened_after_a_crash_is_not_written_to(log, moved):
    subprocess.run([sys.executable, "-c", CRASH, log])
    if moved:
        shutil.rmtree(folder_of(log))

    def written():
        return [(each.st_size, each.st_mtime_ns) for each in map(os.stat, [log, f"{log}-wal"])]

    before = written()
    with Log(log) as opened:
        assert kinds(opened, "a") == ["created", "started"]
        assert written() == before


async def test_store_that_gets_no_thread_fails_the_call_and_locks_nobody_out(store, waits, other):
    async def refuse(fn):
        raise RuntimeError("can't start new thread")

    waits.commit = waits.in_thread = refuse
    with pytest.raises(LogError, match="can't start new thread"):
        await store.append([created("a")])
    with pytest.raises(LogError, match="can't start new thread"):
        await store.page(Selection(), None, 9)
    assert write(other, created("b")) == set()
    del waits.commit
    assert await store.append([created("a")]) == set()
    await store.close()
    assert not other.is_alive(store.holder)


async def test_write_waits_for_the_lock_and_gives_up_in_the_end(store, other, waits, monkeypatch):
    other.stage_barrier()
    with monkeypatch.context() as patch:
        patch.setattr(waits, "monotonic", itertools.count(step=4).__next__)
        with pytest.raises(LogError, match="another process has held its write lock"):
            await store.append([created("a")])
    trio.lowlevel.current_trio_token().run_sync_soon(other.commit)
    assert await store.append([created("a")]) == set()


async def test_closing_waits_for_a_page_that_is_being_read(store, waits):
    await store.append([created("a")])
    go_on, pages, in_thread = threading.Event(), [], waits.in_thread

    async def slowly(fn):
        del waits.in_thread  # only the page is held up
        return await in_thread(lambda: go_on.wait() and fn())

    waits.in_thread = slowly

    async def read():
        pages.append(await store.page(Selection(), None, 9))

    async with trio.open_nursery() as nursery:
        for each in (read, store.close):
            nursery.start_soon(each)
            await trio.testing.wait_all_tasks_blocked(0.005)
        go_on.set()
    assert pages == [["a"]]
