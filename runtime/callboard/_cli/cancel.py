"""`callboard cancel`"""

import dataclasses
from pathlib import Path
from typing import Any

import attrs
import click

from callboard_statemachine.state import Status

from .._debug.sources import open_log
from .._errors import InvalidInput
from .acting import operator
from .parameters import (
    by_option,
    duration,
    filter_of,
    filter_options,
    json_option,
    log_argument,
    task_argument,
)
from .terminal import counted, say, say_json

_LIVE = Status.WORKING, Status.INPUT_REQUIRED


@click.command()
@log_argument
@task_argument
@filter_options
@click.option("-y", "--yes", is_flag=True, help="With filters, do not ask first.")
@click.option(
    "--grace",
    type=duration,
    help="How long its handler has to stop. With 0 the task is cancelled at once.",
)
@by_option
@json_option
def cancel(
    log: Path,
    task: str | None,
    yes: bool,
    grace: float | None,
    by: str | None,
    as_json: bool,
    **filters: Any,
) -> None:
    """Ask tasks to stop, whether or not a server is running.

    Give TASK, or filters. With filters, it says how many live tasks they pick, and asks first.
    """
    if any(value not in (None, ()) for value in filters.values()) == (task is not None):
        raise click.UsageError("Give either TASK or a filter, such as --name send_mail.")
    if task is not None:
        with open_log(log) as source:
            before = source.state(source.resolve(task))
        after = operator(log, by, as_json).cancel(before, grace)
        if as_json:
            say_json(dataclasses.asdict(after))
        return
    with open_log(log) as source:
        which = source.as_meant(filter_of(**filters))
        if ended := [each for each in which.statuses if each not in _LIVE]:
            raise InvalidInput(f"Only live tasks can be cancelled, not {ended[0]} ones.")
        which = attrs.evolve(which, statuses=which.statuses or _LIVE)
        # Newest first, or each cancel would make room in a queue for a task that is next to go.
        tasks = [each.id for each in source.listed(which, None, 2**62)]
    if tasks:
        if not (yes or _confirm(f"Cancel {counted(len(tasks), 'task')}?")):
            raise click.ClickException("Nothing was cancelled. To skip the question, pass --yes.")
        operator(log, by, as_json).cancel_all(tasks, grace)
    if as_json:
        say_json({"tasks": tasks})
    elif not tasks:
        say("No tasks match.", err=True)


def _confirm(question: str) -> bool:
    try:
        return click.confirm(question, err=True)
    except click.Abort:  # there is nobody to ask
        return False
