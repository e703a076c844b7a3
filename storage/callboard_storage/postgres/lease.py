"""A board's sign of life, and its clock. Both are the database's.

The loop and a thread each renew the lease, over separate connections: a blocked loop cannot, and a
busy one starves the thread.
"""

import collections
import contextlib
import logging
import os
import socket
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import psycopg

from ..errors import LogError
from ..store import Waits
from . import calls
from .address import Address
from .connection import Connection
from .schema import FORMAT

RENEWALS = 5  # in the time of one lease
CERTAIN = 0.9  # of a lease, since two clocks do not run at quite the same rate
LEAVE_WITHIN = 2.0  # or else the lease runs out by itself


class Renewal(NamedTuple):
    now: float
    shortest_lease: float  # on this log. A gap in our renewals is measured against it
    server: float  # when it started, which tells one from another


class Lease:
    def __init__(
        self, address: Address, waits: Waits, hint: Callable[[], None], on_loop: Connection
    ) -> None:
        self.holder = _new_id()
        self._address = address
        self._waits = waits
        self._hint = hint
        self._on_loop = on_loop
        self._mutex = threading.RLock()
        self._users = 1
        self._released = threading.Event()
        self._until = 0.0
        self._held = True
        self._offset = time.time() - time.monotonic()
        self._pause = address.lease / RENEWALS
        self._stop: socket.socket | None = None
        self.writes = collections.Counter[str]()  # those that were acknowledged, by holder
        self._server = 0.0
        self._server_with_loss: float | None = None

    @property
    def held(self) -> bool:
        self._review()
        return self._held

    def _review(self) -> None:
        """On the loop. A task that saw a lapse, however brief, must hear of its end."""
        if self._held != (held := time.monotonic() < self._until):
            self._held = held
            self._hint()

    def now(self) -> float:
        return time.monotonic() + self._offset

    def take(self, connection: psycopg.Connection[Any]) -> None:
        """Blocks. The thread keeps the connection."""
        sent = time.monotonic()
        join = calls.call("take_lease", self.holder, self._address.lease, FORMAT)
        self._note(self.holder, sent, calls.run(self._address, connection, join, Renewal))
        self._thread = threading.Thread(
            target=self._keep_from_thread, args=[connection], name="callboard-lease", daemon=True
        )
        self._thread.start()

    def keep_from_loop(self) -> None:
        stopped, self._stop = socket.socketpair()  # a sleep that `close` can cut short

        async def keep() -> None:
            pause = self._pause
            with stopped:
                while not await self._waits.readable(stopped.fileno(), pause):
                    pause = self._pause / RENEWALS
                    with contextlib.suppress(LogError):
                        await self._renew()
                        pause = self._pause

        self._waits.spawn_on_trio(keep)

    async def replace(self, dead: str) -> None:
        """Go on under a new id, unless that has happened already."""
        self._note(dead, 0, [])
        if self.holder == dead:
            new, sent = _new_id(), time.monotonic()
            renewal = await self._on_loop.call(
                Renewal, "take_lease", new, self._address.lease, FORMAT
            )
            with self._mutex:
                if self.holder != dead:  # then the new lease goes unused, and runs out
                    return
                self.holder, server = new, self._server
                self._note(new, sent, renewal)
            if self._server != server:
                self._report_loss()
            self._hint()
            with contextlib.suppress(LogError):  # so that its tasks need not wait for its lease
                await self._on_loop.call(object, "give_up_lease", dead)

    async def commits_are_missing(self) -> None:
        """Dying makes the board drop all that it believed. Once for each server is enough."""
        holder = self.holder
        await self._renew()  # which learns what server this is
        if self._server != self._server_with_loss:
            self._report_loss()
            await self.replace(holder)

    def _report_loss(self) -> None:
        self._server_with_loss = self._server
        logging.getLogger("callboard").error(
            "%s has lost commits that it had acknowledged, as after a failover to an asynchronous"
            " standby. The newest tasks may be gone, and recorded steps may run again. This board"
            " has stopped its handlers, and goes on from what is there.",
            self._address.name,
        )

    def retain(self) -> Callable[[], None]:
        with self._mutex:
            self._users += 1
        return self._release

    def close(self) -> None:
        if self._stop is not None:
            with self._stop, contextlib.suppress(OSError):
                self._stop.shutdown(socket.SHUT_RDWR)
        self._release()

    async def wait_closed(self) -> None:
        """Unless it is retained, wait until the others can see that it has been given up."""
        if self._released.is_set():
            with contextlib.suppress(RuntimeError):  # no thread can be started
                await self._waits.in_thread(lambda: self._thread.join(LEAVE_WITHIN))

    def _release(self) -> None:
        with self._mutex:
            self._users -= 1
            if not self._users:
                self._released.set()

    def _note(self, holder: str, sent: float, renewal: list[Renewal]) -> None:
        """Take in a reply, which is empty if the holder is dead."""
        with self._mutex:
            if holder == self.holder and not renewal:
                self._until = 0
            elif holder == self.holder:
                [(now, shortest, self._server)] = renewal
                self._until = max(self._until, sent + self._address.lease * CERTAIN)
                self._pause = shortest / RENEWALS
                # The server read its clock between our sending and now. Move ours no further
                # than that demands, so that a slow reply cannot disturb it.
                self._offset = min(max(self._offset, now - time.monotonic()), now - sent)

    async def _renew(self) -> None:
        holder, sent = self.holder, time.monotonic()
        renewal = await self._on_loop.call(Renewal, "renew", holder, self.writes[holder])
        self._note(holder, sent, renewal)
        self._review()
        if not renewal:
            await self.replace(holder)

    def _keep_from_thread(self, connection: psycopg.Connection[Any]) -> None:
        def run(function: str, *arguments: object) -> list[Renewal]:
            nonlocal connection
            if connection.closed:
                connection = self._address.connect()
            try:
                return calls.run(
                    self._address, connection, calls.call(function, *arguments), Renewal
                )
            except LogError:
                connection.close()
                raise

        pause = self._pause / 2  # out of step with the loop
        while not self._released.wait(pause):
            pause = self._pause / RENEWALS
            with contextlib.suppress(LogError):
                holder, sent = self.holder, time.monotonic()
                self._note(holder, sent, run("renew", holder, self.writes[holder]))
                self._waits.call_from_thread(self._review)
                pause = self._pause
        for _ in range(2):  # the first may only find that the connection had broken
            with contextlib.suppress(LogError):
                run("give_up_lease", self.holder)
                break
        connection.close()


def _new_id() -> str:
    return f"{os.getpid()}-{os.urandom(6).hex()}"
