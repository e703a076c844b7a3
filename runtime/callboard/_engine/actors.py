"""The actors of a board: one for each live task that it holds."""

import collections
import contextvars
import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from callboard_statemachine import commands as c
from callboard_statemachine.events import Created, Record
from callboard_statemachine.state import Phase, State
from callboard_storage.errors import LogDamaged, LogError
from callboard_storage.store import Cursor

from .._config import exceeded
from .._errors import BoardClosed
from .actor import Actor, Handler, Launch
from .attempt import Services
from .loops.deadlines import A_TURN
from .loops.hosts import Wakeup
from .permits import Pool, Pools
from .router import RETRY_AFTER, Envelope, Outcome, Reply
from .states import States
from .telemetry import logger

SPARE = 128  # trio tasks that wait to be the next actor


class Actors:
    def __init__(
        self,
        services: Services,
        states: States,
        handlers: Mapping[str, Handler],
        runs: bool,
        context: contextvars.Context,
    ) -> None:
        self._services = services
        self._states = states
        self._handlers = handlers
        self._actors: dict[str, Actor] = {}
        self._new: collections.deque[tuple[Actor, bool]] = collections.deque()
        self._kept: dict[str, tuple[Launch, str | None]] = {}  # with the task's owner
        self._kept_for: collections.Counter[str | None] = collections.Counter()
        self._retrying = collections.defaultdict[str, dict[Actor, None]](dict)  # by handler
        self._spare: list[Wakeup] = []
        self._holder = services.store.holder
        self._leased = True
        self._running: Pools = (Pool("running", services.limits.running_handlers),)
        self.runs = runs
        self.owned: dict[str | None, int] = {}
        self.queued: collections.Counter[str | None] = collections.Counter()  # by their queue
        self.on_room: list[Callable[[], None]] = []
        self.context = context  # in which handlers with no starter run
        states.on_change.append(self._adopt)
        services.shutdown.on_stage.append(self._shutting_down)

    def __len__(self) -> int:
        return len(self._actors)

    def __iter__(self) -> Iterator[Actor]:
        return iter(self._actors.values())

    def get(self, task: str) -> Actor | None:
        return self._actors.get(task)

    @property
    def handler_names(self) -> Collection[str]:
        return self._handlers.keys()

    def has_room_for(self, name: str) -> bool:
        """Whether a task of this handler could start here now. If not, `on_room` says when."""
        if not self.can_run(name):
            return False
        services = self._services
        fits = services.permits.fits(self.pools(self._handlers[name]))
        if not (room := fits and len(self._actors) < services.limits.live_tasks):
            services.permits.once_freed = self._room_made
        return room

    def _room_made(self) -> None:
        for listener in self.on_room:
            listener()

    def _join_line(self, actor: Actor) -> None:
        self._retrying[actor.handler.name][actor] = None
        self._room_made()

    def try_again(
        self, names: Collection[str], most: int, moves: Callable[[float], Cursor]
    ) -> list[Envelope]:
        """The starts of attempts after a failure, for these handlers' queue to send."""
        orders: list[Envelope] = []
        for line in (self._retrying[name] for name in names if self.can_run(name)):
            while line and len(orders) < most:
                if (actor := next(iter(line))).in_line:
                    if (order := actor.try_again(moves)) is None:
                        self._services.permits.once_freed = self._room_made
                        break
                    orders.append(order)
                del line[actor]
        return orders

    def can_run(self, name: str) -> bool:
        return self.runs and name in self._handlers and not self._services.shutdown.begun

    def pools(self, handler: Handler, generation: int = 0) -> Pools:
        """What a handler needs a permit for. The pool of threads, if any, is the last."""
        limits = self._services.limits
        pools = self._running
        if handler.config.max_running is not None:
            pools += (Pool(("kind", handler.name), handler.config.max_running),)
        if handler.threaded:  # counted apart, or waiting parents could starve their children
            apart = generation if handler.config.queue is None else handler.config.queue.name
            pools += (Pool(("threads", apart), limits.threads),)
        return pools

    def reserve(self, state: State, spec: Created, launch: Launch | None) -> tuple[bool, Reply]:
        """Make the actor ahead of the commit that gives this board the task.

        So the task runs even if its starter is cancelled meanwhile. Returns whether it has its
        permit, and what must be called with the outcome of that commit.
        """
        parent = self._actors.get(spec.parent or "")
        actor = self._add(state, spec, launch)
        permitted = self._services.store.leased and self._services.permits.try_take(
            actor.permit, actor.pools
        )
        return permitted, functools.partial(self._committed, actor, parent)

    def keep(self, state: State, spec: Created, launch: Launch) -> Reply:
        """Keep the request of a task that waits in a queue, for the actor that it will get here.

        Returns what must be called with the outcome of the commit that creates the task.
        """
        limits = self._services.limits
        if len(self._kept) >= limits.live_tasks:
            raise exceeded(limits, "live_tasks", "Too many calls wait their turn")
        if self._kept_for[spec.owner] >= limits.live_tasks_per_owner:
            raise exceeded(limits, "live_tasks_per_owner", "Too many calls wait their turn")
        self._kept[state.id] = launch, spec.owner
        self._kept_for[spec.owner] += 1
        self._states.observe(state, self._kept_changed)

        def committed(outcome: Outcome) -> None:
            if isinstance(outcome, BaseException):
                self._let_go(state.id)

        return committed

    def keeps(self, task: str) -> bool:
        return task in self._kept

    def launch_of(self, task: str) -> Launch | None:
        if task in self._kept:
            return self._kept[task][0]
        return self._actors[task].launch if task in self._actors else None

    def _kept_changed(self, state: State, records: Sequence[Record]) -> None:
        if state.waiting is None or not state.live:
            self._let_go(state.id)

    def _let_go(self, task: str) -> None:
        """The task has its actor by now, or else has no more use for its request."""
        if task not in self._kept:
            return
        launch, owner = self._kept.pop(task)
        self._kept_for[owner] -= 1
        if not self._kept_for[owner]:
            del self._kept_for[owner]
        self._states.forget(task, self._kept_changed)
        if launch.close is not None and self.launch_of(task) is not launch:
            launch.close()

    def _add(self, state: State, spec: Created, launch: Launch | None) -> Actor:
        handler, parent = self._handlers[spec.name], self._actors.get(spec.parent or "")
        generation = parent.generation + 1 if parent else int(spec.parent is not None)
        pools, launch = self.pools(handler, generation), launch or self.launch_of(state.id)
        launch = launch or Launch(self.context)
        actor = self._actors[state.id] = Actor(self._services, handler, state, spec, pools, launch)
        actor.generation = generation
        if handler.config.queue is not None:
            actor.join_line = self._join_line
        actor.state = self._states.observe(state, actor.changed)
        self.owned[spec.owner] = self.owned.get(spec.owner, 0) + 1
        self.queued[spec.queue] += 1
        return actor

    def _committed(self, actor: Actor, parent: Actor | None, outcome: Outcome) -> None:
        if not actor.holds:  # if the commit failed and happened all the same, it is adopted
            return self._remove(actor)
        state = actor.state
        if parent is not None and parent.state.cancelling:
            # It was cancelled during our commit, and may be pruned before recovery looks.
            cancel = c.Cancel(with_parent=True)
            self._services.router.submit(Envelope(state.id, cancel, "parent", None, state.holder))
        actor.begin()
        return self._bring_to_life(actor, adopted=False)

    def _adopt(self, state: State) -> None:
        if state.id in self._actors or state.holder != self._services.store.holder:
            return
        if state.live and self.can_run(state.spec.name):
            actor = self._add(state, state.spec, None)
            if state.phase is Phase.QUEUED:
                actor.may_start()
            self._bring_to_life(actor, adopted=True)

    def _bring_to_life(self, actor: Actor, *, adopted: bool) -> None:
        self._new.append((actor, adopted))
        if self._spare:
            self._spare.pop().set()
        else:
            self._services.host.spawn_on_trio(self._live)

    async def _live(self) -> None:
        """Be one actor after another, since a new trio task costs more than a quick handler."""
        while self._new:
            actor, adopted = self._new.popleft()
            try:
                # A queued task's start is checked by the log. But one that began from an old
                # state, with a handler running, would run that handler twice.
                if not adopted or actor.state.phase is Phase.QUEUED or await self._confirm(actor):
                    await actor.live()
            finally:
                self._remove(actor)
            del actor
            if len(self._spare) >= SPARE or self._services.shutdown.begun:
                return
            self._spare.append(wakeup := Wakeup(self._services.host))
            await wakeup.wait()

    async def _confirm(self, actor: Actor) -> bool:
        while not self._services.shutdown.begun:
            try:
                await self._states.read(actor.state.id)
            except (LogDamaged, BoardClosed) as error:
                logger.error("%s", error)
                break
            except LogError:
                await self._services.host.sleep(RETRY_AFTER)
            else:
                return True
        return False

    def _remove(self, actor: Actor) -> None:
        task = actor.state.id
        del self._actors[task]
        self._states.forget(task, actor.changed)
        if actor.join_line is not None:
            self._retrying[actor.handler.name].pop(actor, None)
        self.queued[actor.spec.queue] -= 1
        if left := self.owned.pop(owner := actor.spec.owner) - 1:
            self.owned[owner] = left
        if task in self._kept:  # it was not admitted after all, and waits on with its request
            actor.launch = Launch(actor.launch.context)
        actor.leave()
        if actor.is_fenced:  # the board may have claimed the task anew, while this was in the way
            self._adopt(actor.state)
        self._drain()

    def check_lease(self) -> None:
        """Wake every actor if this board has lost or regained its right to run handlers."""
        store = self._services.store
        if (self._holder, self._leased) != (store.holder, store.leased):
            self._holder, self._leased = store.holder, store.leased
            self._wake()

    def _wake(self) -> None:
        for number, actor in enumerate(self._actors.values()):
            if number < A_TURN:
                actor.wakeup.set()
            else:
                self._services.deadlines.soon(actor.wakeup.set)

    def _shutting_down(self) -> None:
        for task in [task for task in self._kept if task not in self._actors]:
            self._let_go(task)
        self._wake()
        while self._spare:
            self._spare.pop().set()
        self._drain()

    def _drain(self) -> None:
        shutdown = self._services.shutdown
        if shutdown.begun and not self._actors and not shutdown.drained.is_set():
            shutdown.drained.set()
            shutdown.announce()
