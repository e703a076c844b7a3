"""A Django task's handlers. A handler has one queue, so a task has one for each that it uses."""

from django.tasks import Task
from django.tasks.exceptions import InvalidTask
from django.utils.module_loading import import_string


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
