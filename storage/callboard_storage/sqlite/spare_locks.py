"""Locks on a log's own files that last whatever else this process does with those files.

On POSIX, closing any descriptor of a file drops all of the process's locks on it, SQLite's too.
So once a handler has copied the log's folder, another process would take itself for the log's last
user, and delete the WAL from under this one. The same locks are therefore held a second time: as
locks of an open file description (OFD), or where there are none, by a small subprocess.

The offsets are those of https://sqlite.org/walformat.html.
"""

import contextlib
import errno
import mmap
import os
import struct
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import IO, NamedTuple, cast

if sys.platform != "win32":
    import fcntl

_FLOCK = struct.Struct("hhqqi4x")  # Linux's: type, whence, start, length, process
_WAL_HEADER = struct.Struct("16xI12x8s88xI")  # newest frame, salt, last frame of any checkpoint

_SUBPROCESS = """
import fcntl, signal, sys
for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:  # it ends with its board, not before
    signal.signal(number, signal.SIG_IGN)
files = {}
for line in sys.stdin:
    on_shm, operation, length, start = map(int, line.split())
    file = files[on_shm] = files.get(on_shm) or open(sys.argv[1 + on_shm], "r+b")
    try:
        fcntl.lockf(file, operation, length, start)
        print(1, end="", flush=True)
    except (BlockingIOError, PermissionError):
        print(0, end="", flush=True)
    if on_shm and operation == fcntl.LOCK_UN:  # the next to be locked may be a new file
        files.pop(on_shm).close()
"""


class Range(NamedTuple):
    on_shm: bool  # or else on the database
    start: int
    length: int = 1


_SHARED = Range(False, 0x40000002, 510)  # without it, another process deletes the WAL as it closes
_ATTACHED = Range(True, 128)  # without it, another process empties `-shm` as it opens


def _byte_of(holder: str) -> Range:
    return Range(False, 2**32 + int(holder.partition("-")[2][:12], 16))


_all: dict[tuple[int, int], "SpareLocks"] = {}  # by device and inode
_mutex = threading.RLock()


class SpareLocks:
    """Every `Log` of this process on the same file shares one."""

    def __init__(self, path: Path) -> None:
        self._paths = str(path), f"{path}-shm"
        self._fds = {False: os.open(path, os.O_RDWR)}  # by `on_shm`
        self._logs = 0
        self._holders: set[str] = set()
        self._header: mmap.mmap | None = None
        self._subprocess: subprocess.Popen[bytes] | None = None

    def attach(self, path: Path) -> None:
        if not self._logs:
            self._paths = str(path), f"{path}-shm"  # it may have been moved since it was last open
            try:
                self._lock(_SHARED, fcntl.LOCK_SH)
                self._attach_to_shm()
            except BaseException:
                self._logs = 1
                self.detach()
                raise
        elif not self._has_shm():
            raise OSError("its -shm file was deleted while it was open. Restart this process")
        self._logs += 1

    def _attach_to_shm(self) -> None:
        if not self._has_shm():
            self._close_shm()
            mode = os.fstat(self._fds[False]).st_mode & 0o777
            self._fds[True] = os.open(self._paths[True], os.O_RDWR | os.O_CREAT, mode)
        # The first to attach must void what a crash left there. SQLite will not think itself first.
        if self._lock(_ATTACHED, fcntl.LOCK_EX | fcntl.LOCK_NB):
            os.pwrite(self._fds[True], bytes(_WAL_HEADER.size), 0)
        self._lock(_ATTACHED, fcntl.LOCK_SH)

    def _has_shm(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self._fds[True]), os.stat(self._paths[True]))
        except (KeyError, FileNotFoundError):
            return False

    def detach(self) -> None:
        """Call it just before SQLite closes, or the last to close could not empty the WAL."""
        with _mutex:
            if self._logs == 1:
                self._unlock(_ATTACHED, _SHARED)
            self._logs = max(self._logs - 1, 0)  # a forked child has none
            self._tidy()

    # A holder locks a byte of the database too. Unlike its own file, that cannot be deleted.

    def add_holder(self, holder: str) -> None:
        with _mutex:
            self._lock(_byte_of(holder), fcntl.LOCK_EX)
            self._holders.add(holder)

    def remove_holder(self, holder: str) -> None:
        with _mutex:
            if holder in self._holders:
                self._holders.remove(holder)
                self._unlock(_byte_of(holder))
            self._tidy()

    def has_holder(self, holder: str) -> bool:
        """Whether it lives, in any process."""
        with _mutex:
            try:
                for operation in (fcntl.LOCK_SH | fcntl.LOCK_NB, fcntl.LOCK_UN) * bool(self._fds):
                    fcntl.lockf(self._fds[False], operation, 1, _byte_of(holder).start)
            except OSError:
                return True
            return False

    def watch_read(self) -> Callable[[], bool]:
        """Call this before a read. What it returns says whether the read may have been spoilt.

        A read has a lock of its own, which keeps checkpoints and new commits off the pages that it
        needs. Holding that one twice would mean waiting for checkpoints, so it is checked instead.
        """
        if (header := self._header) is None:
            with _mutex:
                self._header = header = self._header or mmap.mmap(self._fds[True], _WAL_HEADER.size)
        newest, salt, _ = _WAL_HEADER.unpack_from(header)

        def spoilt() -> bool:
            _, salt_now, checkpointed = _WAL_HEADER.unpack_from(header)
            return bool(salt_now != salt or checkpointed > newest)

        return spoilt

    def _lock(self, where: Range, operation: int) -> bool:
        """As `fcntl.lockf`, but it returns whether it got the lock."""
        if self._subprocess is None and sys.platform == "linux" and hasattr(fcntl, "F_OFD_SETLK"):
            kinds = {fcntl.LOCK_SH: fcntl.F_RDLCK, fcntl.LOCK_EX: fcntl.F_WRLCK}
            kind = kinds.get(operation & ~fcntl.LOCK_NB, fcntl.F_UNLCK)
            command = fcntl.F_OFD_SETLK if operation & fcntl.LOCK_NB else fcntl.F_OFD_SETLKW
            try:
                flock = _FLOCK.pack(kind, os.SEEK_SET, where.start, where.length, 0)
                fcntl.fcntl(self._fds[where.on_shm], command, flock)
                return True
            except OSError as error:
                if error.errno in (errno.EAGAIN, errno.EACCES):
                    return False
                if error.errno != errno.EINVAL:  # as in sandboxes that have no such locks
                    raise
        if getattr(sys, "frozen", False):  # `sys.executable` is the application, and no Python
            return False  # then each commit's look at the WAL is all that there is
        self._subprocess = self._subprocess or subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _SUBPROCESS, *self._paths],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        ask, hear = (
            cast(IO[bytes], self._subprocess.stdin),
            cast(IO[bytes], self._subprocess.stdout),
        )
        ask.write(b"%d %d %d %d\n" % (where.on_shm, operation, where.length, where.start))
        if not (reply := hear.read(1)):
            raise OSError("the subprocess that holds its locks has ended")
        return reply == b"1"

    def _unlock(self, *ranges: Range) -> None:
        for where in ranges:
            with contextlib.suppress(OSError, KeyError):  # then it is not locked
                self._lock(where, fcntl.LOCK_UN)

    def _tidy(self) -> None:
        if not (self._logs or self._holders) and self._subprocess is not None:
            self._subprocess.kill()
            self._subprocess.communicate()
            self._subprocess = None
        # Closing a descriptor would drop the locks of the program's own connections to the log.
        # So it waits until the WAL has gone, which shows that there are none.
        for file, each in list(_all.items()):
            if not (each._logs or each._holders or os.path.exists(f"{each._paths[0]}-wal")):
                _all.pop(file).close()

    def _close_shm(self) -> None:
        if self._header is not None:
            self._header.close()
            self._header = None
        if True in self._fds:
            os.close(self._fds.pop(True))

    def close(self) -> None:
        """Closing a copy of a descriptor leaves its locks alone, so a forked child may do this."""
        self._close_shm()
        os.close(self._fds.pop(False))
        if self._subprocess is not None and self._subprocess.stdin is not None:
            self._subprocess.stdin.close()
        self._subprocess, self._logs, self._holders = None, 0, set()


def attach(path: Path) -> SpareLocks | None:
    """Call it before SQLite first reads the log. On Windows there is no need."""
    if sys.platform == "win32":
        return None
    with _mutex:
        stat = os.stat(path)
        if (file := (stat.st_dev, stat.st_ino)) not in _all:
            _all[file] = SpareLocks(path)
        _all[file].attach(path)
        return _all[file]


def _forget_in_child() -> None:
    global _mutex
    _mutex = threading.RLock()
    while _all:
        _all.popitem()[1].close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
