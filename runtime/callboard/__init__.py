"""Durable tasks for Python servers: one SQLite file, no broker."""

from callboard_statemachine.state import Status
from callboard_storage.errors import CallboardError, LogError

from ._core.blocking import BlockingContext
from ._core.board import Board
from ._core.config import Limits, Preparation, TaskConfig
from ._core.context import PendingInput, TaskContext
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
from ._core.outcomes import InputRequired, Result
from ._core.snapshots import Event, Statistics, Task, TaskError

__all__ = [
    "BlockingContext",
    "Board",
    "BoardClosed",
    "CallboardError",
    "Declined",
    "Event",
    "InputRequired",
    "InvalidInput",
    "LimitExceeded",
    "Limits",
    "LogError",
    "PendingInput",
    "Preparation",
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
]
