"""What an operator does to a log, from a command or from the inspector."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import attrs
import trio

from callboard_statemachine.state import State, Status
from callboard_storage.browsing.listing import replaced
from callboard_storage.errors import CallboardError, LogDamaged
from callboard_storage.locations import Location

from .._api.board import Board, tasks_of
from .._errors import InvalidInput, UnknownTask, quoted
from .._snapshots import Task, task_of
from .sources import Listed, Source
from .timeline import call_text, short_id

T = TypeVar("T")

AT_ONCE = 64  # cancels, so that they share commits
RETRIABLE = Status.FAILED, Status.CANCELLED


@attrs.frozen
class Operator:
    """Acts on `log` in the name of `by`, and tells what came of it to `say` and `warn`.

    Each action opens a board of its own, which runs no handler, so it needs no server. A `State`
    that it is given is the task as the operator saw it.
    """

    log: Location
    by: str | None
    say: Callable[[str], object]
    warn: Callable[[str], object]

    def answer(self, state: State, responses: Mapping[str, Any]) -> list[str]:
        """Returns the keys that were accepted. Raises `InvalidInput` if none was."""

        async def send(board: Board) -> tuple[list[str], Task]:
            return await board.answer(state.id, responses, by=self.by), await board.get(state.id)

        accepted, after = self._on_board(send)
        if not accepted:
            why = after.error.message if after.error else f"Not open: {listed(responses)}."
            raise InvalidInput(f"{named(state.id)} took no answer: it is {after.status}. {why}")
        self.say(f"{named(state.id)} took the answer to {listed(accepted)}.")
        if ignored := [key for key in responses if key not in accepted]:
            self.warn(f"Ignored, as not open: {listed(ignored)}.")
        return accepted

    def send(self, state: State, name: str, value: object, key: str | None = None) -> Task:
        after = self._on_board(lambda board: board.send(state.id, name, value, key=key, by=self.by))
        task = named(state.id)
        if key in state.inbox.keys:
            self.say(f"{task} has had a message with the key {key!r}, so this one was not sent.")
            return after
        self.say(f"{task} has the message {name!r}.")
        awaited = [call for call in state.waits if call.kind == "message"]
        if awaited and not any(call.name == name for call in awaited):
            self.warn(f"It waits for {call_text(awaited[0])}, and keeps this one for later.")
        return after

    def cancel(self, state: State, grace: float | None) -> Task:
        task = named(state.id)
        if not state.live:
            self.say(f"{task} had already ended: it is {state.status}.")
            return task_of(state)
        after = self._on_board(lambda board: board.cancel(state.id, grace=grace, by=self.by))
        if after.status is not Status.WORKING:
            self.say(f"{task} is {after.status}.")
        elif state.unwinds:
            self.say(
                f"{task} was asked to stop. It ends when a server has run its handler to unwind."
            )
        else:
            self.say(
                f"{task} was asked to stop. It ends when its handler has, or its grace is over."
            )
        return after

    def cancel_all(self, tasks: Sequence[str], grace: float | None) -> None:
        left, errors = iter(tasks), list[CallboardError]()

        async def work(board: Board) -> None:
            for task in left:
                try:
                    await board.cancel(task, grace=grace, by=self.by)
                except UnknownTask:
                    pass  # it has ended, and been pruned
                except CallboardError as error:
                    errors.append(error)
                    if not isinstance(error, LogDamaged):
                        return

        async def together(board: Board) -> None:
            async with trio.open_nursery() as nursery:
                for _ in range(AT_ONCE):
                    nursery.start_soon(work, board)

        self._on_board(together)
        if errors:
            raise errors[0]
        self.say(f"Asked {len(tasks):,} task{'s' * (len(tasks) != 1)} to stop.")

    def retry(
        self, tasks: Sequence[str], from_step: str | None, refused: Callable[[str, str], object]
    ) -> dict[str, Task]:
        """Returns each task's retry. `refused` gets those that can have none, and the reason."""

        async def retry_all(board: Board) -> dict[str, Task]:
            retries = {}
            for id in tasks:
                began = tasks_of(board).now()
                try:
                    new = retries[id] = await board.retry(id, from_step=from_step, by=self.by)
                except (InvalidInput, UnknownTask) as error:
                    refused(id, str(error))
                else:
                    verb = "is retried" if _is_new(new, began) else "has been retried before,"
                    self.say(f"{named(id)} {verb} as {short_id(new.id)}.")
            return retries

        return self._on_board(retry_all)

    def steer(self, kind: str, name: str, *, paused: bool) -> None:
        """Pause or resume. `kind` is "queue" or "schedule"."""
        which = {kind: name, "by": self.by}
        self._on_board(lambda board: (board.pause if paused else board.resume)(**which))
        self.say(f"The {kind} {name} is {'paused' if paused else 'running'}.")

    def trigger(self, schedule: str) -> Task:
        async def start(board: Board) -> Task:
            began = tasks_of(board).now()
            task = await board.trigger(schedule, by=self.by)
            self.say(
                f"{named(task.id)} is {'started' if _is_new(task, began) else 'live already'}."
            )
            return task

        return self._on_board(start)

    def check(self) -> None:
        """Raise now what any action would, as for a log that cannot be written."""
        self._on_board(lambda board: board.list(limit=1))

    def _on_board(self, act: Callable[[Board], Awaitable[T]]) -> T:
        async def run() -> T:
            async with Board(self.log, run=False) as board:
                return await act(board)

        return trio.run(run)


def to_retry(source: Source, newest_first: Sequence[Listed]) -> list[str]:
    """Those that have no retry, oldest first. A parent's retry starts its failed children anew."""
    done = replaced(source.reader)
    seen_to = done | {each.id for each in newest_first}
    return [t.id for t in reversed(newest_first) if t.id not in done and t.parent not in seen_to]


def named(task: str) -> str:
    return f"Task {short_id(task)}"


def listed(names: Iterable[str]) -> str:
    shown = [*map(quoted, names)]
    return ", ".join(shown[:20]) + ", ..." * (len(shown) > 20)


def _is_new(task: Task, since: float) -> bool:
    return task.created_at.timestamp() >= since - 1e-6  # a datetime has whole microseconds
