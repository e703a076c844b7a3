"""Draw docs/state-machine.md from the table: `python -m tests.statemachine.page`."""

import re
from pathlib import Path

from callboard_statemachine.commands import OfAttempt
from callboard_statemachine.state import ENDED, HANDLED, LIVE, Phase
from callboard_statemachine.table import TABLE, Ignore, Refuse

PAGE = Path(__file__).parents[2] / "docs" / "state-machine.md"

_GROUPS = {"live": LIVE, "ended": ENDED, "handled": HANDLED}
_COMMANDS = {object: "any", OfAttempt: "any of an attempt"}


def diagram():
    arrows = {}
    for row in TABLE:
        for phase in Phase:
            if phase in row.phases and row.to not in (None, phase):
                arrows.setdefault((phase, row.to), {})[row.command.__name__] = None
    lines = [
        f"    {'[*]' if origin is Phase.NEW else origin} --> {to}: "
        + ", ".join(name.replace("OfAttempt", "any outcome") for name in commands)
        for (origin, to), commands in arrows.items()
    ]
    return "\n".join(["```mermaid", "stateDiagram-v2", *lines, "```"])


def _phases(phases):
    names = []
    for name, group in _GROUPS.items():
        if group <= phases:
            names.append(f"*{name}*")
            phases -= group
    return ", ".join([*(phase for phase in Phase if phase in phases), *names])


def _outcome(row):
    match row.then:
        case Ignore(reason):
            return f"ignored: {reason}"
        case Refuse(reason):
            return f"refused: {reason}"
    return ", ".join(
        f"`{each.kind()}`" if isinstance(each, type) else "its event" for each in row.events
    )


def table():
    lines = ["| Phase | Command | Guard | Events | Next phase |", "|---|---|---|---|---|"]
    for row in TABLE:
        cells = (
            _phases(row.phases),
            _COMMANDS.get(row.command, row.command.__name__),
            "" if row.guard is None else row.guard.__name__.replace("_", " "),
            _outcome(row),
            row.to or "",
        )
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def redrawn(page):
    """`page` with what is between its markers drawn afresh."""
    for draw in diagram, table:
        begin, end = f"<!-- {draw.__name__} -->", f"<!-- /{draw.__name__} -->"
        before, _, after = re.split(f"{begin}|{end}", page)
        page = f"{before}{begin}\n\n{draw()}\n\n{end}{after}"
    return page


if __name__ == "__main__":
    PAGE.write_text(redrawn(PAGE.read_text("utf-8")), "utf-8")
