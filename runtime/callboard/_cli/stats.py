"""`callboard stats`"""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import click

from callboard_statemachine.state import Status

from .._debug.latency import HandlerFigures, Percentiles, figures
from .._debug.queues import QueueFigures, ScheduleFigures, pauses_of, queues_of, schedules_of
from .._debug.sources import open_source
from .._debug.timeline import duration
from .._snapshots import moment
from .parameters import filter_of, filter_options, json_option, log_argument
from .terminal import Cell, heading, local_time, say, say_json, say_table


@click.command()
@log_argument
@filter_options
@json_option
def stats(log: Path, as_json: bool, **filters: Any) -> None:
    """Show counts and latency percentiles for each handler.

    Latency runs from a task's creation to its end, less the time for which it had a question open.
    That time is shown apart. Both cover finished tasks only, and JSON gives them in seconds.

    Queues and schedules follow, as they stand now. Of the filters, only --name narrows those.
    """
    with open_source(log) as source:
        which = source.as_meant(filter_of(**filters))
        handlers = {each.name: each for each in figures(source, which)}
        queues = [each for each in queues_of(source) if which.name in (None, *each.handlers)]
        schedules = {
            n: s for n, s in schedules_of(source).items() if which.name in (None, s.handler)
        }
        pauses = pauses_of(source)
    if as_json:
        named = {each.handler for each in schedules.values()}
        named |= {name for each in queues if each.paused for name in each.handlers}
        for name in sorted(named - handlers.keys()):
            handlers[name] = HandlerFigures(name, dict.fromkeys(map(str, Status), 0), None, None)
        say_json([_json(each, queues, schedules) for each in handlers.values()])
        return
    if handlers:
        rows: list[list[Cell]] = [
            [name, *(f"{each.counts[s]:,}" for s in Status)] for name, each in handlers.items()
        ]
        say_table([heading("HANDLER", *(status.upper() for status in Status)), *rows], range(1, 6))
    else:
        say("No tasks match.", err=True)
    _say_percentiles("LATENCY", {name: each.latency for name, each in handlers.items()})
    _say_percentiles("WAITING FOR INPUT", {name: each.waiting for name, each in handlers.items()})
    _say_section(("QUEUE", "WAITING", "RUNNING", "OLDEST WAIT"), [*map(_queue_row, queues)], 3)
    _say_section(
        ("SCHEDULE", "HANDLER", "CRON", "LAST TICK", "NEXT TICK"),
        [_schedule_row(name, each) for name, each in schedules.items()],
    )
    shown = [*(("queue", each.name) for each in queues), *(("schedule", n) for n in schedules)]
    _say_section(
        ("PAUSED", "BY", "SINCE"),
        [
            [" ".join(which), pause.steered[0], local_time(pause.steered[1])]
            for which in shown
            if (pause := pauses.get(which)) and pause.paused and pause.steered
        ],
    )


def _json(
    handler: HandlerFigures,
    queues: Sequence[QueueFigures],
    schedules: Mapping[str, ScheduleFigures],
) -> dict[str, Any]:
    """The handler's figures, with the queues and schedules that it has, if any."""
    extras = {
        "queues": [attrs.asdict(each) for each in queues if handler.name in each.handlers],
        "schedules": [
            {
                "name": name,
                "cron": each.cron,
                "timezone": each.timezone,
                "last": None if each.last is None else moment(each.last),
                "next": None if each.paused else moment(each.next),
                "paused": each.paused,
                "task": each.task,
            }
            for name, each in schedules.items()
            if each.handler == handler.name
        ],
    }
    return attrs.asdict(handler) | {name: found for name, found in extras.items() if found}


def _queue_row(queue: QueueFigures) -> list[Cell]:
    oldest = "-" if queue.oldest_wait is None else duration(queue.oldest_wait)
    name: Cell = (f"{queue.name} (paused)", "yellow") if queue.paused else queue.name
    return [name, f"{queue.waiting:,}", f"{queue.running:,}", oldest]


def _schedule_row(name: str, schedule: ScheduleFigures) -> list[Cell]:
    last = "-" if schedule.last is None else local_time(schedule.last)
    due = local_time(schedule.next)
    tick: Cell = (f"{due} (overdue)", "red") if schedule.is_overdue(time.time()) else due
    tick = ("paused", "yellow") if schedule.paused else tick
    return [name, schedule.handler, f"{schedule.cron} {schedule.timezone}", last, tick]


def _say_percentiles(title: str, by_handler: Mapping[str, Percentiles | None]) -> None:
    rows: list[list[Cell]] = [
        [name, f"{each.count:,}", *map(duration, (each.p50, each.p90, each.p99, each.max))]
        for name, each in by_handler.items()
        if each is not None
    ]
    _say_section((title, "TASKS", "P50", "P90", "P99", "MAX"), rows, 5)


def _say_section(names: Sequence[str], rows: list[list[Cell]], numbers: int = 0) -> None:
    """A table, unless it has no rows. So many columns after the first hold numbers."""
    if rows:
        say()
        say_table([heading(*names), *rows], range(1, numbers + 1))
