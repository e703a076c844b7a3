"""The timeline's axis, which folds long idle stretches so that short steps stay visible."""

import bisect
import itertools
from collections.abc import Iterable

import attrs

MOST_FOLDS = 4
SHORTEST_FOLD = 10.0  # seconds
LEAST_TO_SCALE = 0.25  # seconds; folding for less would magnify only the commits
FOLD_RATIO = 10  # a stretch is folded if it is this many times as long as all shorter ones together
FOLD_WIDTH = 0.22  # of the width of all that is not folded

_TICK_STEPS = (
    *(digit * 10.0**power for power in range(-4, 1) for digit in (1, 2, 5)),
    *(count * unit for unit in (1, 60) for count in (10, 30, 60, 120, 300)),
    *(hours * 3600 for hours in (12, 24, 48, 168, 720, 8760)),
)
_TICK_ROOM = 11  # per cent of the width


@attrs.frozen
class Fold:
    start: float
    end: float


@attrs.frozen
class Axis:
    """Maps times to per cent of the width: in a straight line from each of `times` to the next."""

    times: list[float]
    places: list[float]
    folds: list[Fold]

    def x(self, time: float) -> float:
        index = bisect.bisect_right(self.times, time)
        if index in (0, len(self.times)):
            return 100.0 if index else 0.0
        start, end = self.times[index - 1 : index + 1]
        left, right = self.places[index - 1 : index + 1]
        return round(left + (right - left) * (time - start) / (end - start), 2)

    def stretch_start(self, time: float) -> float:
        """Where the last fold before `time` ends, or else where the axis starts."""
        return max(start for start in self.times[::2] if start <= time)

    @property
    def ticks(self) -> list[float]:
        """Round times, counted from the start of each stretch that is drawn to scale."""
        ticks = []
        for start, end in zip(self.times[::2], self.times[1::2], strict=True):
            room = self.x(end) - self.x(start)
            if room >= _TICK_ROOM:
                least = (end - start) * _TICK_ROOM / room
                step = min((step for step in _TICK_STEPS if step >= least), default=least)
                times = (start + n * step for n in range(int((end - start) / step) + 1))
                ticks += [t for t in times if self.x(end) - self.x(t) >= _TICK_ROOM / 2]
        return ticks


def axis_over(times: Iterable[float]) -> Axis:
    """An axis from the first of `times` to the last. Nothing happens between two neighbours."""
    moments = sorted(set(times))
    first, last = moments[0], max(moments[-1], moments[0] + 1e-4)
    gaps = sorted(itertools.pairwise(moments), key=lambda gap: gap[0] - gap[1])

    folds: list[Fold] = []
    to_scale = rest = last - first
    for count, (start, end) in enumerate(gaps[:MOST_FOLDS], 1):
        rest -= end - start
        if rest >= LEAST_TO_SCALE and end - start >= max(SHORTEST_FOLD, FOLD_RATIO * rest):
            folds, to_scale = [Fold(*gap) for gap in sorted(gaps[:count])], rest

    knots = [first, *(time for fold in folds for time in (fold.start, fold.end)), last]
    widths = [
        FOLD_WIDTH * to_scale if n % 2 else end - start
        for n, (start, end) in enumerate(itertools.pairwise(knots))
    ]
    places = [100 * width / sum(widths) for width in itertools.accumulate(widths, initial=0.0)]
    return Axis(knots, places, folds)
