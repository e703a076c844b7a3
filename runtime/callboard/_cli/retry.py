"""`callboard retry`"""

import dataclasses
from pathlib import Path
from typing import Any

import attrs
import click

from callboard_statemachine.state import Status

from .._debug.actions import RETRIABLE, to_retry
from .._debug.sources import ALL, Filter, Source, open_log
from .._debug.timeline import short_id
from .._errors import InvalidInput
from .acting import operator
from .parameters import by_option, filter_of, filter_options, json_option, log_argument
from .terminal import say, say_json


@click.command()
@log_argument
@click.argument("task", required=False)
@filter_options
@click.option("--from-step", metavar="STEP", help="Run this step, and all after it, again.")
@click.option("--dry-run", is_flag=True, help="Only list the tasks that the filters pick.")
@by_option
@json_option
def retry(
    log: Path,
    task: str | None,
    from_step: str | None,
    dry_run: bool,
    by: str | None,
    as_json: bool,
    **filters: Any,
) -> None:
    """Carry on failed or cancelled tasks as new ones, which keep their finished steps.

    Give TASK, or filters. These pick failed tasks unless --status says otherwise, and pass over a
    task that has a retry, or whose parent has or gets one.
    """
    filtered = any(value not in (None, ()) for value in filters.values())
    if filtered == (task is not None):
        raise click.UsageError("Give either TASK or a filter, such as --status failed.")
    if dry_run and not filtered:
        raise click.UsageError("--dry-run goes with filters.")
    with open_log(log) as source:
        tasks = _picked(source, filter_of(**filters)) if task is None else [source.resolve(task)]
    refused: dict[str, str] = {}

    def refuse(id: str, why: str) -> None:
        refused[id] = why.replace("from_step", "--from-step")
        if task is not None:
            raise InvalidInput(refused[id])
        say(refused[id], err=True)

    acts = tasks and not dry_run
    retries = operator(log, by, as_json).retry(tasks, from_step, refuse) if acts else {}
    if as_json and task is not None:
        say_json(dataclasses.asdict(retries[tasks[0]]))
    elif as_json:
        started = {id: new.id for id, new in retries.items()}
        say_json({"tasks": tasks, "retries": started, "refused": refused})
    elif not tasks:
        say("No tasks match.", err=True)
    elif dry_run:
        for id in tasks:
            say(f"Task {short_id(id)} would be retried.")
    if refused:
        raise click.exceptions.Exit(1)


def _picked(source: Source, which: Filter) -> list[str]:
    if wrong := [status for status in which.statuses if status not in RETRIABLE]:
        raise InvalidInput(f"Only failed and cancelled tasks can be retried, not {wrong[0]} ones.")
    which = attrs.evolve(source.as_meant(which), statuses=which.statuses or [Status.FAILED])
    return to_retry(source, source.listed(which, None, ALL))
