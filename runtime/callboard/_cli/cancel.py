"""`callboard cancel`"""

import dataclasses
from pathlib import Path

import click

from callboard_statemachine.state import Status

from .._api.board import Board
from .._debug.sources import open_log
from .._debug.timeline import short_id
from .._snapshots import Task, task_of
from .acting import on_board
from .parameters import by_option, duration, json_option, log_argument
from .terminal import say, say_json, status_cell


@click.command()
@log_argument
@click.argument("task")
@click.option(
    "--grace",
    type=duration,
    help="How long its handler has to stop. With 0 the task is cancelled at once.",
)
@by_option
@json_option
def cancel(log: Path, task: str, grace: float | None, by: str | None, as_json: bool) -> None:
    """Ask a task to stop, whether or not a server is running."""
    with open_log(log) as source:
        before = source.state(source.resolve(task))

    async def send(board: Board) -> Task:
        return await board.cancel(before.id, grace=grace, by=by)

    after = on_board(log, send) if before.live else task_of(before)
    name = f"Task {short_id(after.id)}"
    if as_json:
        say_json(dataclasses.asdict(after))
    elif not before.live:
        say(f"{name} had already ended: it is ", status_cell(after.status), ".")
    elif after.status is Status.WORKING and before.unwinds:
        say(f"{name} was asked to stop. It ends when a server has run its handler to unwind.")
    elif after.status is Status.WORKING:
        say(f"{name} was asked to stop. It ends when its handler has, or its grace is over.")
    else:
        say(f"{name} is ", status_cell(after.status), ".")
