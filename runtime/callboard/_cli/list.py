"""`callboard list`"""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from .._debug.search import Found, find
from .._debug.sources import open_source
from .._debug.summaries import Summary
from .._debug.timeline import clip, duration, short_id
from .._snapshots import moment
from .._values import storable
from .parameters import count, filter_of, filter_options, json_option, log_argument
from .terminal import Cell, heading, local_time, say, say_json, say_table, status_cell


@click.command()
@log_argument
@filter_options
@click.option(
    "--search",
    metavar="TEXT",
    help="Only tasks with this in an argument or the key, or with NAME=VALUE as an argument.",
)
@click.option("--before", metavar="TASK", help="Go on with the list after this task.")
@click.option(
    "-n",
    "--limit",
    type=count(least=1),
    default=50,
    metavar="N",
    help="Show at most N tasks.  [default: 50]",
)
@json_option
def list(
    log: Path, search: str | None, before: str | None, limit: int, as_json: bool, **filters: Any
) -> None:
    """List tasks, newest first. With only --status failed, the latest to fail is first.

    --search goes through 50,000 tasks at most, and says how far back that was. Other filters
    narrow it down first.
    """
    with open_source(log) as source:
        which = source.as_meant(filter_of(**filters))
        before = None if before is None else source.resolve(before)
        found = find(source, which, text=search and storable(search), before=before, limit=limit)
        tasks = source.summaries(found.tasks)
    if as_json:
        say_json([_json(task) for task in tasks])
    elif tasks:
        _say_tasks(tasks, with_arguments=search is not None)
    else:
        say("No tasks match.", err=True)
    if found.last and len(tasks) == limit:
        say(f"These are the newest {limit}. Raise --limit for more.", err=True)
    if search is not None:
        say(_reach(found), err=True)


def _reach(found: Found) -> str:
    if found.last is None:
        return f"Looked at all {found.looked:,} tasks."
    reach = f"back to one from {local_time(found.last.created_at)}"
    return f"Looked at {found.looked:,} tasks, {reach}. To go on, add --before {found.last.id}"


def _say_tasks(tasks: Sequence[Summary], *, with_arguments: bool) -> None:
    columns: dict[str, Callable[[Summary], Cell]] = {
        "TASK": lambda task: short_id(task.id),
        "HANDLER": lambda task: clip(task.name, 40),
        "STATUS": _status,
        "AGE": lambda task: duration(time.time() - task.created_at),
        "TOOK": lambda task: "-" if task.live else duration(task.updated_at - task.created_at),
        "OWNER": lambda task: clip(task.owner or "-", 40),
    }
    if any(task.key is not None for task in tasks):
        columns["KEY"] = lambda task: clip(task.key or "-", 40)
    if with_arguments:
        columns["ARGUMENTS"] = lambda task: clip(task.arguments, 60)
    columns["MESSAGE"] = _message
    rows = ([cell(task) for cell in columns.values()] for task in tasks)
    say_table([heading(*columns), *rows], right=(3, 4))


def _status(task: Summary) -> Cell:
    return (task.status, "red") if task.standing == "tool_error" else status_cell(task.status)


def _message(task: Summary) -> str:
    if task.failure:
        later = f", retried as {short_id(task.later.id)}" if task.later else ""
        return f"{clip(task.failure.text)} (at {local_time(task.updated_at)}{later})"
    if task.questions:
        more = len(task.questions) - 1
        return clip(task.questions[0].text) + (f" (and {more:,} more)" if more else "")
    return clip(task.message or "")


def _json(task: Summary) -> dict[str, Any]:
    fields = {
        "id": task.id,
        "name": task.name,
        "owner": task.owner,
        "key": task.key,
        "parent": task.parent,
        "status": task.status,
        "created_at": moment(task.created_at),
        "updated_at": moment(task.updated_at),
        "events": task.events,
        "message": task.message,
    }
    if task.later:
        fields["retried_as"] = task.later.id
    if task.failure and task.failure.text != task.message:
        return fields | {"exception": task.failure.text}
    return fields
