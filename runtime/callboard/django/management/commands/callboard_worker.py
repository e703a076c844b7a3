"""`manage.py callboard_worker`"""

import asyncio
import signal
from argparse import ArgumentParser
from importlib import import_module
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError
from django.db import connections
from django.tasks import task_backends
from django.utils.module_loading import autodiscover_modules

from callboard import CallboardError

from ..._backend import Backend
from ..._worker import Worker, imported_tasks


class Command(BaseCommand):
    help = "Runs the tasks of a Callboard backend, until SIGTERM or Ctrl-C."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--backend", default="default", help="Its name in TASKS.")
        parser.add_argument(
            "--queue", action="append", help="Run only this queue. May be given several times."
        )
        parser.add_argument(
            "--concurrency", type=int, default=10, help="How many tasks work at once. Default: 10."
        )

    def handle(self, *_: object, **options: Any) -> None:
        alias, queues = options["backend"], set(options["queue"] or ())
        if alias not in task_backends.settings or not isinstance(task_backends[alias], Backend):
            raise CommandError(f"TASKS has no callboard.django.Backend named {alias!r}.")
        backend = task_backends[alias]
        if backend.queues and (unknown := queues - backend.queues):
            raise CommandError(f"TASKS[{alias!r}]['QUEUES'] does not have {min(unknown)!r}.")
        if options["concurrency"] < 1:
            raise CommandError("--concurrency is at least 1.")
        autodiscover_modules("tasks")
        if urls := getattr(settings, "ROOT_URLCONF", None):
            import_module(urls)  # and so the views, with the tasks that they import
        connections.close_all()
        tasks = imported_tasks()
        queues = queues or backend.queues or {task.queue_name for task in tasks.values()}

        def ready() -> None:
            names = ", ".join(sorted(tasks)) or "none"
            self.stdout.write(f"Running the queues {', '.join(sorted(queues))}. Tasks: {names}.")
            self.stdout.flush()

        async def work() -> None:
            stop, loop = asyncio.Event(), asyncio.get_running_loop()
            for number in signal.SIGTERM, signal.SIGINT:
                signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
            await Worker(backend, queues, options["concurrency"]).run(stop, ready)

        try:
            asyncio.run(work())
        except CallboardError as error:
            raise CommandError(error) from None
