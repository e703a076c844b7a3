"""`callboard verify`"""

from pathlib import Path

import attrs
import click

from callboard_storage.errors import LogDamaged

from .._debug import verify as checks
from .._debug.sources import Source, open_log, open_source
from .parameters import json_option, log_argument
from .terminal import counted, progress, say, say_if_masked, say_json

PROBLEMS_SHOWN = 20


@click.command()
@log_argument
@click.option("--repair", is_flag=True, help="Rebuild the indexes from the events where they err.")
@json_option
def verify(log: Path, repair: bool, as_json: bool) -> None:
    """Check a log's events and indexes.

    Each task's events are checked against the transition table, and the indexes against the events.
    It names each task's first bad event, and exits with 1 if anything is wrong. It is safe on a
    log that is in use, also with --repair, which never changes an event.
    """
    with _open(log, repair) as source:
        report, repaired = _check(source), []
        if repair and any(problem.repairable for problem in report.problems):
            found = report.problems
            checks.repair(source, found)
            report = _check(source)
            left = set(report.problems)
            repaired = [problem for problem in found if problem not in left]
    problems = report.problems
    say_if_masked(source)
    if as_json:
        say_json({"ok": not problems, **attrs.asdict(report), "repaired": len(repaired)})
    else:
        if repaired:
            say(f"Repaired {counted(len(repaired), 'problem')}.")
        for problem in problems[:PROBLEMS_SHOWN]:
            say((str(problem), "red"))
        if len(problems) > PROBLEMS_SHOWN:
            say(f"... and {len(problems) - PROBLEMS_SHOWN:,} more, which --json lists.")
        if not problems:
            sizes = f"{counted(report.tasks, 'task')}, {counted(report.events, 'event')}"
            say(f"{log} is ", ("sound", "green"), f": {sizes}.")
    if problems:
        raise LogDamaged(
            f"{log} has {counted(len(problems), 'problem')}. {_advice(source, report)}"
        )


def _open(log: Path, repair: bool) -> Source:
    try:
        return open_log(log) if repair else open_source(log)
    except LogDamaged as error:  # whose own advice is to run this command
        raise LogDamaged(
            f"{log} is too damaged to open: {error.__cause__}. Restore a backup."
        ) from error


def _advice(source: Source, report: checks.Report) -> str:
    if source.is_export:
        return "Export the task again."
    if any(problem.repairable for problem in report.problems):
        return "Run `callboard verify --repair` to rebuild the indexes."
    return "Events cannot be rebuilt: restore a backup if you need those tasks."


def _check(source: Source) -> checks.Report:
    with progress("Verifying", lambda: checks.size(source)) as advance:
        return checks.verify(source, advance)
