"""Durable tasks for Python servers: one SQLite file, no broker."""

from callboard_statemachine.state import Status
from callboard_storage.errors import CallboardError, LogError

from ._api.board import Board
from ._config import Limits, Preparation, Queue, TaskConfig
from ._engine.outcomes import Continue, InputRequired, Result
from ._errors import (
    BoardClosed,
    Declined,
    InvalidInput,
    LimitExceeded,
    StepInterrupted,
    TaskCancelled,
    TaskFailed,
    UnknownTask,
)
from ._handler.blocking import BlockingContext
from ._handler.context import TaskContext, current_task
from ._handler.messages import Message
from ._handler.questions import PendingInput
from ._snapshots import Chunk, Event, Statistics, Task, TaskError

__all__ = [
    "BlockingContext",
    "Board",
    "BoardClosed",
    "CallboardError",
    "Chunk",
    "Continue",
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
