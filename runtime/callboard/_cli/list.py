"""`callboard list`"""

import time
from pathlib import Path
from typing import Any

import click

from .._debug.sources import open_source
from .._debug.summaries import Summary
from .._debug.timeline import clip, duration, short_id
from .._snapshots import moment
from .parameters import count, filter_of, filter_options, json_option, log_argument
from .terminal import Cell, heading, local_time, say, say_json, say_table, status_cell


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
        found = source.tasks(source.as_meant(filter_of(**filters)), limit=limit + 1)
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
    return (
        short_id(task.id),
        clip(task.name, 40),
        status_cell(task.status),
        duration(time.time() - task.created_at),
        "-" if task.live else duration(task.updated_at - task.created_at),
        clip(task.owner or "-", 40),
        _message(task),
    )


def _message(task: Summary) -> str:
    if task.failure:
        return f"{clip(task.failure.text)} (at {local_time(task.updated_at)})"
    if task.questions:
        more = len(task.questions) - 1
        return clip(task.questions[0].text) + (f" (and {more:,} more)" if more else "")
    return clip(task.message or "")


def _json(task: Summary) -> dict[str, Any]:
    fields = {
        "id": task.id,
        "name": task.name,
        "owner": task.owner,
        "parent": task.parent,
        "status": task.status,
        "created_at": moment(task.created_at),
        "updated_at": moment(task.updated_at),
        "events": task.events,
        "message": task.message,
    }
    if task.failure and task.failure.text != task.message:
        return fields | {"exception": task.failure.text}
    return fields
