"""Durable tasks for Python servers: one SQLite file, no broker."""

from callboard_statemachine.state import Status
from callboard_storage.errors import CallboardError, LogError

from ._core.board import Board
from ._core.config import Limits, Preparation, Queue, TaskConfig
from ._core.errors import (
    BoardClosed,
    Declined,
    InvalidInput,
    LimitExceeded,
    StepInterrupted,
    TaskCancelled,
    TaskFailed,
    UnknownTask,
)
from ._core.execution.outcomes import InputRequired, Result
from ._core.handler.blocking import BlockingContext
from ._core.handler.context import TaskContext, current_task
from ._core.handler.messages import Message
from ._core.handler.questions import PendingInput
from ._core.snapshots import Chunk, Event, Statistics, Task, TaskError

__all__ = [
    "BlockingContext",
    "Board",
    "BoardClosed",
    "CallboardError",
    "Chunk",
    "Declined",
    "Event",
    "InputRequired",
    "InvalidInput",
    "LimitExceeded",
    "Limits",
    "LogError",
    "Message",
    "PendingInput",
    "Preparation",
    "Queue",
    "Result",
    "Statistics",
    "Status",
    "StepInterrupted",
    "Task",
    "TaskCancelled",
    "TaskConfig",
    "TaskContext",
    "TaskError",
    "TaskFailed",
    "UnknownTask",
    "current_task",
]
