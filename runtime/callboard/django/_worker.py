"""Running a backend's tasks, and sending Django's signals for them."""

import asyncio
import contextlib
import contextvars
import functools
import inspect
import sys
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from typing import Any

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.db import connections
from django.tasks import Task, TaskResult
from django.tasks import TaskContext as DjangoContext
from django.tasks.signals import task_finished, task_started
from django.utils.json import normalize_json

from callboard import Board, Limits, LogError, TaskContext, UnknownTask

from ._backend import Backend
from ._results import note_class, result_of

RETRY_AFTER = 1.0


def imported_tasks() -> dict[str, Task]:
    """Those of every module that has been imported, by their paths."""
    return {
        value.module_path: value
        for name, module in sys.modules.copy().items()
        for attribute, value in list(getattr(module, "__dict__", {}).items())
        if issubclass(type(value), Task) and value.module_path == f"{name}.{attribute}"
    }


class Worker:
    def __init__(self, backend: Backend, queues: Collection[str], concurrency: int) -> None:
        self._backend = backend
        self._board = Board(backend.options["log"], limits=Limits(running_handlers=concurrency))
        self._announcing: set[asyncio.Task[None]] = set()
        self._waits: set[asyncio.Timeout] = set()
        self._closed = False
        for path, task in imported_tasks().items():
            for queue in queues:
                register = functools.partial(self._board.task, config=backend._config_of(queue))
                register(name=f"{path}@{queue}")(self._handler(task))
                if queue == task.queue_name:
                    register(name=path)(self._handler(task))

    async def run(self, stop: asyncio.Event, ready: Callable[[], None]) -> None:
        self._loop = asyncio.get_running_loop()
        # The backend's board outlasts this one, to see the ends of the last tasks.
        async with self._backend._board:
            async with self._board:
                ready()
                await stop.wait()
            self._closed = True
            for wait in self._waits:
                wait.reschedule(0)
            await asyncio.gather(*self._announcing)

    def _handler(self, declared: Task) -> Callable[..., Any]:
        board, backend = self._board, self._backend

        def call(result: TaskResult, args: list[Any], kwargs: dict[str, Any]) -> Any:
            context = [DjangoContext(task_result=result)] if declared.takes_context else []
            return declared.func(*context, *args, **kwargs)

        def in_thread(task: TaskContext, args: list[Any], kwargs: dict[str, Any]) -> Any:
            with self._attempt(task):
                result = result_of(task.id, board.blocking.history(task.id), backend.alias)
                task_started.send_robust(type(backend), task_result=result)
                return normalize_json(call(result, args, kwargs))

        async def on_loop(task: TaskContext, args: list[Any], kwargs: dict[str, Any]) -> Any:
            with self._attempt(task):
                result = result_of(task.id, await board.history(task.id), backend.alias)
                async with _like_a_request():  # apart, so that a task that waits keeps no thread
                    await task_started.asend_robust(type(backend), task_result=result)
                async with _like_a_request():
                    return normalize_json(await call(result, args, kwargs))

        return on_loop if inspect.iscoroutinefunction(declared.func) else in_thread

    @contextlib.contextmanager
    def _attempt(self, task: TaskContext) -> Iterator[None]:
        def follow(id: str, attempt: int) -> None:
            self._announcing.add(job := asyncio.create_task(self._announce_end(id, attempt)))
            job.add_done_callback(self._announcing.discard)

        apart = contextvars.Context()
        self._loop.call_soon_threadsafe(follow, task.id, task.attempt, context=apart)
        try:
            yield
        except Exception as error:
            note_class(error)
            raise

    async def _announce_end(self, id: str, attempt: int) -> None:
        """Once the end is on disk, and only in the worker that made the last attempt."""
        backend = self._backend
        with contextlib.suppress(UnknownTask):
            while True:
                try:
                    await self._until_ended_or_closed(id)
                    result = result_of(id, await backend._board.history(id), backend.alias)
                    break
                except LogError:
                    if self._closed:
                        return
                    await asyncio.sleep(RETRY_AFTER)
            if result.is_finished and result.attempts == attempt:
                async with _like_a_request():
                    await task_finished.asend_robust(type(backend), task_result=result)

    async def _until_ended_or_closed(self, id: str) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(0 if self._closed else None) as wait:
                self._waits.add(wait)
                try:
                    await self._backend._board.wait(id)
                finally:
                    self._waits.discard(wait)


@contextlib.asynccontextmanager
async def _like_a_request() -> AsyncIterator[None]:
    """The async ORM gets a thread and connections of its own, which end with the block."""
    async with ThreadSensitiveContext():
        try:
            yield
        finally:
            await sync_to_async(connections.close_all)()
