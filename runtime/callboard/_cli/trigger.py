"""`callboard trigger`"""

import dataclasses
from pathlib import Path

import click

from .._debug.queues import schedules_of
from .._debug.sources import open_log
from .acting import as_named, operator
from .parameters import by_option, json_option, log_argument
from .terminal import say_json


@click.command()
@log_argument
@click.argument("schedule")
@by_option
@json_option
def trigger(log: Path, schedule: str, by: str | None, as_json: bool) -> None:
    """Start a schedule's task now, paused or not, unless its last one is live."""
    with open_log(log) as source:
        name = as_named("schedule", schedule, schedules_of(source))
    task = operator(log, by, as_json).trigger(name)
    if as_json:
        say_json(dataclasses.asdict(task))
