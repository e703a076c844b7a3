"""Why a queue's tasks wait, and what keeps a schedule from its ticks."""

import attrs
import msgspec

from callboard_storage.browsing import listing, totals

from .._engine.dispatch.queues import Shared
from .._engine.lingering import CURSOR, Work
from .queues import QueueFigures, ScheduleFigures
from .sources import Filter, Source
from .summaries import Summary
from .timeline import clip, duration

PROMPT = 5.0  # seconds; a process with room takes a task far sooner


@attrs.frozen
class Holdup:
    """`task` is the one to look at. `is_fault` says that no limit or person has asked for this."""

    reason: str
    task: Summary | None = None
    is_fault: bool = False


def of_queue(source: Source, queue: QueueFigures) -> Holdup | None:
    if queue.paused:
        return Holdup("Paused: it starts no task until it is resumed.")
    if not queue.waiting:
        return None
    value = totals.cursors(source.reader, f"queue:{queue.name}").get("", "{}")
    shared, now = msgspec.json.decode(value, type=Shared), source.now()
    if source.living_holders() == set():
        return Holdup("No process has the log open.", is_fault=True)
    groups = totals.admitted(source.reader, queue.name)
    oldest = _summary(source, groups[0][2]) if groups else None
    if shared.concurrency and queue.running >= shared.concurrency:
        return Holdup(f"Full, at its concurrency of {shared.concurrency:,}.", oldest)
    if shared.rate:
        most, period = shared.rate
        if sum(each.tasks for each in shared.starts if each.last + period >= now) >= most:
            return Holdup(f"At its rate of {most:,} in {duration(period)}.")
    if shared.per_group:
        full = {group: task for group, count, task in groups if count >= shared.per_group}
        waiting = totals.waiting_groups(source.reader, queue.name, len(full) + 1)
        if waiting and waiting <= full.keys():
            group = min(waiting, key=full.__getitem__)
            reason = f"Each group that waits is at its limit of {shared.per_group:,}."
            return Holdup(reason, _summary(source, full[group]))
    for work in _lingering(source):
        if work.queue == queue.name and (task := _summary(source, work.task)) and not task.live:
            return Holdup("A thread that outlives its task still takes room.", task, is_fault=True)
    if (queue.oldest_wait or 0) < PROMPT:
        return None
    handlers = clip(", ".join(queue.handlers))
    reason = f"No process with room has taken one. Is one running that has {handlers}?"
    return Holdup(reason, oldest, is_fault=not queue.running)


def of_schedule(source: Source, schedule: ScheduleFigures) -> Holdup | None:
    """Its last task, or the newest retry of that. The reason is empty if it holds nothing up."""
    id = schedule.task
    while id is not None and (later := listing.successors(source.reader, [id])):
        id = later[id].id
    if id is None or (task := _summary(source, id)) is None:
        return None
    lingers = any(work.task == id for work in _lingering(source))
    if schedule.paused or not (task.live or lingers):
        return Holdup("", task)
    what = "its last task" if task.live else "a thread of its last task"
    if schedule.since > task.created_at:
        return Holdup(f"Ticks are skipped until {what} ends.", task, is_fault=True)
    return Holdup(f"The next tick is skipped unless {what} has ended.", task)


def _lingering(source: Source) -> list[Work]:
    value = totals.cursors(source.reader, CURSOR).get("", "{}")
    by_holder = msgspec.json.decode(value, type=dict[str, list[Work]])
    return [work for each in by_holder if source.holder_is_alive(each) for work in by_holder[each]]


def _summary(source: Source, id: str) -> Summary | None:
    return next(iter(source.tasks(Filter(prefix=id), limit=1)), None)
