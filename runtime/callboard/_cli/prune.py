"""`callboard prune`"""

from pathlib import Path

import click

from callboard_storage.browsing.listing import prunable

from .._debug.sources import open_log
from .parameters import duration, json_option, log_argument
from .terminal import counted, say, say_json


@click.command()
@log_argument
@click.option(
    "--older-than",
    type=duration,
    help="Instead remove tasks that ended this long ago, whatever their ttl.",
)
@click.option("--dry-run", is_flag=True, help="Only count them.")
@json_option
def prune(log: Path, older_than: float | None, dry_run: bool, as_json: bool) -> None:
    """Remove finished tasks that are past their ttl.

    A running board does this by itself. Live tasks, their children, and what a retry needs always
    stay. The file does not shrink: new tasks reuse the space.
    """
    with open_log(log) as source:
        now = source.now()
        count = sum(map(len, prunable(source.reader, now, older_than)))
        if count and not dry_run:
            count = source.reader.remove(prunable(source.reader, now, older_than))
    if as_json:
        say_json({"tasks": count, "dry_run": dry_run})
    else:
        say(f"{'Would remove' if dry_run else 'Removed'} {counted(count, 'task')}.")
