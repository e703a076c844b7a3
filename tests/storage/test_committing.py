import types

import pytest

from callboard_storage.sqlite import committing
from callboard_storage.sqlite.committing import BETWEEN_CHECKPOINTS, QUICK_IN_A_ROW, Committer


class Disk:
    """Stands for the log, the thread and the clock, and notes where each commit is made."""

    def __init__(self):
        self.time, self.takes, self.checkpoints, self.in_thread = 0.0, 0.0001, True, False
        self.committer = Committer(self, types.SimpleNamespace(commit=self.thread), may_block=True)

    def allow_checkpoints(self, allowed):
        self.checkpoints = allowed

    def commit(self):
        assert self.checkpoints == self.in_thread
        self.time += self.takes
        self.places += "t" if self.in_thread else "l"

    async def thread(self, commit):
        self.in_thread = True
        commit()
        self.in_thread = False

    async def commits(self, count, alone=True):
        self.places = ""
        for _ in range(count):
            await self.committer.commit(alone=alone)
        return self.places


@pytest.fixture
def disk(monkeypatch):
    disk = Disk()
    monkeypatch.setattr(committing, "time", types.SimpleNamespace(monotonic=lambda: disk.time))
    return disk


async def test_lone_caller_commits_on_the_loop_and_leaves_checkpoints_to_the_thread(disk):
    assert await disk.commits(QUICK_IN_A_ROW) == "t" * QUICK_IN_A_ROW
    assert await disk.commits(BETWEEN_CHECKPOINTS + 2) == "l" * BETWEEN_CHECKPOINTS + "tl"
    assert await disk.commits(20, alone=False) == "t" * 20


async def test_disk_that_turns_slow_stalls_the_loop_once_in_a_minute(disk):
    await disk.commits(QUICK_IN_A_ROW)
    disk.takes = 0.02
    assert await disk.commits(3) == "ltt"
    disk.takes = 0.0001
    assert await disk.commits(100) == "t" * 100
    disk.time += 60
    assert await disk.commits(1) == "l"
