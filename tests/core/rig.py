"""Real boards on real logs, with a clock that can be set and a disk that can be held or broken."""

import asyncio
import contextlib
import functools
import importlib
import inspect
import itertools
import sqlite3
import threading
import time

import anyio

from callboard import Board, BoardClosed, LogError, TaskConfig, TaskContext
from tests.internals import Log, in_world, is_url, look_soon, sqlite_opener

MINUTE, HOUR, DAY = 60, 3600, 86_400


class Disk:
    """Decides what becomes of commits."""

    def __init__(self):
        self.failures = 0  # how many of the next commits fail
        self.failed = 0
        self.holding = False
        self._free = threading.Event()
        self._free.set()

    @contextlib.contextmanager
    def held(self):
        self._free.clear()
        try:
            yield
        finally:
            self._free.set()

    def before_commit(self, log):
        self.holding = not self._free.is_set()
        self._free.wait()
        self.holding = False
        if self.failures:
            self.failures -= 1
            self.failed += 1
            raise LogError(f"{log} cannot be used: disk I/O error.")

    def open_log(self, path):
        disk = self

        class ControlledLog(Log):
            def commit(self):
                disk.before_commit(self.path)
                super().commit()

        return ControlledLog(path)

    def opener(self, log):
        if is_url(log):
            return on_postgres().opener(lambda: self.before_commit(log))
        return sqlite_opener(self.open_log)


def on_postgres():
    """Imported late, since the driver takes a while to."""
    return importlib.import_module("tests.postgres.logs")


class Rig:
    """Makes boards that share one log, one wall clock and one disk."""

    def __init__(self, log):
        self.log = log
        self.disk = Disk()
        self.offset = 0.0
        self._boards = []
        self._copies = itertools.count(1)

    def now(self):
        return time.time() + self.offset

    def board(self, *handlers, config=None, timing=None, **options):
        """A board that is not open yet."""
        board = Board(self.log, **{"shutdown_grace": 0, **options})
        in_world(board, now=self.now, open_store=self.disk.opener(self.log), timing=timing)
        for handler in handlers:
            board.task(config=config)(handler)
        self._boards.append(board)
        return board

    def jump(self, seconds):
        """Set the wall clock, and spare the test the second that a board takes to notice."""
        self.offset += seconds
        for board in self._boards:
            with contextlib.suppress(BoardClosed):
                look_soon(board)

    def crash(self):
        """Give later boards the log as a crash would leave it now.

        They get a copy, in which no holder has a lock or a lease, so every holder is dead to them.
        """
        if is_url(self.log):
            self.log = on_postgres().copy(self.log, f"_{next(self._copies)}")
            return
        copy = self.log.with_name(f"crash-{next(self._copies)}.db")
        with connect(self.log) as source, connect(copy) as target:
            source.backup(target)
        self.log = copy


def connect(log):
    """Another program's connection to the log."""
    return contextlib.closing(sqlite3.connect(log, isolation_level=None))


def query(log, sql, *parameters):
    if is_url(log):
        return on_postgres().query(log, sql, parameters)
    with connect(log) as connection:
        return connection.execute(sql, parameters).fetchall()


def damage(log, task):
    on = " ON events" if is_url(log) else ""
    query(log, f"DROP TRIGGER events_are_never_updated{on}")
    query(log, "UPDATE events SET data = '{' WHERE task = ?", task)


def count_events(log):
    return query(log, "SELECT count(*) FROM events")[0][0]


async def confirm(task: TaskContext):
    return await task.ask("Go on?", bool)


async def launch(board, handler, arguments=None, **config):
    """Register a handler, start it, and return the task's id once the handler has been called."""
    called = []

    def call(**arguments):
        called.append(True)
        return handler(**arguments)

    async def call_async(**arguments):
        return await call(**arguments)

    wrapper = call_async if inspect.iscoroutinefunction(handler) else call
    board.task(config=TaskConfig(**config))(functools.wraps(handler)(wrapper))
    task = await board.start(handler.__name__, arguments)
    await until(lambda: called)
    return task.id


async def finish(board, handler, arguments=None, **config):
    """Register a handler, start it, and return the task once it has ended."""
    return await board.wait(await launch(board, handler, arguments, **config))


async def asked(board, id):
    """The task, once it has a question open."""
    task = await board.wait(id, until="input_required")
    assert task.status == "input_required", task
    return task


async def kinds(board, id):
    return [event.kind for event in await board.history(id)]


async def logged(board, id, kind, times=1):
    """Wait until the task's history has that many events of one kind."""
    async with contextlib.aclosing(board.watch(id)) as changes:
        async for _ in changes:
            if (await kinds(board, id)).count(kind) >= times:
                return
    raise AssertionError(f"The task ended without {kind}: {await kinds(board, id)}")


async def waits_for(board, id, words):
    """The task, once it says these words of what it waits for."""
    async with contextlib.aclosing(board.watch(id)) as changes:
        async for task in changes:
            if words in (task.waiting_for or ""):
                return task
    raise AssertionError(f"The task ended without waiting for {words}.")


async def until(condition):
    """Wait for something that no event announces."""
    with anyio.fail_after(30):
        while not condition():
            await anyio.sleep(0.001)


async def settle():
    """Give whatever must not happen its chance to."""
    for _ in range(10):
        await anyio.sleep(0.001)


async def outlast_cancel(event):
    """Wait for an event, through any interruption."""
    with anyio.CancelScope(shield=True):
        while not event.is_set():
            with contextlib.suppress(asyncio.CancelledError):
                await event.wait()


def reason(task):
    assert task.status == "failed", task
    return task.error.data["reason"]
