"""`callboard list`"""

import time
from pathlib import Path
from typing import Any

import attrs
import click

from .._core.snapshots import moment
from .._debug.sources import Summary, open_source, short_id
from .._debug.timeline import clip, duration
from .parameters import count, filter_of, filter_options, json_option, log_argument
from .terminal import Cell, heading, say, say_json, say_table, status_cell


@click.command()
@log_argument
@filter_options
@click.option(
    "-n",
    "--limit",
    type=count(least=1),
    default=50,
    metavar="N",
    help="Show at most N tasks.  [default: 50]",
)
@json_option
def list(log: Path, limit: int, as_json: bool, **filters: Any) -> None:
    """List tasks, newest first."""
    with open_source(log) as source:
        found = source.tasks(filter_of(**filters), limit=limit + 1)
    tasks = found[:limit]
    if as_json:
        say_json([_json(task) for task in tasks])
    elif tasks:
        names = heading("TASK", "HANDLER", "STATUS", "AGE", "TOOK", "OWNER", "MESSAGE")
        say_table([names, *map(_row, tasks)], right=(3, 4))
    else:
        say("No tasks match.", err=True)
    if len(found) > limit:
        say(f"These are the newest {limit}. Raise --limit for more.", err=True)


def _row(task: Summary) -> tuple[Cell, ...]:
    live = task.status in ("working", "input_required")
    return (
        short_id(task.id),
        clip(task.name, 40),
        status_cell(task.status),
        duration(time.time() - task.created_at),
        "-" if live else duration(task.updated_at - task.created_at),
        clip(task.owner or "-", 40),
        clip(task.message or ""),
    )


def _json(task: Summary) -> dict[str, Any]:
    times = {"created_at": moment(task.created_at), "updated_at": moment(task.updated_at)}
    return attrs.asdict(task) | times
