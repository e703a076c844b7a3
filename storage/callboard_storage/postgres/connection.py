"""A connection that any task may call through, on any event loop, and that mends itself."""

import collections
import contextlib
import socket
import time
from collections.abc import Callable
from typing import TypeVar

import attrs
import psycopg
from psycopg import pq

from ..errors import LogError
from ..store import Waiter, Waits
from . import calls
from .address import Address
from .asking import silent_for

T = TypeVar("T")

READS_AT_ONCE = 128
SCAN_TIMEOUT = 60.0
_SESSION_IS_OVER = (b"08", b"57P", b"25006")  # SQLSTATEs: cut off, shut down, or now a standby


@attrs.define
class _Request:
    call: calls.Call
    done: Waiter
    may_repeat: bool
    slow: bool = False
    outcome: list[bytes | None] | LogError = attrs.Factory(list)

    def end(self, outcome: list[bytes | None] | LogError) -> None:
        self.outcome = outcome
        self.done.set()


class Connection:
    """One query is under way at a time. A task of its own, the pump, takes in what comes back.

    With `only_reads`, the calls that queued meanwhile share the next query, and one that a broken
    connection cut short is made once more. `on_notice` gets what is sent to the log's channel.
    `on_silence` is called when it gives up a server that has not answered.
    """

    def __init__(
        self,
        address: Address,
        waits: Waits,
        *,
        only_reads: bool = False,
        on_notice: Callable[[str], None] | None = None,
        on_silence: Callable[[], None] = lambda: None,
    ) -> None:
        self._address = address
        self._waits = waits
        self._only_reads = only_reads
        self._on_notice = on_notice
        self._on_silence = on_silence
        self._queue: collections.deque[_Request] = collections.deque()
        self._sent: list[_Request] = []
        self._results: list[pq.abc.PGresult] = []
        self._heard_at = 0.0
        self._link: tuple[pq.abc.PGconn, socket.socket] | None = None
        self._pumping: Waiter | None = None
        self._flushing: Waiter | None = None
        self._closed = False
        self.sessions = 0  # how often it has connected

    async def call(
        self, row: type[T], function: str, *arguments: object, slow: bool = False
    ) -> list[T]:
        """The rows that one of the log's functions returns. Cancelling does not stop it."""
        self.check_open()
        request = _Request(
            calls.call(function, *arguments), self._waits.waiter(), self._only_reads, slow
        )
        self._queue.append(request)
        if self._pumping is None:
            self._pumping = self._waits.waiter()
            self._waits.spawn_on_trio(self._pump)
        self._send()
        await request.done.wait()
        if isinstance(request.outcome, LogError):
            raise request.outcome
        return calls.decode(request.outcome, row)

    def check_open(self) -> None:
        if self._closed:
            raise self._has_closed()

    def close(self) -> None:
        """Fail the calls that are under way, and all later ones."""
        self._closed = True
        self.hang_up()

    async def wait_closed(self) -> None:
        if self._pumping is not None:
            await self._pumping.wait()

    def _has_closed(self) -> LogError:
        return LogError(f"{self._address.name} has been closed.")

    @property
    def _timeout(self) -> float:
        is_slow = self._sent and self._sent[0].slow
        return max(self._address.timeout, SCAN_TIMEOUT if is_slow else 0)

    def hang_up(self) -> None:
        """This wakes whoever waits for the socket. The next call connects anew."""
        if self._link is not None:
            with contextlib.suppress(OSError):
                self._link[1].shutdown(socket.SHUT_RDWR)

    # Sending

    def _send(self) -> None:
        if self._link is None or self._sent or not self._queue:
            return
        count = min(len(self._queue), READS_AT_ONCE if self._only_reads else 1)
        self._sent = [self._queue.popleft() for _ in range(count)]
        self._heard_at = time.monotonic()
        server = self._link[0]
        try:
            server.send_query(
                calls.query(server, self._address.schema, (each.call for each in self._sent))
            )
            if server.flush() and self._flushing is None:
                self._flushing = self._waits.waiter()
                self._waits.spawn_on_trio(self._flush)
        except psycopg.Error:
            self.hang_up()

    async def _flush(self) -> None:
        """Send the rest of a query that did not fit the socket's buffer."""
        assert self._flushing is not None
        try:
            while self._link is not None and self._link[0].flush():
                if await self._waits.writable(self._link[1].fileno(), self._timeout):
                    self._heard_at = time.monotonic()
        except (psycopg.Error, OSError):
            self.hang_up()
        finally:
            self._flushing.set()
            self._flushing = None

    # Receiving

    async def _pump(self) -> None:
        assert self._pumping is not None
        failure = self._has_closed()
        try:
            while self._queue and not self._closed:
                with contextlib.closing(await self._waits.in_thread(self._address.connect)) as new:
                    await self._serve(new.pgconn)
        except Exception as error:
            failure = error if isinstance(error, LogError) else self._address.explain(error)
        finally:
            while self._queue:
                self._queue.popleft().end(LogError(*failure.args))
            self._pumping.set()
            self._pumping = None

    async def _serve(self, server: pq.abc.PGconn) -> None:
        """Until the connection breaks or is closed."""
        # A copy, since libpq closes its socket on an error, while a task may be waiting for it.
        with socket.socket(fileno=socket.dup(server.socket)) as copy:
            self._link, self.sessions = (server, copy), self.sessions + 1
            if self._on_notice is not None:
                listen = calls.call("listen_if_direct", server.backend_pid)
                self._queue.appendleft(_Request(listen, self._waits.waiter(), may_repeat=False))
            cause: Exception | str = "it has been closed"
            try:
                self._send()
                while not self._closed:
                    await self._receive(server, copy.fileno())
            except (psycopg.Error, OSError) as error:
                cause = error
            finally:
                self.hang_up()
                self._link = None
                self._cut_short(cause)
                if self._flushing is not None:
                    await self._flushing.wait()

    async def _receive(self, server: pq.abc.PGconn, fd: int) -> None:
        """Take in replies as they come, and return in time to notice a silence."""
        errors = []

        def broken() -> bool:
            try:
                self._take_in(server)
            except Exception as error:
                errors.append(error)
            return bool(errors) or self._closed

        heard_at = self._heard_at
        left = self._timeout - (time.monotonic() - heard_at if self._sent else 0)
        await self._waits.readable(fd, max(left, 0.05), broken)
        if errors:
            raise errors.pop()
        if left <= 0 and self._heard_at == heard_at:
            self._on_silence()
            raise TimeoutError(silent_for(self._timeout))

    def _take_in(self, server: pq.abc.PGconn) -> None:
        self._heard_at = time.monotonic()
        server.consume_input()
        while not server.is_busy() and self._sent:
            if (result := server.get_result()) is None:
                self._reply()
                self._send()
            elif result.status != pq.ExecStatus.COMMAND_OK:
                self._results.append(result)
        while self._on_notice is not None and (notice := server.notifies()):
            self._on_notice(notice.extra.decode(errors="replace"))

    def _reply(self) -> None:
        last = self._results[-1]
        if last.status == pq.ExecStatus.TUPLES_OK:
            for request, result in zip(self._sent, self._results, strict=True):
                request.end(calls.rows_of(result))
        else:
            cause = last.error_message.decode(errors="replace")
            state = last.error_field(pq.DiagnosticField.SQLSTATE)
            if state is None or state.startswith(_SESSION_IS_OVER):
                raise ConnectionError(cause)
            culprit = self._sent.pop(min(len(self._results), len(self._sent)) - 1)
            culprit.end(self._address.explain(cause))
            self._queue.extendleft(reversed(self._sent))  # they were rolled back with it
        self._sent, self._results = [], []

    def _cut_short(self, cause: Exception | str) -> None:
        for request in reversed(self._sent):
            if request.may_repeat or self._closed:  # then the pump fails it, with those queued
                request.may_repeat = False
                self._queue.appendleft(request)
            else:
                request.end(self._address.explain(cause))
        self._sent, self._results = [], []
