"""Checking a log: its events against the transition table, and its indexes against its events."""

from collections.abc import Callable, Collection, Iterator, Sequence

import attrs

from callboard_statemachine import commands as c
from callboard_statemachine import events as e
from callboard_statemachine.events import Record
from callboard_statemachine.fold import evolve
from callboard_statemachine.state import State
from callboard_statemachine.table import decide
from callboard_storage.browsing import totals
from callboard_storage.browsing.audit import Stored, stored_tasks
from callboard_storage.errors import LogDamaged, LogError
from callboard_storage.rows import INDEX_COLUMNS, index_row, queued_row, round_rows

from .sources import Source


@attrs.frozen
class Problem:
    """Something wrong with the file, with a task, or with one event of a task."""

    message: str
    task: str | None = None
    seq: int | None = None
    repairable: bool = False

    def __str__(self) -> str:
        event = "" if self.seq is None else f", event {self.seq}"
        return self.message if self.task is None else f"task {self.task}{event}: {self.message}"


@attrs.define
class Report:
    tasks: int = 0
    events: int = 0
    problems: list[Problem] = attrs.Factory(list)


def size(source: Source) -> int | None:
    """How many events there are to check, if the log is sound enough to say."""
    try:
        return totals.count_events(source.reader)
    except LogError:
        return None


def verify(source: Source, advance: Callable[[int], object] = lambda events: None) -> Report:
    """Check everything, a page at a time. Of each task, only the first fault is reported."""
    report, missing = Report(), source.reader.missing_parts()
    if "events" in missing:
        return Report(problems=[Problem("the table of events is missing")])
    report.problems += [Problem(f"{name} is missing", repairable=True) for name in missing]
    try:
        for stored in stored_tasks(source.reader):
            report.tasks += 1
            report.events += len(stored.records)
            if problem := _check(stored, source.masked.get(stored.task, ())):
                report.problems.append(problem)
            advance(len(stored.records))
        faults = source.reader.structural_faults()
    except LogDamaged as error:
        faults = [str(error.__cause__ or error)]
    report.problems += [Problem(f"SQLite: {f}", repairable=" index " in f) for f in faults]
    return report


def repair(source: Source, problems: Sequence[Problem]) -> None:
    """Rebuild what `verify` found wrong with the indexes. Events are never touched."""
    repairable = [problem for problem in problems if problem.repairable]
    if any(problem.task is None for problem in repairable):
        source.reader.restore_schema()
    source.reader.rebuild_index([each.task for each in repairable if each.task])


def _check(stored: Stored, masked: Collection[int]) -> Problem | None:
    state = follow_table(stored.task, stored.records, masked)
    if isinstance(state, Problem):
        return state
    if stored.unreadable is not None:
        seq, why = stored.unreadable
        return Problem(f"it is unreadable ({why})", stored.task, seq)
    if not state.seq:
        return Problem("the index has it, but it has no events", stored.task, repairable=True)
    if stored.index_row is None:
        return Problem("the index lacks it", stored.task, repairable=True)
    for column, found, due in zip(INDEX_COLUMNS, stored.index_row, index_row(state), strict=True):
        if found != due:
            message = f"the index has {column} {found!r}, and the events say {due!r}"
            return Problem(message, stored.task, repairable=True)
    if stored.queued_row != queued_row(state):
        return Problem("the index of queues is wrong about it", stored.task, repairable=True)
    if stored.round_rows != round_rows(stored.records[1:]):
        return Problem("the index of rounds is wrong about it", stored.task, repairable=True)
    return None


def follow_table(
    task: str, records: Sequence[Record], masked: Collection[int] = ()
) -> State | Problem:
    """The task's state, if the table could have written these events. Else the first bad one."""
    state, allowed = State(task), 0
    for place, record in enumerate(records):
        if not place and record.seq > 1 and isinstance(record.event, e.Continued):
            allowed = 1  # the rounds before it have been pruned
        elif record.seq != state.seq + 1:
            return Problem("it is missing", task, state.seq + 1)
        if record.at < state.updated_at:
            return Problem("it is dated before the event that it follows", task, record.seq)
        if record.seq in masked and isinstance(record.event, e.Sent):
            allowed = 1  # it may pass for a repeat, if only a secret told it from an earlier one
        allowed = allowed or _decided_together(state, records[place : place + 3])
        if not allowed:
            why = f"the table does not allow this {record.event.kind()!r} in phase '{state.phase}'"
            return Problem(why, task, record.seq)
        state, allowed = evolve(state, record), allowed - 1
    return state


def _decided_together(state: State, records: Sequence[Record]) -> int:
    """How many of the next events one command accounts for. The log does not keep commands."""
    first = records[0]
    tries = [(command, first.at) for command in _commands_behind(state, first)]
    if first.at == state.updated_at:  # the clock may have been set back to before this date
        tries += [(command, 0.0) for command, _ in tries]
        if isinstance(cancel := first.event, e.CancelRequested):
            tries.append((c.Cancel(cancel.grace or 1.0), cancel.deadline - 1))
    for command, now in tries:
        due = decide(state, command, now, first.by).records
        if 0 < len(due) <= len(records) and all(map(_agree, due, records)):
            return len(due)
    return 0


def _agree(due: Record, found: Record) -> bool:
    # Other events hold deadlines and wording, which another release may work out differently.
    if isinstance(due.event, e.Started | e.Answered | e.Withdrawn):
        return due.event == found.event
    return type(due.event) is type(found.event)


def _commands_behind(state: State, record: Record) -> Iterator[c.Command]:
    """The commands whose first event could be this one, those with more events first."""
    attempt = state.attempt
    match event := record.event:
        case e.Created():
            yield c.Create(event, inherits=(e.Earlier(0, "", e.Woke(())),))
            yield c.Create(event, start=True)
            yield c.Create(event)
        case e.Claimed(holder):
            yield c.Claim(state.holder, holder)
        case e.Started():
            yield c.Start(state.holder or "")
        case e.Asked(requests):
            yield c.Suspend(attempt, requests)
            yield c.Ask(attempt, requests)
        case e.Answered(responses):
            yield c.Answer(responses)
        case e.Withdrawn(keys, reason):
            yield c.Withdraw(attempt, keys, reason)
        case e.Woke():
            yield c.Wake()
            yield c.RecordCall(attempt, event)
        case e.Unwound(calls):
            yield c.Unwind(attempt, calls)
        case e.Sent():
            yield c.Send(event, room=state.inbox.unread + 1)
        case e.Received(call, missed=missed):
            yield c.Receive(attempt, call, 0.0 if missed else None, missed)
        case e.FellDue():
            yield from (c.FallDue("earlier"), c.FallDue("time"))
        case e.Admitted(holder):
            yield c.Admit(holder)
        case e.Adopted(parent):
            yield c.Adopt(parent)
        case e.CaughtUp():
            yield c.CatchUp(attempt)
        case e.Suspended():
            yield c.Suspend(attempt, {})
        case e.AttemptFailed():
            yield c.Fail(attempt, e.Error(0, ""), unexpected=True)
        case e.Interrupted(cause, suspects):
            yield c.Interrupt(attempt, cause, suspects)
        case e.CancelRequested(deadline, grace):
            yield c.Cancel(deadline - record.at if grace is None else grace)
        case e.TimedOut():
            yield c.Expire()
        case e.Abandoned():
            yield c.Abandon()
        case e.Completed(result):
            yield c.Complete(attempt, result)
        case e.Continued(spec):
            yield c.Continue(attempt, spec.arguments)
        case e.Failed(error):
            yield c.Fail(attempt, error)
        case e.Cancelled():
            yield c.Stop(attempt)
        case _ if isinstance(event, e.OfHandler):
            yield c.RecordCall(attempt, event)
