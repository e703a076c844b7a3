"""Queues: giving their turn to tasks that wait in the log, within limits that all processes share.

Each admission moves the queue's cursor in the same commit, so no two processes admit on the
strength of one count. A task's end only lowers the count, so a stale count errs on the safe side.
"""

import collections
import contextlib
import math
from collections.abc import Iterator, Mapping

import msgspec
import trio

from callboard_statemachine import commands as c
from callboard_statemachine.state import State
from callboard_storage.store import Cursor, Store

from ..config import Queue
from ..errors import BoardClosed, failure
from ..execution.actor import Handler
from ..execution.actors import Actors
from ..execution.attempt import Attempt
from ..loops.deadlines import Deadlines
from ..loops.hosts import Host, Wakeup
from ..router import Lost, Order, Router
from ..states import States
from ..telemetry import Complaints

LOOK_EVERY = 1.0
ADMITTED_AT_ONCE = 64
COURTESY = 0.15  # how long room is left for a process that has none of the queue's tasks
RATE_STEPS = 100  # starts this close together, as a share of the period, are counted as one entry


class Line(msgspec.Struct, omit_defaults=True):
    """The value of a queue's cursor."""

    after: str = ""  # the group that had the last turn
    starts: list[tuple[float, float, int]] = []  # for the rate: from when, to when, how many
    idle: list[str] = []  # holders that found the queue full, and have none of its tasks
    stuck: dict[str, str] = {}  # admitted tasks that wait for one in this line

    def cursor_after(self, cursor: Cursor) -> Cursor:
        return Cursor(cursor.name, cursor.version + 1, msgspec.json.encode(self).decode())


class Queues:
    def __init__(
        self,
        store: Store,
        states: States,
        router: Router,
        actors: Actors,
        deadlines: Deadlines,
        host: Host,
        handlers: Mapping[str, Handler],
    ) -> None:
        self._store = store
        self._states = states
        self._router = router
        self._actors = actors
        self._deadlines = deadlines
        self._handlers = handlers
        self._complaints = Complaints()
        self._wakeup = Wakeup(host)
        self._to_look_at: set[str] = set()
        self._again_at: dict[str, float] = {}  # on the wall clock
        self._deferred: dict[str, tuple[str, float]] = {}
        self._closed = False
        self._parents: dict[Attempt, list[str]] = {}  # and what they wait for in their own queue
        self.busy = False
        states.on_change.append(self._changed)
        actors.on_room.append(self.hint)

    def hint(self) -> None:
        if declared := self._declared():
            self._to_look_at.update(declared)
            self.busy = True
            self._wakeup.set()

    def close(self) -> None:
        self._closed = True
        self._wakeup.set()

    @property
    def next_due(self) -> float:
        return min(self._again_at.values(), default=math.inf)

    @contextlib.contextmanager
    def awaiting(self, attempt: Attempt, child: State) -> Iterator[None]:
        """While a handler waits for a task, which may need the very room that the handler takes."""
        queue = attempt.state.spec.queue
        if queue is None or queue != child.spec.queue or not child.waiting:
            yield
            return
        self._parents.setdefault(attempt, []).append(child.id)
        try:
            yield
        finally:
            self._parents[attempt].remove(child.id)
            if not self._parents[attempt]:
                del self._parents[attempt]

    def _changed(self, state: State) -> None:
        if state.spec.queue is not None and (state.waiting == "turn" or state.waits or state.end):
            self._to_look_at.add(state.spec.queue)
            self.busy = True
            self._wakeup.set()

    def _declared(self) -> dict[str, Queue]:
        return {q.name: q for handler in self._handlers.values() if (q := handler.config.queue)}

    async def run(self) -> None:
        look_at = -math.inf
        while not self._closed:
            declared, now = self._declared(), self._deadlines.now()
            if trio.current_time() >= look_at:
                look_at = trio.current_time() + LOOK_EVERY
                self._to_look_at.update(declared)
            self._to_look_at.update(name for name, at in self._again_at.items() if at <= now)
            names, self._to_look_at = sorted(self._to_look_at), set()
            for name in names:
                self._again_at.pop(name, None)
                try:
                    if name in declared and await self._admit(declared[name]):
                        self._to_look_at.add(name)
                except Lost:
                    self._to_look_at.add(name)
                except Exception as error:
                    if not (self._closed or isinstance(error, BoardClosed)):
                        self._complaints.make(error)
            self.busy = bool(self._to_look_at)
            if self.busy:
                await trio.lowlevel.checkpoint()
            else:
                due = trio.current_time() + self.next_due - self._deadlines.now()
                await self._wakeup.wait(min(look_at, due))

    async def _admit(self, queue: Queue) -> bool:
        """Start as many as there is room for. True if there may be more to do at once."""
        store, actors = self._store, self._actors
        names = [
            n
            for n, h in self._handlers.items()
            if h.config.queue and h.config.queue.name == queue.name
        ]
        if not any(map(actors.can_run, names)) or not store.leased:
            return False
        cursor = await store.cursor(f"queue:{queue.name}")  # first, so that counts are no older
        line = msgspec.json.decode(cursor.value or "{}", type=Line)
        limited = queue.concurrency is not None or queue.per_group is not None
        admitted = collections.Counter(await store.admitted(queue.name) if limited else {})
        full = [group for group, n in admitted.items() if n >= (queue.per_group or math.inf)]
        room = min(ADMITTED_AT_ONCE, (queue.concurrency or math.inf) - admitted.total())
        room = min(room, self._room_by_rate(queue, line))
        free = [name for name in names if actors.has_room_for(name)]
        waiting = await store.in_line(queue.name, free, line.after, full, max(int(room), 1))
        if room <= 0 or not waiting:
            await self._wait_for_room(queue, cursor, line, is_wanted=bool(waiting))
            return False
        if self._defers(queue, line):
            return False

        def move(now: float) -> Cursor:
            moved = msgspec.structs.replace(line, starts=_counted(queue, line, now, len(orders)))
            return moved.cursor_after(cursor)

        orders: list[Order] = []
        for state in await self._states.read_sound([w.task for w in waiting], self._complaints):
            group, fits = state.spec.group, state.live and state.waiting == "turn"
            fits = fits and admitted[group] < (queue.per_group or math.inf)
            if fits and actors.get(state.id) is None and actors.has_room_for(state.spec.name):
                _, committed = actors.reserve(state, state.spec, None)
                orders.append(
                    Order(state.id, c.Admit(store.holder), "board", committed, None, move)
                )
                admitted[group] += 1
                line.after = group
        line.idle = [holder for holder in line.idle if holder != store.holder]
        for outcome in await self._router.send_all(orders):
            if isinstance(outcome, Exception):
                raise outcome
        return bool(orders)

    def _room_by_rate(self, queue: Queue, line: Line) -> float:
        if queue.rate is None:
            return math.inf
        (starts, period), now = queue.rate, self._deadlines.now()
        line.starts = [entry for entry in line.starts if entry[1] + period >= now]
        room = starts - sum(count for _, _, count in line.starts)
        if room <= 0:
            self._again_at[queue.name] = line.starts[0][1] + period + 0.001
        return room

    def _defers(self, queue: Queue, line: Line) -> bool:
        """Whoever ends a task hears of the room first, and would otherwise get all the work."""
        if not line.idle or self._store.holder in line.idle:
            return False
        now, (whom, since) = self._deadlines.now(), self._deferred.get(queue.name, ("", 0.0))
        if whom != line.idle[0]:
            whom, since = self._deferred[queue.name] = line.idle[0], now
        if 0 <= now - since < COURTESY:
            self._again_at[queue.name] = since + COURTESY
            return True
        del self._deferred[queue.name]
        line.idle = []  # they have gone, or have no room
        return False

    async def _wait_for_room(
        self, queue: Queue, cursor: Cursor, line: Line, *, is_wanted: bool
    ) -> None:
        idle, stuck = line.idle, await self._stuck(queue, line)
        is_wanted &= queue.name not in self._again_at  # a rate makes room for all at one moment
        if is_wanted and self._store.holder not in idle and not self._actors.queued[queue.name]:
            idle = [*idle, self._store.holder]
        if (idle, stuck) != (line.idle, line.stuck):
            moved = msgspec.structs.replace(line, idle=idle, stuck=stuck).cursor_after(cursor)
            if await self._router.between_groups(lambda: self._store.append([], [moved])):
                raise Lost

    async def _stuck(self, queue: Queue, line: Line) -> dict[str, str]:
        """Fail a parent here if it and others like it fill all the room that its child needs."""
        here = {a.state.id: a for a in self._parents if a.state.spec.queue == queue.name}
        pairs = {p: child for p, child in line.stuck.items() if self._actors.get(p) is None}
        pairs |= {parent: self._parents[attempt][-1] for parent, attempt in here.items()}
        if not pairs:
            return {}
        read = await self._states.read_sound({*pairs, *pairs.values()}, self._complaints)
        states = {state.id: state for state in read if state.live}
        stuck = {
            parent: child
            for parent, child in pairs.items()
            if child in states and parent in states and states[child].waiting == "turn"
            if any(call.startswith(f"task:{child}#") for call in states[parent].waits)
        }
        groups = collections.Counter(states[parent].spec.group for parent in stuck)
        for parent in sorted(stuck.keys() & here.keys(), reverse=True):
            group = states[stuck[parent]].spec.group
            fills_group = groups[group] >= (queue.per_group or math.inf)
            if len(stuck) >= (queue.concurrency or math.inf) or (
                fills_group and group == states[parent].spec.group
            ):
                message = (
                    f"The task waits for {stuck.pop(parent)}, which can never start: parents"
                    f" that wait fill the queue {queue.name!r}. Give the children another queue."
                )
                here[parent].fail(failure("deadlock", message))
                here[parent].tell("stop", interrupt=True)
                break
        return stuck


def _counted(queue: Queue, line: Line, now: float, count: int) -> list[tuple[float, float, int]]:
    if queue.rate is None:
        return []
    if line.starts and now - (last := line.starts[-1])[0] < queue.rate[1] / RATE_STEPS:
        return [*line.starts[:-1], (last[0], max(now, last[1]), last[2] + count)]
    return [*line.starts, (now, now, count)]
