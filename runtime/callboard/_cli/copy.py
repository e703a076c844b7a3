"""`callboard copy`"""

import contextlib
import itertools
import os
from pathlib import Path

import click
import trio

from callboard_statemachine.events import encode
from callboard_statemachine.fold import fold
from callboard_storage.browsing import totals
from callboard_storage.browsing.audit import stored_tasks
from callboard_storage.errors import LogDamaged, LogError, NoLog
from callboard_storage.opening import open_store
from callboard_storage.store import Append, Cursor

from .._debug.sources import Source, open_log
from .._debug.verify import Report, verify
from .._engine.loops.hosts import TrioHost
from .parameters import Location
from .terminal import counted, say

BATCH_BYTES = 2**18  # of events, to a transaction


@click.command()
@click.argument("origin", metavar="FROM", type=Location())
@click.argument("destination", metavar="TO", type=Location())
def copy(origin: Path, destination: Path) -> None:
    """Copy a stopped log to a new file or PostgreSQL schema, and verify the copy.

    Live tasks go on once a board opens TO. FROM is left as it was: open it no more, or they will
    run in both.
    """
    with open_log(origin) as source:
        _must_be_stopped(source)
        with contextlib.suppress(NoLog), open_log(destination) as target:
            if totals.count_events(target.reader) or totals.cursors(target.reader):
                raise LogError(f"{destination} is not empty. Copy to a new file or schema.")
            _must_be_stopped(target)
        _must_be_sound(source)
        try:
            trio.run(_write, source, os.fspath(destination))
            with open_log(destination) as target:
                report = _must_be_sound(target)
                _must_be_stopped(source)
                if not _same(source, target):
                    raise LogError(f"{origin} changed while it was being copied.")
        except LogError as error:
            raise LogError(f"{error} Remove what was copied before you try again.") from error
    sizes = f"{counted(report.tasks, 'task')}, {counted(report.events, 'event')}"
    say(f"Copied {origin} to {destination}, and ", ("verified", "green"), f" it: {sizes}.")


def _must_be_stopped(log: Source) -> None:
    if holders := log.reader.living_holders():
        raise LogError(
            f"{log.path} is in use by {counted(len(holders), 'board')}"
            f" ({', '.join(sorted(holders))}). Stop every process that has it open."
        )


def _must_be_sound(log: Source) -> Report:
    report = verify(log)
    if report.problems:
        raise LogDamaged(f"{log.path} has a problem: {report.problems[0]}. Run `callboard verify`.")
    return report


async def _write(source: Source, location: str) -> None:
    store = await open_store(location, TrioHost(), lambda: None)
    try:
        batch, size = list[Append](), 0
        for stored in stored_tasks(source.reader):
            batch.append(Append(stored.records, fold(stored.task, stored.records), is_copy=True))
            size += sum(len(encode(record.event)) for record in stored.records)
            if size > BATCH_BYTES:
                await store.append(batch)
                batch, size = [], 0
        cursors = totals.cursors(source.reader)
        await store.append(batch, [Cursor(name, 1, value) for name, value in cursors.items()])
    finally:
        await store.close()


def _same(source: Source, target: Source) -> bool:
    pairs = itertools.zip_longest(stored_tasks(source.reader), stored_tasks(target.reader))
    cursors = totals.cursors(source.reader), totals.cursors(target.reader)
    return all(one == other for one, other in itertools.chain(pairs, [cursors]))
