"""Pointing someone's board at a throwaway log, with a clock that can be moved."""

import contextlib
import functools
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import attrs

from callboard_statemachine.events import Record
from callboard_statemachine.fold import fold
from callboard_storage.sqlite.log import Log
from callboard_storage.sqlite.store import SQLiteStore
from callboard_storage.store import Append, Cursor, Opener

from .._api.board import Board, parts_of, setup_of, users_of
from .._engine.world import World
from .._errors import InvalidInput

if TYPE_CHECKING:
    from ..mcp import TaskServer


class _FastMCP(Protocol):
    """Stands for FastMCP's server, which need not be installed."""

    def lifespan_context(self) -> contextlib.AbstractAsyncContextManager[None]: ...


App: TypeAlias = "Board | TaskServer | _FastMCP"

CLEANUP = 0.25  # how long handlers have for their cleanup once the board is cut off


class Clock:
    """The real time, plus however far it has been moved."""

    def __init__(self) -> None:
        self.ahead = 0.0

    def now(self) -> float:
        return time.time() + self.ahead


def extension_of(app: object) -> Any:
    """A FastMCP server's `TasksExtension`, or None. An app that has one has imported its module."""
    module = sys.modules.get("callboard.fastmcp")
    return module and module._extension_of(app)


def board_of(app: object) -> Board:
    app = extension._tasks if (extension := extension_of(app)) else app
    board = app if isinstance(app, Board) else getattr(app, "board", None)
    if not isinstance(board, Board):
        raise InvalidInput(
            "Expected a Board, a TaskServer, or a FastMCP server with Callboard's TasksExtension,"
            f" not a {type(app).__name__}."
        )
    return board


@contextlib.asynccontextmanager
async def prepared(app: object, clock: Clock) -> AsyncIterator[Path]:
    """Like `redirected`, for an app. A FastMCP server has handlers only inside its lifespans."""
    with redirected(board_of(app), clock) as folder:
        extension = extension_of(app)
        async with extension._around_board() if extension else contextlib.nullcontext():
            yield folder


@contextlib.contextmanager
def redirected(board: Board, clock: Clock) -> Iterator[Path]:
    """Give a closed board a new log in a temporary folder, which is yielded.

    Whatever is done to the board's setup in the meantime is undone.
    """
    if users_of(board) or board._opening.changing:
        raise InvalidInput(f"{board!r} is open. Close it first, so that it can change its log.")
    setup = setup_of(board)
    original = attrs.asdict(setup, recurse=False)
    with tempfile.TemporaryDirectory(prefix="callboard-", ignore_cleanup_errors=True) as folder:
        setup.path = Path(folder, "tasks.db")
        setup.world = World(now=clock.now, handle_signals=False)
        try:
            yield Path(folder)
        finally:
            for name, value in original.items():
                setattr(setup, name, value)


def planted(
    histories: Callable[[str], Iterable[Sequence[Record]]],
    secret: bytes = b"",
    cursors: Sequence[Cursor] = (),
) -> Opener:
    """Opens a log with whole tasks written into it, which `histories` makes for its holder."""

    def open_log(path: str) -> Log:
        log = Log(path)
        log.secret = secret or log.secret
        appends = [
            Append(each, fold(each[0].task, each), is_copy=True)
            for each in histories(log.holder.id)
        ]
        log.stage(appends, [each._replace(version=1) for each in cursors if each.version])
        log.commit()
        return log

    return functools.partial(SQLiteStore.open, open_log=open_log)


def cut_off(board: Board) -> None:
    """Interrupt every handler this instant. The board must be closed next."""
    parts = parts_of(board)
    parts.shutdown.begin(hurry=True, cleanup=CLEANUP)
    for actor in parts.actors:
        if actor.attempt is not None and actor.attempt.stop_reason is None:
            actor.attempt.ask_to_stop("shutdown", interrupt=True)
