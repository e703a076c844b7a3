"""The application's lifespan, kept open for as long as a task uses what it yielded.

With SSE and in-process clients the SDK enters a lifespan for each connection, and a task may
outlive its connection. So each entry runs in a job of its own, which can stay behind.
"""

import contextlib
import contextvars
import functools
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

import anyio

from ... import Board
from ..._api.protocol import Host, current_host, go_first, logger, setup_of, tasks_of, users_of
from ..._api.tasks import Tasks
from .._protocol.callers import Request

Lifespan = Callable[[], AbstractAsyncContextManager[Any]]


class _Life:
    """One entry of the application's lifespan."""

    def __init__(self, lifespan: Lifespan, host: Host, lives: list["_Life"]) -> None:
        self.state: Any = None
        self.users = 0
        self.has_server = False  # the SDK is inside it
        self.lingers = False  # it ends with its last user
        self.error: BaseException | None = None
        self.scope: anyio.CancelScope | None = None
        # Those that it set. The rest may be a caller's, if a connection entered it.
        self.variables: dict[contextvars.ContextVar[Any], Any] = {}
        before = contextvars.copy_context()
        self.ready, self.finish, self.ended = host.waiter(), host.waiter(), host.waiter()
        self._host = host

        async def job() -> None:
            try:
                async with lifespan() as self.state:
                    self.variables = {
                        variable: value
                        for variable, value in contextvars.copy_context().items()
                        if variable not in before or before[variable] is not value
                    }
                    self.ready.set()
                    await self.finish.wait()
            except BaseException as error:
                self.error = error
                if self.scope is not None:
                    self.scope.cancel()
                elif self.lingers:
                    logger.error("The server's lifespan failed.", exc_info=error)
            finally:
                lives.remove(self)
                self.ready.set()
                self.ended.set()

        lives.append(self)
        self.job = host.spawn(job, before.copy())

    def set_variables(self) -> None:
        for variable, value in self.variables.items():
            variable.set(value)

    def release(self) -> None:
        self.users -= 1
        if self.lingers and not self.users:
            self.finish.set()

    async def end(self) -> None:
        self.finish.set()
        if not self.ready.is_set():
            self.job.cancel()
        await self._host.wait_shielded(self.ended)


class Lifespans:
    def __init__(self, board: Board, lifespan: Lifespan | None) -> None:
        self._board = board
        self._lifespan = lifespan
        self._lives: list[_Life] = []

    @contextlib.asynccontextmanager
    async def enter(self) -> AsyncIterator[Any]:
        """What the SDK enters: the application's lifespan, and within it the board."""
        go_first()  # the board may have been opened before uvicorn took the signals
        if self._lifespan is None:
            async with self._board:
                yield {}
            return
        others = users_of(self._board)
        unclaimed = [life for life in self._open() if not life.has_server and not life.lingers]
        life = unclaimed[0] if unclaimed else _Life(self._lifespan, current_host(), self._lives)
        life.has_server = True
        try:
            await life.ready.wait()
            if life.error is None:
                life.set_variables()  # as if it had run in this task
                setup_of(self._board).context.run(life.set_variables)
                opens_board = not others and users_of(self._board) > 0
                with anyio.CancelScope() as life.scope:
                    async with self._board_open(drain=opens_board):
                        yield life.state
        finally:
            life.has_server, life.scope = False, None
            if life.users and life.error is None and not life.finish.is_set():
                life.lingers = True
            else:
                await life.end()
        if life.error is not None:
            raise life.error

    @contextlib.asynccontextmanager
    async def _board_open(self, *, drain: bool) -> AsyncIterator[None]:
        async with self._board:
            tasks = self._end_with(tasks_of(self._board))
            try:
                yield
            finally:
                # A lifespan that holds the board open itself would otherwise wait for its tasks.
                if drain and users_of(self._board) == 2:
                    tasks.shutdown.begin()
                    await tasks.host.wait_shielded(tasks.shutdown.drained)

    def _open(self) -> list[_Life]:
        return [life for life in self._lives if not life.finish.is_set()]

    def _end_with(self, tasks: Tasks) -> Tasks:
        if self._end_all not in tasks.shutdown.after_close:
            tasks.shutdown.after_close.append(self._end_all)
        return tasks

    async def _end_all(self) -> None:
        for life in self._open():
            await life.end()

    def hold(self, request: Request) -> Callable[[], None]:
        """Keep open the entry that a request is served in. Returns the call that lets go of it."""
        for life in self._lives:
            if life.state is request.lifespan_context:
                life.users += 1
                return life.release
        return _nothing

    async def lease(self, *, with_variables: bool) -> tuple[Any, Callable[[], None]]:
        """For a task with no request: the newest entry's state, entering one if there is none."""
        if self._lifespan is None:
            return {}, _nothing
        tasks = self._end_with(tasks_of(self._board))
        if not self._open():
            tasks.apart(functools.partial(_Life, self._lifespan, tasks.host, self._lives))
        life = self._open()[-1]
        await life.ready.wait()
        if life.error is not None:
            raise life.error
        if with_variables:
            life.set_variables()
        life.users += 1
        return life.state, life.release


def _nothing() -> None:
    pass
