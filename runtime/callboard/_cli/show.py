"""`callboard show`"""

import time
from pathlib import Path

import click

from callboard_storage.sqlite.locks import pid_of

from .._debug.sources import open_source
from .._debug.successors import successor
from .._debug.timeline import holder_name, short_id
from .parameters import json_option, log_argument, task_argument
from .terminal import Cell, say_json
from .views import say_state, state_json

CHILDREN_SHOWN = 20


@click.command()
@log_argument
@task_argument
@json_option
def show(log: Path, task: str | None, as_json: bool) -> None:
    """Show a task as it is now, and which process holds it."""
    with open_source(log) as source:
        state = source.state(source.resolve(task))
        records, now = source.shown(state.id), time.time()
        later = successor(source, state)
        retried = later is not None and source.state(later).spec.lineage
        holder = state.holder if state.live else None
        alive = None if holder is None else source.holder_is_alive(holder)
        children = source.children(state, limit=-1 if as_json else CHILDREN_SHOWN + 1)
    if as_json:
        held = holder and {"id": holder, "pid": pid_of(holder), "alive": alive}
        relatives = {"children": [child.id for child in children], "replaced_by": later}
        say_json({**state_json(state), "holder": held, **relatives})
        return
    rows: list[tuple[str, Cell]] = []
    if later is not None:
        rows.append(("retried as" if retried else "replaced by", later))
    if holder is not None:
        rows.append(("holder", _holder_cell(holder, alive)))
    if len(children) > CHILDREN_SHOWN:
        rows.append(("children", f"the newest {CHILDREN_SHOWN}; --json has all"))
    for child in children[-CHILDREN_SHOWN:]:
        rows.append(("child", f"{short_id(child.id)} {child.name} ({child.status})"))
    say_state(state, records, now, *rows)


def _holder_cell(holder: str, alive: bool | None) -> Cell:
    name = holder_name(holder)
    if alive is False:
        return f"{name} (gone: the next board to open the log takes over)", "red"
    return f"{name} (alive)" if alive else name
