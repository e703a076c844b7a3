"""`callboard stats`"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import click

from callboard_statemachine.state import Status

from .._debug.latency import Percentiles, figures
from .._debug.sources import open_source
from .._debug.timeline import duration
from .parameters import filter_of, filter_options, json_option, log_argument
from .terminal import Cell, heading, say, say_json, say_table


@click.command()
@log_argument
@filter_options
@json_option
def stats(log: Path, as_json: bool, **filters: Any) -> None:
    """Show counts and latency percentiles for each handler.

    Latency runs from a task's creation to its end, less the time for which it had a question open.
    That time is shown apart. Both cover finished tasks only, and JSON gives them in seconds.
    """
    with open_source(log) as source:
        handlers = figures(source, filter_of(**filters))
    if as_json:
        say_json([attrs.asdict(each) for each in handlers])
        return
    if not handlers:
        say("No tasks match.", err=True)
        return
    rows: list[list[Cell]] = [[h.name, *(f"{h.counts[s]:,}" for s in Status)] for h in handlers]
    say_table([heading("HANDLER", *(status.upper() for status in Status)), *rows], range(1, 6))
    _say_percentiles("LATENCY", {each.name: each.latency for each in handlers})
    _say_percentiles("WAITING FOR INPUT", {each.name: each.waiting for each in handlers})


def _say_percentiles(title: str, by_handler: Mapping[str, Percentiles | None]) -> None:
    rows: list[list[Cell]] = [
        [name, f"{each.count:,}", *map(duration, (each.p50, each.p90, each.p99, each.max))]
        for name, each in by_handler.items()
        if each is not None
    ]
    if rows:
        say()
        say_table([heading(title, "TASKS", "P50", "P90", "P99", "MAX"), *rows], range(1, 6))
