"""Handing a handler its calls' endings one at a time, in the order of the log.

The first attempt and every later one go through here alike, which is why they see the same. After
each ending the handler's branches run until they have all blocked, and only then comes the next.
"""

import contextlib
import contextvars
import heapq
import itertools
import logging
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, Self

from msgspec import Struct

from callboard_statemachine import events as e
from callboard_statemachine.calls import CallId
from callboard_statemachine.entries import Entry, Order
from callboard_storage.store import Waiter

from ..._engine import telemetry
from ..._engine.attempt import Attempt
from ..._engine.loops.deadlines import A_TURN, Timer
from ..._engine.loops.quiet import OwnerOf
from ..._errors import failure

# These bound how long the others are held up by a branch that awaits something besides Callboard.
HOLD = 0.25  # for an earlier ending that nobody has asked for
LONGEST_AT_STORE = 10.0  # for branches that never stop reading the board
MOST_TURNS, FEW_TURNS = 2000, 12  # for those that never stop running: the first time, and after

_count = itertools.count()  # keeps equals in the order in which they came


class Ended(Protocol):
    """A call that has its ending, and waits for its turn."""

    @property
    def id(self) -> CallId: ...

    @property
    def entry(self) -> Entry: ...

    @property
    def done(self) -> bool:
        """Whether it has left, and waits for nothing."""

    @property
    def time_to_give_up(self) -> float | None:
        """How long the handler may yet take to give it up, as an earlier attempt did."""

    def hand_over(self) -> None: ...


class _Recorded(Struct, gc=False):
    order: Order
    call: CallId


class Replay(Struct, eq=False):
    """For the calls of one scope. `_owner_of` gives `_owner` for each of its branches' contexts."""

    _attempt: Attempt
    _owner: object
    _owner_of: OwnerOf
    _when_idle: Callable[[], None]

    # What is on record
    has_record: bool = False
    last_recorded: int = 0
    start: int = 0
    seen: int = 0  # the newest event handed over
    _unasked: dict[CallId, Entry] = {}
    unasked_starts: dict[CallId, Entry] = {}
    _expected: list[_Recorded] = []  # the next is last
    # The handler may rightly pass over what it did before a retry set it on another path.
    _optional: list[_Recorded] = []
    _repeats: bool = False
    _catching_up: bool = False

    # Who waits
    _ready: list[tuple[Order, int, Ended]] = []  # a heap
    _new_work: list[tuple[float, int, Callable[[], None]]] = []
    _line: list[Waiter] = []  # each lets a batch of a crowd's calls begin
    _lined_up: int = 0
    _held: tuple[object, Timer] | None = None  # by what, and for how long at most
    _last_at: float = -math.inf  # when the ending that was last handed over had come

    # What the branches do
    branched: bool = False  # calls have come from more than one
    stalled: bool = False  # the next ending waits for the handler to do something first
    unsaved: int = 0  # give-ups on their way to the log
    gave_up: bool = False  # since the last ending
    _timed_out: CallId | None = None  # the same, in a replay and by a timer
    _running: bool = False
    _one_runs: bool = False  # all had blocked, and just one was then let go
    _most_turns: int = MOST_TURNS
    _at_store: int = 0
    _at_store_since: float | None = None
    _reads_for_ever: bool = False

    def of(self, recorded: Iterable[tuple[CallId, Entry]]) -> Self:
        """Take in the scope's calls that are in the journal."""
        state = self._attempt.state
        self.last_recorded, fresh = state.seq, state.fresh_from or 0
        self._repeats = state.said is not None
        for call, entry in recorded:
            self.has_record = True
            if _stands(call, entry, fresh):
                self._unasked[call] = entry
                if ending := entry.cut or entry.outcome:
                    line = self._expected if ending.order[0] >= fresh else self._optional
                    line.append(_Recorded(ending.order, call))
                if entry.since >= fresh:
                    self._repeats = True
                    if call.kind == "child":
                        self.unasked_starts[call] = entry
        self._catching_up = self._attempt.number > state.round.attempt + 1 or bool(self._unasked)
        for line in filter(None, [self._expected, self._optional]):
            line.sort(key=operator.attrgetter("order", "call"), reverse=True)
            self.start = self.seen = line[-1].order[0] - 1
        return self

    # What the handler does

    def asked_for(self, call: CallId) -> None:
        if self._unasked:
            self._unasked.pop(call, None)
            self.unasked_starts.pop(call, None)
        if self._ready or self._new_work:
            self.wake()

    def line_up(self) -> Waiter:
        """For a call that would hold the loop, were it to begin with all the others of its crowd.

        No ending is handed over while any waits here, so to the handler it is one long turn.
        """
        if not (self._line and self._lined_up % A_TURN):
            self._line.append(self._attempt.host.waiter())
            self.wake()
        self._lined_up += 1
        return self._line[-1]

    def add(self, call: Ended, order: Order, *, just_came: bool) -> None:
        alone = just_came and not (self.branched or self._running or self._ready)
        if alone and not (self._expected and self._first(self._expected)):
            self._hand_over(call, order)
        else:
            heapq.heappush(self._ready, (order, next(_count), call))
            self.wake()

    def about_to_block(self, call: Ended) -> None:
        """If its branch is the only one that runs, all have as good as blocked. So it may go on."""
        attempt, is_next = (
            self._attempt,
            self._one_runs and self._ready and self._ready[0][2] is call,
        )
        if is_next and attempt.has_permit() and attempt.host.quiet.may_run_on(self._owner):
            self._advance()

    @property
    def caught_up(self) -> bool:
        return not (self._catching_up or self.unsaved)

    def when_caught_up(self, go_on: Callable[[], None], at: float = math.inf) -> None:
        """Call `go_on`, in order of `at`, once nothing on record can change the handler's mind.

        What it gave up must be on disk by then, too, or a later attempt would not.
        """
        if self.caught_up:
            go_on()
        else:
            self._new_work.append((at, next(_count), go_on))
            self.wake()

    @contextlib.contextmanager
    def at_store(self, *, always: bool = False) -> Iterator[None]:
        """A branch that waits for the store has not blocked, or a slow one would decide races."""
        now = self._attempt.host.monotonic()
        if self._at_store_since is None and (self._ready or self._new_work):
            self._at_store_since = now  # from here on it holds something up
        in_time = self._at_store_since is None or now - self._at_store_since < LONGEST_AT_STORE
        self._reads_for_ever |= not in_time
        counts = (always or self._catching_up) and not self._reads_for_ever
        self._at_store += counts
        try:
            yield
        finally:
            self._at_store -= counts
            if counts and (self._ready or self._new_work):
                self.wake()

    async def check_path(self, call: CallId) -> None:
        """Before a new effect: make sure that the timeout which has just run out is the same one.

        A handler's own timeouts begin anew in a replay, in which calls take no time. So of two, the
        other may run out. Then we replay once more at the recorded pace, and if need be give up.
        """
        attempt, timed_out = self._attempt, self._timed_out
        if timed_out is None or self.stalled or call in attempt.state.calls:
            return
        cut, fresh = attempt.state.calls[timed_out].cut, attempt.state.fresh_from or 0
        if cut is None or not any(
            each.since > max(cut.order[1], fresh) for each in self._unasked.values()
        ):
            return
        if timed_out in attempt.paced:
            text = (
                f"After giving up {timed_out}, the handler now goes on to {call}, and not as"
                " on record. Its code has changed, or another of its timeouts ran out first."
            )
            raise attempt.fail(failure("changed", text))
        attempt.replay_paced(timed_out)
        await attempt.raise_stop()

    # Where it stands

    @property
    def behind(self) -> bool:
        """Whether the handler is going over what an earlier attempt did."""
        if self._ready and self._ready[0][0][0] <= self.last_recorded:
            return True
        return self._repeats and bool(self._unasked)

    @property
    def goes_on(self) -> bool:
        """Whether the record has more than the handler has come to, in any branch."""
        if self._ready and self._ready[0][0][0] <= self.last_recorded:
            return True
        endings = (entry.ending for entry in reversed(self._unasked.values()))
        return any(each is None or each.order[0] > self.seen for each in endings)

    # Handing over

    def wake(self) -> None:
        if not self._running and self._attempt.is_current:
            self._running = True
            self._attempt.working += 1
            self._attempt.host.spawn(self._run, contextvars.Context())

    def drop(self) -> None:
        """The handler is stopping, so order no longer matters."""
        ready, self._ready, new_work, self._new_work = self._ready, [], self._new_work, []
        self._expected.clear()
        self._optional.clear()
        self._catching_up = self._repeats = self.stalled = False
        self._release()
        while self._line:
            self._line.pop(0).set()
        for _, _, call in sorted(ready):
            call.hand_over()
        for _, _, go_on in new_work:
            go_on()

    async def _run(self) -> None:
        attempt = self._attempt
        try:
            while True:
                quiet = await attempt.host.quiet.wait(self._owner, self._owner_of, self._most_turns)
                self._one_runs = False
                if not quiet:
                    self._most_turns = FEW_TURNS
                if not attempt.has_permit() and attempt.is_current:
                    await attempt.until(attempt.has_permit)
                elif not attempt.is_current:
                    self.drop()
                    break
                elif not (self._advance() and self._has_more()):
                    break
                self._one_runs &= quiet
        except BaseException:  # the loop is being torn down
            self.drop()
            raise
        finally:
            self._running = self._one_runs = False
            attempt.working -= 1
            attempt.activity_changed()

    def _has_more(self) -> bool:
        """If not, nobody need know when the branches block, and watching them costs each turn."""
        stopping = self._attempt.state.stop_by is not None
        return bool(self._ready or self._new_work or self._line or self._catching_up or stopping)

    def _advance(self) -> bool:
        """Do the next thing that can be done. False if there is none."""
        ready, was_stalled = self._ready, self.stalled
        if self._line:
            self._line.pop(0).set()
            return True
        if self._at_store:
            return False
        self._at_store_since = None
        while ready and ready[0][2].done:
            heapq.heappop(ready)
        self.stalled = bool(ready) and not self._may_go(ready[0][0], ready[0][2])
        if ready and not self.stalled:
            order, _, first = heapq.heappop(ready)
            self._hand_over(first, order)
            self._one_runs = True
            while ready and ready[0][0] == order:  # a cancel is raised in all its calls at once
                self._hand_over(heapq.heappop(ready)[2], order)
                self._one_runs = False
            if first.entry.given_up:
                self.gave_up, self._timed_out = True, first.id if was_stalled else None
            return True
        if self._new_work and not self.unsaved:
            new_work, self._new_work = self._new_work, []
            for _, _, go_on in sorted(new_work):
                go_on()
            return True
        if not ready:
            self._catching_up = self._first(self._expected) is not None
            self._when_idle()
        return False

    def _hand_over(self, call: Ended, order: Order) -> None:
        self.seen = max(self.seen, order[0])
        self.gave_up, self._timed_out = False, None
        if order[0] > self.last_recorded:
            self._repeats = False
        call.hand_over()

    def _may_go(self, order: Order, call: Ended) -> bool:
        replayed, state = order[0] <= self.last_recorded, self._attempt.state
        for line in (self._optional, self._expected) if replayed else (self._expected,):
            if not line or (first := self._first(line)) is None or first.order > order:
                continue
            if not self._has_held(first, HOLD):
                return False
            if line is self._expected and not state.entry(first.call).given_up:
                text = "goes on without %s, which an earlier attempt had seen by here."
                telemetry.log(logging.WARNING, state, text, first.call)
            passed_over = []
            while line and line[-1].order <= order:
                passed_over.append(line.pop())
            if not replayed:  # they may be asked for yet
                self._optional[:0] = reversed(passed_over)
        if (limit := call.time_to_give_up) is not None:
            if not self._has_held(call, limit):
                return False
            text = "no longer gives up %s, as an earlier attempt did, and goes on with it."
            telemetry.log(logging.WARNING, state, text, call.id)
        elif replayed and self._attempt.paced and not self._has_taken_its_time(call):
            return False
        if self._held is not None:
            self._release()
        return True

    def _has_taken_its_time(self, call: Ended) -> bool:
        """Make the calls before a give-up last as they did, so that the same timer runs out."""
        state = self._attempt.state
        if (ending := state.entry(call.id).outcome) is None:
            return True
        cuts = filter(None, (state.entry(each).cut for each in self._attempt.paced))
        spans = [(c.at - c.event.waited, c.at) for c in cuts if isinstance(c.event, e.GaveUp)]
        began = min((began for began, end in spans if ending.at <= end), default=ending.at)
        took = ending.at - max(began, self._last_at)
        if took > 0 and not self._has_held(ending, took):
            return False
        self._last_at = ending.at
        return True

    def _first(self, line: list[_Recorded]) -> _Recorded | None:
        """The earliest ending in it that nobody has asked for."""
        while line and line[-1].call not in self._unasked:
            line.pop()
        return line[-1] if line else None

    def _has_held(self, cause: object, limit: float) -> bool:
        """Whether the same cause has held everything up for that long."""
        if self._held is not None and self._held[0] is cause:
            return self._held[1].passed
        self._release()
        self._held = cause, self._attempt.services.deadlines.after(limit, self.wake)
        return False

    def _release(self) -> None:
        if self._held is not None:
            self._attempt.services.deadlines.cancel(self._held[1])
            self._held = None


def _stands(call: CallId, entry: Entry, fresh: int) -> bool:
    """Whether a handler that does as before comes to this call."""
    if call.kind == "question" and entry.since < fresh:  # it may have been returned, not asked
        return False
    if entry.outcome or entry.cut or entry.under_way or entry.tries or entry.holds:
        return True
    return entry.began is not None and not (entry.withdrawn or call.kind in ("child", "patch"))
