"""The scales of the overview's plots. A place is in per cent of the height, from the top."""

import itertools
import math
from collections.abc import Iterable

import attrs

_ROUND_SECONDS = (0.001, 0.01, 0.1, 1, 10, 60, 600, 3600, 86400, 7 * 86400, 365 * 86400)


@attrs.frozen
class Scale:
    ticks: list[float]
    logarithmic: bool = False

    def y(self, value: float) -> float:
        low, high = self.ticks[0], self.ticks[-1]
        value = min(max(value, low), high)
        share = math.log(value / low, high / low) if self.logarithmic else value / high
        return round(100 - 100 * share, 2)


def of_counts(counts: Iterable[int]) -> Scale:
    most = max(counts, default=0)
    halves = (digit * 10**power for power in itertools.count() for digit in (1, 2, 3, 4, 5, 8))
    half = next(each for each in halves if 2 * each >= most)
    return Scale([0, half, 2 * half])


def of_seconds(seconds: Iterable[float]) -> Scale:
    """Logarithmic, since tasks of milliseconds run beside tasks that wait for days."""
    values = sorted(seconds) or [1.0]
    low = max((tick for tick in _ROUND_SECONDS[:-1] if tick <= values[0]), default=0.001)
    high = next((t for t in _ROUND_SECONDS if t > max(values[-1], low)), _ROUND_SECONDS[-1])
    return Scale([tick for tick in _ROUND_SECONDS if low <= tick <= high], logarithmic=True)
