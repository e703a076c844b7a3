"""Walking the table: every state that a task can reach, and every command in each.

A task has up to three questions, a step and a sleep, and its process may crash any number of times.
States that differ only in what the table never looks at, such as text or the number of their last
event, count as one.
"""

import collections
import itertools

from callboard_statemachine import commands as c
from callboard_statemachine import events as e
from callboard_statemachine.state import State
from callboard_statemachine.table import decide

KEYS = ("a", "b", "c")
AGES = 1000.0  # longer than any deadline below
RESULT = e.Json(b"42")
ERROR = e.Error(1, "it broke")


def _requests(keys, wording="first"):
    return {key: e.Json(e.encode(f"{key}, {wording} wording")) for key in keys}


def _subsets(keys):
    return [part for size in range(len(keys) + 1) for part in itertools.combinations(keys, size)]


_CREATE = [
    c.Create(e.Created("job", e.NULL, 60.0, 60.0, 30.0, resume, retries, holder=holder), start)
    for resume, retries in [(False, 0), (True, 0), (False, 1)]
    for holder, start in [("one", True), ("one", False), (None, False)]
]
_FROM_OUTSIDE = [
    c.Claim(None, "one"),
    c.Claim("one", "two"),
    c.Claim("one", None),
    c.Start("one"),
    c.Start("two"),
    c.Cancel(),
    c.Cancel(5.0),
    c.Cancel(0.0),
    c.Expire(),
    c.Abandon(),
]


def _from_attempt(attempt, asked, keys, work):
    """With `work`, steps and sleeps as well. Keys are first asked in order."""
    fresh = keys[len(asked) :]
    for size in range(1, len(fresh) + 1):
        yield c.Ask(attempt, _requests(fresh[:size]))
        yield c.Suspend(attempt, _requests(fresh[:size]))
    if fresh:
        yield c.Ask(attempt, _requests(fresh[:1]), timeout=10.0)
    for key in asked:
        yield c.Ask(attempt, _requests([key]))
        yield c.Ask(attempt, _requests([key], "other"))
        yield c.Suspend(attempt, _requests([key]))
    if asked and fresh:
        yield c.Ask(attempt, _requests([asked[0], fresh[0]]))
    for part in _subsets(asked):
        yield c.Withdraw(attempt, part, "given_up")
    if work:
        yield c.BeginStep(attempt, "step")
        yield c.RecordStep(attempt, "step", RESULT, 0.0)
        yield c.Sleep(attempt, "sleep", 10.0)
    yield c.SetStatus(attempt, e.StatusSet("busy"))
    yield c.CatchUp(attempt)
    yield c.Suspend(attempt, {})
    yield c.Complete(attempt, RESULT)
    yield c.Fail(attempt, ERROR)
    yield c.Fail(attempt, ERROR, unexpected=True)
    yield c.Stop(attempt)
    yield c.Interrupt(attempt, "crash")
    yield c.Interrupt(attempt, "shutdown")


def _commands(state, keys, work):
    asked = tuple(state.questions)
    yield from _CREATE[: 1 if state.seq else None]
    yield from _FROM_OUTSIDE
    for part in _subsets(asked):
        yield c.Answer({key: e.Json(e.encode(f"to {key}")) for key in (*part, "never asked")})
    yield from _from_attempt(state.attempt, asked, keys, work)
    stale = _from_attempt(state.attempt - 1, asked, keys, work)
    yield from {type(command): command for command in stale}.values()


def _essence(state, now):
    """All that a guard or an effect can depend on."""

    def left(deadline):
        return -1 if deadline is None else max(deadline - now, 0)

    questions = sorted(-2 if q.closed else left(q.deadline) for q in state.questions.values())
    return (
        state.phase,
        state.spec.resume,
        state.spec.retries,
        state.holder is None,
        state.failures,
        state.crashes,
        state.caught_up,
        tuple(questions),
        tuple(result is None for result in state.steps.values()),
        tuple(map(left, state.sleeps.values())),
        state.cancel_requested,
        left(state.stop_by),
    )


class Exploration:
    """Calls `check(state, command, now, decision)` for every move, and keeps the map."""

    def __init__(self, check, *, questions, work):
        self.rows, self.tried, self.moves = set(), set(), 0
        self.states = {_essence(State("t"), 0.0): State("t")}
        self._ways_in = collections.defaultdict(set)
        frontier = collections.deque([(State("t"), 0.0)])

        def reach(origin, state, now):
            essence = _essence(state, now)
            self._ways_in[essence].add(origin)
            if essence not in self.states:
                self.states[essence] = state
                frontier.append((state, now))

        while frontier:
            state, now = frontier.popleft()
            here = _essence(state, now)
            reach(here, state, now + AGES)
            for command in _commands(state, KEYS[:questions], work):
                decision = decide(state, command, now, "explorer")
                try:
                    check(state, command, now, decision)
                except AssertionError as error:
                    error.add_note(f"At {now}, {command}\nin {state}\ngave {decision.records}")
                    raise
                self.moves += 1
                self.rows.add(id(decision.row))
                self.tried.add((state.phase, type(command)))
                if decision.records:
                    reach(here, decision.state, now)

    def dead_ends(self):
        """The states from which no end can be reached."""
        can_end = {essence for essence, state in self.states.items() if state.end is not None}
        frontier = list(can_end)
        while frontier:
            earlier = self._ways_in[frontier.pop()] - can_end
            can_end |= earlier
            frontier += earlier
        return [state for essence, state in self.states.items() if essence not in can_end]
