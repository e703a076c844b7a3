"""The conditions that choose between rows of the table. Their names appear in the docs."""

import math

from . import commands as c
from . import journal
from .state import State

MAX_CRASHES = 3


def stale_attempt(state: State, command: c.OfAttempt, now: float) -> bool:
    return command.attempt != state.attempt


def starts_at_once(state: State, command: c.Create, now: float) -> bool:
    return command.start


def holder_changed(state: State, command: c.Claim, now: float) -> bool:
    return state.holder != command.previous


def not_the_holder(state: State, command: c.Start, now: float) -> bool:
    return state.holder != command.holder


def questions_open(state: State, command: c.Command, now: float) -> bool:
    return bool(state.open)


def answerable(state: State, command: c.Answer, now: float) -> list[str]:
    """The keys that `command` can answer. A deadline holds even if no process was up to see it."""
    in_time = [key for key in command.responses if now < state.open.get(key, -math.inf)]
    return [key for key in in_time if not (command.from_owner and state.is_for_operator(key))]


def answers_none(state: State, command: c.Answer, now: float) -> bool:
    return not answerable(state, command, now)


def answers_all(state: State, command: c.Answer, now: float) -> bool:
    return len(answerable(state, command, now)) == len(state.open)


def withdraws_none(state: State, command: c.Withdraw, now: float) -> bool:
    return not any(key in state.open for key in command.keys)


def withdraws_all(state: State, command: c.Withdraw, now: float) -> bool:
    return sum(key in state.open for key in set(command.keys)) == len(state.open)


def asked_already(state: State, command: c.Ask, now: float) -> bool:
    return all(
        key in state.questions and state.questions[key].request == request
        for key, request in command.requests.items()
    )


def key_spent(state: State, command: c.Ask | c.Suspend, now: float) -> bool:
    return any(key in state.questions for key in command.requests)


def has_questions(state: State, command: c.Suspend, now: float) -> bool:
    return bool(command.requests)


def recorded_already(state: State, command: c.RecordCall, now: float) -> bool:
    return not journal.is_new(state, command.event)


def sleeps_due(state: State, command: c.Wake, now: float) -> bool:
    return bool(state.sleeps_due(now))


def call_ended(state: State, command: c.Receive, now: float) -> bool:
    entry = state.entry(command.call)
    return entry.outcome is not None or entry.is_past(state.attempt)


def unwinds_none(state: State, command: c.Unwind, now: float) -> bool:
    entries = map(state.entry, command.calls)
    return not state.unwinds or all(each.cut and not each.given_up for each in entries)


def sent_already(state: State, command: c.Send, now: float) -> bool:
    return state.inbox.is_repeat(command.message)


def inbox_full(state: State, command: c.Send, now: float) -> bool:
    return state.inbox.unread >= command.room


def has_message(state: State, command: c.Receive, now: float) -> bool:
    """A deadline holds even if no process was up to see it."""
    oldest = state.inbox.oldest(command.call.name)
    return oldest is not None and (command.deadline is None or oldest.at <= command.deadline)


def too_late(state: State, command: c.Receive, now: float) -> bool:
    return command.expired


def listening(state: State, command: c.Receive, now: float) -> bool:
    return command.call in state.waits


def inherits(state: State, command: c.Create, now: float) -> bool:
    return bool(command.inherits)


def waits_for_that(state: State, command: c.FallDue, now: float) -> bool:
    return state.waiting == command.waited_for


def waits_its_turn(state: State, command: c.Command, now: float) -> bool:
    return state.waiting == "turn"


def waits(state: State, command: c.Command, now: float) -> bool:
    return state.waiting is not None


def same_parent(state: State, command: c.Adopt, now: float) -> bool:
    return state.parent == command.parent


def clears_suspicion(state: State, command: c.CatchUp, now: float) -> bool:
    return state.crashes > 0 or (not state.caught_up and state.has_reason_to_wait(now))


def retries_left(state: State, command: c.Fail, now: float) -> bool:
    return command.unexpected and not command.cleanup and state.failures < state.spec.retries


def timed_out(state: State, command: c.Command, now: float) -> bool:
    """For a task that is stopping: a cancel, even a later one, wins over a timeout."""
    return not state.cancel_requested


def grace_of(state: State, command: c.Cancel) -> float:
    grace = state.spec.grace if command.grace is None else command.grace
    return grace if state.grace is None else min(grace, state.grace)


def grace_ends(state: State, command: c.Cancel, now: float) -> float:
    grace = grace_of(state, command)
    deadline = now + (state.time_to_unwind if grace and state.unwinds else grace)
    return deadline if state.stop_by is None else min(deadline, state.stop_by)


def no_grace(state: State, command: c.Cancel, now: float) -> bool:
    return grace_ends(state, command, now) <= now


def nothing_new(state: State, command: c.Cancel, now: float) -> bool:
    if not state.cancel_requested or no_grace(state, command, now):
        return False
    if state.unwinds:
        return grace_of(state, command) == state.grace
    return grace_ends(state, command, now) == state.stop_by


def spared(state: State, command: c.Cancel, now: float) -> bool:
    return command.with_parent and state.spec.spared


def unwinds(state: State, command: c.Command, now: float) -> bool:
    return state.unwinds and not (isinstance(command, c.Cancel) and no_grace(state, command, now))


def stopping(state: State, command: c.Command, now: float) -> bool:
    return state.stop_by is not None


def not_stopping(state: State, command: c.Command, now: float) -> bool:
    return state.stop_by is None


def unwinds_again(state: State, command: c.Fail | c.Interrupt, now: float) -> bool:
    if isinstance(command, c.Fail):
        return state.unwinds and retries_left(state, command, now)
    return state.unwinds and not third_crash(state, command, now)


def yet_to_unwind(state: State, command: c.Continue, now: float) -> bool:
    """The handler has not met the cancel, so the next round is to clean up for it."""
    return state.unwinds and not (state.round.stopping or command.met_cancel)


def not_resumable(state: State, command: c.Interrupt, now: float) -> bool:
    return not state.resumable and command.cause != "replay"


def third_crash(state: State, command: c.Interrupt, now: float) -> bool:
    """Or a later one, and with no other suspect at work."""
    to_blame = command.cause == "crash" and state.is_suspect(now) and command.suspects <= 1
    return to_blame and state.crashes + 1 >= MAX_CRASHES
