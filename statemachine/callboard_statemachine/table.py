"""The transition table: the only place that decides what becomes of a command."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, get_args

import attrs
from msgspec import Struct

from . import commands as c
from . import effects as do
from . import guards as when
from .events import Event, Record
from .fold import evolve
from .state import ENDED, HANDLED, LIVE, Phase, State

Guard: TypeAlias = Callable[[State, Any, float], bool]
Effect: TypeAlias = Callable[[State, Any, float], Event]


@attrs.frozen
class Ignore:
    """The command comes too late or again, which is no one's fault."""

    reason: str


@attrs.frozen
class Refuse:
    """The command is wrong, and its sender is told so."""

    reason: str


def _phases(phases: Phase | Iterable[Phase]) -> frozenset[Phase]:
    return frozenset([phases] if isinstance(phases, Phase) else phases)


@attrs.frozen
class Row:
    """In one of `phases`, given `command` and `guard`: do `then`, and be in phase `to`.

    The first row that fits applies. With no `to`, the phase stays as it is.
    """

    phases: frozenset[Phase] = attrs.field(converter=_phases)
    command: type
    guard: Guard | None
    then: list[Effect] | Ignore | Refuse = attrs.field(hash=False)
    to: Phase | None = None

    @property
    def events(self) -> tuple[Any, ...]:
        """The kinds of event that this row writes, in order. Each is a class, or a union."""
        effects = self.then if isinstance(self.then, list) else []
        return tuple(effect.__annotations__["return"] for effect in effects)


NEW, QUEUED, RUNNING, ASKING, SUSPENDED, STOPPING, COMPLETED, FAILED, CANCELLED = Phase
ACTIVE = {RUNNING, ASKING}
RESTING = {QUEUED, SUSPENDED}

# fmt: off
TABLE = (
    Row(NEW,       c.Create,     when.inherits,         [do.created, do.inherited], QUEUED),
    Row(NEW,       c.Create,     when.starts_at_once,   [do.created, do.started], RUNNING),
    Row(NEW,       c.Create,     None,                  [do.created], QUEUED),
    Row(NEW,       object,       None,                  Refuse("there is no such task")),
    Row(LIVE | ENDED, c.Create,  None,                  Refuse("the task exists already")),
    Row(ENDED,     object,       None,                  Ignore("the task has ended")),
    Row(RESTING,   c.OfAttempt,  None,                  Ignore("no handler is running")),
    Row(HANDLED,   c.OfAttempt,  when.stale_attempt,    Ignore("that attempt is over")),

    # Holding and starting
    Row(QUEUED,    c.FallDue,    when.waits_for_that,   [do.fell_due]),
    Row(LIVE,      c.FallDue,    None,                  Ignore("the task does not wait for that")),
    Row(QUEUED,    c.Admit,      when.waits_its_turn,   [do.admitted, do.started], RUNNING),
    Row(LIVE,      c.Admit,      None,                  Ignore("the task does not wait its turn")),
    Row(QUEUED,    c.Claim,      when.waits,            Ignore("the task waits its turn or its time")),
    Row(RESTING,   c.Claim,      when.holder_changed,   Ignore("another process came first")),
    Row(RESTING,   c.Claim,      None,                  [do.claimed]),
    Row(HANDLED,   c.Claim,      None,                  Ignore("a handler is running")),
    Row(QUEUED,    c.Start,      when.not_the_holder,   Ignore("another process holds the task")),
    Row(QUEUED,    c.Start,      when.stopping,         [do.started], STOPPING),
    Row(QUEUED,    c.Start,      when.questions_open,   [do.started], ASKING),
    Row(QUEUED,    c.Start,      None,                  [do.started], RUNNING),
    Row(LIVE,      c.Adopt,      when.same_parent,      Ignore("it has that parent")),
    Row(LIVE,      c.Adopt,      None,                  [do.adopted]),
    Row(LIVE - {QUEUED}, c.Start, None,                 Ignore("the task is not queued")),

    # Questions
    Row(ACTIVE,    c.Ask,        when.asked_already,    Ignore("these questions are recorded")),
    Row(ACTIVE,    c.Ask,        when.key_spent,        Refuse("a key is spent")),
    Row(ACTIVE,    c.Ask,        None,                  [do.asked], ASKING),
    Row(STOPPING,  c.Ask,        None,                  Refuse("the task is stopping")),
    Row(LIVE,      c.Answer,     when.answers_none,     Ignore("none of these keys is open")),
    Row(ASKING,    c.Answer,     when.answers_all,      [do.answered], RUNNING),
    Row(SUSPENDED, c.Answer,     when.answers_all,      [do.answered], QUEUED),
    Row(RESTING | {ASKING}, c.Answer, None,             [do.answered]),
    Row({RUNNING, STOPPING}, c.Withdraw, None,          Ignore("no question is open")),
    Row(ASKING,    c.Withdraw,   when.withdraws_none,   Ignore("none of these keys is open")),
    Row(ASKING,    c.Withdraw,   when.withdraws_all,    [do.withdrawn], RUNNING),
    Row(ASKING,    c.Withdraw,   None,                  [do.withdrawn]),

    # Messages
    Row(LIVE,      c.Send,       when.sent_already,     Ignore("that key has been sent")),
    Row(LIVE,      c.Send,       when.inbox_full,       Refuse("too many messages are unread")),
    Row(LIVE,      c.Send,       None,                  [do.sent]),
    Row(HANDLED,   c.Receive,    when.call_ended,       Ignore("the call has ended")),
    Row(HANDLED,   c.Receive,    when.has_message,      [do.received]),
    Row(HANDLED,   c.Receive,    when.too_late,         [do.received]),
    Row(HANDLED,   c.Receive,    when.listening,        Ignore("no message has come")),
    Row(HANDLED,   c.Receive,    None,                  [do.listening]),

    # Progress
    Row(HANDLED,   c.RecordCall, when.recorded_already, Ignore("that is on record")),
    Row(HANDLED,   c.RecordCall, None,                  [do.recorded]),
    Row(LIVE,      c.Wake,       when.sleeps_due,       [do.woke]),
    Row(LIVE,      c.Wake,       None,                  Ignore("no sleep is due")),
    Row(HANDLED,   c.CatchUp,    when.clears_suspicion, [do.caught_up]),
    Row(HANDLED,   c.CatchUp,    None,                  Ignore("the task is under no suspicion")),

    # The handler's end
    Row(ACTIVE,    c.Complete,   None,                  [do.completed], COMPLETED),
    Row(ACTIVE,    c.Continue,   None,                  [do.continued], QUEUED),
    Row(ACTIVE,    c.Fail,       when.retries_left,     [do.attempt_failed], QUEUED),
    Row(ACTIVE,    c.Fail,       None,                  [do.failed], FAILED),
    Row(ACTIVE,    c.Stop,       None,                  [do.cancelled], CANCELLED),
    Row(ACTIVE,    c.Suspend,    when.key_spent,        Refuse("a key is spent")),
    Row(ACTIVE,    c.Suspend,    when.has_questions,    [do.asked, do.suspended], SUSPENDED),
    Row(ASKING,    c.Suspend,    None,                  [do.suspended], SUSPENDED),
    Row(RUNNING,   c.Suspend,    None,                  [do.suspended], QUEUED),
    Row(ACTIVE,    c.Interrupt,  when.not_resumable,    [do.interrupted, do.failed_interrupted], FAILED),
    Row(ACTIVE,    c.Interrupt,  when.third_crash,      [do.interrupted, do.failed_crashing], FAILED),
    Row(ACTIVE,    c.Interrupt,  None,                  [do.interrupted], QUEUED),

    # Being told to stop
    Row(LIVE,      c.Cancel,     when.spared,           Ignore("its parent started it after the cancel")),
    Row({QUEUED, STOPPING}, c.Cancel,     when.nothing_new,      Ignore("a cancel is under way")),
    Row(RESTING,   c.Cancel,     when.unwinds,          [do.cancel_requested], QUEUED),
    Row(RESTING,   c.Cancel,     None,                  [do.cancel_requested, do.cancelled], CANCELLED),
    Row(HANDLED,   c.Cancel,     when.no_grace,         [do.cancel_requested, do.abandoned, do.cancelled], CANCELLED),
    Row(HANDLED,   c.Cancel,     None,                  [do.cancel_requested], STOPPING),
    Row({QUEUED, STOPPING}, c.Expire,     when.stopping,         Ignore("the task is stopping already")),
    Row(RESTING,   c.Expire,     when.unwinds,          [do.timed_out], QUEUED),
    Row(RESTING,   c.Expire,     None,                  [do.timed_out, do.failed_timeout], FAILED),
    Row(ACTIVE,    c.Expire,     None,                  [do.timed_out], STOPPING),
    Row(LIVE,      c.Abandon,    when.not_stopping,     Ignore("the task is not stopping")),
    Row(ACTIVE,    c.Unwind,     None,                  Ignore("the task is not stopping")),

    # Stopping
    Row(STOPPING,  c.Unwind,     when.unwinds_none,     Ignore("there is nothing to raise it in")),
    Row(STOPPING,  c.Unwind,     None,                  [do.unwound]),
    Row(STOPPING,  c.Interrupt,  when.unwinds_again,    [do.interrupted], QUEUED),
    Row(STOPPING,  c.Fail,       when.unwinds_again,    [do.attempt_failed], QUEUED),
    Row(STOPPING,  c.Continue,   when.yet_to_unwind,    [do.continued], QUEUED),
    Row(STOPPING,  c.Interrupt,  when.unwinds,          [do.interrupted, do.failed_crashing], FAILED),
    Row({QUEUED, STOPPING}, c.Abandon,    when.timed_out,        [do.abandoned, do.failed_timeout], FAILED),
    Row({QUEUED, STOPPING}, c.Abandon,    None,                  [do.abandoned, do.cancelled], CANCELLED),
    Row(STOPPING,  c.Interrupt,  when.timed_out,        [do.interrupted, do.failed_timeout], FAILED),
    Row(STOPPING,  c.Interrupt,  None,                  [do.interrupted, do.cancelled], CANCELLED),
    Row(STOPPING,  c.OfAttempt,  when.timed_out,        [do.failed_timeout], FAILED),
    Row(STOPPING,  c.Complete,   None,                  [do.completed], COMPLETED),
    Row(STOPPING,  c.Fail,       None,                  [do.failed], FAILED),
    Row(STOPPING,  c.Stop,       None,                  [do.cancelled], CANCELLED),
    Row(STOPPING,  c.Continue,   None,                  [do.cancelled], CANCELLED),
    Row(STOPPING,  c.Suspend,    None,                  [do.cancelled], CANCELLED),
)
# fmt: on

_ROWS = {
    (phase, command): [row for row in rows if phase in row.phases]
    for command in get_args(c.Command)
    for rows in [[row for row in TABLE if issubclass(command, row.command)]]
    for phase in Phase
}


class Decision(Struct, frozen=True, gc=False):
    """The row that applied, the events to commit, and the state once they are committed."""

    row: Row
    records: list[Record]
    state: State


def decide(state: State, command: c.Command, now: float, by: str) -> Decision:
    """Apply the table to one command."""
    # A task's history never runs backward, but deadlines count from the clock as it is now.
    at = now if now > state.updated_at else state.updated_at
    for row in _ROWS[state.phase, type(command)]:
        if row.guard is None or row.guard(state, command, now):
            break
    else:
        raise LookupError(f"the table has no row for {type(command).__name__} in {state.phase}")

    records: list[Record] = []
    if type(row.then) is list:
        expected = row.to or state.phase
        for effect in row.then:
            record = Record(state.id, state.seq + 1, at, by, effect(state, command, now))
            records.append(record)
            state = evolve(state, record)
        if state.phase is not expected:
            raise LookupError(f"{type(command).__name__} led to {state.phase}, not to {expected}")
    return Decision(row, records, state)
