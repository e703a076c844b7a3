"""`callboard replay`"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from callboard_statemachine.events import Failed, Record

from .._debug.sources import open_source
from .._debug.timeline import Moment, duration, short_id, unfold
from .._snapshots import without_secrets
from .._values import from_json
from .parameters import json_option, log_argument, task_argument
from .terminal import (
    FAINT,
    Cell,
    counted,
    heading,
    local_time,
    say,
    say_block,
    say_if_masked,
    say_json,
    say_lines,
    status_cell,
    table,
)
from .views import client_json, event_json, kind_cell, say_state, say_value, state_json


@click.command()
@log_argument
@task_argument
@click.option(
    "--at",
    type=int,
    metavar="N",
    help="Show the state after event N, and what a client would have seen then.",
)
@json_option
def replay(log: Path, task: str | None, at: int | None, as_json: bool) -> None:
    """Show a task's timeline, event by event.

    Each line has the time since the event before, who caused it, and the transition that it made.
    No handler runs; `rerun` does that.
    """
    with open_source(log) as source:
        task = source.resolve(task)
        say_if_masked(source)
        if at is not None:
            _say_moment(source.shown(task, at), at, source.extent(task)[1], as_json)
            return
        records = without_secrets(source.records(task))
    if as_json:
        say_json([_json(entry) for entry in unfold(records)])
    else:
        _say_timeline(records)


def _json(entry: Moment) -> dict[str, Any]:
    phases = {"from": _before(entry), "to": entry.after.phase, "status": entry.after.status}
    return {**event_json(entry.record), "gap": round(entry.gap, 6), **phases}


def _before(entry: Moment) -> str | None:
    """None if the events before it have been pruned, or were not read."""
    return entry.before.phase if entry.before.seq == entry.record.seq - 1 else None


def _say_timeline(records: Sequence[Record]) -> None:
    rows = [heading("#", "GAP", "BY", "EVENT", "TRANSITION", "DETAIL")]
    tracebacks: list[str | None] = [None]
    for entry in unfold(records):
        rows.append(_row(entry))
        tracebacks.append(entry.traceback)
    state = entry.after
    say(f"{state.spec.name} {short_id(state.id)}, created {local_time(state.created_at)}")
    if records[0].seq > 1:
        say((f"The rounds before event {records[0].seq} have been pruned.", FAINT))
    say()
    for line, traceback in zip(table(rows, right=(0, 1)), tracebacks, strict=True):
        say_lines([line])
        if traceback:
            say_block(traceback, indent=4, colour="red")
    say()
    took = duration(state.updated_at - state.created_at)
    since = f" since {local_time(state.updated_at)}" if state.live else f" after {took}"
    say(status_cell(state.status), f"{since}, {counted(state.attempt, 'attempt')}")


def _row(entry: Moment) -> list[Cell]:
    record, before, after = entry.record, _before(entry), entry.after.phase
    return [
        (str(record.seq), FAINT),
        (f"+{duration(entry.gap)}" if entry.gap else "", FAINT if entry.gap < 1 else None),
        record.by,
        kind_cell(record),
        "" if before in (after, None) else f"{before} -> {after}",
        entry.line,
    ]


def _say_moment(records: Sequence[Record], seq: int, last: int, as_json: bool) -> None:
    entry = next(each for each in unfold(records) if each.record.seq >= seq)
    state = entry.after
    client = client_json(state)
    if isinstance(state.end, Failed) and (reply := from_json(state.end.reply)):
        reply.pop("filtered", None)  # MCP's note of whether middleware has seen it
        client |= {"mcp_result": reply} if reply else {}
    if as_json:
        say_json({"event": _json(entry), "state": state_json(state), "client": client})
        return
    say(f"After event {seq} of {last}, ", kind_cell(entry.record), ":")
    say()
    say_state(state, records, entry.record.at)
    say()
    say("A client would have seen:")
    say()
    say_value(client)
