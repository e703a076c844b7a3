"""Who keeps a board open, and on which event loop."""

import contextlib
import os
import threading
import weakref
from collections.abc import Callable, Iterator

from callboard_storage.store import Waiter

from .._engine.attempt import current
from .._engine.loops.background import BackgroundLoop, at_exit
from .._engine.loops.hosts import Host
from .._errors import BoardClosed, InvalidInput
from .lifecycle import OpenBoard, Setup

_openings = weakref.WeakSet["Opening"]()
_inherited: list[object] = []  # a forked child must not finalise what its parent still uses


class Opening:
    """The first user opens the board, and the last closes it. Sync code together is one user."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self._reset()
        _openings.add(self)

    def _reset(self) -> None:
        self.open: OpenBoard | None = None
        self.users = 0  # how many `async with` blocks have not been left
        self._thread: int | None = None  # of the loop that has it open, or is opening it
        self.changing: Waiter | None = None  # while it is opening or closing
        self._changed = threading.Condition()  # the same for other threads
        self._callers: set[Callable[[], None]] = set()  # each ends a blocking call under way
        self._background: BackgroundLoop | None = None
        self._starting = threading.Lock()
        self._stopping = False  # the background loop is closing the board
        self._holds = 0  # `with board.blocking:` blocks, and one that lasts until the exit

    def __repr__(self) -> str:
        return f"Board({str(self.setup.path)!r})"

    @property
    def parts(self) -> OpenBoard:
        if self.open is None or self.open.states.closed:
            raise BoardClosed(f"{self!r} is not open. Use it inside `async with board:`.")
        if self._thread != threading.get_ident():
            self._check_thread()
        return self.open

    def _check_thread(self) -> None:
        if self._thread not in (None, threading.get_ident()):
            raise BoardClosed(
                f"{self!r} is open on the event loop of another thread. Use board.blocking here, or"
                " give this thread a Board of its own on the same path."
            )

    # From an event loop

    async def enter(self) -> None:
        while True:
            with self._changed:
                self._check_thread()
                self._thread = threading.get_ident()
            if self.changing is None:
                break
            await self.changing.wait()
        if self.open is None:
            with self._opening_or_closing():
                self.open = await OpenBoard.open(self.setup)
        self.users += 1

    async def leave(self, *, raising: bool = False) -> None:
        self.users -= 1
        if self.users == 0 and self.open is not None:
            host = self.open.host
            with self._opening_or_closing():
                try:
                    await self.open.close()
                finally:
                    self.open = None
            if not raising:
                await host.checkpoint()  # for a cancel that the closing outlasted

    @contextlib.contextmanager
    def _opening_or_closing(self) -> Iterator[None]:
        changing = None
        try:
            host = self.setup.world.host() if self.open is None else self.open.host
            self.changing = changing = host.waiter()
            yield
        finally:
            self.changing = None
            with self._changed:
                if self.open is None:
                    self._thread, self._stopping = None, False
                    for end_call in self._callers:
                        end_call()
                self._changed.notify_all()
            if changing is not None:
                changing.set()

    # From any other thread

    @contextlib.contextmanager
    def calling(self, on_close: Callable[[], None]) -> Iterator[Host]:
        """The loop to call. It may stop once the board has closed, so `on_close` ends the call."""
        self._check_may_block()
        while True:
            with self._changed:
                self._changed.wait_for(self._is_settled)
                if (parts := self.open) is not None:
                    self._callers.add(on_close)
                    break
            self._open_in_background()
        try:
            yield parts.host
        finally:
            with self._changed:
                self._callers.discard(on_close)

    def hold(self) -> None:
        """Open the board if no loop has. It then stays open until the matching `release`."""
        self._check_may_block()
        with self._changed:
            self._holds += 1
        try:
            with self.calling(lambda: None):
                pass
        except BaseException:
            self.release()
            raise

    def release(self) -> None:
        with self._changed:
            self._holds = max(self._holds - 1, 0)  # a forked child leaves its parent's blocks too
            if self._holds or (background := self._background) is None:
                return
            self._background, self._stopping = None, True
        background.stop()

    def _is_settled(self) -> bool:
        """Whether it is neither opening nor closing. A close waits for handlers, so they go on."""
        if self.open is None:
            return self._thread is None
        return not self._stopping or current.get() is not None

    def _check_may_block(self) -> None:
        if self._thread == threading.get_ident():
            raise InvalidInput(
                "board.blocking would block the board's own event loop. Await the board instead."
            )

    def _open_in_background(self) -> None:
        if (attempt := current.get()) is not None and attempt.over:
            attempt.check_current()  # a handler that was left behind must not reopen its board
        with self._starting:
            if self._thread is not None:
                return
            try:
                background = BackgroundLoop(self.enter, self.leave)
            except BoardClosed:  # another loop came first
                return
            with self._changed:
                self._background = background
                if not self._holds:
                    self._holds = 1
                    at_exit(self.release)


def _forget_in_child() -> None:
    """A forked child has none of its parent's threads, so to it every board is closed."""
    for opening in _openings:
        if opening._thread != threading.get_ident():
            _inherited.append((opening.open, opening._background))
            opening._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
