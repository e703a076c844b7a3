"""Running a backend's tasks, and sending Django's signals for them."""

import asyncio
import contextlib
import contextvars
import inspect
import logging
import sys
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from typing import Any

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.apps import apps
from django.db import connections
from django.tasks import Task, TaskResult
from django.tasks import TaskContext as DjangoContext
from django.tasks.signals import task_finished, task_started
from django.utils.json import normalize_json
from django.utils.module_loading import autodiscover_modules

from callboard import Board, Limits, LogError, TaskContext, UnknownTask

from ._backend import Backend
from ._names import NOTICE, declared, is_in_an_app, with_notices
from ._results import note_class, result_of

PAUSE = 1.0  # between looks for notices, and after the log has failed
PAGE = 1000


class Worker:
    """Runs the backend's tasks in these `queues`, or with none, in all."""

    def __init__(self, backend: Backend, queues: Collection[str], concurrency: int) -> None:
        self._backend = backend
        self._queues = queues
        limits = Limits(running_handlers=concurrency)
        self._board = with_notices(Board(backend.options["log"], limits=limits))
        self._known: set[str] = set()
        self._announcing: set[asyncio.Task[None]] = set()
        self._waits: set[asyncio.Timeout] = set()
        self._closed = False
        autodiscover_modules("tasks")
        for app in apps.get_app_configs():
            module = sys.modules.get(f"{app.name}.tasks")
            for task in list(vars(module).values()) if module else ():
                if issubclass(type(task), Task) and is_in_an_app(task):  # it wakes no lazy object
                    for suffix in "", *(f"@{queue}" for queue in backend.queues):
                        self._register(task.module_path + suffix)

    async def run(self, stop: asyncio.Event, ready: Callable[[], None]) -> None:
        self._loop = asyncio.get_running_loop()
        # The backend's board outlasts this one, to see the ends of the last tasks.
        async with self._backend._board:
            async with self._board:
                ready()
                reading = asyncio.create_task(self._read_notices())
                await stop.wait()
                reading.cancel()
            self._closed = True
            for wait in self._waits:
                wait.reschedule(0)
            await asyncio.gather(*self._announcing)

    async def _read_notices(self) -> None:
        after = None
        while True:
            with contextlib.suppress(LogError):
                page = await self._backend._board.list(key=NOTICE, after=after, limit=PAGE)
                after = page[-1].id if len(page) == PAGE else None
                for name in {str(notice.owner) for notice in page} - self._known:
                    with contextlib.suppress(Exception):  # which `_register` logs
                        await asyncio.to_thread(declared, name.partition("@")[0])
                    self._register(name)
            await asyncio.sleep(PAUSE)

    def _register(self, name: str) -> None:
        if name not in self._known:
            self._known.add(name)
            path, _, queue = name.partition("@")
            try:
                task = declared(path)
                if (queue := queue or task.queue_name) in (self._queues or [queue]):
                    config = self._backend._config_of(queue)
                    self._board.task(name=name, config=config)(self._handler(task))
            except Exception as error:
                logging.getLogger("callboard").error("This worker cannot run %s: %s", name, error)

    def _handler(self, django_task: Task) -> Callable[..., Any]:
        board, backend = self._board, self._backend

        def call(result: TaskResult, args: list[Any], kwargs: dict[str, Any]) -> Any:
            context = [DjangoContext(task_result=result)] if django_task.takes_context else []
            return django_task.func(*context, *args, **kwargs)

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

        return on_loop if inspect.iscoroutinefunction(django_task.func) else in_thread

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
                    await asyncio.sleep(PAUSE)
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
