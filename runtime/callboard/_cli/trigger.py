"""`callboard trigger`"""

import dataclasses
from pathlib import Path

import click

from .._debug.queues import schedules_of
from .._debug.sources import open_log
from .._debug.timeline import short_id
from .acting import as_named, on_board
from .parameters import json_option, log_argument
from .terminal import say, say_json


@click.command()
@log_argument
@click.argument("schedule")
@json_option
def trigger(log: Path, schedule: str, as_json: bool) -> None:
    """Start a schedule's task now, paused or not, unless its last one is live."""
    with open_log(log) as source:
        name, began = as_named("schedule", schedule, schedules_of(source)), source.now()
    task = on_board(log, lambda board: board.trigger(name))
    if as_json:
        say_json(dataclasses.asdict(task))
    else:
        what = "is live already" if task.created_at.timestamp() < began else "is started"
        say(f"Task {short_id(task.id)} {what}.")
