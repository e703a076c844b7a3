"""What Linux knows about a process."""

import os
from pathlib import Path


def resident_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def bytes_read() -> int:
    """By this process so far, from the disk or its cache."""
    return int(Path("/proc/self/io").read_text().split()[1])


def busy_seconds() -> float:
    """The processor time of the whole machine so far."""
    user, nice, system, _idle, _disk, *interrupts = Path("/proc/stat").read_text().split()[1:8]
    return sum(map(int, [user, nice, system, *interrupts])) / os.sysconf("SC_CLK_TCK")


class CoreWait:
    """How long the thread that made this has been ready to run with no core to run on."""

    def __init__(self) -> None:
        self._fd = os.open("/proc/thread-self/schedstat", os.O_RDONLY)

    def seconds(self) -> float:
        return int(os.pread(self._fd, 100, 0).split()[1]) / 1e9

    def close(self) -> None:
        os.close(self._fd)
