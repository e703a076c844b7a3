"""How a row of the table makes each of its events. The return type names the event in the docs."""

import hashlib

from msgspec.structs import replace

from . import commands as c
from . import events as e
from .guards import answerable, grace_ends, grace_of, has_message
from .state import State, in_round

INTERNAL_ERROR = -32603  # JSON-RPC's code, which MCP clients expect
FIRST_BACKOFF = 1.0
LONGEST_BACKOFF = 300.0
JITTER = 0.2
IDLE_ROUND_PAUSE = 0.25


def stated_error(reason: str, message: str) -> e.Error:
    """An error of Callboard's own. Programs tell these apart by `data.reason`."""
    return e.Error(INTERNAL_ERROR, message, e.Json(e.encode({"reason": reason})))


def backoff(failures: int, of: str) -> float:
    """How long to wait before the next try, after this many earlier failures.

    What failed together must not come back together, so a hash of what is tried takes a little off.
    """
    hashed = hashlib.blake2b(e.encode([failures, of]), digest_size=2).digest()
    share = 1 - JITTER * int.from_bytes(hashed) / 2**16
    return min(FIRST_BACKOFF * 2.0 ** min(failures, 30), LONGEST_BACKOFF) * share


def created(state: State, command: c.Create, now: float) -> e.Created:
    return command.spec


def claimed(state: State, command: c.Claim, now: float) -> e.Claimed:
    return e.Claimed(command.holder)


def started(state: State, command: c.Command, now: float) -> e.Started:
    return e.Started(state.attempt + 1)


def recorded(state: State, command: c.RecordCall, now: float) -> e.OfHandler:
    return command.event


def asked(state: State, command: c.Ask | c.Suspend, now: float) -> e.Asked:
    if isinstance(command, c.Suspend):
        return e.Asked(command.requests, command.message)
    timeout = state.question_timeout if command.timeout is None else command.timeout
    deadline = None if timeout is None else now + timeout
    where = command.after, command.twin, command.inside
    return e.Asked(command.requests, command.message, deadline, *where, command.for_operator)


def answered(state: State, command: c.Answer, now: float) -> e.Answered:
    return e.Answered({key: command.responses[key] for key in answerable(state, command, now)})


def withdrawn(state: State, command: c.Withdraw, now: float) -> e.Withdrawn:
    return e.Withdrawn(tuple(key for key in command.keys if key in state.open), command.reason)


def woke(state: State, command: c.Wake, now: float) -> e.Woke:
    return e.Woke(state.sleeps_due(now))


def listening(state: State, command: c.Receive, now: float) -> e.Waiting:
    message = f"Waiting for the message {command.call.name!r}."
    return e.Waiting(command.call, message, command.deadline, _secrets(command))


def _secrets(command: c.Receive) -> dict[str, tuple[str, ...]] | None:
    return {command.call.name: command.secrets} if command.secrets else None


def unwound(state: State, command: c.Unwind, now: float) -> e.Unwound:
    return e.Unwound(command.calls)


def sent(state: State, command: c.Send, now: float) -> e.Sent:
    return command.message


def received(state: State, command: c.Receive, now: float) -> e.Received:
    missed = not has_message(state, command, now)
    return e.Received(command.call, command.call.name, command.deadline, missed, _secrets(command))


def fell_due(state: State, command: c.FallDue, now: float) -> e.FellDue:
    return e.FellDue()


def admitted(state: State, command: c.Admit, now: float) -> e.Admitted:
    return e.Admitted(command.holder)


def adopted(state: State, command: c.Adopt, now: float) -> e.Adopted:
    return e.Adopted(command.parent)


def inherited(state: State, command: c.Create, now: float) -> e.Inherited:
    return e.Inherited(command.inherits)


def caught_up(state: State, command: c.CatchUp, now: float) -> e.CaughtUp:
    return e.CaughtUp()


def suspended(state: State, command: c.Suspend, now: float) -> e.Suspended:
    # With nothing to wait for, a handler that keeps asking to be called again would spin.
    return e.Suspended(
        command.memo, None if state.open else now + IDLE_ROUND_PAUSE, state.forgettable
    )


def attempt_failed(state: State, command: c.Fail, now: float) -> e.AttemptFailed:
    pause = backoff(state.failures, state.id) if command.backoff is None else command.backoff
    return e.AttemptFailed(command.traceback, now + pause, state.forgettable)


def interrupted(state: State, command: c.Interrupt, now: float) -> e.Interrupted:
    return e.Interrupted(command.cause, command.suspects)


def cancel_requested(state: State, command: c.Cancel, now: float) -> e.CancelRequested:
    grace = grace_of(state, command) if state.unwinds else None
    return e.CancelRequested(grace_ends(state, command, now), grace)


def timed_out(state: State, command: c.Expire, now: float) -> e.TimedOut:
    return e.TimedOut(now + (state.time_to_unwind if state.unwinds else state.spec.grace))


def abandoned(state: State, command: c.Command, now: float) -> e.Abandoned:
    return e.Abandoned()


def completed(state: State, command: c.Complete, now: float) -> e.Completed:
    return e.Completed(command.result, command.meta, command.types)


def continued(state: State, command: c.Continue, now: float) -> e.Continued:
    inbox, round = state.inbox, state.spec.round + 1
    for entry in map(state.entry, reversed(command.unseen)):
        if entry.message is not None and not entry.passed_over:
            inbox = inbox.with_oldest(entry.message)
    unread, read_keys = inbox.for_next_round()
    reached = max(command.now, state.began_at or 0)  # later than now, if the clock was set back
    spec = replace(
        state.spec,
        arguments=command.arguments,
        types=command.types,
        holder=state.holder,
        first=in_round(state.id, round),
        began_at=reached if reached > max(now, state.updated_at) else None,
        format=3,
        round=round,
        started_with=_started_with(state.spec),
        published=state.published,
        read_keys=read_keys or None,
        secrets=inbox.secrets,
    )
    stop: e.CancelRequested | e.TimedOut | None = None
    if (deadline := state.stop_by) is not None:
        stop = (
            e.CancelRequested(deadline, state.grace) if state.cancelling else e.TimedOut(deadline)
        )
    return e.Continued(
        spec, state.created_at, state.attempt, state.parent, state.output.count, unread, stop
    )


def _started_with(spec: e.Created) -> tuple[e.Json, e.Json] | None:
    """A repeated start is compared with them, and a protocol's guards are asked about them."""
    if spec.round or (spec.key is None and spec.origin == e.NULL):
        return spec.started_with
    return spec.arguments, spec.types


def cancelled(state: State, command: c.Command, now: float) -> e.Cancelled:
    if isinstance(command, c.Stop):
        return e.Cancelled(command.message, command.cleanup)
    return e.Cancelled()


def failed(state: State, command: c.Fail, now: float) -> e.Failed:
    return e.Failed(command.error, command.traceback, command.reply, command.cleanup)


def failed_timeout(state: State, command: c.Command, now: float) -> e.Failed:
    if (timeout := state.spec.timeout) is not None:
        message = f"The task did not finish within its timeout of {timeout:g} s."
    else:
        message = f"The task timed out after {state.spec.idle or 0:g} s with no progress."
    traceback = command.traceback if isinstance(command, c.Fail) else None
    return e.Failed(stated_error("timeout", message), traceback)


def failed_interrupted(state: State, command: c.Interrupt, now: float) -> e.Failed:
    how = "shut down" if command.cause == "shutdown" else "died"
    message = f"The task was interrupted: its process {how}, and it is not set to resume."
    return e.Failed(stated_error("interrupted", message))


def failed_crashing(state: State, command: c.Interrupt, now: float) -> e.Failed:
    message = f"The task's process died {state.crashes} times in a row while it was working."
    return e.Failed(stated_error("crashed", message))
