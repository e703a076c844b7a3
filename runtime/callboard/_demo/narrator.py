"""How the demo looks. Colours and the spinner are left out when it is piped."""

import itertools
from contextlib import AbstractContextManager, nullcontext

import click
from rich.console import Console
from rich.text import Text

from callboard_statemachine.state import Status

from ..mcp import RemoteTask

INDENT = " " * 3
LABEL = 16  # columns, enough for `input_required`

_COLOURS = {Status.WORKING: "blue", Status.INPUT_REQUIRED: "yellow"}


class Narrator:
    def __init__(self) -> None:
        self._console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
        self._acts = itertools.count(1)
        self._said: str | None = None

    def title(self, name: str, line: str) -> None:
        self._console.print(Text.assemble((name, "bold"), ": ", line))

    def act(self, title: str) -> None:
        """Begin the next numbered part."""
        self.heading(f"{next(self._acts)}. {title}")

    def heading(self, title: str) -> None:
        self._console.print(f"\n{title}", style="bold")

    def fact(self, label: str, text: str, colour: str = "dim") -> None:
        self._console.print(Text.assemble(INDENT, (label.ljust(LABEL), colour), text))

    def aside(self, text: str) -> None:
        self._console.print(INDENT + text, style="dim")

    def status(self, task: RemoteTask) -> None:
        """What a live task has to say. Just after an answer that is still the question."""
        if task.message and task.status in _COLOURS:
            if task.questions or task.message != self._said:
                self.fact(task.status, task.message, _COLOURS[task.status])
            self._said = task.message

    def confirm(self, question: str) -> bool:
        return click.confirm(INDENT + click.style(question, fg="yellow"), default=True)

    def command(self, command: str, purpose: str) -> None:
        self._console.print(Text.assemble(INDENT, (command, "cyan"), (f"  # {purpose}", "dim")))

    def quote(self, output: str) -> None:
        """Another command's output. On a terminal its lines are cut to fit, not wrapped."""
        for line in Text.from_ansi(output.rstrip("\n")).split(allow_blank=True):
            line = Text(INDENT) + line if line else line
            if self._console.is_terminal:
                line.truncate(self._console.width, overflow="ellipsis")
            self._console.print(line)

    def waiting(self, text: str) -> AbstractContextManager[object]:
        return self._console.status(text) if self._console.is_terminal else nullcontext()
