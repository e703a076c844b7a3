"""What SQLite does not watch: whether a log's files are still there, and have room to grow."""

import os
import shutil
import sqlite3
import time
from pathlib import Path

from ..errors import LogError, explain

RESERVE = 2 * 2**20  # what the log leaves free, since pruning has to write before it frees a page
TIGHT = 32 * 2**20  # with less than this free, the WAL is emptied after every commit
PLENTY = 4 * 2**30  # with more than this free, one look in a second is enough


class Volume:
    """An open log's place on its disk."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._files = [(name, os.stat(name)) for name in (str(path), f"{path}-wal")]
        self._gone: str | None = None
        self._look_at = 0.0
        self.tight = False

    def check_files(self, *, wal: bool = False) -> None:
        """SQLite would go on committing to a file that nobody can ever open again."""
        for name, opened in self._files[: 1 + wal]:
            try:
                if not os.path.samestat(os.stat(name), opened):
                    self._gone = self._gone or name
            except FileNotFoundError:
                self._gone = self._gone or name
            except OSError as error:
                raise explain(self._path, error) from error
        if self._gone is not None:
            raise LogError(
                f"{self._gone} was deleted or replaced while it was open, so nothing more can be"
                " recorded. Restart this process."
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
