"""A task's history as Django's `TaskResult`."""

import dataclasses
import re
from collections.abc import Sequence
from datetime import UTC, datetime

from django.conf import settings
from django.tasks import TaskResult, TaskResultStatus
from django.tasks.base import TaskError
from django.utils import timezone

from callboard import Event

from ._names import declared

# A task that starts only after a commit has no id yet when `enqueue` returns. Its start key, which
# begins like this, is then its result's id.
ON_COMMIT = "on-commit-"

_STATUS_AFTER = {
    "created": TaskResultStatus.READY,
    "started": TaskResultStatus.RUNNING,
    "attempt_failed": TaskResultStatus.READY,
    "interrupted": TaskResultStatus.READY,
    "completed": TaskResultStatus.SUCCESSFUL,
    "failed": TaskResultStatus.FAILED,
    "cancelled": TaskResultStatus.FAILED,
}
_CLASS_NOTE = "The task raised "


def note_class(error: Exception) -> None:
    """The log keeps a traceback, from which a class's path cannot be read for certain."""
    error.add_note(f"{_CLASS_NOTE}{type(error).__module__}.{type(error).__qualname__}")


def result_of(id: str, history: Sequence[Event], backend: str) -> TaskResult:
    created = history[0].data
    path, _, queue = created["name"].partition("@")
    task = dataclasses.replace(
        declared(path),
        backend=backend,
        queue_name=queue or declared(path).queue_name,
        priority=created.get("priority", 0),
        run_after=_time(datetime.fromtimestamp(created["at"], UTC)) if "at" in created else None,
    )
    holder, workers, starts, errors, last = "", [], [], [], history[0]
    for event in history:
        holder = event.data.get("holder") or holder
        last = event if event.kind in _STATUS_AFTER else last
        if event.kind == "started":
            workers.append(holder)
            starts.append(_time(event.at))
        elif event.kind in ("attempt_failed", "failed", "cancelled"):
            errors.append(_error_of(event))
    status = _STATUS_AFTER[last.kind]
    has_ended = status in (TaskResultStatus.SUCCESSFUL, TaskResultStatus.FAILED)
    result = TaskResult(
        task=task,
        id=created["key"] if created.get("key", "").startswith(ON_COMMIT) else id,
        status=status,
        enqueued_at=_time(history[0].at),
        started_at=starts[0] if starts else None,
        last_attempted_at=starts[-1] if starts else None,
        finished_at=_time(last.at) if has_ended else None,
        args=created["arguments"]["args"],
        kwargs=created["arguments"]["kwargs"],
        backend=backend,
        errors=errors,
        worker_ids=workers,
    )
    # Django's own backends set it in this way too.
    object.__setattr__(result, "_return_value", last.data.get("result"))
    return result


def _error_of(event: Event) -> TaskError:
    """A timeout, a crash or a cancel has no traceback, but a message."""
    data = event.data
    text = data.get("traceback") or data.get("error", data).get("message") or "It was cancelled."
    own = "callboard.TaskCancelled" if event.kind == "cancelled" else "callboard.TaskFailed"
    *_, path = own, *re.findall(rf"^[ |]*{_CLASS_NOTE}(\S+)$", text, re.MULTILINE)
    return TaskError(exception_class_path=path, traceback=text)


def _time(aware: datetime) -> datetime:
    return aware if settings.USE_TZ else timezone.make_naive(aware, timezone.get_default_timezone())
