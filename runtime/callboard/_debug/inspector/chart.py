"""The timeline of one task: a strip of its phases, and a bar for each attempt, step and wait."""

import itertools
from collections.abc import Sequence

import attrs

from callboard_statemachine.state import LIVE

from ..spans import Span, spans
from ..timeline import Moment
from ..turns import agent_step
from .axis import Axis, axis_over

MOST_LANES = 16
THINNEST = 0.3  # per cent of the width


@attrs.frozen
class Bar:
    kind: str
    label: str
    seq: int
    seconds: float
    under_way: bool
    x: float
    width: float
    outcome: str | None = None
    depth: int = 0  # how many steps hold it
    full_name: str = ""


@attrs.frozen
class Chart:
    """Of a long task, it has the bars around the chosen event, and `left_out` counts the rest."""

    axis: Axis
    phases: list[Bar]
    lanes: list[Bar]
    left_out: int


def chart_of(entries: Sequence[Moment], at: int, end: float) -> Chart:
    """The chart up to the time `end`, for a reader who is at event number `at`."""
    stretches = spans(entries)
    cursor = entries[at - entries[0].record.seq].record.at
    by_time = sum(span.start < cursor for span in stretches)
    here = next((n for n, span in enumerate(stretches) if span.seq == at), by_time)
    top = max(min(here - MOST_LANES // 2, len(stretches) - MOST_LANES), 0)
    shown, later = stretches[top : top + MOST_LANES], stretches[top + MOST_LANES :]

    left = min(span.start for span in shown) if top else entries[0].record.at
    right = (
        min(max(later[0].start, *(s.start for s in shown), shown[-1].end or left, cursor), end)
        if later
        else end
    )
    edges = [time for span in shown for time in (span.start, span.end) if time is not None]
    times = [*(entry.record.at for entry in entries), *edges, left, right]
    axis = axis_over(min(max(time, left), right) for time in times)

    def bar(kind: str, label: str, seq: int, start: float, stop: float | None) -> Bar:
        under_way = stop is None or stop > end
        stop = end if stop is None else min(stop, end)
        width = max(round(axis.x(stop) - axis.x(start), 2), THINNEST)
        x = min(axis.x(start), 100 - width)
        return Bar(kind, label, seq, stop - start, under_way, x, width)

    changes = [entry for entry in entries if entry.after.phase is not entry.before.phase]
    stops = [entry.record.at for entry in changes[1:]]
    phases = [
        bar(entry.after.phase, entry.after.phase, entry.record.seq, entry.record.at, stop)
        for entry, stop in itertools.zip_longest(changes, stops)
        if entry.after.phase in LIVE and entry.record.at <= right and (stop or end) >= left
    ]
    # One bar to a place is all that can be seen, so the strip's size has a bound.
    phases = list({(each.kind, round(each.x / THINNEST)): each for each in phases}.values())

    def lane(span: Span) -> Bar:
        kind, label = (span.kind == "step" and agent_step(span.label)) or (span.kind, span.label)
        if span.path[1:] and all(each.path != span.path[:-1] for each in shown):
            label += f" in {span.path[-2]}"
        return attrs.evolve(
            bar(kind, label, span.seq, span.start, span.end),
            outcome=span.outcome,
            depth=len(span.path[1:]),
            full_name="/".join(span.path),
        )

    lanes = [lane(span) for span in shown]
    return Chart(axis, phases, lanes, left_out=len(stretches) - len(lanes))
