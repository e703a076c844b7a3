"""How busy the processors were, which says what limits a load."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path


def _machine() -> float:
    user, nice, system, _idle, _disk, *interrupts = Path("/proc/stat").read_text().split()[1:8]
    return sum(map(int, [user, nice, system, *interrupts])) / os.sysconf("SC_CLK_TCK")


@contextlib.contextmanager
def cores_busy() -> Iterator[dict[str, float]]:
    """Afterwards it holds the mean number of cores at work: for this process, and in all."""
    busy: dict[str, float] = {}
    began, python, machine = time.monotonic(), time.process_time(), _machine()
    yield busy
    elapsed = time.monotonic() - began
    busy["python"] = (time.process_time() - python) / elapsed
    busy["machine"] = (_machine() - machine) / elapsed
