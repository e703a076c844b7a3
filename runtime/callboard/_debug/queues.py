"""Where each queue and schedule stands."""

import collections

import attrs
import msgspec

from callboard_storage.browsing import totals

from .._engine.dispatch.queues import DECLARED, Shared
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
    paused: bool


class ScheduleFigures(Ticks, frozen=True):
    def is_overdue(self, now: float) -> bool:
        return not self.paused and now > self.next + LATE


class Pause(msgspec.Struct, frozen=True):
    """What the cursors of queues and schedules have in common."""

    paused: bool = False
    steered: tuple[str, float] | None = None


def queues_of(source: Source) -> list[QueueFigures]:
    """The queues that have live tasks or are paused, by name."""
    values, now = totals.cursors(source.reader, "queue:"), source.now()
    paused = {name for name in values if msgspec.json.decode(values[name], type=Shared).paused}
    by_queue: dict[str, list[totals.QueueShare]] = {name: [] for name in paused}
    declared = declared_queues(source)
    for share in totals.queue_shares(source.reader):
        by_queue.setdefault(share.queue, []).append(share)
    return [
        QueueFigures(
            name,
            sorted(each.handler for each in shares) or declared.get(name, []),
            sum(each.waiting for each in shares),
            sum(each.running for each in shares),
            max((max(now - each.since, 0) for each in shares if each.since), default=None),
            name in paused,
        )
        for name, shares in sorted(by_queue.items())
    ]


def pauses_of(source: Source) -> dict[tuple[str, str], Pause]:
    """By the word "queue" or "schedule", and its name."""
    return {
        (kind, name): msgspec.json.decode(value, type=Pause)
        for kind in ("queue", "schedule")
        for name, value in totals.cursors(source.reader, f"{kind}:").items()
    }


def declared_queues(source: Source) -> dict[str, list[str]]:
    """Every queue that has been declared on this log, with its handlers."""
    value = totals.cursors(source.reader, DECLARED).get("", "{}")
    handlers = collections.defaultdict(list)
    for handler, queues in sorted(msgspec.json.decode(value, type=dict[str, list[str]]).items()):
        for queue in queues:
            handlers[queue].append(handler)
    return dict(handlers)


def schedules_of(source: Source) -> dict[str, ScheduleFigures]:
    """Every schedule that has been declared on this log, by name."""
    values = sorted(totals.cursors(source.reader, "schedule:").items())
    return {name: msgspec.json.decode(value, type=ScheduleFigures) for name, value in values}
