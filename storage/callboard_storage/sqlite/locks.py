"""The files beside a log: the write lock, a lock for each holder, and a shared secret.

The system drops a lock when its process dies, so a holder is alive exactly while its file is
locked, and nothing needs a lease or a heartbeat.
"""

import contextlib
import os
import re
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from filelock import lock_descriptor, unlock_descriptor

from ..errors import LogError
from .spare_locks import SpareLocks

LOCK_TIMEOUT = 10.0  # how long to wait for a process that sits on the write lock

_open_locks: set["FileLock"] = set()


def _forget_locks_in_child() -> None:
    # A lock belongs to the open file, which a fork shares: the child's copy would keep a dead
    # parent looking alive. Closing the copy does not unlock the parent's.
    for lock in list(_open_locks):
        lock.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_locks_in_child)


class FileLock:
    """An exclusive lock that is never waited for, on a file that stays open between uses."""

    def __init__(self, path: Path, *, create: bool = True) -> None:
        self._fd = os.open(path, os.O_RDWR | (os.O_CREAT if create else 0), 0o600)
        self._opened = os.fstat(self._fd)
        _open_locks.add(self)

    def try_acquire(self) -> bool:
        return lock_descriptor(self._fd, blocking=False)

    def is_at(self, path: Path | str) -> bool:
        try:
            return os.path.samestat(os.stat(path), self._opened)
        except FileNotFoundError:
            return False

    def release(self) -> None:
        unlock_descriptor(self._fd)

    def close(self) -> None:
        if self in _open_locks:
            _open_locks.discard(self)
            os.close(self._fd)
            self._fd = -1


class WriteLock(FileLock):
    """A lock on a file that has been deleted would keep nobody out, so it makes the file anew."""

    def __init__(self, log: Path) -> None:
        self._path = folder_of(log) / "write"
        self._name = str(self._path)
        self._open()

    def _open(self) -> None:
        self._path.parent.mkdir(mode=0o700, exist_ok=True)
        super().__init__(self._path)

    def try_acquire(self) -> bool:
        if self in _open_locks and not self.is_at(self._name):
            stale = self._fd
            self._open()
            os.close(stale)
        return super().try_acquire()


def locked_out(log: Path) -> LogError:
    return LogError(
        f"{log} cannot be written: another process has held its write lock for {LOCK_TIMEOUT:g} s."
        " Look for one that is stopped, or that left a transaction open."
    )


@contextlib.contextmanager
def waiting_for(lock: FileLock, log: Path) -> Iterator[None]:
    """Hold the write lock of `log`, blocking this thread until it is free."""
    deadline = time.monotonic() + LOCK_TIMEOUT
    while not lock.try_acquire():
        if time.monotonic() > deadline:
            raise locked_out(log)
        time.sleep(0.001)
    try:
        yield
    finally:
        lock.release()


class Holder:
    """One open board's sign of life. It lasts until every `retain` has had its `release`."""

    def __init__(self, log: Path, spare: SpareLocks | None) -> None:
        self.id = f"{os.getpid()}-{os.urandom(6).hex()}"
        self._path = folder_of(log) / f"{self.id}.holder"
        self._spare = spare
        self._lock = FileLock(self._path)
        self._lock.try_acquire()  # the name is new, and sweeps wait for the write lock
        self._users = 1
        self._mutex = threading.Lock()
        if spare is not None:
            spare.add_holder(self.id)

    def restore(self) -> None:
        """Make its file again if that has been deleted. The tools go by the files."""
        with self._mutex:
            if not self._users or self._lock.is_at(self._path):
                return
            self._path.parent.mkdir(mode=0o700, exist_ok=True)
            lock = FileLock(new := self._path.with_suffix(".new"))
            lock.try_acquire()
            self._lock.close()
            self._lock = lock
            new.rename(self._path)

    def retain(self) -> None:
        with self._mutex:
            self._users += 1

    def release(self) -> None:
        """Safe to call from any thread."""
        with self._mutex:
            self._users -= 1
            if self._users == 0:
                self._lock.close()
                with contextlib.suppress(OSError):
                    self._path.unlink()
                if self._spare is not None:
                    self._spare.remove_holder(self.id)


def folder_of(log: Path) -> Path:
    return log.with_name(f"{log.name}-callboard")


def pid_of(holder: str) -> int | None:
    """The process id in a holder's id."""
    match = re.fullmatch(r"(\d+)-[0-9a-f]+", holder)
    return int(match[1]) if match else None


def is_alive(log: Path, holder: str, spare: SpareLocks | None = None) -> bool:
    """Whether a holder still has its lock. In doubt the answer is yes, which is the safe one."""
    if pid_of(holder) is None:
        return False  # the id comes from the log, and must not be able to name any other file
    try:
        lock = FileLock(folder_of(log) / f"{holder}.holder", create=False)
        with contextlib.closing(lock):
            return not lock.try_acquire()
    except FileNotFoundError:
        return spare is not None and spare.has_holder(holder)
    except OSError:
        return True


def sweep(log: Path) -> None:
    """Remove the files of dead holders. Call it with the write lock held."""
    for path in folder_of(log).glob("*.holder"):
        if not is_alive(log, path.stem):
            with contextlib.suppress(OSError):  # on Windows, someone may be probing it
                path.unlink()


def living_holders(log: Path) -> set[str]:
    return {path.stem for path in folder_of(log).glob("*.holder") if is_alive(log, path.stem)}


def shared_secret(log: Path) -> bytes:
    """32 random bytes that every process on this log shares. Call it with the write lock held."""
    path = folder_of(log) / "secret"
    with open(path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.seek(0)
        secret = file.read()
        if len(secret) < 32:
            secret = os.urandom(32)
            file.truncate(0)
            file.write(secret)
    return secret
