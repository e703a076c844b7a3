"""Walking the table: every state that a task can reach, and every command in each.

A task has up to three questions, a step, a sleep, messages and output, and its process may crash.
States that differ only in what the table never looks at, such as text or the number of their last
event, count as one.
"""

import collections
import functools
import itertools
import math

from msgspec.structs import replace

from callboard_statemachine import commands as c
from callboard_statemachine import events as e
from callboard_statemachine.calls import CallId
from callboard_statemachine.state import State
from callboard_statemachine.table import decide

THEMES = ("calls", "messages", "output", "unwinding", "waiting", "rounds")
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
_SENT = e.Sent("note", RESULT, "key")
_SPEC = e.Created("job", e.NULL, 60.0, 60.0, 30.0, resume=True)
_BEFORE = (e.Earlier(0.0, "handler", e.StepRecorded("step", RESULT, 0.0)),)

# Each theme is explored apart, since together they would make millions of states.
_CREATE_FOR = {
    "calls": [c.Create(replace(_SPEC, holder="one", retries=1), True)],
    "messages": [c.Create(replace(_SPEC, holder="one"), True)],
    "output": [c.Create(replace(_SPEC, holder="one"), True)],
    "unwinding": [
        c.Create(replace(_SPEC, holder="one", unwind=True, retries=1)),
        c.Create(replace(_SPEC, holder="one", unwind=True), inherits=_BEFORE),
    ],
    "rounds": [c.Create(replace(_SPEC, holder="one", unwind=True), True)],
    "waiting": [
        c.Create(replace(_SPEC, at=at, queue=queue, spared=True))
        for at, queue in [(5.0, None), (5.0, "line"), (None, "line")]
    ],
}


STEP, SLEEP = CallId("step", ("step",)), CallId("sleep", ("sleep",))
NOTE, CHILD = CallId("message", ("note",), 1), CallId("task", ("child",), 1)
START = CallId("child", ("child",), 1)


def _of_theme(theme, state, now):
    attempt, failed = state.attempt, state.entry(STEP).tries
    record = functools.partial(c.RecordCall, attempt)
    match theme:
        case "calls":
            yield record(e.SleepBegun("sleep", now + 10))
            yield record(e.Woke((SLEEP,)))
            yield c.Wake()
            if failed < 2:
                yield record(e.StepFailed("step", RESULT, now, None, failed))
            yield record(e.StepFailed("step", RESULT, now, now + 10, 0))
            yield record(e.Kept((STEP,), START))
        case "messages":
            yield c.Send(_SENT, room=1)
            if len(state.inbox.keys) < 2:
                yield c.Send(replace(_SENT, key="other"), room=1)
            waiting = state.calls[NOTE].began if NOTE in state.waits else None
            for deadline in [waiting.deadline] if waiting else [now, now + 10]:
                yield c.Receive(attempt, NOTE, deadline, deadline <= now)
            yield record(e.PassedOver(NOTE))
            yield record(e.GaveUp(NOTE, 1.0, 0))
        case "output":
            yield record(e.Emitted(1, (RESULT,), attempt))
            yield record(e.ChildStarted(START, "job", "child"))
            yield record(e.Waiting(CHILD, "its child asks"))
            yield record(e.Joined(CHILD))
        case "rounds":
            yield c.Continue(attempt, RESULT)
            yield c.Unwind(attempt, (STEP,))
        case "unwinding":
            yield c.Unwind(attempt, (STEP,))
            yield c.Interrupt(attempt, "crash", suspects=2) if state.crashes < 4 else c.Wake()
        case "waiting":
            yield from (c.FallDue(), c.Admit("one"), c.Adopt("retry"), c.Cancel(with_parent=True))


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
        yield c.RecordCall(attempt, e.StepBegun("step"))
        yield c.RecordCall(attempt, e.StepRecorded("step", RESULT, 0.0))
    yield c.RecordCall(attempt, e.StatusSet("busy"))
    yield c.CatchUp(attempt)
    yield c.Suspend(attempt, {})
    yield c.Complete(attempt, RESULT)
    yield c.Fail(attempt, ERROR)
    yield c.Fail(attempt, ERROR, unexpected=True)
    yield c.Stop(attempt)
    yield c.Interrupt(attempt, "crash")
    yield c.Interrupt(attempt, "shutdown")


def _commands(state, keys, work, theme, now):
    return [
        *_CREATE_FOR.get(theme, _CREATE)[: 1 if state.seq else None],
        *_of_theme(theme, state, now),
        *[c.RecordCall(state.attempt, e.SleepBegun("sleep", now + 10))] * work,
        *_in_any_theme(state.attempt, tuple(state.questions), keys, work),
    ]


@functools.cache
def _in_any_theme(attempt, asked, keys, work):
    answers = [
        c.Answer({key: e.Json(e.encode(f"to {key}")) for key in (*part, "never asked")})
        for part in _subsets(asked)
    ]
    stale = {type(command): command for command in _from_attempt(attempt - 1, asked, keys, work)}
    return [*_FROM_OUTSIDE, *answers, *_from_attempt(attempt, asked, keys, work), *stale.values()]


def _essence(state, now):
    """All that a guard or an effect can depend on."""

    def left(deadline):
        return -1 if deadline is None else max(deadline - now, 0)

    def of_call(call, entry):
        waits = call in state.waits and left(getattr(entry.began, "deadline", entry.wakes_at))
        cut = entry.cut and entry.cut.attempt == state.attempt
        step = entry.tries, entry.under_way, entry.began_once
        return call, bool(entry.outcome), cut, str(waits), step, entry.kept_by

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
        frozenset(of_call(*each) for each in state.calls.items() if each[0].kind != "question"),
        state.cancel_requested,
        left(state.stop_by),
        state.grace,
        state.spec.unwind and state.attempt > 0,
        state.waiting,
        state.spec.queue,
        state.parent,
        state.inbox.unread,
        len(state.inbox.keys),
        state.output.count,
        state.round.stopping,
    )


class Exploration:
    """Calls `check(state, command, now, decision)` for every move, and keeps the map.

    With `nearest`, it stops after that many states, and so cannot tell of dead ends.
    """

    def __init__(self, check, *, questions, work, theme=None, nearest=math.inf):
        self.rows, self.tried, self.moves = set(), set(), 0
        self.states = {_essence(State("t"), 0.0): State("t")}
        self._ways_in = collections.defaultdict(set)
        frontier = collections.deque([(State("t"), 0.0)])

        def reach(origin, state, now):
            essence = _essence(state, now)
            self._ways_in[essence].add(origin)
            if essence not in self.states and len(self.states) < nearest:
                self.states[essence] = state
                frontier.append((state, now))

        while frontier:
            state, now = frontier.popleft()
            here = _essence(state, now)
            reach(here, state, now + AGES)
            for command in _commands(state, KEYS[:questions], work, theme, now):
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
