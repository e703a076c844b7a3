"""Waking the other boards on a log, with an empty datagram to a socket beside each holder's file.

A hint only spares its receiver the wait for its next look, so every failure here is ignored.
"""

import contextlib
import os
import socket
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from callboard_statemachine.state import State

from ..store import Waits

LONGEST_WAIT = 60.0  # should the datagram that ends the listener get lost
AT_ONCE = 256  # datagrams, so that a flood of them cannot hold up the loop


class Hints:
    """One holder's socket. It learns of a peer by hearing from it, so alone it sends nothing."""

    def __init__(self, folder: Path, holder: str, waits: Waits, hint: Callable[[], None]) -> None:
        """Raises `OSError` where there can be no such socket: on Windows, or at a long path."""
        if sys.platform == "win32":
            raise OSError("Windows has no local datagram sockets.")
        self._folder, self._holder, self._waits, self._hint = folder, holder, waits, hint
        self._closing, self._closed = False, waits.waiter()
        with contextlib.ExitStack() as undo:
            self._socket = undo.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
            self._socket.setblocking(False)
            self._socket.bind(self._address(holder))
            os.chmod(self._address(holder), 0o600)
            self._peers = {path.stem for path in folder.glob("*.sock")} - {holder}
            undo.pop_all()
        self._send(self._peers)
        waits.spawn_on_trio(self._listen)

    def committed(self, states: Iterable[State]) -> None:
        """Wake whoever may have to act on these states, or be waiting for them."""
        if not self._peers:
            return
        holders = set()
        for state in states:
            if self._concerns_anyone(state):
                self._send(self._peers)
                return
            holders.add(state.holder)
        self._send(self._peers & holders)

    def _concerns_anyone(self, state: State) -> bool:
        started_here = state.spec.holder == self._holder  # a task in a queue begins with no holder
        return state.holder is None or (not started_here and bool(state.open or not state.live))

    async def close(self) -> None:
        """Call it once the holder is released, as the others may then have tasks to take over."""
        if not self._closing:
            self._closing = True
            self._send({*self._peers, self._holder})
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RD)  # wakes the listener if its file is gone
            self._unlink(self._holder)
        await self._closed.wait()

    async def _listen(self) -> None:
        try:
            with self._socket, contextlib.suppress(OSError):
                while not self._closing:
                    readable = await self._waits.readable(self._socket.fileno(), LONGEST_WAIT)
                    if readable and not self._closing:
                        self._receive()
                        self._hint()
        finally:
            self._closed.set()

    def _receive(self) -> None:
        with contextlib.suppress(BlockingIOError):
            for _ in range(AT_ONCE):
                if isinstance(sender := self._socket.recvfrom(1)[1], str):
                    self._peers.add(os.path.basename(sender).removesuffix(".sock"))

    def _send(self, holders: set[str]) -> None:
        for holder in list(holders):
            try:
                self._socket.sendto(b"", self._address(holder))
            except (ConnectionRefusedError, FileNotFoundError):  # its process has ended
                self._peers.discard(holder)
                self._unlink(holder)
            except OSError:
                pass

    def _address(self, holder: str) -> str:
        return f"{self._folder}/{holder}.sock"

    def _unlink(self, holder: str) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._address(holder))
