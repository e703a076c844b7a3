"""What the commands that change a log share: the operator, and what they typed."""

import functools
import json
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

import click

from .._debug.actions import Operator
from .._debug.queues import declared_queues, schedules_of
from .._debug.sources import open_log
from .._errors import InvalidInput, quoted
from .terminal import say


def operator(log: Path, by: str | None, as_json: bool = False) -> Operator:
    """With `as_json`, the command prints the outcome itself."""
    tell = (lambda text: None) if as_json else say
    return Operator(log, by, tell, functools.partial(say, err=True))


def steer(log: Path, queue: str | None, schedule: str | None, by: str | None, paused: bool) -> None:
    """Pause or resume one of the two."""
    if (queue is None) == (schedule is None):
        raise click.UsageError("Give either --queue or --schedule.")
    kind = "schedule" if queue is None else "queue"
    with open_log(log) as source:
        known = schedules_of(source) if queue is None else declared_queues(source)
    operator(log, by).steer(kind, as_named(kind, queue or schedule or "", known), paused=paused)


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
