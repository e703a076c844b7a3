"""A handler's calls: each begins here, and ends as the journal says that it did."""

import contextvars
import functools
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import replace

from callboard_statemachine import commands as c
from callboard_statemachine import events as e
from callboard_statemachine.calls import CallId, Kind, Path, call_id
from callboard_statemachine.entries import BLANK, Ending, Entry
from callboard_statemachine.journal import calls_in
from callboard_statemachine.maps import EMPTY
from callboard_storage.large_values import LargeValues
from callboard_storage.store import Waiter

from ..._engine.attempt import Attempt, current
from ..._engine.loops.deadlines import Timer
from ..._engine.permits import Permit, Pools
from ..._engine.router import Outcome
from ..._errors import InvalidInput, TaskCancelled
from . import choices
from .replay import Replay
from .unwinding import Unwinding

MARGIN = 1.0  # for a wait that was given up before, on top of half as long again
LONGEST_LEAD = 3600.0  # how long before a call a timeout of the handler's own may have begun


class Caller(Struct, frozen=True):
    """Who makes a call, where the task that runs it does not tell."""

    branch: object | None
    handling: BaseException | None


_NOBODY = Caller(None, None)

caller: contextvars.ContextVar[Caller | None] = contextvars.ContextVar("caller", default=None)
previous: contextvars.ContextVar[CallId | None] = contextvars.ContextVar("previous", default=None)
inside: contextvars.ContextVar["Scope | None"] = contextvars.ContextVar("scope", default=None)


class Call(Struct, eq=False):
    """One step or wait, as a context manager: to leave it by a cancellation is to give it up.

    `replay` comes first. If the call is then still `open`, its maker gets it an ending. `wait`
    returns when it is the handler's turn to see that. Questions that are asked together are one
    call with several ids.
    """

    scope: "Scope"
    ids: Sequence[CallId]
    id: CallId
    attempt: Attempt
    branch: object
    place: choices.Place
    made_at: float
    _began: float  # on the loop's clock
    stops: bool  # a plain cancel ends it

    missing: int = 0  # outcomes
    ended: bool = False
    ending: Ending | None = None  # None also if its event is still on its way
    done: bool = False  # the handler has left it
    cancel_due: bool = False  # the task's cancel is about to be raised in it
    runs: bool = False  # a step whose function has begun
    held: int = 0  # how many calls are under way inside that step
    thread: Permit | None = None  # for that step's thread
    on_give_up: Callable[[], None] | None = None  # before it queues for a permit

    _entry: Entry = BLANK
    _entry_in: object = EMPTY  # the journal in which that was looked up
    _has_turn: bool = False
    _turn: Waiter | None = None  # made only if it must wait for that
    _gave_up: e.GaveUp | None = None  # in an earlier attempt
    _cancelled: bool = False
    _parked: bool = False
    _counted: bool = False
    _timer: Timer | None = None

    def __enter__(self) -> Self:
        self.scope.enter(self)
        self.recount()
        if (cut := self.entry.cut) is None:
            self._look(self._entry)
        elif not isinstance(cut.event, e.GaveUp):
            self.end(cut, just_came=False)
        elif self.attempt.stop_reason is None:
            self._gave_up = cut.event
            self.scope.replay.add(self, cut.order, just_came=False)
        else:
            self._look(self._entry)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        attempt = self.attempt
        self.done, self.on_give_up = True, None
        self.recount()
        if self._timer is not None:
            attempt.services.deadlines.cancel(self._timer)
        if error is not None and attempt.is_own_cancellation(error):
            if self._gave_up is None:
                self.give_up()
            self.failed(error)
        calls, path = self.scope.calls, self.id.path
        held_calls = path in calls.by_scope and self.id.kind == "step"
        if held_calls and attempt.stop_reason is None and attempt.is_current:
            calls.step_ended(self, path)
        self.scope.leave(self)
        self.branch = None

    @property
    def entry(self) -> Entry:
        if (journal := self.attempt.state.calls) is not self._entry_in:
            self._entry, self._entry_in = journal.get(self.id, BLANK), journal
        return self._entry

    @property
    def open(self) -> bool:
        return not (self.ended or self.cancel_due)

    @property
    def works(self) -> bool:
        """A step that holds calls leaves it to those to say."""
        return not (self.done or self._parked or self.held)

    def new_try(self) -> "Scope":
        return Scope(self.scope.calls, self, self.id.path, self.made_at, self.place.handling)

    def recount(self) -> None:
        works = self.works
        self.attempt.working += works - self._counted
        self._counted = works

    # What the handler went on from

    def failed(self, error: BaseException | None, followed_by: CallId | None = None) -> None:
        for each in self.ids:
            entry = self.attempt.state.entry(each)
            failure = choices.FailedCall(each, error, self.place.branch, entry.kept_by)
            self.scope.calls.choices.failed(failure, followed_by)
            for scope in self.scope.and_outer():
                scope.failures.append(failure)

    def acted(self) -> None:
        self.scope.calls.choices.acted(self.id, self.place)

    def heard(self) -> None:
        self.scope.calls.choices.heard(self.id, self.place)

    # Getting its ending

    def _look(self, entry: Entry) -> None:
        last = entry.outcome
        self.missing = int(last is None)
        for each in self.ids[1:]:
            if (outcome := self.attempt.state.entry(each).outcome) is None:
                self.missing += 1
            elif last is None or outcome.order > last.order:
                last = outcome
        if not self.missing:
            self.end(last, just_came=False)
        elif self.attempt.state.stop_by is not None:
            self.scope.calls.consider_cancel(self)

    def end(self, ending: Ending | None, *, just_came: bool = True) -> None:
        attempt = self.attempt
        if self.ended or self.done or self._gave_up:
            return
        self.ended, self.ending = True, ending
        if attempt.stop_reason is not None or not attempt.is_current:
            self.hand_over()
        else:
            order = (attempt.state.seq + 1, -sys.maxsize) if ending is None else ending.order
            self.scope.replay.add(self, order, just_came=just_came)

    def end_with(self, event: e.Woke | e.Joined | e.ChildStarted) -> None:
        """For what a later attempt could find out anew. Only a race must wait for its commit."""
        replay = self.scope.replay

        def saved(outcome: Outcome) -> None:
            if self.done and (ending := self.entry.outcome) is not None:
                replay.seen = max(replay.seen, ending.order[0])
            elif not self.cancel_due:
                self.end(None)

        self.attempt.record(event, saved)
        if not replay.branched or self.attempt.stop_reason is not None:
            self.end(None)

    def end_in_turn(self, event: e.Woke | e.Joined, at: float) -> None:
        """The same for something that happened at `at`, perhaps while no attempt ran."""
        replay, state = self.scope.replay, self.attempt.state

        def go_on() -> None:
            if not self.open or self.done:
                return
            if state.spec.format < 3 and at <= state.active_at and replay.behind:
                self.ended = True  # those formats had no event for it, unless it was in a race
                replay.add(self, (replay.seen, 0), just_came=False)
            else:
                self.end_with(event)

        replay.when_caught_up(go_on, at)

    def at(self, moment: float, fn: Callable[[], None]) -> Timer:
        """Set the call's one timer."""
        deadlines = self.attempt.services.deadlines
        deadlines.cancel(self._timer)
        self._timer = deadlines.at(moment, fn)
        return self._timer

    # Giving it up

    def give_up(self) -> None:
        attempt, replay = self.attempt, self.scope.replay
        now = attempt.host.monotonic()
        waited = now - max(self.scope.calls.began, self._began - LONGEST_LEAD)

        def saved(outcome: Outcome) -> None:
            replay.unsaved -= 1
            replay.wake()

        attempt.flush_output()  # what it has emitted so far did not come of this
        replay.unsaved, replay.gave_up = replay.unsaved + 1, True
        attempt.record(e.GaveUp(self.id, waited, replay.seen), saved)

    def abandon(self) -> None:
        """The step that holds this wait has ended without it."""
        waits = self.id.kind not in ("step", "child")
        if waits and not self.ended and self.attempt.stop_reason is None:
            if self.on_give_up is not None:
                self.on_give_up()
            self.give_up()
            self.failed(None)
            self.hand_over()

    @property
    def replays_giving_up(self) -> bool:
        return self._gave_up is not None

    @property
    def time_to_give_up(self) -> float | None:
        gave_up = self._gave_up
        return None if gave_up is None or self._cancelled else gave_up.waited * 1.5 + MARGIN

    async def replay(self) -> None:
        """If an earlier attempt gave this call up, wait until the handler does so again."""
        if self._gave_up is not None:
            await self._await_turn(park=True, left_off=False)
            if self.attempt.stop_reason is not None:
                await self.attempt.raise_stop()
            self._gave_up, self._has_turn, self._turn = None, False, None
            self._look(self.entry)

    # Waiting

    def hand_over(self) -> None:
        self._has_turn = True
        if self._turn is not None:
            self._turn.set()

    def _waiter(self) -> Waiter:
        if self._turn is None:
            self._turn = self.attempt.host.waiter()
            if self._has_turn:
                self._turn.set()
        return self._turn

    async def wait(self, *, parks: bool = True) -> Ending | None:
        """The call's ending, in its turn. Raises if the task stops first, or is unwound."""
        scope = self.scope
        if not self._has_turn:
            self.release_if_stopping()
            scope.replay.about_to_block(self)
        if not (self._has_turn and self.ended) or self.branch in scope.calls.overdue:
            await self._await_turn(park=parks and not self.ended)
        if not self.ended:
            if scope.closed:
                raise scope.has_ended()
            await self.attempt.raise_stop()
        if (ending := self.ending) is not None:
            unwound = type(ending.event) is e.Unwound
            # The others are handed over before their commits, and so have times of their own.
            if unwound or self.id.kind in ("step", "question", "message"):
                scope.saw(ending.at)
            if unwound:
                scope.calls.met_cancel(self)
                raise TaskCancelled
        return ending

    def release_if_stopping(self) -> None:
        attempt = self.attempt
        stopping = attempt.stop_reason is not None and (
            self.stops or attempt.stop_reason == "shutdown" or attempt.fault
        )
        if stopping or not attempt.is_current:
            self.hand_over()

    async def pause(self, until: float) -> None:
        """Wait with no permit until then, or until the call is no longer open."""
        attempt = self.attempt
        if not self.at(until, self.hand_over).passed and attempt.stop_reason is None:
            await self._park(left_off=True)
        attempt.services.deadlines.cancel(self._timer)
        if self.open:
            self._has_turn, self._turn = False, None

    async def _park(self, *, left_off: bool) -> None:
        self._parked = True
        self.recount()
        try:
            await self.scope.park(self._wait_parked, left_off=left_off)
        finally:
            self._parked = False
            self.recount()

    async def _wait_parked(self) -> None:
        try:
            await self._waiter().wait()
        except BaseException:
            if self.on_give_up is not None and not self.ended:
                self.on_give_up()
            raise

    async def _await_turn(self, *, park: bool, left_off: bool = True) -> None:
        attempt, scope = self.attempt, self.scope
        overdue = self.branch in scope.calls.overdue
        try:
            if overdue:
                attempt.host.raise_if_cancelling()
            await (self._park(left_off=left_off) if park else self._waiter().wait())
        except attempt.host.Cancelled:
            replay = scope.replay
            if attempt.stop_reason is not None or not attempt.is_current:
                raise
            if self._has_turn and self.ending and isinstance(self.ending.event, e.Unwound):
                return  # it was cancelled by a sibling that met the task's cancel first
            if self._gave_up is not None:
                self._cancelled = True
                replay.wake()
                await attempt.host.wait_shielded(self._waiter())
                raise
            # A timeout of the handler's own ran out while the replay was held up. The first run
            # got this outcome in time, so this one does too, and the timeout strikes later.
            replayed = self.ending is not None and self.ending.order[0] <= replay.last_recorded
            if not (replayed and (overdue or replay.stalled or not replay.branched)):
                raise
            scope.calls.overdue[self.branch] = None
            await attempt.host.wait_shielded(self._waiter())


class Scope(Struct, eq=False, dict=True):
    """The calls that the handler makes itself, or that one try of a step holds."""

    calls: "Calls"
    step: Call | None
    path: Path
    now: float
    _handling: BaseException | None  # where its step was called

    closed: bool = False  # its step has returned, raised or timed out
    used: set[tuple[str, str]] = set()
    under_way: dict[Call, None] = {}
    failures: list[choices.FailedCall] = []  # also of the scopes inside it
    published: int = -sys.maxsize  # after this event it repeats nothing that it published
    output_run: int | None = None  # these two are set by whoever first needs them
    default_keys: Any = None
    _counts: dict[tuple[Kind, str], int] = {}
    _first_branch: int | None = None

    @functools.cached_property
    def replay(self) -> Replay:
        calls = self.calls
        owner = id(calls.attempt if self.step is None else self)
        recorded, journal = calls.by_scope.get(self.path, {}), calls.attempt.state.calls
        if journal is not calls.first_journal:
            recorded = {call: journal.get(call, BLANK) for call in recorded}
        return Replay(calls.attempt, owner, _owner_of, calls.raise_cancel).of(recorded.items())

    @property
    def recorded(self) -> Sequence[CallId]:
        """Those of its calls that may be in the journal."""
        return list(self.calls.by_scope.get(self.path, ()))

    def saw(self, moment: float) -> None:
        if moment > self.now:
            self.now = moment

    def and_outer(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.step.scope if scope.step else None

    # Names

    def named(self, kind: Kind, name: str) -> CallId:
        """For a call whose name may be used once."""
        self.claim(kind, name)
        return call_id(kind, (*self.path, name))

    def numbered(self, kind: Kind, name: str) -> CallId:
        """For a call that the handler may make many times."""
        self._counts[kind, name] = count = self._counts.get((kind, name), 0) + 1
        return call_id(kind, (*self.path, name), count)

    def claim(self, what: str, *names: str) -> None:
        self.check_open()
        for name in names:
            if (what, name) in self.used:
                what = what if what == "key" else f"{what} name"
                raise InvalidInput(f"The {what} {name!r} has been used already in this attempt.")
        for name in names:
            self.used.add((what, name))

    def check_open(self) -> None:
        """Raise if its code may make no more calls."""
        self.calls.attempt.check_current()
        if self.closed:
            raise self.has_ended()

    def has_ended(self) -> InvalidInput:
        return InvalidInput(
            f"The step {self.path[-1]!r} has ended, so what it left running can make no calls."
        )

    # Calls coming and going

    def identify(self) -> tuple[object, BaseException | None]:
        """The calling branch, and the exception that it is handling."""
        attempt, given = self.calls.attempt, caller.get() or _NOBODY
        branch = given.branch or attempt.host.current_task()
        if self._first_branch is None:
            self._first_branch = id(branch)
        if id(branch) != self._first_branch or self.under_way:
            self.replay.branched = True
        # A loop that was started in an `except` block seems to handle that exception for ever.
        for handling in sys.exception(), given.handling, self._handling:
            if handling is not None and handling is not attempt.ambient:
                return branch, handling
        return branch, None

    def call(self, *ids: CallId, stops: bool = True) -> Call:
        calls, (branch, handling) = self.calls, self.identify()
        place, now = (
            calls.choices.place(calls.task_of(branch), handling),
            calls.attempt.host.monotonic(),
        )
        return Call(self, ids, ids[0], calls.attempt, branch, place, self.now, now, stops)

    def come_to(self, call: CallId) -> None:
        self.calls.come_to(call)
        self.replay.asked_for(call)

    def enter(self, call: Call) -> None:
        calls = self.calls
        self.under_way[call] = None
        for each in call.ids:
            calls.under_way[each] = call
            self.come_to(each)
        if call.id.kind != "child":  # which earlier formats did not count as a call
            previous.set(call.id)
        if calls.unwinding is not None:
            calls.unwinding.note(call.branch)
        if self.step is not None:
            self._hold(1)

    def leave(self, call: Call) -> None:
        calls = self.calls
        del self.under_way[call]
        for each in call.ids:
            if calls.under_way.get(each) is call:
                del calls.under_way[each]
        if self.step is not None:
            self._hold(-1)
        if calls.unwinding is not None:
            calls.unwinding.look()
        calls.attempt.activity_changed()

    def _hold(self, change: int) -> None:
        if self.step is not None and not self.closed:
            self.step.held += change
            self.step.recount()

    def close(self) -> None:
        self.closed = True
        if self.step is not None and self.step.held:
            self.step.held = 0
            self.step.recount()
            for call in list(self.under_way):
                call.abandon()

    # Waiting

    async def caught_up(self) -> None:
        """Wait before anything that has an effect. See `Replay.when_caught_up`."""
        attempt = self.calls.attempt
        if not self.replay.caught_up:
            self.replay.when_caught_up((go_on := attempt.host.waiter()).set)
            await go_on.wait()
        if not (store := attempt.services.store).leased:
            await attempt.until(lambda: store.leased or attempt.stop_reason is not None)

    def free_threads(self) -> list[tuple[Call, Pools]]:
        """The steps that hold this scope may wait for something that needs a thread itself."""
        freed = []
        for scope in self.and_outer():
            if (step := scope.step) and step.thread and step.thread.held:
                freed.append((step, step.thread.held))
                self.calls.attempt.services.permits.release(step.thread)
        return freed

    def park(
        self, wait: Callable[[], Awaitable[None]], *, left_off: bool = True
    ) -> Awaitable[None]:
        """Wait with no permit. `left_off` is false if a later attempt would not wait here."""
        if self.calls.unwinding is not None:
            self.calls.unwinding.look()
        parked = self.calls.attempt.park(wait(), left_off=left_off)
        return parked if self.step is None else self._with_threads_freed(parked)

    async def _with_threads_freed(self, parked: Awaitable[None]) -> None:
        attempt, freed = self.calls.attempt, self.free_threads()
        self._hold(1)
        try:
            await parked
            for step, pools in freed:
                if step.thread and not self.closed and attempt.stop_reason is None:
                    await attempt.services.permits.acquire(step.thread, pools)
        finally:
            self._hold(-1)


class Calls:
    """All the calls of one attempt."""

    def __init__(self, attempt: Attempt) -> None:
        self.attempt = attempt
        self.began = attempt.host.monotonic()
        self.choices = choices.Choices(attempt.record)
        self.unwinding = Unwinding(attempt) if attempt.state.spec.unwind else None
        self.under_way: dict[CallId, Call] = {}
        self.listening: dict[str, dict[Call, Callable[[], None]]] = {}  # for messages, by name
        self.keys: dict[str, Path] = {}  # of questions, and the scope that has each
        self.started: dict[str, CallId] = {}  # children, and the call that started each
        self.warned = False  # of a new step
        self.at_once = 0  # starts of tasks and waits for them, since one last gave the loop a turn
        self.overdue: dict[object, None] = {}  # branches whose cancellation has been put off
        self.first_journal = attempt.state.calls
        self.by_scope: dict[Path, dict[CallId, Entry]] = {}  # with their entries in that
        for call, entry in self.first_journal.in_order():
            self.by_scope.setdefault(call.path[:-1], {})[call] = entry
        self.root = Scope(self, None, (), first_start(attempt), None)

    @functools.cached_property
    def large_values(self) -> LargeValues:
        return LargeValues(self.attempt.services.store, self.attempt.state.id)

    @property
    def scope(self) -> Scope:
        """That of the calling code."""
        scope = inside.get()
        return scope if scope is not None and scope.calls is self else self.root

    @property
    def stalled(self) -> bool:
        return any(call.scope.replay.stalled for call in self.under_way.values())

    def task_of(self, branch: object) -> int:
        """Threads count as the handler's own branch."""
        is_own = id(branch) == self.attempt.task or isinstance(branch, threading.Thread)
        return 0 if is_own else id(branch)

    def step_ended(self, step: Call, path: Path) -> None:
        """See to the calls that an earlier run of it made, and that this one did not come to."""
        attempt = self.attempt
        for call in self.by_scope.get(path, ()):
            entry = attempt.state.entry(call)
            if entry.cut is not None and not entry.given_up:
                self.met_cancel(step)
            elif call in self.under_way:
                continue
            elif call.kind == "question" and call.name in attempt.state.open:
                attempt.submit(c.Withdraw(attempt.number, (call.name,), "given_up"))
            elif call in attempt.state.waits:
                attempt.record(e.GaveUp(call, 0.0, attempt.state.seq))
            if call.kind == "step":
                self.step_ended(step, call.path)

    # A rerun overrides these two

    def come_to(self, call: CallId) -> None:
        if len(call.path) > 1:  # for the next try of its step
            self.by_scope.setdefault(call.inside, {}).setdefault(call, BLANK)

    async def may_run(self, step: Call) -> bool:
        return True

    # What the attempt tells and asks

    def changed(self, records: Sequence[e.Record]) -> None:
        attempt, state = self.attempt, self.attempt.state
        for record in records:
            for each in calls_in(state, record.event):
                if (call := self.under_way.get(each)) is not None:
                    _follow(call, call.entry if each == call.id else state.calls[each], record)
        if self.listening and records and state.inbox.unread:
            self._tell_listeners(records)
        if attempt.stop_reason is not None or not attempt.is_current:
            for call in list(self.under_way.values()):
                call.scope.replay.drop()
                call.release_if_stopping()
            self.root.replay.drop()
        elif self.unwinding and state.stop_by is not None and not self.unwinding.begun:
            self.unwinding.begun = True
            for call in list(self.under_way.values()):
                self.consider_cancel(call)

    def _tell_listeners(self, records: Sequence[e.Record]) -> None:
        names: dict[str, None] = {}
        for record in records:
            match record.event:
                case e.Sent(name) | e.Received(name=name) | e.GaveUp(CallId("message", [*_, name])):
                    names[name] = None
                case e.PassedOver():  # one of any name may have stood by for its key
                    names |= dict.fromkeys(self.listening)
        for name in filter(self.attempt.state.inbox.oldest, names):
            listeners = self.listening.get(name, {}).items()
            if look := next((look for call, look in listeners if call.open), None):
                look()

    def close(self) -> None:
        """The handler has ended. Leave no cycle for the collector."""
        self.changed(())
        self.choices.close()
        del self.root

    def continuing(self, command: c.Continue) -> c.Continue:
        met = self.unwinding is not None and self.unwinding.raised
        return replace(command, unseen=tuple(self.under_way), now=self.root.now, met_cancel=met)

    def conclude(self, error: BaseException | None) -> str | None:
        followed_by = self.choices.conclude(error, self.root.failures)
        return followed_by and followed_by.full_name

    # Unwinding

    def consider_cancel(self, call: Call) -> None:
        stopping = self.unwinding and self.attempt.state.stop_by is not None
        if self.unwinding and stopping and call.open and not call.replays_giving_up:
            has_begun = call.runs or call.entry.under_way
            self.unwinding.consider(call, call.scope.replay, has_begun=has_begun)

    def raise_cancel(self) -> None:
        if self.unwinding is not None:
            self.unwinding.raise_if_idle(self.under_way.values())

    def met_cancel(self, call: Call) -> None:
        if self.unwinding is not None and self.attempt.state.stop_by is not None:
            self.unwinding.met(call.branch)

    @property
    def is_unwinding(self) -> bool:
        """Whether the calling code deals with a cancel, and so is not for that cancel to stop."""
        if self.unwinding is None or self.attempt.state.stop_by is None:
            return False
        scope = self.scope
        handling = scope.identify()[1] if scope.step is None else scope.step.place.handling
        return self.unwinding.raised or handling is not None


def _follow(call: Call, entry: Entry, record: e.Record) -> None:
    if type(record.event) is e.Unwound:
        call.end(entry.cut, just_came=False)  # so that all go at once
    elif entry.outcome is not None and entry.outcome.order[0] == record.seq:
        call.missing -= 1
        if not (call.missing or call.cancel_due):
            call.end(entry.outcome)


def _owner_of(context: contextvars.Context) -> object:
    return id(context.get(inside) or context.get(current))


def first_start(attempt: Attempt) -> float:
    return attempt.state.began_at or attempt.state.updated_at


def calls_of(attempt: Attempt) -> Calls:
    if attempt.calls is None:
        attempt.calls = Calls(attempt)
    return attempt.calls  # type: ignore[return-value]


def forget_caller() -> None:
    """For the context of a new task."""
    for variable in caller, inside, previous, choices.branch:
        variable.set(None)
