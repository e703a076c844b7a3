"""Trying a deploy: what today's code would make of each live task, were it resumed now."""

from collections.abc import AsyncIterator, Iterator
from typing import Literal, TypeAlias

import attrs

from callboard_statemachine import events as e
from callboard_storage.errors import LogDamaged

from ..._api.board import Board, setup_of
from ..._errors import InvalidInput, UnknownTask, arguments_changed
from ..._values import Stored, from_json
from ..sources import LIVE, Listed, Source
from .marks import Mark
from .runner import handler_for, observe
from .script import script_of
from .tracebacks import headline_of
from .trail import Trail, Visit
from .verdict import Observed, additions, reason_of

Verdict: TypeAlias = Literal["changed", "past", "raises", "no_handler", "damaged", "unchecked"]

PAGE = 200  # tasks


@attrs.frozen
class Trouble:
    verdict: Verdict
    summary: str
    where: str | None = None  # the line of the user's code


async def try_live(board: Board, source: Source) -> AsyncIterator[tuple[Listed, Trouble | None]]:
    """Each task that is live, newest first, with what would go wrong. The board must be closed."""
    for task in _live_tasks(source):
        try:
            trouble = await _try(board, source, task.id)
        except UnknownTask:  # it has ended and been pruned since it was listed
            continue
        except LogDamaged as error:
            trouble = Trouble("damaged", str(error))
        if trouble and trouble.verdict in ("changed", "raises") and task.id in source.masked:
            trouble = Trouble("unchecked", f"With its secrets masked: {trouble.summary}")
        yield task, trouble


def _live_tasks(source: Source) -> Iterator[Listed]:
    before = None
    while page := source.listed(LIVE, before, PAGE):
        yield from page
        before = page[-1].id


async def _try(board: Board, source: Source, task: str) -> Trouble | None:
    script = script_of(source, task)
    state = script.state
    if not state.live or (state.stop_by is not None and not state.unwinds):
        return None  # its handler is not called again
    try:
        handler = handler_for(board, script)
    except InvalidInput as error:
        return Trouble("no_handler", str(error))
    if state.resumable and state.calls:
        return _judge(await observe(board, script, Trail(script.resumed())))
    # There is nothing to replay, or else the handler may not be called twice.
    try:
        if handler.parameters is None:
            handler.check(from_json(state.spec.arguments), setup_of(board).limits)
        else:
            handler.parameters.load(Stored(state.spec.arguments, state.spec.types))
    except InvalidInput as error:
        return Trouble("changed", str(arguments_changed(error)))
    return None


def _judge(run: Observed) -> Trouble | None:
    error, end, where = run.error, run.state.end, run.where
    if isinstance(error, UnknownTask):
        return Trouble(
            "unchecked", "The handler looks for a task that is not on its record.", where
        )
    if isinstance(end, e.Failed) and reason_of(end.error) == "changed":
        return Trouble("changed", end.error.message, where)
    if isinstance(end, e.Failed) and reason_of(end.error) != "timeout":
        how = f"fails: {end.error.message}" if error is None else f"raises {headline_of(error)}"
        return Trouble("raises", f"The handler {how}", where)
    if run.giving_up is not None:
        return Trouble("unchecked", f"The handler's own timer for {run.giving_up} is too long.")
    for visit in [*additions(run), *filter(None, [run.started_child])]:
        if (later := _passed(run.trail, visit)) is not None:
            how = f"The handler comes to {visit}, which is new, and the record goes on to {later}."
            return Trouble("past", f"{how} Put it under `if await task.patched(...)`.", where)
    if not run.ended and not run.waits and (missed := run.trail.missed()):
        return Trouble("unchecked", f"The handler is too slow to come to {missed[0]}.", where)
    return None


def _passed(trail: Trail, new: Visit) -> Mark | None:
    """The call on record that this one has come ahead of, if there is one."""
    before = new.after
    while before is not None and before.mark is None:
        before = before.after
    since = before.mark.seq if before and before.mark else 0  # earlier ones were left out
    # A new step holds its branch up, so a call that seems to follow it is another thread's.
    behind, reached = {new} - {*trail.held}, list[Mark]()
    for visit in trail.visits.values():
        if visit.after in behind:
            behind.add(visit)
            reached += filter(None, [trail.call.expected.get(visit.call)])
    return next(iter([*reached, *(mark for mark in trail.missed() if mark.seq >= since)]), None)
