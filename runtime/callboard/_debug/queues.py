"""Where each queue and schedule stands."""

import collections

import attrs
import msgspec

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


class Schedule(msgspec.Struct, frozen=True):
    """What a schedule's cursor holds. `task` is the one that its last tick started."""

    handler: str
    cron: str
    timezone: str
    next: float
    last: float | None = None
    task: str | None = None

    def is_overdue(self, now: float) -> bool:
        return now > self.next + LATE


def queues_of(source: Source) -> list[QueueFigures]:
    """The queues that have live tasks, by name."""
    by_queue, now = collections.defaultdict(list), source.now()
    for share in source.queue_shares():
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


def schedules_of(source: Source) -> dict[str, Schedule]:
    """Every schedule that has been declared on this log, by name."""
    values = sorted(source.cursors("schedule:").items())
    return {name: msgspec.json.decode(value, type=Schedule) for name, value in values}
