"""`callboard retry`"""

import dataclasses
from pathlib import Path
from typing import Any

import attrs
import click

from callboard_statemachine.state import Status
from callboard_storage.browsing.listing import replaced

from .._api.board import Board
from .._debug.sources import Filter, Source, open_log
from .._debug.successors import successor
from .._debug.timeline import short_id
from .._errors import InvalidInput, UnknownTask
from .._snapshots import Task
from .acting import on_board
from .parameters import by_option, filter_of, filter_options, json_option, log_argument
from .terminal import say, say_json

_RETRIABLE = Status.FAILED, Status.CANCELLED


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
        if task is None:
            tasks, earlier = _picked(source, source.as_meant(filter_of(**filters))), None
        else:
            state = source.state(source.resolve(task))
            tasks, earlier = [state.id], successor(source, state)
    retries: dict[str, Task] = {}
    refused: dict[str, str] = {}

    async def retry_all(board: Board) -> None:
        for id in tasks:
            try:
                new = retries[id] = await board.retry(id, from_step=from_step, by=by)
            except (InvalidInput, UnknownTask) as error:
                refused[id] = str(error).replace("from_step", "--from-step")
                if task is not None:
                    raise InvalidInput(refused[id]) from None
                say(refused[id], err=True)
            else:
                if not as_json:
                    verb = "has been retried before," if new.id == earlier else "is retried"
                    say(f"Task {short_id(id)} {verb} as {short_id(new.id)}.")

    if tasks and not dry_run:
        on_board(log, retry_all)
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
    """Oldest first. A parent's retry starts its failed children anew, so they get none."""
    if wrong := [status for status in which.statuses if status not in _RETRIABLE]:
        raise InvalidInput(f"Only failed and cancelled tasks can be retried, not {wrong[0]} ones.")
    which = attrs.evolve(which, statuses=which.statuses or [Status.FAILED])
    listed = source.listed(which, None, 2**62)[::-1]
    done = replaced(source.reader)
    seen_to = done | {each.id for each in listed}
    return [each.id for each in listed if each.id not in done and each.parent not in seen_to]
