"""The conditions that choose between rows of the table. Their names appear in the docs."""

from . import commands as c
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
    deadlines = {key: state.questions[key].deadline for key in state.open}
    in_time = {key for key, deadline in deadlines.items() if deadline is None or now < deadline}
    return [key for key in command.responses if key in in_time]


def answers_none(state: State, command: c.Answer, now: float) -> bool:
    return not answerable(state, command, now)


def answers_all(state: State, command: c.Answer, now: float) -> bool:
    return len(answerable(state, command, now)) == len(state.open)


def withdraws_none(state: State, command: c.Withdraw, now: float) -> bool:
    return set(state.open).isdisjoint(command.keys)


def withdraws_all(state: State, command: c.Withdraw, now: float) -> bool:
    return set(state.open).issubset(command.keys)


def asked_already(state: State, command: c.Ask, now: float) -> bool:
    return all(
        key in state.questions and state.questions[key].request == request
        for key, request in command.requests.items()
    )


def key_spent(state: State, command: c.Ask | c.Suspend, now: float) -> bool:
    return any(key in state.questions for key in command.requests)


def has_questions(state: State, command: c.Suspend, now: float) -> bool:
    return bool(command.requests)


def step_begun(state: State, command: c.BeginStep, now: float) -> bool:
    return command.name in state.steps


def step_recorded(state: State, command: c.RecordStep, now: float) -> bool:
    return state.steps.get(command.name) is not None


def sleep_begun(state: State, command: c.Sleep, now: float) -> bool:
    return command.name in state.sleeps


def clears_suspicion(state: State, command: c.CatchUp, now: float) -> bool:
    return state.crashes > 0 or (not state.caught_up and state.has_reason_to_wait(now))


def retries_left(state: State, command: c.Fail, now: float) -> bool:
    return command.unexpected and state.failures < state.spec.retries


def timed_out(state: State, command: c.Command, now: float) -> bool:
    """For a task that is stopping: a cancel, even a later one, wins over a timeout."""
    return not state.cancel_requested


def grace_ends(state: State, command: c.Cancel, now: float) -> float:
    deadline = now + (state.spec.grace if command.grace is None else command.grace)
    return deadline if state.stop_by is None else min(deadline, state.stop_by)


def no_grace(state: State, command: c.Cancel, now: float) -> bool:
    return grace_ends(state, command, now) <= now


def nothing_new(state: State, command: c.Cancel, now: float) -> bool:
    return state.cancel_requested and grace_ends(state, command, now) == state.stop_by


def not_resumable(state: State, command: c.Interrupt, now: float) -> bool:
    return not state.resumable


def third_crash(state: State, command: c.Interrupt, now: float) -> bool:
    return command.cause == "crash" and state.is_suspect(now) and state.crashes + 1 >= MAX_CRASHES
