"""Queues: giving their turn to tasks that wait in the log, within limits that all processes share.

Each admission moves the queue's cursor in the same commit, so no two processes admit on the
strength of one count. A task's end only lowers the count, so a stale count errs on the safe side.
"""

import collections
import contextlib
import functools
import math
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager
from typing import NamedTuple

import attrs
import msgspec
import trio
from msgspec.structs import replace

from callboard_statemachine import commands as c
from callboard_statemachine.events import Created
from callboard_statemachine.state import State
from callboard_storage.store import Cursor, Store

from ..._config import Queue
from ..._errors import BoardClosed, InvalidInput, failure, quoted
from .. import cursors
from ..actor import Handler
from ..actors import Actors
from ..attempt import Attempt
from ..cursors import moved
from ..lingering import Lingering
from ..loops.deadlines import Deadlines
from ..loops.hosts import Host, Wakeup
from ..router import RETRY_AFTER, Envelope, LostRace, Router
from ..states import States
from ..telemetry import FaultLog
from ..world import Timing
from . import deadlocks

FEWEST_AT_ONCE, MOST_AT_ONCE = 4, 64  # tasks that are read from a line
RATE_STEPS = 100  # starts this close together, as a share of the period, are counted together
MOST_PRIORITIES = 32  # at which a queue remembers whose turn it is

DECLARED = "queues:declared"  # a cursor: for each handler, every queue that any code has given it


class Starts(NamedTuple):
    first: float
    last: float
    tasks: int


class Shared(msgspec.Struct, frozen=True, omit_defaults=True):
    """The value of a queue's cursor."""

    after: str = ""  # the group that had the last turn
    turns: dict[int, str] = {}  # the same for each priority, up to that of the last turn
    paused: bool = False
    steered: tuple[str, float] | None = None  # who last paused or resumed it, and when
    starts: tuple[Starts, ...] = ()  # within the rate's period
    idle: tuple[str, ...] = ()  # holders that found the queue full, and have none of its tasks
    joins: dict[str, str] = {}  # admitted tasks that wait for another of this queue
    # The limits at the last admission, from which the inspector tells why tasks wait.
    concurrency: int | None = None
    rate: tuple[int, float] | None = None
    per_group: int | None = None


@attrs.define
class ServedQueue:
    """A queue as this board serves it."""

    queue: Queue
    handlers: list[str] = attrs.Factory(list)
    at_once: int = MOST_AT_ONCE  # follows how many it has had room for
    again_at: float = math.inf  # on the wall clock
    deferred: tuple[int, float] = (0, 0.0)  # at which version of the cursor, and until when


class Queues:
    def __init__(
        self,
        store: Store,
        states: States,
        router: Router,
        actors: Actors,
        deadlines: Deadlines,
        host: Host,
        timing: Timing,
        lingering: Lingering,
        handlers: Mapping[str, Handler],
    ) -> None:
        self._store = store
        self._states = states
        self._router = router
        self._actors = actors
        self._deadlines = deadlines
        self._timing = timing
        self._lingering = lingering
        self._write = functools.partial(cursors.write, router, store)
        self._handlers = handlers
        self._faults = FaultLog()
        self._wakeup = Wakeup(host)
        self._joins = deadlocks.Joins()
        self._lines: dict[str, ServedQueue] = {}  # the longest without a turn is first
        self._surveyed: set[str] = set()  # handlers
        self._survey_at = -math.inf
        self._to_look_at: set[str] = set()
        self._damaged: set[str] = set()  # tasks that stay in line for ever
        self._closed = False
        self.busy = True
        states.on_change.append(self._changed)
        actors.on_room.append(self.hint)
        lingering.on_change = self._lingering_changed

    def hint(self) -> None:
        self._look_at(*self._lines)

    def close(self) -> None:
        self._closed = True
        self._wakeup.set()

    @property
    def next_due(self) -> float:
        return min((line.again_at for line in self._lines.values()), default=math.inf)

    def awaiting(self, attempt: Attempt | None, child: State) -> AbstractContextManager[None]:
        """While a handler waits for a task, which may need the very room that the handler takes."""
        if attempt is None or not attempt.is_current or not child.live:
            return contextlib.nullcontext()
        self._look_at(*filter(None, [attempt.state.spec.queue, child.spec.queue]))
        return self._joins.during(attempt.state, child)

    async def set_paused(self, name: str, paused: bool, by: str) -> None:
        """Each admission moves the same cursor, so none can follow a pause."""
        own = {handler: each.config.queue for handler, each in self._handlers.items()}
        if not any(name in queues for queues in (await self._declare(own)).values()):
            raise InvalidInput(f"No handler has been given a queue named {quoted(name)}.")
        while True:
            cursor, shared = await self._cursor(name)
            newer = moved(
                cursor, replace(shared, paused=paused, steered=(by, self._deadlines.now()))
            )
            if shared.paused == paused or await self._write(newer):
                return self._look_at(name)

    def _lingering_changed(self) -> None:
        self.hint()
        self._wakeup.set()

    def _changed(self, state: State) -> None:
        if state.spec.queue is not None and (state.waiting == "turn" or state.end):
            if state.spec.name not in self._surveyed and state.spec.name in self._handlers:
                self._survey_at = -math.inf
            self._look_at(state.spec.queue)

    def _look_at(self, *queues: str) -> None:
        if queues:
            self._to_look_at.update(queues)
            self.busy = True
            self._wakeup.set()

    async def run(self) -> None:
        while not self._closed:
            await self._trying(self._lingering.save())
            if trio.current_time() >= self._survey_at:
                self._survey_at, self.busy = trio.current_time() + self._timing.look_every, True
                await self._trying(self._survey())
                self._to_look_at.update(self._lines)
            now, wanted, self._to_look_at = self._deadlines.now(), self._to_look_at, set()
            lines = [
                # Room that comes meanwhile is for the next round, which begins with the first line.
                (line, [each for each in line.handlers if self._actors.has_room_for(each)])
                for name, line in self._lines.items()
                if name in wanted or line.again_at <= now
            ]
            for line, free in lines:
                line.again_at, self.busy = math.inf, True
                await self._trying(self._serve(line, free))
            self.busy = bool(self._to_look_at)
            if self.busy:
                await trio.lowlevel.checkpoint()
            else:
                due = trio.current_time() + self.next_due - self._deadlines.now()
                await self._wakeup.wait(min(self._survey_at, due))

    async def _trying(self, work: Awaitable[None]) -> None:
        try:
            await work
        except Exception as error:
            if not (self._closed or isinstance(error, BoardClosed)):
                self._faults.log(error)
                await trio.sleep(RETRY_AFTER)  # the room that it gave back has woken this loop

    # Which line each handler's tasks are taken from

    async def _survey(self) -> None:
        """Tasks that other code put in another queue go first, under the limits of this code."""
        own = {name: handler.config.queue for name, handler in self._handlers.items()}
        self._surveyed = set(own)
        declared = await self._declare(own) if own else {}
        queues = {queue.name: queue for queue in own.values() if queue is not None}
        serving: dict[str, list[str]] = {}
        for handler, queue in own.items() if self._actors.runs else ():
            for other in declared.get(handler, ()):
                is_other = queue is None or queue.name != other
                if is_other and await self._store.in_line(
                    other, [handler], "", (), 1, self._damaged
                ):
                    renamed = attrs.evolve(queue or Queue(other), name=other)
                    queue = queues.setdefault(other, renamed)
                    break
            if queue is not None:
                serving.setdefault(queue.name, []).append(handler)
        self._lines = {name: line for name, line in self._lines.items() if name in serving}
        for name, handlers in serving.items():
            line = self._lines.setdefault(name, ServedQueue(queues[name]))
            line.queue, line.handlers = queues[name], handlers

    async def _declare(self, own: Mapping[str, Queue | None]) -> dict[str, list[str]]:
        while True:
            cursor = await self._store.cursor(DECLARED)
            declared = msgspec.json.decode(cursor.value or "{}", type=dict[str, list[str]])
            new = {
                handler: [*declared.get(handler, ()), queue.name]
                for handler, queue in own.items()
                if queue is not None and queue.name not in declared.get(handler, ())
            }
            if not new:
                return declared
            await self._write(moved(cursor, declared | new))

    async def _cursor(self, queue: str) -> tuple[Cursor, Shared]:
        cursor = await self._store.cursor(f"queue:{queue}")
        return cursor, msgspec.json.decode(cursor.value or "{}", type=Shared)

    # Admitting

    async def _serve(self, line: ServedQueue, free: list[str]) -> None:
        """Admit what the limits allow, of the tasks whose handler is `free`."""
        store, queue = self._store, line.queue
        if not any(map(self._actors.can_run, line.handlers)) or not store.leased:
            return
        cursor, shared = await self._cursor(queue.name)  # first, so that counts are no older
        if shared.paused:
            return
        starts, room = self._room_by_rate(line, shared.starts)
        if await self._try_again(line, cursor, replace(shared, starts=starts), room):
            return
        admitted = await self._counted(queue)
        room = min(room, line.at_once, (queue.concurrency or math.inf) - admitted.total())
        waiting = await self._next_in(line, free, shared, admitted, max(int(room), 1))
        if room <= 0 or not waiting:
            fills_a_group = max(admitted.values(), default=0) >= (queue.per_group or math.inf)
            is_wanted = bool(waiting or (free and fills_a_group))
            await self._wait(line, cursor, shared, starts, is_wanted=is_wanted)
        elif self._actors.keeps(waiting[0]) or not self._defers(line, cursor, shared):
            # If others were left this room and did not take it, they have gone or are busy.
            others = shared.idle if store.holder in shared.idle else ()
            idle = tuple(holder for holder in others if holder != store.holder)
            await self._admit(line, cursor, replace(shared, starts=starts, idle=idle), waiting)

    async def _try_again(
        self, line: ServedQueue, cursor: Cursor, shared: Shared, room: float
    ) -> bool:
        """Attempts after a failure go first. Their tasks have room already, but for the rate."""
        moves = functools.partial(_mover(line.queue, cursor, shared), None)
        if orders := self._actors.try_again(line.handlers, int(min(room, MOST_AT_ONCE)), moves):
            await self._router.send_all(orders)
            self._to_look_at.add(line.queue.name)
        return bool(orders)

    async def _counted(self, queue: Queue) -> collections.Counter[str]:
        """How much room each group takes."""
        if queue.concurrency is None and queue.per_group is None:
            return collections.Counter()
        counts = collections.Counter(await self._store.admitted(queue.name))
        if counts.total() < (queue.concurrency or math.inf):
            lingering = await self._lingering.of_ended_tasks()
            counts.update(each.group for each in lingering if each.queue == queue.name)
        return counts

    async def _next_in(
        self,
        line: ServedQueue,
        free: list[str],
        shared: Shared,
        admitted: collections.Counter[str],
        room: int,
    ) -> list[str]:
        """The tasks whose turn it is, among those that this board could start."""
        per_group, chosen = line.queue.per_group or math.inf, []
        full = [group for group, count in admitted.items() if count >= per_group]
        in_line = functools.partial(self._store.in_line, line.queue.name, free)
        found = await in_line(shared.after, full, room, self._damaged)
        if found and len(set(shared.turns.values())) > 1:  # other priorities have come in between
            for first in await self._states.read_sound([found[0].task], self._faults):
                if (after := shared.turns.get(first.spec.priority, shared.after)) != shared.after:
                    found = await in_line(after, full, room, self._damaged)
        for task, group in found:
            if admitted[group] < per_group:
                admitted[group] += 1
                chosen.append(task)
        return chosen

    async def _admit(
        self, line: ServedQueue, cursor: Cursor, shared: Shared, tasks: list[str]
    ) -> None:
        actors, name, admit = self._actors, line.queue.name, c.Admit(self._store.holder)
        move = _mover(line.queue, cursor, shared)
        orders, states = [], await self._states.read_sound(tasks, self._faults)
        self._damaged.update(set(tasks) - {state.id for state in states})
        # A task that came with a request is left to the process that has it, and so is its room.
        keepers = {state.spec.kept_by for state in states} - {self._store.holder}
        others = {each for each in keepers if each and await self._store.is_alive(each)}
        for state in states:
            waits = state.live and state.waiting == "turn" and actors.get(state.id) is None
            waits &= state.spec.kept_by not in others
            if waits and actors.has_room_for(state.spec.name):
                _, committed = actors.reserve(state, state.spec, None)
                moves = functools.partial(move, state.spec)
                orders.append(Envelope(state.id, admit, "board", committed, None, moves))
        line.at_once = min(max(2 * len(orders), FEWEST_AT_ONCE), MOST_AT_ONCE)
        for outcome in await self._router.send_all(orders):
            if isinstance(outcome, Exception) and not isinstance(outcome, LostRace):
                raise outcome
        if orders:
            self._lines[name] = self._lines.pop(name)
        if orders or len(states) < len(tasks):
            self._to_look_at.add(name)

    def _room_by_rate(
        self, line: ServedQueue, starts: tuple[Starts, ...]
    ) -> tuple[tuple[Starts, ...], float]:
        """The starts that still count, and how many more there may be."""
        if line.queue.rate is None:
            return (), math.inf
        (most, period), now = line.queue.rate, self._deadlines.now()
        starts = tuple(
            # Or a clock that is set back would stop the queue for as long.
            Starts(now, now, each.tasks) if each.last > now + self._timing.look_every else each
            for each in starts
            if each.last + period >= now
        )
        if (room := most - sum(each.tasks for each in starts)) <= 0:
            line.again_at = min(each.last for each in starts) + period + 0.001
        return starts, room

    def _defers(self, line: ServedQueue, cursor: Cursor, shared: Shared) -> bool:
        """Whoever ends a task hears of the room first, and would otherwise get all the work."""
        if not shared.idle or self._store.holder in shared.idle:
            return False
        now = self._deadlines.now()
        if line.deferred[0] != cursor.version:
            line.deferred = cursor.version, now + self._timing.handover
        if defers := now < line.deferred[1] <= now + self._timing.handover:
            line.again_at = line.deferred[1]
        return defers

    # With nothing to admit

    async def _wait(
        self,
        line: ServedQueue,
        cursor: Cursor,
        shared: Shared,
        starts: tuple[Starts, ...],
        *,
        is_wanted: bool,
    ) -> None:
        """Tell the other processes what they cannot see in the log."""
        name, holder = line.queue.name, self._store.holder
        newer = replace(shared, joins=await self._end_deadlock(line.queue, shared.joins))
        if not set(starts) <= set(shared.starts):
            newer = replace(newer, starts=starts)
        is_wanted &= line.again_at == math.inf  # a rate makes room for all at one moment
        if is_wanted and holder not in shared.idle and not self._actors.queued[name]:
            newer = replace(newer, idle=(*shared.idle, holder))
        if newer != shared and not await self._write(moved(cursor, newer)):
            self._to_look_at.add(name)

    async def _end_deadlock(self, queue: Queue, known: Mapping[str, str]) -> dict[str, str]:
        """Fail a parent here that takes room which its child needs. Returns who waits for whom."""
        least = min(queue.concurrency or math.inf, queue.per_group or math.inf)
        if least == math.inf:
            return {}
        joins = {parent: child for parent, child in known.items() if not self._actors.get(parent)}
        joins |= self._joins.within(queue.name)
        if len(joins) < least:
            return joins
        states = await self._states.read_sound(sorted({*joins, *joins.values()}), self._faults)
        live = {state.id: state for state in states if state.live}
        joins = deadlocks.lasting(joins, live)
        actor = self._actors.get(deadlocks.victim(queue, joins, live) or "")
        if actor is not None and actor.attempt is not None and actor.attempt.fault is None:
            message = (
                f"The task waits for {joins[actor.state.id]}, which can never start: parents that"
                f" wait fill the queue {queue.name!r}. Give the children another queue."
            )
            actor.attempt.fail(failure("deadlock", message))
            actor.attempt.ask_to_stop("stop", interrupt=True)
        return joins


def _mover(
    queue: Queue, cursor: Cursor, shared: Shared
) -> Callable[[Created | None, float], Cursor]:
    shared = replace(
        shared, concurrency=queue.concurrency, rate=queue.rate, per_group=queue.per_group
    )

    def move(admitted: Created | None, now: float) -> Cursor:
        """Called for each start that gets into the commit, which keeps the last move."""
        nonlocal shared
        shared = replace(shared, starts=_one_more(queue, shared.starts, now))
        if admitted is not None:
            lower = sorted(each for each in shared.turns.items() if each[0] < admitted.priority)
            turns = dict([*lower[: MOST_PRIORITIES - 1], (admitted.priority, admitted.group)])
            shared = replace(shared, after=admitted.group, turns=turns)
        return moved(cursor, shared)

    return move


def _one_more(queue: Queue, starts: tuple[Starts, ...], now: float) -> tuple[Starts, ...]:
    if queue.rate is None:
        return ()
    if starts and now - (newest := starts[-1]).first < queue.rate[1] / RATE_STEPS:
        return *starts[:-1], Starts(newest.first, max(now, newest.last), newest.tasks + 1)
    return *starts, Starts(now, now, 1)
