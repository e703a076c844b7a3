"""Handing a handler its outcomes one at a time, in the order of the log.

The first attempt and every later one go through here alike, which is why they see the same. After
each outcome the handler's branches run until they block, and only then comes the next.
"""

import collections
import contextlib
import contextvars
import heapq
import itertools
import logging
from collections.abc import Callable, Iterator
from typing import Protocol, TypeAlias

from .. import telemetry
from ..execution.attempt import Attempt
from ..loops.deadlines import Timer

Place: TypeAlias = tuple[int, int]

# No loop says when its tasks have blocked, so that is taken from turns in which none made a call.
QUIET_TURNS = 12  # a result takes two or three to pass each task group or `wait_for`
QUIET_TURNS_ALONE = 2
MOST_TURNS = 120
HOLD = 0.25  # how long an outcome waits for an earlier one that nobody has asked for
LONGEST_AT_STORE = 10.0  # how long a replay waits for branches that never stop calling the store


class Entry(Protocol):
    """A call that has its outcome."""

    @property
    def name(self) -> str: ...

    @property
    def done(self) -> bool:
        """Whether it has left, and waits for nothing."""

    @property
    def awaits_giving_up(self) -> float | None:
        """How long the handler may yet take to give it up, as an earlier attempt did."""

    @property
    def reading(self) -> bool:
        """Whether its large value is still on its way from the store."""

    def hand_over(self) -> None: ...


class Order:
    def __init__(self, attempt: Attempt, when_idle: Callable[[], None]) -> None:
        self._attempt = attempt
        self._when_idle = when_idle
        self._ready: list[tuple[Place, int, Entry]] = []
        self._early: list[tuple[float, int, Callable[[], None]]] = []
        self._count = itertools.count()
        self._patience: tuple[object, Timer] | None = None
        self._stirs = 0
        self._at_store = 0
        self._at_store_since: float | None = None
        self._turning = False
        self.branched = False  # calls have come from more than one branch
        self.stalled = False  # the next outcome waits for the handler to do something first
        self.in_flight = 0  # give-ups on their way to the log

        state = attempt.state
        endings = {**state.ended, **state.cut_short} if state.ended or state.cut_short else {}
        recorded = sorted((ending.order, name) for name, ending in endings.items())
        self.replaying = attempt.number > 1 or bool(recorded)
        self.last_recorded = state.seq
        self.seen = recorded[0][0][0] - 1 if recorded else 0
        self._unasked = set(endings)
        # The handler may rightly pass over what it did before it was told to take another path.
        self._optional: collections.deque[tuple[Place, str]] | None = None
        self._expected: collections.deque[tuple[Place, str]] | None = None
        if recorded:
            fresh = state.fresh_from or 0
            self._expected = collections.deque(each for each in recorded if each[0][0] >= fresh)
            self._optional = collections.deque(
                (place, name)
                for place, name in recorded
                if place[0] < fresh and not name.startswith("question:")
            )

    def asked_for(self, name: str) -> None:
        self._unasked.discard(name)
        self.stir()

    @property
    def busy(self) -> bool:
        return self._turning or self.stalled

    @property
    def behind(self) -> bool:
        """Whether an earlier attempt has seen outcomes that this one has not."""
        replayed = any(place[0] <= self.last_recorded for place, _, _ in self._ready[:1])
        return replayed or self._first(self._expected) is not None

    def add(self, entry: Entry, place: Place, *, live: bool) -> None:
        """With `live`, the outcome has only just come, so the handler has had time to block."""
        if live and not (
            entry.reading or self._turning or self._ready or self._first(self._expected)
        ):
            self._hand_over(entry, place)
            if self.branched:
                self._turn()
        else:
            heapq.heappush(self._ready, (place, next(self._count), entry))
            self.stir()

    def when_caught_up(self, at: float, go_on: Callable[[], None]) -> None:
        """Call `go_on`, in order of `at`, once nothing on record can change the handler's mind.

        What it gave up must be on disk by then, too, or a later attempt would not.
        """
        if self.replaying or self.in_flight:
            self._early.append((at, next(self._count), go_on))
            self.stir()
        else:
            go_on()

    @contextlib.contextmanager
    def at_store(self) -> Iterator[None]:
        """Around a call on the store. In a replay, a branch that is in one has not blocked."""
        now = self._attempt.host.monotonic()
        if self._at_store_since is None:
            self._at_store_since = now
        counts = self.replaying and now - self._at_store_since < LONGEST_AT_STORE
        self._at_store += counts
        try:
            yield
        finally:
            self._at_store -= counts
            if counts:
                self.stir(look=True)

    def stir(self, *, look: bool = False) -> None:
        """The handler has done something, or with `look` something else has changed."""
        self._stirs += 1
        if look or self._ready or self._early:
            self._turn()

    def drop(self) -> None:
        """The handler is stopping, so order no longer matters."""
        ready, self._ready, early, self._early = self._ready, [], self._early, []
        self._expected = self._optional = None
        self.replaying = self.stalled = False
        self._lose_patience(None, 0)
        for _, _, entry in sorted(ready):
            entry.hand_over()
        for _, _, go_on in early:
            go_on()

    def _turn(self) -> None:
        if not self._turning and self._attempt.counts:
            self._turning = True
            self._attempt.working += 1
            self._attempt.host.spawn(self._run, contextvars.Context())

    async def _run(self) -> None:
        attempt = self._attempt
        try:
            await self._settle()
            while attempt.counts and self._advance():
                await self._settle()
        except BaseException:  # the loop is being torn down
            self.drop()
            raise
        finally:
            self._turning = False
            attempt.working -= 1
            attempt.review()

    async def _settle(self) -> None:
        attempt, quiet = self._attempt, 0
        for _ in range(MOST_TURNS):
            stirs = self._stirs
            await attempt.until(attempt.has_permit)
            quiet = quiet + 1 if stirs == self._stirs else 0
            if quiet >= (QUIET_TURNS if self.branched else QUIET_TURNS_ALONE):
                return

    def _advance(self) -> bool:
        """Do the next thing that can be done. False if there is none."""
        ready = self._ready
        if not self._at_store:
            self._at_store_since = None
        while ready and ready[0][2].done:
            heapq.heappop(ready)
        self.stalled = bool(ready) and not self._may_go(*ready[0][::2])
        if ready and not self.stalled:
            place = ready[0][0]
            while ready and ready[0][0] == place:  # a cancel is raised in all its calls at once
                self._hand_over(heapq.heappop(ready)[2], place)
            return True
        if self._early and not (
            self.in_flight or self._at_store or (ready and ready[0][2].reading)
        ):
            early, self._early = self._early, []
            for _, _, go_on in sorted(early):
                go_on()
            return True
        if not ready:
            self.replaying = self._at_store > 0 or self._first(self._expected) is not None
            self._when_idle()
        return False

    def _hand_over(self, entry: Entry, place: Place) -> None:
        self.seen = max(self.seen, place[0])
        entry.hand_over()

    def _may_go(self, place: Place, entry: Entry) -> bool:
        if entry.reading:
            return False
        replayed = place[0] <= self.last_recorded
        for line in (self._optional, self._expected) if replayed else (self._expected,):
            if line is None or (first := self._first(line)) is None or first[0] > place:
                continue
            if not self._lose_patience(first[1], HOLD):
                return False
            if line is self._expected:
                text = "goes on without %s, which an earlier attempt had seen by here."
                telemetry.log(logging.WARNING, self._attempt.state, text, first[1])
            while line and line[0][0] <= place:
                passed_over = line.popleft()
                if not replayed and self._optional is not None:  # it may be asked for yet
                    self._optional.append(passed_over)
        if (patience := entry.awaits_giving_up) is not None:
            if not self._lose_patience(entry, patience):
                return False
            text = "no longer gives up %s, as an earlier attempt did, and goes on with it."
            telemetry.log(logging.WARNING, self._attempt.state, text, entry.name)
        self._lose_patience(None, 0)
        return True

    def _first(self, line: collections.deque[tuple[Place, str]] | None) -> tuple[Place, str] | None:
        """The earliest outcome in it that nobody has asked for."""
        while line and line[0][1] not in self._unasked:
            line.popleft()
        return line[0] if line else None

    def _lose_patience(self, cause: object, after: float) -> bool:
        """Whether the same `cause` has held everything up for that long. None is no cause."""
        deadlines = self._attempt.services.deadlines
        if self._patience is not None and self._patience[0] == cause:
            return self._patience[1].passed and not self._at_store
        if self._patience is not None:
            deadlines.cancel(self._patience[1])
        self._patience = None if cause is None else (cause, deadlines.after(after, self.stir))
        return False
