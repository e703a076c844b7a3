"""`callboard export`"""

from pathlib import Path

import click

from .._debug.exports import lines_of
from .._debug.sources import open_source
from .parameters import log_argument, task_argument


@click.command()
@log_argument
@task_argument
@click.option(
    "--json",
    is_flag=True,
    expose_value=False,
    help="Changes nothing: every command that prints data takes it.",
)
def export(log: Path, task: str | None) -> None:
    """Print a task's events as JSON Lines, for a bug report.

    The commands that only read take the file in place of a log. It holds the task's arguments,
    answers, results and tracebacks, so look it over before you pass it on.
    """
    with open_source(log) as source:
        records = source.records(source.resolve(task))
    for line in lines_of(records):
        click.echo(line)
