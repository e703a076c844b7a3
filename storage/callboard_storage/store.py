"""What the runtime needs of a log, in terms that a database across a network can meet.

Any operation may wait, may be called by several tasks at once, and may raise `LogError`. A read
may be cancelled. It shows every commit that had been acknowledged, to any process, when it was
called; but replies can overtake each other, so the reader drops what is stale by its `seq`.
"""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from types import EllipsisType
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

from msgspec import Struct

from callboard_statemachine.events import Record
from callboard_statemachine.state import State

from .errors import LogDamaged

T = TypeVar("T")


class Waiter(Protocol):
    """A one-time event."""

    def set(self) -> None: ...

    def is_set(self) -> bool: ...

    async def wait(self) -> None: ...


class Waits(Protocol):
    """The event loop, as far as a store needs it. Each call works from any task of the board."""

    def waiter(self) -> Waiter: ...

    def monotonic(self) -> float: ...

    async def sleep(self, duration: float) -> None: ...

    async def readable(self, fd: int, timeout: float, done: Callable[[], bool] = ...) -> bool:
        """Wait until a socket can be read. False if `timeout` passed first.

        `done` is called each time that it can, and the wait goes on until that returns True. It
        must not raise. One such wait costs much less than one for each message.
        """

    async def writable(self, fd: int, timeout: float) -> bool: ...

    async def in_thread(self, fn: Callable[[], T]) -> T:
        """Run `fn` in a thread. A cancellation takes effect after it has returned."""

    async def commit(self, fn: Callable[[], None]) -> None:
        """Run `fn`, which waits for the disk, in a thread that a busy loop does not starve."""

    def spawn_on_trio(self, fn: Callable[[], Awaitable[None]]) -> None:
        """Start a task that is never cancelled. It must not raise, and must end with `close`."""

    def call_from_thread(self, fn: Callable[[], object]) -> bool: ...


class Key(NamedTuple):
    """No two tasks have the same, unless both `key` and `replaces` are None."""

    owner: str | None
    name: str
    parent: str | None
    key: str | None
    replaces: str | None = None


class Cursor(NamedTuple):
    """How far a queue or a schedule has got. It outlives the tasks that moved it."""

    name: str  # with a colon in it, so that it is no task's id
    version: int = 0  # 0: it has never been written
    value: str = ""


class Append(Struct, frozen=True, gc=False):
    """One task's next events, and its state after them."""

    records: Sequence[Record]
    state: State
    under: str | None = None  # the name of a cursor, without whose move this is left out
    is_copy: bool = False  # of a whole task, which may begin with a `Continued`

    @property
    def after(self) -> int:
        """The number of the task's newest event in the store, which has none of a new one."""
        return 0 if self.is_copy else self.records[0].seq - 1


class Selection(NamedTuple):
    """Which tasks to page through. What is left out matches all."""

    owner: str | EllipsisType | None = ...
    statuses: Collection[str] | None = None
    name: str | None = None
    key: str | None = None
    parent: str | None = None


class Work(NamedTuple):
    """Live tasks that may need attention. Long lists are cut, each to its oldest tasks."""

    holders: list[str]  # all that hold a live task
    unheld: list[str]  # with one of the given handlers; not those that wait their turn or time
    due: list[str]  # their `due_at` has passed
    next_due: float | None  # the nearest `due_at` that has not


class Load(NamedTuple):
    """How many tasks are live."""

    active: int  # all but the waiting ones
    owned: int  # those of the active ones that the given owner has
    waiting: int  # for their turn or their time


class InLine(NamedTuple):
    task: str
    group: str


Loaded: TypeAlias = list[Record] | LogDamaged | None


class Transaction(Protocol):
    """An application's open transaction. Its calls raise the errors of that driver, as they are."""

    async def find(self, key: Key) -> str | None:
        """As the store's, once no other transaction has the key. This one then keeps it."""

    async def load(self, task: str) -> list[Record]: ...

    async def create(self, new: Append) -> None:
        """Write a task that nobody holds, after a `find` of its key if it has one."""


class Store(Protocol):
    """One board's connection to a log."""

    @property
    def name(self) -> str:
        """What messages call the log. It holds no password."""

    @property
    def secret(self) -> bytes:
        """32 random bytes that every process on this log shares."""

    @property
    def remote(self) -> bool:
        """Whether the loop always runs on while a write waits for its reply."""

    def now(self) -> float:
        """The time, in step with every other board on this log."""

    async def close(self) -> None: ...

    # Writing. The router makes one of these calls at a time, from a task that is never cancelled.

    async def append(self, appends: Sequence[Append], cursors: Sequence[Cursor] = ()) -> set[str]:
        """Commit in one transaction, with one `Append` for each task, and return who lost.

        A task loses if its newest event is not the one before its `records`. A new one that is no
        copy loses if its `Key` is taken, if the task that it `replaces` is gone, or if another task
        is the newest with its start key. A cursor is written only over the version before its own.
        If this raises, the outcome is unknown until `settle` has returned.
        """

    async def settle(self) -> None:
        """After a write that raised: make sure that it has happened already, or never will."""

    async def prune(self, now: float, events: int) -> int:
        """Remove some tasks that have expired and that no other needs, and return how many.

        Rounds that a `Continue` has superseded go likewise, and count too.
        They have about `events` events together. With nothing to remove, it writes nothing.
        """

    async def transaction(self, connection: object) -> Transaction:
        """That of an application's connection to this database. Raises `WrongConnection`.

        Any task may call this. A new task whose key such a transaction has loses its `append`, and
        the next `find` of that key waits for the transaction's end.
        """

    # Reading

    async def load(
        self,
        after: Mapping[str, int],
        limit: int | None = None,
        outlined: bool = False,
        newest: bool = False,
    ) -> dict[str, Loaded]:
        """For each task, up to `limit` events after that `seq`. None: there is no such task.

        With `outlined`, it does not read the large values that it can leave out. With `newest`,
        it passes over the events before the last `Continued`.
        """

    async def find(self, key: Key) -> str | None:
        """The task with this key. With no `replaces`: the last of those that replace each other."""

    async def page(self, which: Selection, after: str | None, limit: int) -> list[str]:
        """Task ids in order. However long it takes, it does not hold up the loop."""

    async def count(self, owner: str | None) -> Load: ...

    async def changes(self) -> Collection[str] | None:
        """At least the tasks that others changed since the last call that returned.

        None means that any task may have changed, or have been removed.
        """

    # Finding work

    async def work(self, now: float, names: Collection[str], limit: int) -> Work: ...

    async def held_by(self, holder: str) -> list[str]:
        """Its live tasks, oldest first."""

    async def children_to_cancel(self, parent: str | None = None) -> list[str]:
        """Live tasks that have not heard of their parent's cancel: one parent's, or anyone's."""

    async def cursor(self, name: str) -> Cursor: ...

    async def admitted(self, queue: str) -> dict[str, int]:
        """How many live tasks of each group have had their turn in a queue."""

    async def in_line(
        self,
        queue: str,
        names: Collection[str],
        after: str,
        without: Collection[str],
        limit: int,
        damaged: Collection[str] = (),
    ) -> list[InLine]:
        """The next tasks with one of these handlers that wait their turn, whatever the backlog.

        All are of the highest priority that a group other than those `without` has. Groups take
        turns in their order, beginning after the group `after`, and each gives its oldest first.
        The `damaged` tasks are in no line.
        """

    # Liveness

    @property
    def holder(self) -> str:
        """This board's id. It changes only once the old one has been declared dead."""

    @property
    def leased(self) -> bool:
        """Whether it is certain that nobody can declare this holder dead just now.

        `hint` is called between any two readings that differ.
        """

    async def is_alive(self, holder: str) -> bool:
        """In doubt the answer is yes. After a no, that holder commits nothing more."""

    def retain(self) -> Callable[[], None]:
        """Keep this holder alive, even past `close`, until any thread calls what is returned."""


class Opener(Protocol):
    async def __call__(self, location: str, waits: Waits, hint: Callable[[], None]) -> Store:
        """Open a log, create it, or upgrade it. It refuses while an older release has it open.

        `hint` is called on the loop when it may pay to look: at `changes`, for work, or at
        `holder` and `leased`. Hints get lost, which only delays.
        """
