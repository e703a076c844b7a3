"""Printing. Whatever a task says is shown as text, and never acts on the terminal."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

import click
import msgspec
from rich.cells import cell_len

from .._debug.exports import ascii_json
from .._debug.sources import Source
from .._snapshots import moment
from .._text import escaped

Cell: TypeAlias = str | tuple[str, str | None]  # text, perhaps with a colour

COLOURS = {
    "working": "blue",
    "input_required": "yellow",
    "completed": "green",
    "failed": "red",
    "cancelled": "magenta",
}
FAINT = "bright_black"


def styled(cell: Cell) -> str:
    text, colour = (cell, None) if isinstance(cell, str) else cell
    return click.style(escaped(text), fg=colour) if colour and text else escaped(text)


def say(*cells: Cell, err: bool = False) -> None:
    """Print one line. Colours are left out when it goes to a pipe or a file."""
    _echo("".join(map(styled, cells)), err)


def say_block(text: str, *, indent: int = 0, colour: str | None = None) -> None:
    """Print text that has several lines, such as a traceback."""
    for line in text.rstrip("\n").split("\n"):
        say(" " * indent, (line.expandtabs(), colour))


def say_json(value: object) -> None:
    """Print a value as one line of JSON."""
    click.echo(ascii_json(msgspec.json.encode(value)))


def say_if_masked(source: Source) -> None:
    if source.masked:
        say((f"The secrets in {source.path} were masked when it was exported.", "yellow"), err=True)


def table(rows: Sequence[Sequence[Cell]], right: Iterable[int] = ()) -> list[str]:
    """Lines of aligned columns. Nothing is cut or wrapped, so that `grep` finds all of it."""
    cells = [[styled(cell) for cell in row] for row in rows]
    sizes = [[cell_len(click.unstyle(cell)) for cell in row] for row in cells]
    widths, right = [max(column) for column in zip(*sizes, strict=True)], set(right)
    return [
        "  ".join(
            " " * (width - size) + cell if n in right else cell + " " * (width - size)
            for n, (cell, size, width) in enumerate(zip(row, row_sizes, widths, strict=True))
        ).rstrip()
        for row, row_sizes in zip(cells, sizes, strict=True)
    ]


def say_table(rows: Sequence[Sequence[Cell]], right: Iterable[int] = ()) -> None:
    say_lines(table(rows, right))


def say_lines(lines: Iterable[str]) -> None:
    """Print lines of a `table`, which are escaped already."""
    _echo("\n".join(lines))


def heading(*names: str) -> list[Cell]:
    return [(name, FAINT) for name in names]


def status_cell(status: str) -> Cell:
    return str(status), COLOURS.get(status)


def local_time(timestamp: float) -> str:
    return f"{moment(timestamp).astimezone():%Y-%m-%d %H:%M:%S %Z}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@contextlib.contextmanager
def progress(doing: str, total: Callable[[], int | None]) -> Iterator[Callable[[int], object]]:
    """A bar on stderr, if that is a terminal. Yields the function that moves it on."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import Progress

    # What is printed meanwhile goes above the bar, unless it is meant for a pipe.
    console, shared = Console(stderr=True, soft_wrap=True), sys.stdout.isatty()
    with Progress(console=console, transient=True, redirect_stdout=shared) as bars:
        yield functools.partial(bars.advance, bars.add_task(doing, total=total()))


def is_interactive() -> bool:
    """Whether there is someone to ask."""
    return sys.stdin is not None and sys.stdin.isatty()


def _echo(text: str, err: bool = False) -> None:
    click.echo(text, err=err, color=False if os.environ.get("NO_COLOR") else None)
