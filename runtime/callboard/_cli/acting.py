"""What the commands that change a log share: a board on it, and what the operator typed."""

import json
import sys
from collections.abc import Awaitable, Callable, Collection
from pathlib import Path
from typing import Any, TypeVar

import click
import trio

from .._api.board import Board
from .._debug.queues import declared_queues, schedules_of
from .._debug.sources import open_log
from .._errors import InvalidInput, quoted
from .terminal import say

T = TypeVar("T")


def on_board(log: Path, act: Callable[[Board], Awaitable[T]]) -> T:
    async def run() -> T:
        async with Board(log, run=False) as board:
            return await act(board)

    return trio.run(run)


def steer(log: Path, queue: str | None, schedule: str | None, *, paused: bool) -> None:
    """Pause or resume one of the two."""
    if (queue is None) == (schedule is None):
        raise click.UsageError("Give either --queue or --schedule.")
    kind = "schedule" if queue is None else "queue"
    with open_log(log) as source:
        known = schedules_of(source) if queue is None else declared_queues(source)
    name = as_named(kind, queue or schedule or "", known)
    on_board(log, lambda board: (board.pause if paused else board.resume)(**{kind: name}))
    say(f"The {kind} {name} is {'paused' if paused else 'running'}.")


def as_named(kind: str, typed: str, known: Collection[str]) -> str:
    """The name that was meant, whatever its case and the spaces around it."""
    alike = [each for each in known if each.strip().casefold() == typed.strip().casefold()]
    if typed not in known and len(alike) != 1:
        names = ", ".join(map(quoted, sorted(known))) or "none"
        raise InvalidInput(f"There is no {kind} {quoted(typed)}. This log has {names}.")
    return typed if typed in known else alike[0]


def given_json(argument: str, name: str, hint: str = "") -> Any:
    """The value of an argument, where - stands for standard input."""
    try:
        # From bytes, `json` also reads the UTF-16 and the byte order marks of Windows.
        return json.loads(sys.stdin.buffer.read() if argument == "-" else argument)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{name} is not JSON: {error}. {hint}".strip()) from None
