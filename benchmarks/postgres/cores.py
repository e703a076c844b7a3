"""How busy the processors were, which says what limits a load."""

import contextlib
import time
from collections.abc import Iterator

from ..probes.kernel import busy_seconds


@contextlib.contextmanager
def cores_busy() -> Iterator[dict[str, float]]:
    """Afterwards it holds the mean number of cores at work: for this process, and in all."""
    busy: dict[str, float] = {}
    began, python, machine = time.monotonic(), time.process_time(), busy_seconds()
    yield busy
    elapsed = time.monotonic() - began
    busy["python"] = (time.process_time() - python) / elapsed
    busy["machine"] = (busy_seconds() - machine) / elapsed
