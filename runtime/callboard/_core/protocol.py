"""What a protocol needs in order to make handlers of its own. To reach tasks, it has `tasks.py`."""

from .execution.actor import Body, Handler
from .execution.attempt import Attempt, current, running_on
from .execution.outcomes import InputRequired, Result, Round
from .handler.calls import forget_caller
from .handler.context import TaskContext, context_of
from .loops.collector import collecting_rarely
from .loops.guest import current_host
from .loops.hosts import Host, Job
from .loops.signals import die_of, go_first, step_aside
from .snapshots import Chunk, Task, TaskError, task_of
from .telemetry import log, logger

__all__ = [
    "Attempt",
    "Body",
    "Chunk",
    "Handler",
    "Host",
    "InputRequired",
    "Job",
    "Result",
    "Round",
    "Task",
    "TaskContext",
    "TaskError",
    "collecting_rarely",
    "context_of",
    "current",
    "current_host",
    "die_of",
    "forget_caller",
    "go_first",
    "log",
    "logger",
    "running_on",
    "step_aside",
    "task_of",
]
