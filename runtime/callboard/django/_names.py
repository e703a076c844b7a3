"""A Django task's handlers. A handler has one queue, so a task has one for each that it uses."""

from datetime import timedelta

from django.apps import apps
from django.tasks import Task
from django.tasks.exceptions import InvalidTask
from django.utils.module_loading import import_string

from callboard import Board, TaskConfig

# A worker must have a task's handler before it can take the task. So a name that it would not find
# in the apps' `tasks` modules is kept in the log, as the owner of an empty task with this key.
NOTICE = "callboard.django.notice"


def declared(path: str) -> Task:
    """The task as its decorator made it."""
    try:
        found = import_string(path)
    except ImportError as error:
        raise InvalidTask(f"The task {path} cannot be imported: {error}") from error
    if not isinstance(found, Task):
        raise InvalidTask(f"{path} is no task, so no worker could find it. Decorate it with @task.")
    return found


def name_of(task: Task) -> str:
    """Its module path, and its queue if that is not the one that it was declared with."""
    path: str = task.module_path
    return path if task.queue_name == declared(path).queue_name else f"{path}@{task.queue_name}"


def is_in_an_app(task: Task) -> bool:
    return any(task.func.__module__ == f"{app.name}.tasks" for app in apps.get_app_configs())


def with_notices(board: Board) -> Board:
    kept = TaskConfig(resume=True, ttl=timedelta(days=36_500))
    board.task(name=NOTICE, config=kept)(lambda: None)
    return board
