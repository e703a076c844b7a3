"""The router: every command goes through here, and nobody hears of it before it is on disk."""

import collections
import contextlib
import functools
import logging
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import trio
from msgspec import Struct
from outcome import acapture

from callboard_statemachine import events
from callboard_statemachine.commands import Command, Create
from callboard_statemachine.fold import evolve
from callboard_statemachine.outlines import large_values, outline
from callboard_statemachine.state import State
from callboard_statemachine.table import Decision, decide
from callboard_storage.errors import LogDamaged, LogError
from callboard_storage.store import Append, Cursor, Store, Waiter

from .._errors import BoardClosed
from .loops.hosts import Host, Wakeup
from .states import EVENTS_AT_ONCE, States, tell
from .telemetry import FaultLog, logger
from .world import Timing

T = TypeVar("T")

BATCH_COMMANDS = 128  # these two bound how long one batch holds up the loop
BATCH_BYTES = 2**20
RETRY_AFTER = 0.25
SMALLEST_HALF = 8  # a group is not split into parts smaller than this
REPLIES_A_TURN = 8  # between turns of the loop on a slow disk, where yielding costs no throughput

Outcome: TypeAlias = Decision | Exception
Reply: TypeAlias = Callable[[Outcome], None]


class LostRace(Exception):
    """Another process came first, with the same start key or with a move of the same cursor."""


class Envelope(Struct):
    """A command, with its task, its sender, and where its outcome goes.

    What becomes of a failed write depends on `holder`. A caller's command has none, and fails at
    once. The board's own is sent again, in order, for as long as the board is that holder.
    """

    task: str
    command: Command
    by: str
    reply: Reply | None = None  # called once, after the commit, even if the sender is gone
    holder: str | None = None
    moves: Callable[[float], Cursor] | None = None  # a cursor that commits with it, given the time
    seen: State | None = None  # what its sender has just read, which saves the router a read
    decided: Decision | None = None  # ahead of its group, for a task that does not exist yet
    replied: Waiter | None = None  # `send` waits for this, and then reads `outcome`
    outcome: Any = None

    def stop_resending(self) -> None:
        """For a `Create` that nobody waits for any more, which must not outlast an outage.

        It may have landed, and its task be pruned by the time that it is sent again.
        """
        self.holder = None


_Decided: TypeAlias = list[tuple[Envelope, Decision]]


class Router:
    """Decides commands against the table, commits them in groups, and publishes the new states.

    A group is whatever queued while the last one was committing. Tasks take turns to fill it.

    Callers who wait for the same commit send their next commands together. With a remote store, the
    loop would then idle while the store works, and the other way round. So such a group is split
    in two if the loop needs longer for a half than the store needs for a commit.
    """

    def __init__(
        self, store: Store, states: States, host: Host, now: Callable[[], float], timing: Timing
    ) -> None:
        self._store = store
        self._states = states
        self._host = host
        self._now = now
        self._timing = timing
        self._wakeup = Wakeup(host)
        self._queued = collections.OrderedDict[str, list[Envelope]]()
        self._writes = collections.deque[Callable[[], Awaitable[None]]]()
        self._to_resend: dict[str, list[Envelope]] = {}  # they failed, or came behind one that did
        self._in_doubt: dict[
            str, Append
        ] = {}  # their commit reported an error, yet may have landed
        self._settled = True  # whether the fate of those is final
        self._retry_at = math.inf
        self._resends = True
        self._round_trip = math.inf  # of the last append, if the store is remote
        self._closing = False
        self.failing = False  # the last write failed, and may yet be in the log
        self.commits = self.events = 0
        self.commit_seconds = 0.0
        self.on_commit: list[Callable[[float], None]] = []  # given how long it took
        self.on_appends: list[Callable[[list[Append]], None]] = []  # only this board's own

    def submit(self, envelope: Envelope) -> None:
        if self._closing:
            return _reply(envelope, BoardClosed("The board has closed."))
        self._queued.setdefault(envelope.task, []).append(envelope)
        return self._wakeup.set()

    async def send(self, envelope: Envelope) -> Decision:
        """Submit a command and wait for its commit. It is carried out even if this is cancelled."""
        if type(command := envelope.command) is Create and len(command.inherits) > EVENTS_AT_ONCE:
            with contextlib.suppress(Exception):  # its group decides again, and tells the sender
                early = functools.partial(_decided, State(envelope.task), envelope, self._now())
                envelope.decided = await self._host.in_thread(early)
        envelope.replied = replied = self._host.waiter()
        self.submit(envelope)
        await replied.wait()
        outcome: Outcome = envelope.outcome
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def send_all(self, envelopes: Sequence[Envelope]) -> list[Outcome]:
        for envelope in envelopes:
            envelope.replied = self._host.waiter()
            self.submit(envelope)
        for envelope in envelopes:
            if envelope.replied is not None and not envelope.replied.is_set():
                await envelope.replied.wait()
        return [envelope.outcome for envelope in envelopes]

    async def between_groups(self, write: Callable[[], Awaitable[T]]) -> T:
        """Make a write that is no task's, since the store takes one at a time."""
        done, results = self._host.waiter(), []

        async def job() -> None:
            results.append(await acapture(write))
            done.set()

        if self._closing:
            raise BoardClosed("The board has closed.")
        self._writes.append(job)
        self._wakeup.set()
        await done.wait()
        return results.pop().unwrap()

    def give_up(self) -> None:
        """From now on, send nothing again. The next holder deals with what is left."""
        self._resends = False
        held, self._to_resend = self._to_resend, {}
        for envelopes in held.values():
            for envelope in envelopes:
                _reply(envelope, BoardClosed(f"{self._store.name} could not be written in time."))

    def close(self) -> None:
        """Take no more commands. `run` returns when the queued ones have their replies."""
        self._closing = True
        self.give_up()
        self._wakeup.set()

    async def run(self) -> None:
        room = BATCH_COMMANDS
        while self._queued or self._writes or not self._closing:
            commits = self.commits
            if self._retry_at != math.inf and self._retry_at <= trio.current_time():
                await self._resolve_failures()
            if self._queued:
                await self._commit_group(room)
            room = BATCH_COMMANDS
            if self._writes:
                await self._writes.popleft()()
            if self._queued or self._writes:
                if self.commits == commits or not self._worth_a_commit_alone(len(self._queued)):
                    await trio.lowlevel.checkpoint()  # so those just answered may join the group
            elif not self._closing:
                await self._wakeup.wait(self._retry_at)
                room = self._next_group_size()

    # A group

    def _worth_a_commit_alone(self, tasks: int) -> bool:
        """Whether these tasks keep the loop busy for longer than a remote commit takes."""
        return tasks >= SMALLEST_HALF and tasks * self._timing.quick_task > self._round_trip

    def _next_group_size(self) -> int:
        half = len(self._queued) // 2
        if half >= BATCH_COMMANDS or not self._worth_a_commit_alone(half):
            return BATCH_COMMANDS
        # Commands that move one cursor must stay together, or the second half would lose.
        return BATCH_COMMANDS if any(queue[0].moves for queue in self._queued.values()) else half

    def _take(self, room: int) -> dict[str, list[Envelope]]:
        """One command from each task in turn, then more of theirs while there is room."""
        if len(self._queued) <= room:
            queues = list(self._queued.items())
            self._queued.clear()
        else:
            queues = [self._queued.popitem(last=False) for _ in range(room)]
        room -= len(queues)
        taken = {}
        for task, queue in queues:
            if len(queue) > 1 + room:
                queue, self._queued[task] = queue[: 1 + room], queue[1 + room :]
            room -= len(queue) - 1
            if envelopes := list(filter(self._screen, queue)):
                taken[task] = envelopes
        return taken

    def _screen(self, envelope: Envelope) -> bool:
        """Whether it may join a group. If not, it has been refused, or set aside to keep order."""
        if envelope.holder is None:
            return True
        if envelope.holder != self._store.holder:
            _reply(envelope, BoardClosed("This process was taken for dead, and has lost the task."))
        elif envelope.task in self._to_resend:
            self._to_resend[envelope.task].append(envelope)
        else:
            return True
        return False

    def _put_back(self, task: str, envelopes: Sequence[Envelope]) -> None:
        self._queued.setdefault(task, [])[:0] = envelopes
        self._queued.move_to_end(task, last=False)

    async def _commit_group(self, room: int) -> None:
        taken, holder = self._take(room), self._store.holder
        group: dict[str, _Decided] = {}
        now, to_read = self._now(), []
        for task, envelopes in taken.items():
            first = envelopes[0]
            known, first.seen = self._states.known(task) or first.seen, None
            if known is None and isinstance(first.command, Create):
                known = State(task)
            # A state may be stale. The store refuses events that rest on one, but a decision that
            # writes no event has no such check, so it is made again on a fresh state.
            if known is None or not self._decide(known, envelopes, now, group, fresh=False):
                to_read.append(task)
        if to_read:
            for task, state in (await self._read(to_read)).items():
                if isinstance(state, State):
                    self._decide(state, taken[task], now := self._now(), group, fresh=True)
                else:
                    self._fail(taken[task], state)
        if holder != self._store.holder:  # its lease ran out during the read
            for task, decided in group.items():
                self._put_back(task, [envelope for envelope, _ in decided])
        elif group:
            await self._commit(group, now)

    async def _read(self, tasks: list[str]) -> dict[str, State | Exception]:
        try:
            return dict(await self._states.read_many(tasks))
        except Exception as error:
            return dict.fromkeys(tasks, error)

    def _decide(
        self,
        state: State,
        envelopes: list[Envelope],
        now: float,
        group: dict[str, _Decided],
        fresh: bool,
    ) -> bool:
        """Add one task's decisions to the group. False if that takes a fresh state."""
        decided: _Decided = []
        refused: list[tuple[Envelope, Exception]] = []
        before = state.seq
        for envelope in envelopes:
            try:
                decision = (not state.seq and envelope.decided) or _decided(state, envelope, now)
            except Exception as error:
                refused.append((envelope, error))
            else:
                decided.append((envelope, decision))
                state = decision.state
        if state.seq == before and not fresh:
            return False
        for envelope, why in refused:
            _reply(envelope, why)
        if state.seq > before:
            group[state.id] = decided
        else:
            for envelope, decision in decided:
                _reply(envelope, decision)
        return True

    async def _commit(self, group: dict[str, _Decided], now: float) -> None:
        appends, cursors, size = [], dict[str, Cursor](), 0
        for task, decided in list(group.items()):
            if size > BATCH_BYTES or (cursors and _is_rival(decided[0][0], cursors, now)):
                self._put_back(task, [envelope for envelope, _ in group.pop(task)])
                continue
            records: list[events.Record] = []
            cursor_name = None
            for number, (envelope, decision) in enumerate(decided):
                if size > BATCH_BYTES and records:
                    self._put_back(task, [envelope for envelope, _ in decided[number:]])
                    del decided[number:]
                    break
                if decision.records:
                    records += decision.records
                    size += _size(decision.records[0].event)
                    if envelope.moves is not None:
                        cursor = envelope.moves(now)
                        cursors[cursor_name := cursor.name] = cursor
            appends.append(Append(records, decided[-1][1].state, cursor_name))
        began = trio.current_time() if self._store.remote else -math.inf
        try:
            losers = await self._write(lambda: self._store.append(appends, list(cursors.values())))
        except Exception as error:
            self._in_doubt |= {append.state.id: append for append in appends}
            self._settled = False
            self._retry_at = -math.inf  # at once, since the commit may have happened
            for decided in group.values():
                self._fail([envelope for envelope, _ in decided], error, pause=False)
            return
        self._round_trip = trio.current_time() - began
        if losers:
            appends = [append for append in appends if append.state.id not in losers]
        self._appended(appends)
        for number, append in enumerate(appends):
            if self._host.disk_is_slow and number and not number % REPLIES_A_TURN:
                await trio.lowlevel.checkpoint()
            self._states.publish(append.state, append.records)
            for envelope, decision in group[append.state.id]:
                _reply(envelope, decision)
        if losers:
            await self._decide_again({t: [o for o, _ in group[t]] for t in group if t in losers})

    def _appended(self, appends: list[Append]) -> None:
        self.events += sum([len(append.records) for append in appends])
        for listener in self.on_appends:
            tell(listener, appends)

    async def _decide_again(self, lost: dict[str, list[Envelope]]) -> None:
        """Another process wrote to these tasks first."""
        for task, state in (await self._read(list(lost))).items():
            again = []
            for envelope in lost[task]:
                creates = isinstance(envelope.command, Create)
                if creates and isinstance(state, State) and state.seq:  # an earlier send had landed
                    _reply(envelope, decide(state, envelope.command, self._now(), envelope.by))
                elif creates or envelope.moves is not None:
                    _reply(envelope, LostRace())
                else:
                    again.append(envelope)
            if not isinstance(state, State):
                self._fail(again, state)
            elif again:
                self._put_back(task, again)

    async def _write(self, write: Callable[[], Awaitable[T]]) -> T:
        began = time.perf_counter()
        try:
            result = await write()
        except LogError as error:
            logger.log(logging.DEBUG if self.failing else logging.ERROR, "%s", error)
            self.failing = True
            raise
        if self.failing:
            logger.warning("%s can be written again.", self._store.name)
        self.failing = False
        self.commits += 1
        self.commit_seconds += (took := time.perf_counter() - began)
        for listener in self.on_commit:
            tell(listener, took)
        return result

    # When the log fails

    def _fail(self, envelopes: list[Envelope], error: Exception, *, pause: bool = True) -> None:
        is_temporary = isinstance(error, LogError) and not isinstance(error, LogDamaged)
        for envelope in envelopes:
            if envelope.holder is None or not is_temporary:
                _reply(envelope, error)
            elif self._resends:
                self._to_resend.setdefault(envelope.task, []).append(envelope)
            else:
                _reply(envelope, BoardClosed(str(error)))
        if pause and self._to_resend:
            self._retry_at = min(self._retry_at, trio.current_time() + RETRY_AFTER)

    async def _resolve_failures(self) -> None:
        """Make a failed commit's outcome final and publish it. After a pause, send again."""
        paused, self._retry_at = self._retry_at != -math.inf, math.inf
        try:
            if self._in_doubt:
                if not self._settled:
                    await self._write(self._store.settle)
                    self._settled = True
                for state in await self._states.read_sound(sorted(self._in_doubt), FaultLog()):
                    ours = (append := self._in_doubt[state.id]).state
                    if (state.seq, state.updated_at) == (ours.seq, ours.updated_at):
                        self._appended([append])
                    self._states.publish(state, ())
                self._in_doubt.clear()
        except Exception as error:
            logger.debug("%s", error)
        if paused:
            held, self._to_resend = self._to_resend, {}
            for task, envelopes in held.items():
                self._put_back(task, envelopes)
        if self._in_doubt or self._to_resend:
            self._retry_at = trio.current_time() + RETRY_AFTER


def _size(event: events.Event) -> int:
    """About the bytes that it takes. The commonest need not be encoded twice for that."""
    if type(event) is events.StepRecorded or type(event) is events.Completed:
        return len(event.result) + len(event.types)
    if type(event) is events.Created:
        return len(event.arguments) + len(event.types) + len(event.meta) + len(event.origin)
    return len(events.encode(event))


def _is_rival(envelope: Envelope, cursors: dict[str, Cursor], now: float) -> bool:
    """Admissions share a move of their cursor. Of two new tasks, only one may have it."""
    moves = envelope.moves if isinstance(envelope.command, Create) else None
    return moves is not None and moves(now).name in cursors


def _decided(before: State, envelope: Envelope, now: float) -> Decision:
    """The table's decision, with stubs in its state for the large values in its events."""
    decision = decide(before, envelope.command, now, envelope.by)
    for record in decision.records:
        if large_values(record.event):
            state = functools.reduce(evolve, map(outline, decision.records), before)
            return Decision(decision.row, decision.records, state)
    return decision


def _reply(envelope: Envelope, outcome: Outcome) -> None:
    if envelope.replied is not None:
        envelope.outcome = outcome
        envelope.replied.set()
    if envelope.reply is not None:
        tell(envelope.reply, outcome)
