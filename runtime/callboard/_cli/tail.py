"""`callboard tail`"""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

import click

from callboard_statemachine.events import Cancelled, Completed, Failed, Record

from .._debug.sources import Source, open_source
from .._debug.timeline import describe, short_id
from .._errors import UnknownTask
from .._snapshots import moment
from .parameters import count, json_option, log_argument, task_argument
from .terminal import FAINT, say, say_json
from .views import event_json, kind_cell

POLL_EVERY = 0.1


@click.command()
@log_argument
@task_argument
@click.option(
    "-n",
    "--last",
    type=count(least=0),
    default=10,
    metavar="N",
    help="Begin with the last N events.  [default: 10]",
)
@json_option
def tail(log: Path, task: str | None, last: int, as_json: bool) -> None:
    """Follow events as they are committed.

    It follows all tasks until Ctrl-C, or one TASK until it ends. With --json, each event is a line.
    """
    with open_source(log) as source, contextlib.suppress(KeyboardInterrupt):
        events = _all(source, last) if task is None else _one(source, source.resolve(task), last)
        for record in events:
            if as_json:
                say_json(event_json(record))
                continue
            at = f"{moment(record.at).astimezone():%H:%M:%S.%f}"[:-3]
            place = f"{at}  {short_id(record.task)} {record.seq:>3}  "
            kind = kind_cell(record)
            gap = " " * (18 - len(record.event.kind()))
            say((place, FAINT), f"{record.by:<8}  ", kind, gap, describe(record))


def _all(source: Source, last: int) -> Iterator[Record]:
    for records in source.follow(back=last):
        yield from records
        if not records:
            if source.is_export:
                return
            time.sleep(POLL_EVERY)


def _one(source: Source, task: str, last: int) -> Iterator[Record]:
    seen, mask = max(source.extent(task)[1] - last, 0), source.masker()
    # The newest is read again, to tell a task that is quiet from one that has gone.
    while records := source.reader.records(task, after=seen - 1):
        yield from mask([record for record in records if record.seq > seen])
        if source.is_export or isinstance(records[-1].event, Completed | Failed | Cancelled):
            return
        seen = records[-1].seq
        time.sleep(POLL_EVERY)
    raise UnknownTask(f"Task {task} has ended, and has been pruned from {source.path}.")
