"""The stages of a board's shutdown, for whoever must act on them."""

from collections.abc import Awaitable, Callable

from .loops.deadlines import Deadlines
from .loops.hosts import Host


class Shutdown:
    def __init__(self, host: Host, deadlines: Deadlines, grace: float, cleanup: float) -> None:
        self._deadlines = deadlines
        self._grace = grace
        self._cleanup = cleanup
        self.begun = False  # no new tasks or attempts; handlers that only wait are interrupted
        self.interrupting = False  # so are those that work
        self.abandoning = False
        self.drained = host.waiter()  # it has begun, and no actor is left
        self.on_stage: list[Callable[[], None]] = []
        self.after_close: list[Callable[[], Awaitable[None]]] = []

    def begin(self, *, hurry: bool = False, cleanup: float | None = None) -> None:
        """Start the handlers' last seconds, or with `hurry` end them."""
        if hurry or not self.begun:
            self.begun, grace, now = True, 0 if hurry else self._grace, self._deadlines.now()
            self.interrupting = self._deadlines.at(now + grace, self._interrupt).passed
            self._deadlines.at(now + grace + (cleanup or self._cleanup), self._abandon)
            self.announce()

    def _interrupt(self) -> None:
        self.interrupting = True
        self.announce()

    def _abandon(self) -> None:
        self.abandoning = True
        self.announce()

    def announce(self) -> None:
        for listener in list(self.on_stage):
            listener()
