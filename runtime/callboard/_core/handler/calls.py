"""A handler's calls: every step and wait begins here, and ends as the log says that it did."""

import contextlib
import contextvars
import logging
import math
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self, cast

from callboard_statemachine import commands as c
from callboard_statemachine import events as e
from callboard_statemachine.outlines import stub_of
from callboard_statemachine.state import Ending, Letter
from callboard_storage.errors import LogDamaged, LogError
from callboard_storage.large_values import LargeValues

from .. import telemetry
from ..errors import InvalidInput, TaskCancelled, failure
from ..execution.attempt import Attempt
from ..loops.deadlines import Timer
from ..router import RETRY_AFTER, Outcome
from . import choices
from .order import Order
from .unwinding import Unwinding

MARGIN = 1.0  # for a wait that was given up before, on top of half as long again
LONGEST_LEAD = 3600.0  # how long before a call a timeout of the handler's own may have begun


class Caller(NamedTuple):
    """Who makes a call, where the task that runs it does not tell."""

    branch: object | None
    handling: BaseException | None


caller: contextvars.ContextVar[Caller | None] = contextvars.ContextVar("caller", default=None)
previous: contextvars.ContextVar[str] = contextvars.ContextVar("previous call", default="")
inside: contextvars.ContextVar["Call | None"] = contextvars.ContextVar("step", default=None)


class Call:
    """One step or wait, as a context manager: to leave it by a cancellation is to give it up.

    `replay` comes first. If the call is then still `open`, its maker gets it an outcome. `wait`
    returns when it is the handler's turn to see that.
    """

    __slots__ = (
        *("_began", "_cancelled", "_giving_up", "_parks", "_timer", "_turn", "branch", "calls"),
        *("done", "ended", "ending", "handling", "hit", "missing", "name", "names", "place"),
        *("on_give_up", "on_message", "recorded", "runs", "stops", "reading", "_large"),
    )

    def __init__(self, calls: "Calls", names: Sequence[str], who: Caller, stops: bool) -> None:
        self.calls = calls
        self.names = names
        self.name = names[0]
        self.branch, self.handling = who
        self.stops = stops  # a plain cancel ends it
        self.recorded = True  # a later attempt makes the same call
        self.place = calls.choices.place(calls.task_of(who.branch), who.handling)
        self.missing = len(names)
        self.ended = False
        self.ending: Ending | None = None  # None also if it ended with no event
        self.hit = False  # the task's cancel is about to be raised in it
        self.runs = False  # a step whose function has begun
        self.done = False
        self.on_message: Callable[[], None] | None = None
        self.on_give_up: Callable[[], None] | None = None  # before it queues for a permit
        self.reading = False
        self._large: e.Json | None = None
        self._began = calls.attempt.host.monotonic()
        self._turn = calls.attempt.host.waiter()
        self._giving_up: e.GaveUp | None = None
        self._cancelled = False
        self._parks = 0
        self._timer: Timer | None = None

    def __enter__(self) -> Self:
        self.calls.attempt.working += 1
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        calls, attempt = self.calls, self.calls.attempt
        self.done, self.on_message, self.on_give_up = True, None, None
        attempt.working -= 1
        attempt.services.deadlines.cancel(self._timer)
        gave_up = error is not None and _is_cancellation(error, attempt) and attempt.told is None
        if gave_up and attempt.counts:
            if self._giving_up is None and self.recorded:
                calls.give_up(self, attempt.host.monotonic() - self._began)
            self.failed(error)
        calls.finish(self)

    @property
    def open(self) -> bool:
        return not (self.ended or self.hit)

    @property
    def at_work(self) -> bool:
        return not (self._parks or self.hit) and self.name.startswith("step:")

    @property
    def awaits_giving_up(self) -> float | None:
        gave_up = self._giving_up
        return None if gave_up is None or self._cancelled else gave_up.waited * 1.5 + MARGIN

    @property
    def _unwound(self) -> bool:
        return self.ending is not None and isinstance(self.ending.event, e.Unwound)

    @property
    def replays_giving_up(self) -> bool:
        return self._giving_up is not None

    def failed(self, error: BaseException | None) -> None:
        if self.recorded:
            self.calls.choices.failed(self.name, self.place, error, self.calls.attempt.state)

    def acted(self) -> None:
        self.calls.choices.acted(self.name, self.place)

    def heard(self) -> None:
        self.calls.choices.heard(self.name, self.place)

    def hand_over(self) -> None:
        self._turn.set()

    def begin(self) -> None:
        """Take from the log whatever it has."""
        calls, attempt = self.calls, self.calls.attempt
        match cut := attempt.state.cut_short.get(self.name):
            case Ending(event=e.GaveUp() as gave_up) if attempt.told is None:
                self._giving_up = gave_up
                calls.order.add(self, cut.order, live=False)
            case Ending(event=e.Unwound()):
                self.end(cut, live=False)
            case _:
                self._look()

    def _look(self) -> None:
        endings = [
            each for name in self.names if (each := self.calls.attempt.state.ended.get(name))
        ]
        self.missing = len(self.names) - len(endings)
        if self.missing:
            self.calls.consider(self)
        else:
            self.end(max(endings, key=lambda ending: ending.order), live=False)

    async def replay(self) -> None:
        """If an earlier attempt gave this call up, wait until the handler does so again."""
        if self._giving_up is not None:
            await self._await_turn(park=True, left_off=False)
            if self.calls.attempt.told is not None:
                await self.calls.attempt.raise_stop()
            self._giving_up, self._turn = None, self.calls.attempt.host.waiter()
            self._look()

    def end(self, ending: Ending | None, *, live: bool = True) -> None:
        attempt = self.calls.attempt
        if not (self.ended or self.done or self._giving_up):
            self.ended, self.ending = True, ending
            if attempt.told is not None or not attempt.counts:
                self.hand_over()
            else:
                place = (attempt.state.seq, sys.maxsize) if ending is None else ending.order
                self._read_ahead()
                self.calls.order.add(self, place, live=live)

    def _read_ahead(self) -> None:
        """A large value is read before the call's turn, or a later outcome could overtake it."""
        match self.ending:
            case Ending(event=e.StepRecorded(result=value)) | Ending(letter=Letter(value)) if (
                stub_of(value)
            ):
                self.reading = True
            case _:
                return

        async def read() -> None:
            with contextlib.suppress(Exception):  # `whole` meets it again, in the handler's branch
                self._large = await self._read(value)
            self.reading = False
            self.calls.order.stir(look=True)

        self.calls.attempt.host.spawn(read, contextvars.Context())

    async def whole(self, value: e.Json) -> e.Json:
        """The value in its ending, of which the task's state may have only a stub."""
        large, self._large = self._large, None
        try:
            return large or await self._read(value)
        except LogError as error:
            telemetry.log(logging.ERROR, self.calls.attempt.state, "cannot go on: %s", error)
            raise self.calls.attempt.fail(
                failure("changed", "A recorded value can no longer be read from the log.")
            ) from None

    async def _read(self, value: e.Json) -> e.Json:
        attempt = self.calls.attempt
        while True:
            try:
                return await self.calls.large.whole(value)
            except LogError as error:
                if isinstance(error, LogDamaged) or not attempt.counts:
                    raise
            await attempt.host.sleep(RETRY_AFTER)

    def at(self, moment: float, fn: Callable[[], None]) -> Timer:
        """Set the call's one timer."""
        deadlines = self.calls.attempt.services.deadlines
        deadlines.cancel(self._timer)
        self._timer = deadlines.at(moment, fn)
        return self._timer

    def record_end(self, command: c.Command, at: float, *, always: bool = False) -> None:
        """End a wait for something that happened at `at`, and needs an event only for its order."""
        calls, attempt = self.calls, self.calls.attempt

        def go_on() -> None:
            if not self.open or self.done:
                return
            seen_before = at <= attempt.state.active_at and calls.order.behind
            if seen_before:  # so it goes ahead of what is on record, as it did
                self.ended = True
                calls.order.add(self, (calls.order.seen, 0), live=False)
            elif always or calls.order.branched or attempt.state.spec.unwind:
                attempt.submit(command, lambda _: None if self.hit else self.end(None))
            else:
                self.end(None)

        calls.order.when_caught_up(at, go_on)

    async def pause(self, until: float) -> None:
        """Wait with no permit until then, or until the call is no longer open."""
        attempt = self.calls.attempt
        if not self.at(until, self.hand_over).passed and attempt.told is None:
            await self.park(self._turn.wait)
        attempt.services.deadlines.cancel(self._timer)
        if self.open:
            self._turn = attempt.host.waiter()

    async def park(self, wait: Callable[[], Any], *, left_off: bool = True) -> None:
        attempt = self.calls.attempt
        self._parks += 1
        attempt.working -= self._parks == 1 and not self.done
        try:
            await attempt.park(wait(), left_off=left_off)
        finally:
            attempt.working += self._parks == 1 and not self.done
            self._parks -= 1

    async def wait(self, *, left_off: bool = True, parks: bool = True) -> Ending | None:
        """The call's ending, in its turn. Raises if the task stops first, or is unwound."""
        calls, attempt = self.calls, self.calls.attempt
        calls.release_if_told(self)
        await self._await_turn(park=parks and not self.ended, left_off=left_off)
        if not self.ended:
            await attempt.raise_stop()
        if self._unwound:
            calls.unwound(self)
            raise TaskCancelled
        return self.ending

    async def _parked(self) -> None:
        try:
            await self._turn.wait()
        except BaseException:
            if self.on_give_up is not None and not self.ended:
                self.on_give_up()
            raise

    async def _await_turn(self, *, park: bool, left_off: bool) -> None:
        calls, attempt = self.calls, self.calls.attempt
        overdue = calls.overdue is not None and self.branch in calls.overdue
        try:
            if overdue:
                attempt.host.raise_if_cancelling()
            await (self.park(self._parked, left_off=left_off) if park else self._turn.wait())
        except attempt.host.Cancelled:
            order = calls.order
            if attempt.told is not None or not attempt.counts:
                raise
            if self._unwound and self._turn.is_set():  # by a sibling that met the cancel first
                return
            if self._giving_up is not None:
                self._cancelled = True
                order.stir()
                await attempt.host.wait_shielded(self._turn)
                raise
            # A timeout of the handler's own ran out while the replay was held up. The first run
            # got this outcome in time, so this one does too, and the timeout strikes later.
            replayed = self.ending is not None and self.ending.order[0] <= order.last_recorded
            if not (replayed and (overdue or order.stalled or not order.branched)):
                raise
            calls.overdue = {*(calls.overdue or ()), self.branch}
            await attempt.host.wait_shielded(self._turn)


class Calls:
    """All the calls of one attempt."""

    def __init__(self, attempt: Attempt) -> None:
        self.attempt = attempt
        self.order = Order(attempt, self._raise_cancel)
        self.choices = choices.Choices(self._keep)
        self.large = LargeValues(attempt.services.store, attempt.state.id)
        self.under_way: dict[str, Call] = {}
        self.overdue: set[object] | None = None  # branches whose cancellation has been put off
        self.unkeyed_children: dict[str, bool] = {}  # and whether a step's record may keep the id
        self._counts: dict[str, int] = {}
        self._began = attempt.host.monotonic()
        self._first_branch: int | None = None
        self._listening: dict[str, dict[Call, None]] = {}
        self._hit: list[Call] = []
        self._unwinding = Unwinding() if attempt.state.spec.unwind else None

    def numbered(self, name: str) -> str:
        """A name for a call that the handler may make many times."""
        self._counts[name] = count = self._counts.get(name, 0) + 1
        return f"{name}#{count}"

    def check_outside_step(self) -> None:
        if (step := self.current_step) is not None:
            raise InvalidInput(
                f"The step {step.name.removeprefix('step:')!r} cannot ask, sleep, receive or run"
                " another step: an attempt that finds it recorded would skip that too."
            )

    @property
    def current_step(self) -> Call | None:
        step = inside.get()
        return step if step is not None and step.calls is self else None

    def identify(self) -> Caller:
        given = caller.get() or Caller(None, None)
        branch = given.branch or self.attempt.host.current_task()
        if self.current_step is None:
            self._first_branch = self._first_branch or id(branch)
            self.order.branched |= id(branch) != self._first_branch or bool(self.under_way)
        # A loop that was started in an `except` block seems to handle that exception for ever.
        for handling in sys.exception(), given.handling:
            if handling is not None and handling is not self.attempt.ambient:
                return Caller(branch, handling)
        return Caller(branch, None)

    def task_of(self, branch: object) -> int:
        """Threads count as the handler's own branch."""
        is_own = isinstance(branch, threading.Thread) or id(branch) == self.attempt.task
        return 0 if is_own else id(branch)

    def starts_child(self, handler: str) -> None:
        branch, handling = self.identify()
        step = self.current_step
        place = self.choices.place(self.task_of(branch), handling) if step is None else step.place
        self.choices.acted(f"child:{handler}", place)

    def _keep(self, calls: tuple[str, ...], by: str) -> None:
        self.attempt.submit(c.Keep(self.attempt.number, e.Kept(calls, by)))

    def make(self, *names: str, stops: bool = True, recorded: bool = True) -> Call:
        call = Call(self, names, self.identify(), stops)
        call.recorded = recorded
        if recorded:
            previous.set(call.name)
        for name in names:
            self.under_way[name] = call
            self.order.asked_for(name)
        if self._unwinding is not None:
            self._unwinding.note(call.branch)
        call.begin()
        return call

    def finish(self, call: Call) -> None:
        for name in call.names:
            del self.under_way[name]
        if call.name.startswith("message:"):
            self._listening.get(call.name.rpartition("#")[0], {}).pop(call, None)
        call.branch = call.handling = None
        self.order.stir(look=bool(self._hit))
        self.attempt.review()

    def listen(self, call: Call, on_message: Callable[[], None]) -> None:
        call.on_message = on_message
        self._listening.setdefault(call.name.rpartition("#")[0], {})[call] = None

    async def caught_up(self) -> None:
        """Wait before anything that has an effect. See `Order.when_caught_up`."""
        attempt = self.attempt
        self.order.when_caught_up(math.inf, (go_on := attempt.host.waiter()).set)
        if not go_on.is_set():
            await go_on.wait()
        if not (store := attempt.services.store).leased:
            await attempt.until(lambda: store.leased or attempt.told is not None)

    def give_up(self, call: Call, waited: float) -> None:
        attempt, order = self.attempt, self.order
        waited = min(attempt.host.monotonic() - self._began, waited + LONGEST_LEAD)

        def saved(outcome: Outcome) -> None:
            order.in_flight -= 1
            order.stir()

        if attempt.before_outcome is not None:
            attempt.before_outcome()  # what it has emitted so far did not come of this
        order.in_flight += 1
        attempt.submit(c.GiveUp(attempt.number, e.GaveUp(call.name, waited, order.seen)), saved)

    # What the attempt tells of

    def changed(self, records: Sequence[e.Record]) -> None:
        attempt, state = self.attempt, self.attempt.state
        for record in records:
            for name in _ended_by(record.event):
                if (call := self.under_way.get(name)) is None:
                    continue
                call.missing -= 1
                if isinstance(record.event, e.Unwound):
                    call.end(state.cut_short[name], live=False)  # so that all go at once
                elif not (call.missing or call.hit) and name in state.ended:
                    call.end(state.ended[name])
            match record.event:
                case e.Sent(name=name) | e.Received(name=name):
                    self._tell_listener(name)
                case e.GaveUp(call=name) | e.PassedOver(call=name) if name.startswith("message:"):
                    self._tell_listener(name.removeprefix("message:").rpartition("#")[0])
        if attempt.told is not None or not attempt.counts:
            self.order.drop()
            for call in list(self.under_way.values()):
                self.release_if_told(call)
        elif self._unwinding and state.stop_by is not None and not self._unwinding.begun:
            self._unwinding.begun = True
            for call in list(self.under_way.values()):
                self.consider(call)

    def _tell_listener(self, name: str) -> None:
        if self.attempt.state.mailbox(name).oldest is not None:
            calls = self._listening.get(f"message:{name}", ())
            first = next((call for call in calls if call.open), None)
            if first is not None and first.on_message is not None:
                first.on_message()

    def release_if_told(self, call: Call) -> None:
        attempt = self.attempt
        stopping = attempt.told is not None and (call.stops or attempt.told == "shutdown")
        if stopping or not attempt.counts:
            call.hand_over()

    # Unwinding

    def consider(self, call: Call) -> None:
        """Mark a call that has no outcome, if the task's cancel is to be raised in it."""
        state, unwinding = self.attempt.state, self._unwinding
        if unwinding is None or state.stop_by is None or not call.open or call.replays_giving_up:
            return
        if unwinding.reaches(call.name, call.branch, call.handling, call.runs, state):
            call.hit = True
            self._hit.append(call)
            self.order.stir(look=True)

    def _raise_cancel(self) -> None:
        """Not while a step is under way: a task group would cut it short for its sibling's sake."""
        if self._hit and not any(call.at_work for call in self.under_way.values()):
            hit, self._hit = self._hit, []
            if calls := tuple(call.name for call in hit if not call.done):
                self.attempt.submit(c.Unwind(self.attempt.number, calls))

    def unwound(self, call: Call) -> None:
        if self._unwinding is not None:
            self._unwinding.met(call.branch)

    @property
    def is_unwinding(self) -> bool:
        """Whether the calling code deals with a cancel, and so is not for that cancel to stop."""
        step = self.current_step
        handling = self.identify().handling if step is None else step.handling
        if self._unwinding is None or self.attempt.state.stop_by is None:
            return False
        return self._unwinding.raised or handling is not None

    def started_unkeyed(self, child: str) -> None:
        self.unkeyed_children[child] = self.current_step is not None

    # What the attempt asks at its end

    def review(self, error: BaseException | None) -> str | None:
        followed_by = self.choices.review(error)
        return followed_by and followed_by.partition(":")[2]


def calls_of(attempt: Attempt) -> Calls:
    if attempt.journal is None:
        attempt.journal = Calls(attempt)
    return cast(Calls, attempt.journal)


def forget_caller() -> None:
    """For the context of a new task."""
    caller.set(None)
    inside.set(None)
    choices.branch.set(None)
    previous.set("")


def _is_cancellation(error: BaseException, attempt: Attempt) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return error.subgroup(attempt.host.Cancelled) is not None
    return isinstance(error, attempt.host.Cancelled)


def _ended_by(event: e.Event) -> Sequence[str]:
    match event:
        case e.StepRecorded(name) | e.StepFailed(name, retry_at=None):
            return [f"step:{name}"]
        case e.Answered(keys) | e.Withdrawn(keys, "timeout"):
            return [f"question:{key}" for key in keys]
        case e.Woke(names):
            return [f"sleep:{name}" for name in names]
        case e.Joined(call) | e.Received(call):
            return [call]
        case e.Unwound(calls):
            return calls
    return ()
