"""The arguments and options that several commands share."""

import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from callboard_statemachine.state import Status
from callboard_storage.locations import locate

from .._checks import is_timestamp
from .._debug.sources import Filter
from .._errors import quoted
from .._values import storable

F = TypeVar("F", bound=Callable[..., Any])

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
# A capital M is left out, since it may mean months.
_PART = re.compile(r"(\d+(?:\.\d+)?|\.\d+)\s*(m|(?i:ms|[shdw]))(?![a-zA-Z])")


def duration(given: str) -> float:
    """Seconds, from `90`, `15m` or `1h30m`. It serves as an option's type."""
    text = given.strip()
    text += "s" if text.replace(".", "", 1).isdecimal() else ""
    if not 0 < len(text) < 100 or _PART.sub("", text).strip():
        problem = "is not a duration"
    elif is_timestamp(seconds := _total(text)) and text.endswith("s"):
        problem = "looks like a Unix timestamp. Give a duration"
    else:
        return seconds
    raise click.BadParameter(f"{quoted(given)} {problem}, such as 90s, 15m, 1h30m or 7d.")


def _total(text: str) -> float:
    return sum(float(number) * _UNITS[unit.lower()] for number, unit in _PART.findall(text))


def count(least: int) -> Callable[[str | int], int]:
    """An option's type, for a number that is handed to SQLite and so has to fit in 64 bits."""

    def convert(given: str | int) -> int:
        text = str(given).strip()
        if not (text.isdecimal() and len(text) < 100 and int(text) >= least):
            raise click.BadParameter(f"{quoted(given)} is not a whole number of {least} or more.")
        return min(int(given), 2**62)

    return convert


class Location(click.Path):
    """A log's path or URL."""

    def __init__(self) -> None:
        super().__init__(path_type=Path, readable=False)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return locate(value)


log_argument = click.argument("log", type=Location())
task_argument = click.argument("task", required=False)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
by_option = click.option(
    "--by", metavar="NAME", help="Whom the log names as the cause.  [default: operator]"
)
queue_option = click.option("--queue", metavar="NAME", help="The queue.")
schedule_option = click.option("--schedule", metavar="NAME", help="Or the schedule.")

_FILTERS = (
    click.option(
        "--status",
        multiple=True,
        type=click.Choice([str(status) for status in Status], case_sensitive=False),
        metavar="STATUS",
        help=f"One of {', '.join(Status)}. May be repeated.",
    ),
    click.option("--name", help="Only tasks of this handler."),
    click.option("--owner", help="Only this owner's tasks; '' for the anonymous one."),
    click.option("--key", help="Only tasks with this start key."),
    click.option("--newer-than", type=duration, help="Only tasks created since, such as 2h."),
    click.option("--older-than", type=duration, help="Only tasks created before, such as 7d."),
)


def filter_options(command: F) -> F:
    """Add the options that `filter_of` takes."""
    for option in reversed(_FILTERS):
        command = option(command)
    return command


def filter_of(
    status: tuple[str, ...],
    name: str | None,
    owner: str | None,
    key: str | None,
    newer_than: float | None,
    older_than: float | None,
) -> Filter:
    now = time.time()
    return Filter(
        statuses=status,
        name=name and storable(name),
        owner=owner and storable(owner),
        key=key and storable(key),
        created_after=None if newer_than is None else now - newer_than,
        created_before=None if older_than is None else now - older_than,
    )
