"""`callboard export`"""

from pathlib import Path

import click

from .._debug import masking
from .._debug.sources import open_source
from .parameters import log_argument, task_argument
from .terminal import counted, say


@click.command()
@log_argument
@task_argument
@click.option("--with-secrets", is_flag=True, help="Do not mask secrets, as for an exact rerun.")
@click.option(
    "--json",
    is_flag=True,
    expose_value=False,
    help="Changes nothing: every command that prints data takes it.",
)
def export(log: Path, task: str | None, with_secrets: bool) -> None:
    """Print a task's events as JSON Lines, for a bug report.

    The commands that only read take the file in place of a log. Secrets that a type or a schema
    declares are masked. Others may be among the task's arguments, answers, results and tracebacks,
    so look it over before you pass it on.
    """
    with open_source(log) as source:
        lines, masked = masking.export(source, source.resolve(task), with_secrets=with_secrets)
    for line in lines:
        click.echo(line)
    if with_secrets:
        note = "This export is not masked: it holds all of the task's secrets."
    else:
        note = f"Declared secrets are masked, in {counted(masked, 'event')}. " * bool(masked)
        note += f"This export may hold {'others' if masked else 'secrets'}: look it over first."
    say((note, "yellow"), err=True)
