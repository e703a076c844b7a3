"""Where each queue and schedule stands."""

import collections

import attrs
import msgspec

from callboard_storage.browsing import totals

from .._engine.dispatch.schedules import Ticks
from .sources import Source

LATE = 60.0  # seconds after its tick; a process that declares a schedule is far quicker


@attrs.frozen
class QueueFigures:
    """`waiting` is its depth, and `oldest_wait` is in seconds."""

    name: str
    handlers: list[str]
    waiting: int
    running: int
    oldest_wait: float | None


class ScheduleFigures(Ticks):
    def is_overdue(self, now: float) -> bool:
        return now > self.next + LATE


def queues_of(source: Source) -> list[QueueFigures]:
    """The queues that have live tasks, by name."""
    by_queue, now = collections.defaultdict(list), source.now()
    for share in totals.queue_shares(source.reader):
        by_queue[share.queue].append(share)
    return [
        QueueFigures(
            name,
            sorted(each.handler for each in shares),
            sum(each.waiting for each in shares),
            sum(each.running for each in shares),
            max((max(now - each.since, 0) for each in shares if each.since), default=None),
        )
        for name, shares in sorted(by_queue.items())
    ]


def schedules_of(source: Source) -> dict[str, ScheduleFigures]:
    """Every schedule that has been declared on this log, by name."""
    values = sorted(totals.cursors(source.reader, "schedule:").items())
    return {name: msgspec.json.decode(value, type=ScheduleFigures) for name, value in values}
