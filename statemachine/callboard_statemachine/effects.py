"""How a row of the table makes each of its events. The return type names the event in the docs."""

from . import commands as c
from . import events as e
from .guards import MAX_CRASHES, answerable, grace_ends
from .state import State

INTERNAL_ERROR = -32603  # JSON-RPC's code, which MCP clients expect
FIRST_BACKOFF = 1.0
LONGEST_BACKOFF = 300.0
IDLE_ROUND_PAUSE = 0.25


def stated_error(reason: str, message: str) -> e.Error:
    """An error of Callboard's own. Programs tell these apart by `data.reason`."""
    return e.Error(INTERNAL_ERROR, message, e.Json(e.encode({"reason": reason})))


def created(state: State, command: c.Create, now: float) -> e.Created:
    return command.spec


def claimed(state: State, command: c.Claim, now: float) -> e.Claimed:
    return e.Claimed(command.holder)


def started(state: State, command: c.Command, now: float) -> e.Started:
    return e.Started(state.attempt + 1)


def status_set(state: State, command: c.SetStatus, now: float) -> e.StatusSet:
    return command.said


def asked(state: State, command: c.Ask | c.Suspend, now: float) -> e.Asked:
    timeout = command.timeout if isinstance(command, c.Ask) else None
    return e.Asked(command.requests, command.message, None if timeout is None else now + timeout)


def answered(state: State, command: c.Answer, now: float) -> e.Answered:
    return e.Answered({key: command.responses[key] for key in answerable(state, command, now)})


def withdrawn(state: State, command: c.Withdraw, now: float) -> e.Withdrawn:
    return e.Withdrawn(tuple(key for key in state.open if key in command.keys), command.reason)


def step_begun(state: State, command: c.BeginStep, now: float) -> e.StepBegun:
    return e.StepBegun(command.name)


def step_recorded(state: State, command: c.RecordStep, now: float) -> e.StepRecorded:
    return e.StepRecorded(command.name, command.result, command.began_at, command.types)


def sleep_begun(state: State, command: c.Sleep, now: float) -> e.SleepBegun:
    return e.SleepBegun(command.name, now + command.duration)


def caught_up(state: State, command: c.CatchUp, now: float) -> e.CaughtUp:
    return e.CaughtUp()


def suspended(state: State, command: c.Suspend, now: float) -> e.Suspended:
    # With nothing to wait for, a handler that keeps asking to be called again would spin.
    return e.Suspended(command.memo, None if state.open else now + IDLE_ROUND_PAUSE)


def attempt_failed(state: State, command: c.Fail, now: float) -> e.AttemptFailed:
    backoff = min(FIRST_BACKOFF * 2 ** min(state.failures, 30), LONGEST_BACKOFF)
    return e.AttemptFailed(command.traceback, now + backoff)


def interrupted(state: State, command: c.Interrupt, now: float) -> e.Interrupted:
    return e.Interrupted(command.cause)


def cancel_requested(state: State, command: c.Cancel, now: float) -> e.CancelRequested:
    return e.CancelRequested(grace_ends(state, command, now))


def timed_out(state: State, command: c.Expire, now: float) -> e.TimedOut:
    return e.TimedOut(now + state.spec.grace)


def abandoned(state: State, command: c.Command, now: float) -> e.Abandoned:
    return e.Abandoned()


def completed(state: State, command: c.Complete, now: float) -> e.Completed:
    return e.Completed(command.result, command.meta, command.types)


def cancelled(state: State, command: c.Command, now: float) -> e.Cancelled:
    return e.Cancelled(command.message if isinstance(command, c.Stop) else None)


def failed(state: State, command: c.Fail, now: float) -> e.Failed:
    return e.Failed(command.error, command.traceback, command.reply)


def failed_timeout(state: State, command: c.Command, now: float) -> e.Failed:
    message = f"The task did not finish within its timeout of {state.spec.timeout or 0:g} s."
    traceback = command.traceback if isinstance(command, c.Fail) else None
    return e.Failed(stated_error("timeout", message), traceback)


def failed_interrupted(state: State, command: c.Interrupt, now: float) -> e.Failed:
    how = "shut down" if command.cause == "shutdown" else "died"
    message = f"The task was interrupted: its process {how}, and it is not set to resume."
    return e.Failed(stated_error("interrupted", message))


def failed_crashing(state: State, command: c.Interrupt, now: float) -> e.Failed:
    message = f"The task's process died {MAX_CRASHES} times in a row while it was working."
    return e.Failed(stated_error("crashed", message))
