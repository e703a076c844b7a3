"""What SQLite does not watch: that a log is on a local disk, is still there, and has room."""

import os
import re
import shutil
import sqlite3
import time
from pathlib import Path

from ..errors import LogError, explain

RESERVE = 2 * 2**20  # what the log leaves free, since pruning has to write before it frees a page
TIGHT = 32 * 2**20  # with less than this free, the WAL is emptied after every commit
PLENTY = 4 * 2**30  # with more than this free, one look in a second is enough
FINE_TICK, COARSE_TICK = 10**8, 3 * 10**9  # nanoseconds; the second, where times are whole seconds

MOUNTS = Path("/proc/self/mountinfo")  # Linux's
NETWORKED = {
    *("nfs", "nfs4", "cifs", "smb3", "afs", "ceph", "lustre", "gpfs", "gfs2", "ocfs2", "beegfs"),
    *("fuse.sshfs", "fuse.glusterfs", "fuse.ceph-fuse", "fuse.juicefs"),
    *("fuse.rclone", "fuse.s3fs", "fuse.gcsfuse"),
}


def check_local(path: Path) -> None:
    """Machines that share a disk do not share SQLite's memory, and overwrite each other's WAL."""
    kind = "a network share" if re.match(r"\\\\(?!\?\\\w:)", path.drive) else None
    if MOUNTS.exists():
        device = path.parent.stat().st_dev
        mount = rf"^\d+ \d+ {os.major(device)}:{os.minor(device)} .*? - (\S+)"
        found = re.findall(mount, MOUNTS.read_text(errors="replace"), re.MULTILINE)
        kind = next((each for each in found if each in NETWORKED), None)
    if kind is not None:
        raise LogError(
            f"{path} is on a network file system ({kind}), where SQLite can lose commits. Keep the"
            " log on a local disk, or on PostgreSQL."
        )


class Volume:
    """An open log's place on its disk."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._folder = str(path.parent)
        self._checked_at: tuple[int, int] | None = None  # the folder's mark, at the last full check
        self._files = {suffix: os.stat(f"{path}{suffix}") for suffix in ("", "-shm", "-wal")}
        self._gone: str | None = None  # the suffix of the first file that was missed
        self._look_at = 0.0
        self.tight = False

    def _is_there(self, suffix: str) -> bool:
        try:
            return os.path.samestat(os.stat(f"{self._path}{suffix}"), self._files[suffix])
        except FileNotFoundError:
            return False
        except OSError as error:
            raise explain(self._path, error) from error

    def _folder_mark(self) -> tuple[int, int] | None:
        """What changes whenever a file comes or goes there. None if it cannot be relied on."""
        try:
            folder = os.stat(self._folder)
        except OSError:
            return None
        # A second change within one tick of the file system's clock would not show.
        tick = FINE_TICK if folder.st_ctime_ns % 10**9 else COARSE_TICK
        is_still = time.time_ns() - folder.st_ctime_ns > tick
        return (folder.st_ino, folder.st_ctime_ns) if is_still else None

    def only_wal_is_gone(self) -> bool:
        """Whether a checkpoint would save its commits, and harm nobody who has begun another."""
        return self._gone == "-wal" and not os.path.exists(f"{self._path}-wal")

    def check_files(self) -> None:
        """SQLite would go on committing to a file that nobody can ever open again."""
        # To ask about the WAL itself makes Linux's next commit slower, so the folder comes first.
        if (mark := self._folder_mark()) is None or mark != self._checked_at:
            for suffix in self._files:
                if self._gone is None and not self._is_there(suffix):
                    self._gone = suffix
            self._checked_at = mark
        if self._gone is not None:
            raise LogError(
                f"{self._path}{self._gone} was deleted or replaced while it was open, so nothing"
                " more can be recorded. Restart this process."
            )

    def check_room(self, staging: sqlite3.Connection) -> None:
        """Refuse what is staged if the log would grow into its reserve.

        A WAL whose new pages do not fit into the file can never be emptied, and then nothing can
        be written, not even a removal.
        """
        if time.monotonic() < self._look_at:
            return
        total, _, free = shutil.disk_usage(self._path.parent)
        self.tight = bool(total) and free < TIGHT
        if free > PLENTY or not total:  # some file systems do not say
            self._look_at = time.monotonic() + 1
            return
        sql = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        growth = staging.execute(sql).fetchone()[0] - self._path.stat().st_size
        if growth > 0 and 2 * growth + min(RESERVE, total // 4) > free:  # the WAL has them first
            self.tight = True
            raise LogError(f"{self._path} cannot be written: its disk is full. Free some space.")
