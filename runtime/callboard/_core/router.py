"""The router: every command goes through here, and nobody hears of it before its commit."""

import collections
import contextlib
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import trio
from msgspec import Struct
from msgspec.structs import replace

from callboard_statemachine import events
from callboard_statemachine.commands import Command, Create
from callboard_statemachine.maps import EMPTY
from callboard_statemachine.state import State
from callboard_statemachine.table import Decision, decide
from callboard_storage.errors import LogDamaged, LogError
from callboard_storage.sqlite.log import Log

from .errors import BoardClosed
from .hosts import Bell, Host
from .telemetry import logger
from .writer import Writer

BATCH_COMMANDS = 128  # these two bound how long one batch holds up the loop
BATCH_BYTES = 2**20
CACHED_TASKS = 64
WORTH_CACHING = 32  # events; a shorter history is about as quick to read again
RETRY_AFTER = 0.25

Observer: TypeAlias = Callable[[State], None]
Reply: TypeAlias = Callable[[Decision | Exception], None]


class KeyTaken(Exception):
    """Another task with the same start key was committed first."""


class _Order(Struct):
    task: str
    command: Command
    by: str
    reply: Reply | None


class Router:
    """Decides commands against the table, commits them in groups, and publishes the new states.

    A group is whatever queued while the last one was committing, with one command per task. The
    router keeps in memory the states of the tasks that someone observes, and reads the rest.
    """

    def __init__(self, log: Log, host: Host, now: Callable[[], float], on_change: Observer) -> None:
        self._log = log
        self._host = host
        self._now = now
        self._on_change = on_change
        self._bell = Bell(host)
        self._orders: collections.deque[_Order] = collections.deque()
        self._removals: collections.deque[tuple[list[str], Callable[[int], None]]] = (
            collections.deque()
        )
        self._states: dict[str, State] = {}
        self._observers: dict[str, list[Observer]] = {}
        self._finished: dict[str, State] = {}
        self._in_doubt: set[str] = set()
        self._unsent: dict[str, list[_Order]] = {}  # they failed, and have no sender to try again
        self._resend_at = math.inf
        self._unread: set[str] = set()  # observed tasks that may have moved on
        self._closing = False
        self.writer = Writer(log, host)
        self.events = 0
        self.stopped = host.waiter()

    # Reading

    def read(self, task: str) -> State:
        """The task's newest committed state, whoever committed it. Blank if there is none."""
        if self.stopped.is_set():
            raise BoardClosed("The board has closed.")
        known = self._states.get(task) or self._finished.get(task) or State(task)
        state = self._log.reader.catch_up(known)
        if state is not known:
            self._finished.pop(task, None)
            if task in self._states:
                self._publish(state)
            elif state.end is not None and state.seq > WORTH_CACHING:
                self._finished[task] = replace(state, steps=EMPTY, sleeps=EMPTY, ended=EMPTY)
                if len(self._finished) > CACHED_TASKS:
                    del self._finished[next(iter(self._finished))]
        return state

    def observe(self, state: State, observer: Observer) -> None:
        """Call `observer` with each later state. `state` must have been read just now."""
        self._states.setdefault(state.id, state)
        self._observers.setdefault(state.id, []).append(observer)

    def forget(self, task: str, observer: Observer) -> None:
        observers = self._observers[task]
        observers.remove(observer)
        if not observers:
            del self._observers[task], self._states[task]

    @property
    def observed(self) -> bool:
        return bool(self._states)

    def confirm(self, state: State) -> State | None:
        """The newest state of a task that `on_change` was just told of.

        Others may have moved it on while our commit was out. None if the log cannot say now, and
        then `on_change` is told again.
        """
        try:
            if state.id in self._states:
                return self.read(state.id)
            return self._log.reader.catch_up(state)
        except LogDamaged as error:
            logger.error("%s", error)
        except LogError:
            self._in_doubt.add(state.id)
            self._bell.ring()
        return None

    def hear_news(self) -> None:
        """Publish what other processes have committed to the tasks that are observed here."""
        news = self._log.news()
        self._unread.update(self._states if news is None else news)
        for task in sorted(self._unread):
            try:
                if task in self._states:
                    self.read(task)
            except LogDamaged as error:
                logger.error("%s", error)
            self._unread.discard(task)  # not before: the log tells each piece of news only once

    def _publish(self, state: State) -> None:
        if state.id in self._states:
            self._states[state.id] = state
            for observer in self._observers[state.id].copy():
                observer(state)
        self._on_change(state)

    # Writing

    def submit(self, task: str, command: Command, by: str, reply: Reply | None = None) -> None:
        """Queue a command. `reply` is called once, after the commit, even if the sender is gone.

        With no `reply`, a command that the log fails is sent again, so it must bear repeating.
        """
        if self._closing:
            raise BoardClosed("The board has closed.")
        self._orders.append(_Order(task, command, by, reply))
        self._bell.ring()

    async def send(
        self, task: str, command: Command, by: str, failed: Callable[[], None] | None = None
    ) -> Decision:
        """From the host: submit a command and wait for its commit.

        A command is carried out even if its sender is cancelled. `failed` is called if it is not.
        """
        replied = self._host.waiter()
        replies: list[Decision | Exception] = []

        def reply(outcome: Decision | Exception) -> None:
            replies.append(outcome)
            replied.set()
            if failed is not None and isinstance(outcome, Exception):
                failed()

        self.submit(task, command, by, reply)
        await replied.wait()
        if isinstance(replies[0], Exception):
            raise replies[0]
        return replies[0]

    def remove(self, tasks: list[str], reply: Callable[[int], None]) -> None:
        """Queue the removal of finished tasks. `reply` gets how many went."""
        self._removals.append((tasks, reply))
        self._bell.ring()

    def close(self) -> None:
        """Take no more commands. `stopped` is set when the queued ones have their replies."""
        self._closing = True
        self._bell.ring()

    async def run(self) -> None:
        try:
            while self._orders or self._removals or not self._closing:
                if self._unsent and trio.current_time() >= self._resend_at:
                    self._resend()
                if self._orders:
                    await self._commit_group()
                if self._removals:
                    await self._commit_removal()
                if self._in_doubt:
                    await self._resolve_doubt()
                if not (self._orders or self._removals or self._closing):
                    retry = trio.current_time() + RETRY_AFTER if self._in_doubt else math.inf
                    await self._bell.wait(min(retry, self._resend_at))
        finally:
            self.stopped.set()

    def _decide(self, order: _Order, now: float) -> Decision:
        known = self._states.get(order.task)
        if known is None and isinstance(order.command, Create):
            known = State(order.task)
        if known is not None:
            decision = decide(known, order.command, now, order.by)
            if decision.records:
                return decision  # if `known` is stale, the log will turn this down
        return decide(self.read(order.task), order.command, now, order.by)

    def _take_group(self) -> dict[str, tuple[_Order, Decision]]:
        group: dict[str, tuple[_Order, Decision]] = {}
        later: list[_Order] = []
        now, size = self._now(), 0
        for _ in range(min(len(self._orders), BATCH_COMMANDS)):
            order = self._orders.popleft()
            if order.task in group:
                later.append(order)
                continue
            try:
                decision = self._decide(order, now)
            except Exception as error:
                self._fail(order, error)
                continue
            if not decision.records:
                _tell(order.reply, decision)
                continue
            group[order.task] = order, decision
            size += len(events.encode(decision.records[0].event))
            if size > BATCH_BYTES:
                break
        self._orders.extendleft(reversed(later))
        return group

    async def _commit_group(self) -> None:
        group = self._take_group()
        if not group:
            await trio.lowlevel.checkpoint()
            return
        decisions = [decision for _, decision in group.values()]
        try:
            losers = await self.writer.write(lambda: self._log.stage(decisions))
        except Exception as error:
            self._in_doubt.update(group)
            for order, _ in group.values():
                self._fail(order, error)
            return
        for task, (order, decision) in group.items():
            if task in losers:
                self._lost_race(order)
                continue
            self.events += len(decision.records)
            known = self._states.get(task)
            pruned = known is not None and not known.seq and type(order.command) is not Create
            if known is None or (known.seq < decision.state.seq and not pruned):
                _tell(self._publish, decision.state)
            else:  # a read came first, perhaps before anyone observed the task
                _tell(self._on_change, known)
            _tell(order.reply, decision)
        if self._orders:
            await trio.lowlevel.checkpoint()

    def _lost_race(self, order: _Order) -> None:
        if isinstance(order.command, Create):
            return _tell(order.reply, KeyTaken())
        try:
            self.read(order.task)
        except Exception as error:
            return self._fail(order, error)
        return self._orders.appendleft(order)

    def _fail(self, order: _Order, error: Exception) -> None:
        if order.reply is None and isinstance(error, LogError) and type(error) is not LogDamaged:
            unsent = self._unsent.setdefault(order.task, [])
            if order not in unsent:
                unsent.append(order)
            self._resend_at = min(self._resend_at, trio.current_time() + RETRY_AFTER)
        _tell(order.reply, error)

    def _resend(self) -> None:
        for orders in self._unsent.values():
            self._orders += orders
        self._unsent, self._resend_at = {}, math.inf

    async def _commit_removal(self) -> None:
        tasks, reply = self._removals.popleft()
        removed = 0
        with contextlib.suppress(LogError):
            removed = await self.writer.write(lambda: self._log.stage_removal(tasks))
        _tell(reply, removed)
        await trio.lowlevel.checkpoint()

    async def _resolve_doubt(self) -> None:
        """After a failed commit, make its outcome final, and publish what is then in the log."""
        with contextlib.suppress(LogError):
            if self.writer.failing:
                await self.writer.write(self._log.stage_barrier)
            for task in sorted(self._in_doubt):
                state = None
                with contextlib.suppress(LogDamaged):
                    state = self.read(task)
                self._in_doubt.discard(task)  # first, as `on_change` may put it in doubt again
                if state is not None:
                    self._on_change(state)


def _tell(callback: Callable[[Any], None] | None, news: object) -> None:
    """A fault in one listener must not stop the router, and with it every other task."""
    try:
        if callback is not None:
            callback(news)
    except Exception:
        logger.exception("A listener of the router failed.")
