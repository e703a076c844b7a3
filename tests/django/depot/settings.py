import os

from callboard import Queue, TaskConfig


def tasks_in(log):
    config = {
        "retried": TaskConfig(retries=1),
        "single": TaskConfig(queue=Queue("single", concurrency=1)),
    }
    queues = os.environ.get("DEPOT_QUEUES", "default retried single").split()
    backend = {"BACKEND": "callboard.django.Backend", "QUEUES": queues}
    return {"default": backend | {"OPTIONS": {"log": log, "config": config}}}


INSTALLED_APPS = ["callboard.django", "tests.django.depot"]
DATABASES = {
    "default": {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres", "CONN_MAX_AGE": None}
}
TASKS = tasks_in(os.environ.get("DEPOT_LOG", "unused.db"))
