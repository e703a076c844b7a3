"""Recovery: takes over from dead holders, sees to what is due, cancels children, and prunes."""

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator

import trio

from callboard_statemachine import commands as c
from callboard_statemachine.state import HANDLED, State
from callboard_statemachine.table import Decision
from callboard_storage.store import Store

from ..._errors import BoardClosed
from ..actors import Actors
from ..loops.deadlines import Deadlines
from ..loops.hosts import Host, Wakeup
from ..router import Envelope, Outcome, Router
from ..shutdown import Shutdown
from ..states import States
from ..telemetry import FaultLog
from ..world import Timing

FOUND_AT_ONCE = 1000
RECOVERED_AT_ONCE = 32
PRUNE_EVENTS = 600  # per transaction, which keeps it to a few milliseconds
PRUNE_MARGIN = 1.0  # so that other processes see a task end before it goes, even with no ttl


class Recovery:
    """Looks after the tasks that no actor here runs. `watched` lists those that callers await."""

    def __init__(
        self,
        store: Store,
        states: States,
        router: Router,
        actors: Actors,
        deadlines: Deadlines,
        shutdown: Shutdown,
        host: Host,
        timing: Timing,
        watched: Callable[[], Iterable[str]],
    ) -> None:
        self._store = store
        self._states = states
        self._router = router
        self._actors = actors
        self._deadlines = deadlines
        self._timing = timing
        self._shutdown = shutdown
        self._watched = watched
        self._faults = FaultLog()
        self._cancelled: set[str] = set()  # parents whose children have yet to hear of it
        self._cancels_under_way = 0
        self._look_at = -math.inf
        self._next_due = math.inf
        self._hinted = self._more_to_prune = self._closed = False
        self._wakeup = Wakeup(host)
        self.busy = False  # for the tools that wait until a board is idle
        states.on_change.append(self._changed)

    def hint(self) -> None:
        """There may be work that nobody holds."""
        self._hinted = self.busy = True
        self._wakeup.set()

    def look_soon(self) -> None:
        self._deadlines.follow_clock(0)
        self._look_at, self.busy = -math.inf, True
        self._wakeup.set()

    def close(self) -> None:
        """`run` returns once the cancels known here have reached all their descendants."""
        self._closed = True
        self._wakeup.set()

    @property
    def next_due(self) -> float:
        """When a task that has no actor here must next be seen to."""
        return self._next_due

    def _changed(self, state: State) -> None:
        if state.cancelling:
            self._cancelled.add(state.id)
            self._wakeup.set()
            if state.end is not None and state.spec.key is not None:
                self.hint()  # its replacement may be waiting for this
        if state.waiting == "time" and (state.due_at or math.inf) < self._next_due:
            self.hint()

    async def run(self) -> None:
        while not self._closed or self._cancelled or self._cancels_under_way:
            self.busy = True
            try:
                await self._round()
            except Exception as error:
                self._report(error)
            if self._more_to_prune or self._hinted:
                await trio.lowlevel.checkpoint()
            elif not self._closed or self._cancels_under_way:
                self.busy = self._look_at == -math.inf
                due = trio.current_time() + self._next_due - self._deadlines.now()
                await self._wakeup.wait(min(self._look_at, due))

    async def _round(self) -> None:
        """A hint only finds work that is due. The periodic look also does all the rest."""
        hinted, self._hinted = self._hinted or self._next_due <= self._deadlines.now(), False
        prune, self._more_to_prune = self._more_to_prune, False
        if look := trio.current_time() >= self._look_at:
            self._look_at = (
                trio.current_time() + self._timing.look_every
            )  # even if the log cannot be read
            self._deadlines.follow_clock()
        if hinted or look:
            self._next_due = math.inf
        self._actors.check_lease()
        while self._cancelled:
            await self._cancel_children(self._cancelled.pop())
        if self._shutdown.begun:
            return
        if not self._actors.runs:  # it acts only on tasks that its own callers wait for
            await self._recover_all(self._watched() if look else ())
            return
        if look:
            await self._cancel_children(None)
        if look or hinted:
            await self._find_work(take_over=look)
        if look or prune:
            now = self._deadlines.now() - PRUNE_MARGIN
            removed = await self._router.between_groups(
                lambda: self._store.prune(now, PRUNE_EVENTS)
            )
            self._more_to_prune = removed > 0

    async def _cancel_children(self, parent: str | None) -> None:
        for child in await self._store.children_to_cancel(parent):
            # A periodic look finds a child again if its write fails. A given parent may be pruned
            # before then, so its children's cancels are sent again until they land.
            holder = None if parent is None else self._store.holder
            self._cancels_under_way += 1
            cancel = c.Cancel(with_parent=True)
            self._router.submit(Envelope(child, cancel, "parent", self._cancel_done, holder))

    def _cancel_done(self, outcome: Outcome) -> None:
        self._cancels_under_way -= 1
        if self._closed:
            self._wakeup.set()

    async def _find_work(self, *, take_over: bool) -> None:
        names = self._actors.handler_names
        work = await self._store.work(self._deadlines.now(), names, FOUND_AT_ONCE)
        self._next_due = work.next_due or math.inf
        for holder in work.holders if take_over else ():
            if not await self._store.is_alive(holder):
                await self._recover_all(await self._store.held_by(holder))
        due = [task for task in work.due if self._actors.get(task) is None]
        if await self._recover_all([*work.unheld, *due]):
            self._hinted |= FOUND_AT_ONCE in (len(work.unheld), len(work.due)) or bool(due)

    async def _recover_all(self, tasks: Iterable[str]) -> bool:
        """Whether anything was due for any of them."""
        done = False
        for batch in _batches(dict.fromkeys(tasks), RECOVERED_AT_ONCE):
            if not self._shutdown.begun:
                states = await self._states.read_sound(batch, self._faults)
                done |= bool(await self.recover(states))
                await trio.lowlevel.checkpoint()
        return done

    def may_need_recovery(self, state: State) -> bool:
        return state.live and state.holder != self._store.holder

    async def recover(self, states: Collection[State]) -> dict[str, State]:
        """Do for these tasks, commit after commit, what their holders cannot.

        Returns the newest state of each task for which anything was due.
        """
        newest: dict[str, State] = {}
        while due := {s.id: command for s in states if (command := await self._due(s))}:
            for holder in sorted(
                {s.holder or "" for s in states if s.id in due and _crashed_before(s)}
            ):
                due |= await self._interrupt_suspects(holder)
            envelopes = [Envelope(task, command, "board") for task, command in due.items()]
            outcomes = await self._router.send_all(envelopes)
            states = [each.state for each in outcomes if isinstance(each, Decision)]
            newest |= {state.id: state for state in states}
            for outcome in outcomes:
                if isinstance(outcome, Exception):
                    self._report(outcome)
        return newest

    async def _due(self, state: State) -> c.Command | None:
        if not self.may_need_recovery(state):
            return None
        orphaned = state.holder is None or not await self._store.is_alive(state.holder)
        if orphaned and state.phase in HANDLED:
            return c.Interrupt(state.attempt, "crash")
        if state.due_at is not None and state.due_at <= self._deadlines.now():
            if state.waiting == "time":
                return c.FallDue()
            return c.Expire() if state.stop_by is None else c.Abandon()
        if state.waiting == "earlier":
            return c.FallDue("earlier") if await self._have_ended(state.spec.behind) else None
        new_holder = self._store.holder if self._actors.can_run(state.spec.name) else None
        if orphaned and new_holder != state.holder and not state.waiting:
            return c.Claim(state.holder, new_holder)
        return None

    async def _have_ended(self, replaced: Collection[str]) -> bool:
        """Cancels those that have not heard, in case whoever replaced them died first."""
        live = [each for each in await self._states.read_sound(replaced, self._faults) if each.live]
        await self._router.send_all(
            [Envelope(each.id, c.Cancel(), "board") for each in live if not each.cancelling]
        )
        return not live

    async def _interrupt_suspects(self, holder: str) -> dict[str, c.Command]:
        """All at once, since the blame for a crash is shared among those that were at work."""
        if await self._store.is_alive(holder):
            return {}
        now, attempts = self._deadlines.now(), dict[str, int]()
        for batch in _batches(await self._store.held_by(holder), RECOVERED_AT_ONCE):
            for state in await self._states.read_sound(batch, self._faults):
                if state.holder == holder and _crashed_before(state) and state.is_suspect(now):
                    attempts[state.id] = state.attempt
        return {task: c.Interrupt(n, "crash", len(attempts)) for task, n in attempts.items()}

    def _report(self, error: Exception) -> None:
        if not (self._closed or isinstance(error, BoardClosed)):
            self._faults.log(error)


def _crashed_before(state: State) -> bool:
    return state.crashes > 0 and state.phase in HANDLED


def _batches(tasks: Iterable[str], size: int) -> Iterator[list[str]]:
    left = iter(tasks)
    while batch := list(itertools.islice(left, size)):
        yield batch
