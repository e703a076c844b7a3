"""`manage.py callboard_worker`"""

import asyncio
import signal
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db import connections
from django.tasks import task_backends

from callboard import CallboardError

from ..._backend import Backend
from ..._worker import Worker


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
        worker = Worker(backend, queues, options["concurrency"])
        connections.close_all()  # which the system checks may have opened

        def ready() -> None:
            self.stdout.write(f"Running the tasks in {', '.join(sorted(queues)) or 'every queue'}.")
            self.stdout.flush()

        async def work() -> None:
            stop, loop = asyncio.Event(), asyncio.get_running_loop()
            for number in signal.SIGTERM, signal.SIGINT:
                signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
            await worker.run(stop, ready)

        try:
            asyncio.run(work())
        except CallboardError as error:
            raise CommandError(error) from None
