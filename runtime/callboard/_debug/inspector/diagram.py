"""The state diagram. Only the phases' places are chosen here: the arrows come from the table."""

import functools
import itertools
from collections.abc import Iterable

import attrs

from callboard_statemachine.state import Phase
from callboard_statemachine.table import TABLE

# Points are complex numbers, which add, scale and turn as vectors do.
CENTRES = {
    Phase.NEW: 28 + 22j,
    Phase.QUEUED: 80 + 92j,
    Phase.SUSPENDED: 80 + 196j,
    Phase.RUNNING: 216 + 46j,
    Phase.ASKING: 216 + 160j,
    Phase.STOPPING: 330 + 103j,
    Phase.COMPLETED: 452 + 30j,
    Phase.FAILED: 452 + 116j,
    Phase.CANCELLED: 452 + 202j,
}
HEIGHT = 28
_BENDS = (0, 20, -20, 40, -40, 60, -60, 80, -80, 110, -110, 140, -140)
_SAMPLES = 200

Move = tuple[Phase, Phase]


@attrs.frozen
class Box:
    phase: Phase

    @property
    def centre(self) -> complex:
        return CENTRES[self.phase]

    @property
    def width(self) -> int:
        return 44 if self.phase is Phase.NEW else 86

    def covers(self, point: complex, margin: float) -> bool:
        offset = point - self.centre
        return abs(offset.real) < self.width / 2 + margin and abs(offset.imag) < HEIGHT / 2 + margin


@attrs.frozen
class Arrow:
    """A quadratic curve, and the commands that can move a task along it."""

    move: Move
    commands: tuple[str, ...]
    points: tuple[complex, complex, complex]

    @property
    def path(self) -> str:
        return "M{} Q{} {}".format(*(f"{p.real:.1f},{p.imag:.1f}" for p in self.points))


BOXES = tuple(Box(phase) for phase in Phase)


@functools.cache
def arrows() -> dict[Move, Arrow]:
    """An arrow for each change of phase that the table allows."""
    commands: dict[Move, dict[str, None]] = {}
    for row in TABLE:
        for phase in sorted(row.phases):
            if row.to is not None and row.to is not phase:
                commands.setdefault((phase, row.to), {})[row.command.__name__] = None
    return {
        move: Arrow(move, tuple(names), _route(move, two_way=move[::-1] in commands))
        for move, names in commands.items()
    }


def path_through(phases: Iterable[Phase]) -> list[Move]:
    """The arrows that a task took, given its phase after each event.

    A command that writes several events may pass through a phase that the table has no arrow to.
    """
    path, here = [], Phase.NEW
    for phase, _ in itertools.groupby(phases):
        if (here, phase) in arrows():
            path.append((here, phase))
            here = phase
    return path


def _route(move: Move, two_way: bool) -> tuple[complex, complex, complex]:
    """The straightest curve between two boxes that keeps clear of the others."""
    source, target = map(Box, move)
    others = [box for box in BOXES if box.phase not in move]
    line = target.centre - source.centre

    def curve(bend: float) -> list[complex]:
        control = source.centre + line / 2 - 1j * bend * line / abs(line)
        points = (
            (1 - t) ** 2 * source.centre + 2 * t * (1 - t) * control + t**2 * target.centre
            for t in (n / _SAMPLES for n in range(_SAMPLES))
        )
        return [p for p in points if not source.covers(p, 1) and not target.covers(p, 3)]

    def is_clear(points: list[complex]) -> bool:
        return not any(box.covers(point, 5) for point in points for box in others)

    # The two arrows of a pair each bend to their own left, which keeps them apart.
    curves = (curve(bend) for bend in _BENDS if bend > 0 or not two_way)
    points = next(filter(is_clear, curves), None) or curve(0)
    start, middle, end = points[0], points[len(points) // 2], points[-1]
    return start, 2 * middle - (start + end) / 2, end
