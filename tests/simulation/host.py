"""A process's event loop and threads, played by trio tasks that all end when it is killed."""

import contextlib
import contextvars
import functools

import trio

from callboard._engine.loops.hosts import Host

current_process = contextvars.ContextVar("process")


class SimulatedHost(Host):
    """Cancels as trio does. What a thread would do is done inline, between seeded delays."""

    Cancelled = trio.Cancelled

    def __init__(self, process):
        super().__init__()
        self._process = process
        self._world = process.simulation
        self._scopes = {}

    def kill(self):
        for scope in list(self._scopes):
            scope.cancel()

    @contextlib.contextmanager
    def _mortal(self, *, shield=False):
        with trio.CancelScope(shield=shield) as scope:
            self._scopes[scope] = None
            if not self._process.alive:
                scope.cancel()
            try:
                yield
            finally:
                del self._scopes[scope]

    def _start(self, fn, context=None):
        async def live():
            current_process.set(self._process)
            try:
                with self._mortal():
                    await fn()
            except BaseException as error:
                if self._process.alive:
                    self._world.referee.caught(error)

        return trio.lowlevel.spawn_system_task(live, context=context)

    def spawn_on_trio(self, fn):
        self._start(fn)

    def spawn(self, fn, context):
        scope = trio.CancelScope()

        async def job():
            with scope:
                await fn()

        self._start(job, context)
        return scope

    def waiter(self):
        return trio.Event()

    def call_from_thread(self, fn):
        raise AssertionError("a simulation has no threads")

    def is_cancelling(self):
        return True

    def move_on_after(self, duration):
        return trio.move_on_after(duration)

    async def checkpoint(self):
        await self.sleep(0)

    async def sleep(self, duration):
        await trio.sleep(duration)

    async def wait_shielded(self, waiter):
        await self._through_cancels(waiter.wait)

    async def outsleep(self, duration):
        await self._through_cancels(functools.partial(trio.sleep, duration))

    async def _through_cancels(self, wait):
        with self._mortal(shield=True):
            await wait()
        if not self._process.alive:
            await trio.lowlevel.checkpoint()

    async def in_thread(self, fn):
        await self.outsleep(self._world.delay())
        # Opening and closing block on the write lock, whose holder needs this thread to go on.
        while self._world.disk.locked:
            await self.outsleep(0.03)
        return fn()

    async def commit(self, fn):
        self.disk_is_slow = bool(self._process.life.lag)
        await self._disk_delay()
        try:
            fn()
        finally:
            await self._disk_delay(self._process.life.lag if self._world.stormy else 0)

    async def _disk_delay(self, lag=0):
        if self._process.dies_in_commit and self._world.rng.random() < 0.5:
            self._process.kill()
        await trio.sleep(self._world.delay() + lag)


class OneShotHost(SimulatedHost):
    """Cancels as asyncio does: once. And a wait for what has happened already does not yield."""

    class Cancelled(BaseException):
        pass

    def __init__(self, process):
        super().__init__(process)
        self._jobs = {}

    def spawn(self, fn, context):
        async def run():
            with contextlib.suppress(self.Cancelled):
                await fn()

        job = self._jobs[self._start(run, context)] = _OneShotJob()
        return job

    def waiter(self):
        return _OneShotWaiter(self)

    def is_cancelling(self):
        return self._jobs[trio.lowlevel.current_task()].cancelled

    def raise_if_cancelling(self):
        job = self._jobs[trio.lowlevel.current_task()]
        if job.cancelled or job.expired:
            raise self.Cancelled

    @contextlib.contextmanager
    def move_on_after(self, duration):
        job = self._jobs[trio.lowlevel.current_task()]

        async def expire():
            await self.sleep(duration)
            job.expired = True
            job.interrupt()

        timer = self.spawn(expire, contextvars.Context())
        try:
            yield
        except self.Cancelled:
            if job.cancelled or not job.expired:
                raise
        finally:
            timer.cancel()
            job.pending &= job.cancelled
            job.expired = False

    async def wait_shielded(self, waiter):
        await super().wait_shielded(waiter.event)

    async def sleep(self, duration):
        await self.cancellable(functools.partial(trio.sleep, duration))

    async def cancellable(self, wait):
        job = self._jobs.get(trio.lowlevel.current_task()) or _OneShotJob()
        with trio.CancelScope() as job.scope:
            if not job.pending:
                await wait()
        if job.pending:
            job.pending = False
            raise self.Cancelled


class _OneShotJob:
    scope = None
    pending = cancelled = expired = False

    def cancel(self):
        self.cancelled = True
        self.interrupt()

    def interrupt(self):
        self.pending = True
        if self.scope is not None:
            self.scope.cancel()


class _OneShotWaiter:
    def __init__(self, host):
        self._host = host
        self.event = trio.Event()
        self.set, self.is_set = self.event.set, self.event.is_set

    async def wait(self):
        if not self.is_set():
            await self._host.cancellable(self.event.wait)
