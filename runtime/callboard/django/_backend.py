"""Enqueueing tasks, and reading their results."""

import functools
import threading
import uuid
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import attrs
from django.core.exceptions import ImproperlyConfigured
from django.db import connections
from django.tasks import Task, TaskResult, TaskResultStatus
from django.tasks.backends.base import BaseTaskBackend
from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist
from django.tasks.signals import task_enqueued
from django.utils import timezone

from callboard import Board, InvalidInput, LogError, Queue, TaskConfig, UnknownTask

from ._names import NOTICE, is_in_an_app, name_of, with_notices
from ._results import ON_COMMIT, result_of

# Django makes a backend for each thread and request. Those with the same settings share a board,
# which is kept here with the names of its handlers.
_boards: dict[object, tuple[Board, set[str]]] = {}
_registering = threading.Lock()


class Backend(BaseTaskBackend):
    """The `BACKEND` for Django's `TASKS`.

    Its `OPTIONS` are `log`, a path or a PostgreSQL URL, and `config`: a `TaskConfig`, or a mapping
    with one for each queue.
    """

    supports_defer = True
    supports_async_task = True
    supports_get_result = True
    supports_priority = True

    def __init__(self, alias: str, params: Mapping[str, Any]) -> None:
        super().__init__(alias, params)
        where, config = f"TASKS[{alias!r}]['OPTIONS']", self.options.get("config", {})
        if "log" not in self.options or set(self.options) - {"log", "config"}:
            raise ImproperlyConfigured(
                f"{where} takes 'log', a path or a PostgreSQL URL, and perhaps 'config'."
                f" It has {list(self.options)}."
            )
        self._configs: dict[str | None, TaskConfig] = (
            dict(config) if isinstance(config, Mapping) else {None: config}
        )
        for queue, each in self._configs.items():
            if not isinstance(each, TaskConfig):
                raise ImproperlyConfigured(f"{where}['config'] is a TaskConfig, or a dict of them.")
            if self.queues and queue not in (None, *self.queues):
                raise ImproperlyConfigured(
                    f"{where}['config'] names {queue!r}, but QUEUES does not."
                )
        settings = alias, self.options["log"], *self._configs.items()
        try:
            self._board, self._names = _boards.get(settings) or _boards.setdefault(
                settings, (with_notices(Board(self.options["log"], run=False)), set())
            )
        except InvalidInput as error:
            raise ImproperlyConfigured(f"{where}: {error}") from None

    def enqueue(self, task: Task, args: Any, kwargs: Any) -> TaskResult:
        """Start the task. Inside `atomic()`, it exists only if that commits."""
        self.validate_task(task)
        result = TaskResult(  # which refuses arguments that are not JSON
            task=task,
            id=f"{ON_COMMIT}{uuid.uuid4().hex}",
            status=TaskResultStatus.READY,
            enqueued_at=None,
            started_at=None,
            last_attempted_at=None,
            finished_at=None,
            args=args,
            kwargs=kwargs,
            backend=self.alias,
            errors=[],
            worker_ids=[],
        )
        start = functools.partial(self._start, self._handler_for(task), result)
        used = connections.all(initialized_only=True)
        in_transaction = [each for each in used if each.connection and not each.get_autocommit()]
        if not in_transaction:
            return start()
        for database in in_transaction:
            try:
                with database.wrap_database_errors:
                    return start(connection=database)
            except InvalidInput as error:
                if not isinstance(error, LogError):  # or else the log is elsewhere
                    raise
        in_transaction[0].on_commit(functools.partial(start, key=result.id))
        return result

    def get_result(self, result_id: str) -> TaskResult:
        """The task as it is now. Raises `TaskResultDoesNotExist`."""
        board, id = self._board.blocking, str(result_id)
        try:
            if id.startswith(ON_COMMIT):
                id = next((task.id for task in board.list(key=id, limit=1)), id)
            return result_of(id, board.history(id), self.alias)
        except (UnknownTask, InvalidTask) as error:
            raise TaskResultDoesNotExist(result_id) from error

    def _start(self, name: str, result: TaskResult, **how: Any) -> TaskResult:
        task = result.task
        started = self._board.blocking.start(
            name,
            {"args": result.args, "kwargs": result.kwargs},
            at=task.run_after and task.run_after.astimezone(),  # it is naive without USE_TZ
            priority=int(task.priority),
            **how,
        )
        object.__setattr__(result, "id", how.get("key", started.id))
        object.__setattr__(result, "enqueued_at", timezone.now())
        task_enqueued.send(type(self), task_result=result)
        return result

    def _handler_for(self, task: Task) -> str:
        """This board only starts tasks, so all that it needs of a handler is its config."""

        def elsewhere(args: list[Any], kwargs: dict[str, Any]) -> Any: ...

        name = name_of(task)
        if not is_in_an_app(task) or ("@" in name and not self.queues):
            self._board.blocking.start(NOTICE, key=NOTICE, owner=name)  # it may have been pruned
        with _registering:
            if name not in self._names:
                self._board.task(name=name, config=self._config_of(task.queue_name))(elsewhere)
                self._names.add(name)
        return name

    def _config_of(self, queue: str) -> TaskConfig:
        config = self._configs.get(queue) or self._configs.get(None) or TaskConfig()
        ttl = timedelta(seconds=config.ttl)  # many seconds would be taken for a timestamp
        return attrs.evolve(config, queue=config.queue or Queue(queue), ttl=ttl)
