"""The newest known state of the tasks that someone here observes, and reading any other's.

The store's replies may come late and out of order, so a state only ever replaces an older one.
No state here holds a large value, only its stub.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import trio
from msgspec.structs import replace

from callboard_statemachine.events import Completed, Inherited, Record
from callboard_statemachine.fold import evolve
from callboard_statemachine.maps import EMPTY
from callboard_statemachine.outlines import outline
from callboard_statemachine.state import State
from callboard_storage.errors import LogDamaged, damaged
from callboard_storage.store import Store

from .._errors import BoardClosed
from .loops.hosts import Host, Wakeup
from .telemetry import FaultLog, logger
from .world import Timing

IDLE_EVERY = 1.0
TASKS_AT_ONCE = 64  # these two bound how long one load holds up the loop
EVENTS_AT_ONCE = 400
CACHED_TASKS = 64
CACHED_CHILDREN, SMALL = 256, 4096  # and the bytes that each may hold
WORTH_CACHING = 32  # events; a shorter history is about as quick to read again

_LISTENER_FAILED = "A listener of the router failed."

Observer: TypeAlias = Callable[[State, Sequence[Record]], None]


class States:
    def __init__(self, store: Store, host: Host, timing: Timing) -> None:
        self._store = store
        self._host = host
        self._timing = timing
        self._observed: dict[str, State] = {}
        self._observers: dict[str, dict[Observer, None]] = {}
        self._recent: dict[str, State] = {}  # long histories that nobody observes, oldest first
        self.ended_children: dict[str, State] = {}  # whose parents may soon ask for their results
        self._unread: set[str] = set()  # observed tasks that may have moved on
        self._pruned: set[str] = set()  # observed tasks that a late reply must not bring back
        self._own_ids: set[str] = set()  # all that this board has had as a holder
        self._listening = False
        self.closed = False
        self.wakeup = Wakeup(host)
        self.on_change: list[Callable[[State], None]] = []  # for every task, observed or not

    def known(self, task: str) -> State | None:
        """A state that the task has had, if that takes no reading."""
        return self._observed.get(task) or self._recent.get(task)

    def check_open(self) -> None:
        if self.closed:
            raise BoardClosed("The board has closed.")

    async def read(self, task: str) -> State:
        """The task's newest committed state, whoever committed it. Blank if there is none."""
        state = (await self.read_many((task,)))[task]
        if isinstance(state, LogDamaged):
            raise state
        return state

    async def read_many(self, tasks: Iterable[str]) -> dict[str, State | LogDamaged]:
        self.check_open()
        behind = {task: State(task) for task in tasks}
        found: dict[str, State | LogDamaged] = {}
        while behind:
            asked = dict(itertools.islice(behind.items(), TASKS_AT_ONCE))
            for task, state in asked.items():  # another reader may have got further meanwhile
                if (further := self.known(task)) is not None and further.seq > state.seq:
                    asked[task] = further
            known = {task: state.seq for task, state in asked.items()}
            loaded = await self._store.load(known, EVENTS_AT_ONCE, outlined=True, newest=True)
            # The events have the last word, should only an outline be damaged.
            if unreadable := {t: known[t] for t in known if isinstance(loaded[t], LogDamaged)}:
                loaded |= await self._store.load(unreadable, EVENTS_AT_ONCE, newest=True)
            for task, state in asked.items():
                del behind[task]
                match records := loaded[task]:
                    case LogDamaged():
                        found[task] = records
                    case None:
                        found[task] = self._gone(state)
                    case _:
                        found[task] = newer = await self._advance(state, records)
                        if len(records) == EVENTS_AT_ONCE and isinstance(newer, State):
                            behind[task] = newer
            if behind:
                await self._host.checkpoint()
        return found

    async def read_sound(self, tasks: Iterable[str], faults: FaultLog) -> list[State]:
        """The states of those tasks that are not damaged."""
        found = (await self.read_many(tasks)).values()
        for each in found:
            if isinstance(each, LogDamaged):
                faults.log(each)
        return [each for each in found if isinstance(each, State)]

    async def _advance(self, state: State, records: list[Record]) -> State | LogDamaged:
        # An older release stored no outlines.
        fold = functools.partial(functools.reduce, evolve, map(outline, records), state)
        events = [record.event for record in records[:2]]  # only the second can hold many others
        is_long = any(type(e) is Inherited and len(e.events) > EVENTS_AT_ONCE for e in events)
        try:
            state = await self._host.in_thread(fold) if is_long else fold()
        except ValueError as error:
            return damaged(self._store.name, error, state.id)
        if records and state.id in self._observed:
            self.publish(state, records)
        elif records:
            self._remember(state)
        newest = self._observed.get(state.id, state)
        return newest if newest.seq > state.seq or state.id in self._pruned else state

    def _gone(self, state: State) -> State:
        blank = State(state.id)
        if not state.seq:  # it may have been created since
            return self._observed.get(state.id, blank)
        self._recent.pop(state.id, None)
        if state.id in self._observed:
            self._pruned.add(state.id)
            self._tell(blank, ())
        return blank

    def _remember(self, state: State) -> None:
        # What this board held before it was taken for dead, a failover may have lost.
        if state.seq > WORTH_CACHING and (
            state.holder == self._store.holder or state.holder not in self._own_ids
        ):
            if state.end is not None:
                state = _without_journal(state)
            before = self._recent.pop(state.id, state)
            self._recent[state.id] = before if before.seq > state.seq else state
            if len(self._recent) > CACHED_TASKS:
                del self._recent[next(iter(self._recent))]

    def publish(self, state: State, records: Sequence[Record]) -> None:
        """Tell of a committed state, and of the events that led to it, unless that is old news."""
        known = self._observed.get(state.id)
        if known is None:
            self._remember(state)
        elif known.seq < state.seq and state.id not in self._pruned:
            self._tell(state, records[known.seq - state.seq :])
        else:
            state = known
        try:
            for listener in self.on_change:
                listener(state)
        except Exception:
            logger.exception(_LISTENER_FAILED)

    def _tell(self, state: State, records: Sequence[Record]) -> None:
        self._observed[state.id] = state
        for observer in tuple(self._observers[state.id]):
            try:
                observer(state, records)
            except Exception:
                logger.exception(_LISTENER_FAILED)

    def observe(self, state: State, observer: Observer) -> State:
        """Call `observer` with each state after the one returned, however old `state` is."""
        task = state.id
        self._own_ids.add(self._store.holder)
        if task not in self._observed:
            self._observed[task], self._observers[task] = state, {}
            if state.seq:  # subscribe first, then load
                self._unread.add(task)
            if state.seq or not self._listening:
                self._listening = True
                self.wakeup.set()
        elif self._observed[task].seq < state.seq and task not in self._pruned:
            self._tell(state, ())
        self._observers[task][observer] = None
        return self._observed[task]

    def forget(self, task: str, observer: Observer) -> None:
        observers = self._observers[task]
        del observers[observer]
        if not observers:
            del self._observers[task]
            self._pruned.discard(task)
            self._remember(state := self._observed.pop(task))
            if state.parent is not None and _is_small_success(state):
                self.ended_children[task] = _without_journal(state)
                if len(self.ended_children) > CACHED_CHILDREN:
                    del self.ended_children[next(iter(self.ended_children))]

    def close(self) -> None:
        self.closed = True
        self.wakeup.set()

    async def run(self) -> None:
        """Publish what other processes commit to the tasks that are observed here."""
        faults = FaultLog()
        while not self.closed:
            stale: set[str] = set()
            try:
                if (changed := await self._store.changes()) is None:
                    self._recent.clear()  # this may be another server, with another history
                    self.ended_children.clear()
                stale, self._unread = self._unread, set()
                stale.update(self._observed if changed is None else changed)
                await self.read_sound(sorted(t for t in stale if t in self._observed), faults)
            except Exception as error:
                self._unread |= stale  # the store tells of each change only once
                if not self.closed:
                    faults.log(error)
            self._listening = bool(self._observed)
            pause = self._timing.listen_every if self._listening else IDLE_EVERY
            await self.wakeup.wait(trio.current_time() + pause)


def _is_small_success(state: State) -> bool:
    spec, end = state.spec, state.end
    if type(end) is not Completed or state.inbox.lines is not EMPTY or spec.round:
        return False
    values = end.result, end.types, end.meta, spec.arguments, spec.types, spec.meta, spec.origin
    return sum(map(len, values)) + len(state.published) + len(state.memo) < SMALL


def _without_journal(ended: State) -> State:
    return replace(ended, calls=EMPTY, keys=EMPTY, waits=EMPTY, failed=EMPTY)


def tell(listener: Callable[..., None], *what: Any) -> None:
    """A fault in one listener must not stop the router, and with it every other task."""
    try:
        listener(*what)
    except Exception:
        logger.exception(_LISTENER_FAILED)
