import sys
import time

from django.db import transaction
from django.dispatch import receiver
from django.tasks import task
from django.tasks.signals import task_finished, task_started

from callboard import current_task

from .models import Parcel


class Lost(Exception):
    pass


@task
def pack(label, *, times=1):
    Parcel.objects.create(label=label)
    return (label,) * times


@task
async def count():
    return await Parcel.objects.acount()


@task(queue_name="retried", takes_context=True)
def lose(context, times):
    if context.attempt <= times:
        raise Lost("on the way\nKeyError: not this one")
    return [context.attempt, context.task_result.status, len(context.task_result.errors)]


@task
def unfit():
    return object()


@task
async def ask():
    return await current_task().ask("Whose is it?", str)


@task
def forward(label):
    with transaction.atomic():
        inside = pack.enqueue(label)
    return [inside.id, pack.enqueue(label).id]


@task
def slow():
    time.sleep(0.5)


@receiver([task_started, task_finished])
def report(signal, task_result, **_):
    told = task_result.status
    task_result.refresh()
    kind = "started" if signal is task_started else "finished"
    sys.stderr.write(f"{kind} {task_result.id} {told} {task_result.status}\n")
