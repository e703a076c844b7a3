"""The name of a call: one thing that a handler waits for, named alike in every attempt."""

from typing import Literal, NamedTuple, TypeAlias

Kind: TypeAlias = Literal[
    "step", "sleep", "question", "message", "child", "task", "publish", "patch"
]
Path: TypeAlias = tuple[str, ...]

_new = tuple.__new__


class CallId(NamedTuple):
    """`child` is the start of a task, and `task` is a wait for the end of one.

    `path` is the names of the steps that hold the call, outermost first, and then its own name.
    `number` counts from 1 among calls that may be made many times under one name.
    """

    kind: Kind
    path: Path
    number: int = 0

    @property
    def name(self) -> str:
        return self.path[-1]

    @property
    def inside(self) -> Path:
        return self.path[:-1]

    @property
    def full_name(self) -> str:
        return "/".join(self.path)

    def __str__(self) -> str:
        return f"{self.kind}:{self.full_name}" + (f"#{self.number}" if self.number else "")


def call_id(kind: Kind, path: Path, number: int = 0) -> CallId:
    """In half the time that `CallId` takes, which counts since every call needs several."""
    return _new(CallId, (kind, path, number))
