"""`callboard cancel`"""

import dataclasses
from pathlib import Path
from typing import Any

import attrs
import click
import trio

from callboard_statemachine.state import Status
from callboard_storage.errors import CallboardError, LogDamaged

from .._api.board import Board
from .._debug.sources import open_log
from .._debug.timeline import short_id
from .._errors import InvalidInput, UnknownTask
from .._snapshots import Task, task_of
from .acting import on_board
from .parameters import (
    by_option,
    duration,
    filter_of,
    filter_options,
    json_option,
    log_argument,
    task_argument,
)
from .terminal import counted, say, say_json, status_cell

AT_ONCE = 64  # cancels, so that they share commits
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
        return _cancel_one(log, task, grace, by, as_json)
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
        on_board(log, lambda board: _cancel_all(board, tasks, grace, by))
    if as_json:
        return say_json({"tasks": tasks})
    return say(
        f"Asked {counted(len(tasks), 'task')} to stop." if tasks else "No tasks match.",
        err=not tasks,
    )


def _confirm(question: str) -> bool:
    try:
        return click.confirm(question, err=True)
    except click.Abort:  # there is nobody to ask
        return False


async def _cancel_all(board: Board, tasks: list[str], grace: float | None, by: str | None) -> None:
    left, errors = iter(tasks), list[CallboardError]()

    async def work() -> None:
        for task in left:
            try:
                await board.cancel(task, grace=grace, by=by)
            except UnknownTask:
                pass  # it has ended, and been pruned
            except CallboardError as error:
                errors.append(error)
                if not isinstance(error, LogDamaged):
                    return

    async with trio.open_nursery() as nursery:
        for _ in range(AT_ONCE):
            nursery.start_soon(work)
    if errors:
        raise errors[0]


def _cancel_one(log: Path, task: str, grace: float | None, by: str | None, as_json: bool) -> None:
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
