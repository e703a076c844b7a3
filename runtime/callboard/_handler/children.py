"""Starting a task from a handler, and waiting for one to end."""

import hashlib
import itertools
from collections.abc import Awaitable, Iterator, Sequence
from typing import Protocol

from callboard_statemachine import events as e
from callboard_statemachine.calls import CallId
from callboard_statemachine.entries import Ending
from callboard_statemachine.state import State

from .._engine.states import States
from .._errors import TaskFailed, failure
from .._values import from_json
from .journal.calls import Call, Scope

WORTH_SAYING = 0.1  # a shorter wait for a task would cost an event that nobody reads
IN_A_TURN = 16  # starts and waits that may end with no turn of the loop
MOST_COMPARED = 32  # recorded starts, for one whose arguments are now spelled another way


class NewTask(Protocol):
    """A task that a handler asks for."""

    @property
    def handler(self) -> str: ...

    @property
    def keyed(self) -> bool: ...

    @property
    def detached(self) -> bool: ...

    def likeness(self) -> object:
        """JSON that is the same for starts that mean the same: by their key, or else arguments."""

    async def read(self, task: str, at: float) -> State:
        """A task that was started for it at that time, even if that has been pruned since."""

    def has_arguments_of(self, task: State) -> bool: ...

    async def find(self, unkeyed_as: str, forgotten: str | None) -> State | None:
        """The task that has its key, unless that failed and is `forgotten`."""

    async def create(self, *, spared: bool) -> State: ...


async def start(scope: Scope, new: NewTask) -> State:
    """The start is found again by what it asks for and how often that has come, not by position."""
    attempt, state = scope.calls.attempt, None
    await _yield_at_times(scope)
    with scope.call(await _name(scope, new), stops=False) as call:
        await call.replay()
        if call.open:
            state = await _find_or_create(call, new)
        ending = await call.wait(parks=False)
        call.acted()
    if state is None:
        assert ending is not None
        assert isinstance(ending.event, e.ChildStarted)
        state = await new.read(ending.event.task, ending.at)
        if not new.has_arguments_of(state):
            raise attempt.fail(_changed(new))
    scope.calls.started[state.id] = call.id
    return state


def _yield_at_times(scope: Scope) -> Awaitable[None]:
    """A loop over tasks that exist must let others run. But each turn would cost it a commit."""
    calls, host = scope.calls, scope.calls.attempt.host
    calls.at_once = (calls.at_once + 1) % IN_A_TURN
    return host.checkpoint_if_cancelled() if calls.at_once else host.checkpoint()


async def _name(scope: Scope, new: NewTask) -> CallId:
    name = f"{new.handler} {_digest(new.likeness())}"
    while ("child", str(call := scope.numbered("child", name))) in scope.used:
        pass
    if not new.keyed and scope.calls.attempt.state.entry(call).ending is None:
        for other, began, at in list(itertools.islice(_passed_over(scope, new), MOST_COMPARED)):
            if (
                new.has_arguments_of(await new.read(began.task, at))
                and ("child", str(other)) not in scope.used
            ):
                call = other
                break
    scope.used.add(("child", str(call)))
    return call


def _passed_over(scope: Scope, new: NewTask) -> Iterator[tuple[CallId, e.ChildStarted, float]]:
    """The recorded starts of that handler, with no key, to which this attempt has not come."""
    for call, entry in scope.replay.unasked_starts.items():
        match entry.outcome:
            case Ending(event=e.ChildStarted(handler=new.handler, keyed=False) as began):
                yield call, began, entry.outcome.at


async def _find_or_create(call: Call, new: NewTask) -> State:
    scope, attempt, began = call.scope, call.attempt, call.entry.began
    state = await new.find(
        _digest(call.id), began.task if isinstance(began, e.ChildStarted) else None
    )
    if state is not None and scope.replay.behind:  # to record it now would put it out of order
        call.ended = True
        call.hand_over()
        return state
    if state is None:
        await scope.caught_up()
        await scope.replay.check_path(call.id)
        attempt.check_current()
        attempt.check_room(asked=False)
        # A step may do otherwise when it runs again, and trio may let other branches go first.
        repeats = scope.step is None and (attempt.host.in_order or not scope.replay.branched)
        if repeats and not new.keyed and any(_passed_over(scope, new)):
            raise attempt.fail(_changed(new))
        call.acted()
        state = await new.create(spared=scope.calls.is_unwinding)
    call.end_with(e.ChildStarted(call.id, new.handler, state.id, new.keyed, new.detached))
    return state


def _digest(value: object) -> str:
    return hashlib.blake2b(e.encode(value), digest_size=12).hexdigest()


def _changed(new: NewTask) -> TaskFailed:
    return failure(
        "changed",
        f"The handler now starts {new.handler!r} with other arguments than those on record. Build"
        " them only from its own arguments, answers and steps' results.",
    )


async def join(scope: Scope, states: States, state: State) -> State:
    """Wait for another task to end, and return it. Blank if it was pruned first."""
    attempt, task = scope.calls.attempt, state.id
    said: str | None = ""  # None once the task has ended

    def changed(newer: State, records: Sequence[e.Record] = ()) -> None:
        nonlocal state, said
        state = newer
        if not newer.live and said is not None:
            said, failed = None, not isinstance(newer.end, e.Completed)
            start = scope.calls.started.get(task) if failed else None
            call.end_in_turn(e.Joined(call.id, failed, start), newer.updated_at)
        elif said or newer.open or newer.waiting:
            say()

    def say() -> None:
        nonlocal said
        if state.live and call.open and said != (text := _waits_for(state)):
            attempt.record(e.Waiting(call.id, said := text))

    if not state.live:
        await _yield_at_times(scope)
    with scope.call(scope.numbered("task", task), stops=False) as call:
        await call.replay()
        follows = state.live
        changed(states.observe(state, changed) if follows else state)
        if state.live:
            call.at(attempt.services.deadlines.now() + WORTH_SAYING, say)
        try:
            await call.wait(parks=state.live)
        finally:
            if follows:
                states.forget(task, changed)
        scope.saw(state.updated_at)
        if not isinstance(state.end, e.Completed):
            call.failed(None)
    return state


def _waits_for(child: State) -> str:
    """It says more while the child is held up by something that people must see to."""
    whose = f"Waiting for the task {child.id} ({child.spec.name})"
    if child.waiting == "turn":
        return f"{whose}, which waits its turn in the queue {child.spec.queue!r}."
    if child.open:
        key = child.open.first()
        question = from_json(child.questions[key].request).get("params", {}).get("message", key)
        return f"{whose}, which asks: {question!s:.500}"
    return f"{whose}."
