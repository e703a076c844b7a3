"""`callboard pause`"""

from pathlib import Path

import click

from .acting import steer
from .parameters import by_option, log_argument, queue_option, schedule_option


@click.command()
@log_argument
@queue_option
@schedule_option
@by_option
def pause(log: Path, queue: str | None, schedule: str | None, by: str | None) -> None:
    """Pause a queue or a schedule, in every process, until `callboard resume`.

    A paused queue takes tasks and starts none, nor tries one again after a failure. Those at work
    go on. Ticks that pass during a pause never run.
    """
    steer(log, queue, schedule, by, paused=True)
