"""`callboard resume`"""

from pathlib import Path

import click

from .acting import steer
from .parameters import by_option, log_argument, queue_option, schedule_option


@click.command()
@log_argument
@queue_option
@schedule_option
@by_option
def resume(log: Path, queue: str | None, schedule: str | None, by: str | None) -> None:
    """End the pause of a queue or a schedule."""
    steer(log, queue, schedule, by, paused=False)
