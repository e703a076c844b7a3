"""Where tasks are read from: a log, or a file that `callboard export` wrote."""

import os
from pathlib import Path
from typing import Self

import attrs

from callboard_statemachine.events import Record
from callboard_statemachine.state import State
from callboard_storage.errors import LogDamaged, LogError
from callboard_storage.sqlite import browsing, locks
from callboard_storage.sqlite.browsing import Filter as Filter
from callboard_storage.sqlite.reader import Reader
from callboard_storage.sqlite.readonly import NotSQLite, ReadOnlyReader, reader_of

from .._core.errors import InvalidInput, UnknownTask
from .exports import read_export

PAGE = 500


def short_id(task: str) -> str:
    """The microsecond of creation that begins an id, which is nearly always a unique prefix."""
    return task[:13]


@attrs.frozen
class Summary:
    """A task as a list shows it. If its events are damaged, `message` says how."""

    id: str
    name: str
    owner: str | None
    parent: str | None
    status: str
    created_at: float
    updated_at: float
    events: int
    message: str | None


@attrs.frozen
class Source:
    """Reads tasks, and never writes. Any thread may use it, and it sees commits as they land."""

    path: Path
    reader: Reader
    is_export: bool

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def close(self) -> None:
        self.reader.close()

    def resolve(self, prefix: str | None = None) -> str:
        """The one id that starts with `prefix`. With no prefix, the only task that is there."""
        text = (prefix or "").strip().lower().encode(errors="replace").decode()
        if prefix is not None and not text:  # an unset shell variable must not pick a task
            raise InvalidInput("The task's id is empty. Give an id, or the start of one.")
        match browsing.starting_with(self.reader, text, 2):
            case [task]:
                return task
            case [] if text:
                raise self._unknown(prefix)
            case []:
                raise UnknownTask(f"{self.path} has no tasks.")
            case [first, second] if text:
                raise InvalidInput(
                    f"{prefix!r} starts several ids, such as {first} and {second}. Give more of it."
                )
        raise InvalidInput(f"{self.path} has several tasks. Name one; `callboard list` shows them.")

    def records(self, task: str) -> list[Record]:
        """The events of the task with this whole id. Raises `UnknownTask`."""
        if records := self.reader.records(task):
            return records
        raise self._unknown(task)

    def state(self, task: str) -> State:
        """The state of the task with this whole id. Raises `UnknownTask` and `LogDamaged`."""
        if (state := self.reader.catch_up(State(task))).seq:
            return state
        raise self._unknown(task)

    def tasks(
        self, which: Filter | None = None, *, before: str | None = None, limit: int = 50
    ) -> list[Summary]:
        """A page of tasks, newest first. For the next page, pass the last id as `before`."""
        rows = browsing.newest(self.reader, which or Filter(), before, limit)
        return [Summary(*row, self._message(row.id)) for row in rows]

    def names(self) -> list[str]:
        """The handlers that have tasks here."""
        return browsing.names(self.reader)

    def counts(self, which: Filter | None = None) -> dict[str, int]:
        """How many tasks have each status. A status that none has is left out."""
        return browsing.counts(self.reader, which or Filter())

    def children(self, task: str, limit: int = 1000) -> list[Summary]:
        """The newest `limit` tasks that this one started, oldest first."""
        return self.tasks(Filter(parent=task), limit=limit)[::-1]

    def position(self, back: int = 0) -> int:
        """Where the log ends, or ended `back` events ago. It moves with every new event."""
        return browsing.position(self.reader, back)

    def events_after(self, position: int, limit: int = PAGE) -> tuple[list[Record], int]:
        """The next events of all tasks, and the position to go on from. It does not wait."""
        return browsing.appended(self.reader, position, limit)

    def holder_is_alive(self, holder: str) -> bool | None:
        """Whether the holder still runs, or None for an export or a copy, which cannot tell."""
        log = Path(os.path.realpath(self.path))
        if self.is_export or not locks.folder_of(log).is_dir():
            return None
        return locks.is_alive(log, holder)

    def _unknown(self, task: str | None) -> UnknownTask:
        return UnknownTask(f"{self.path} has no task {task!r}. It may have expired.")

    def _message(self, task: str) -> str | None:
        try:
            state = self.reader.catch_up(State(task))
        except LogDamaged as error:
            return str(error)
        return state.message if state.seq else None


def open_source(path: str | os.PathLike[str]) -> Source:
    """Open a log or an export. Raises `LogError` if it is neither, and never creates a file."""
    path = Path(path)
    if not os.path.isfile(path):
        raise LogError(f"{path} {'is not a file' if os.path.exists(path) else 'does not exist'}.")
    # SQLite gets the first look: a plain open() of a log would drop this process's locks on it.
    try:
        return Source(path, ReadOnlyReader(path), is_export=False)
    except NotSQLite:
        return Source(path, reader_of(path, read_export(path)), is_export=True)


def open_log(path: str | os.PathLike[str]) -> Source:
    """Like `open_source`, for a command that goes on to write, which it cannot do to an export."""
    source = open_source(path)
    if source.is_export:
        source.close()
        raise LogError(f"{path} is an export, which can only be read. Give the path of the log.")
    return source
