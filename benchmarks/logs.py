"""Large logs, built in bulk through the state machine and storage, and kept for the next run."""

import os
import shutil
import sys
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from callboard._engine.world import new_task_id
from callboard_statemachine import commands as c
from callboard_statemachine import events
from callboard_statemachine.events import Created, Json, encode
from callboard_statemachine.state import CENTURY, State
from callboard_statemachine.table import decide
from callboard_storage.sqlite import schema
from callboard_storage.sqlite.log import Log
from callboard_storage.store import Append

from .environment import CACHE, HERE, digest
from .probes.questions import QUESTIONS
from .processes import scratch

EVENTS_PER_TASK = 3  # created, started, and then completed or asked
DEAD_HOLDER = "0-dead"


def cached(finished: int, parked: int = 0) -> Path:
    """A log of finished tasks, and of parked ones whose process has died. Do not change it."""
    sources = (schema.__file__, events.__file__, __file__, HERE / "probes/questions.py")
    folder, size = CACHE / "logs", f"{finished}-{parked}"
    path = folder / f"{size}-{digest(*map(Path, sources))}.db"
    if not path.exists():
        print(f"Building a log of {finished + parked:,} tasks", file=sys.stderr)
        folder.mkdir(exist_ok=True)
        for stale in folder.glob(f"{size}-*.db*"):
            shutil.rmtree(stale) if stale.is_dir() else stale.unlink()
        with scratch() as building:
            with Log(building / "tasks.db") as log:
                tasks = _tasks(finished, parked)
                while batch := list(islice(tasks, 10_000)):
                    log.stage(batch)
                    log.commit()
            (building / "tasks.db").rename(path)
    return path


def copy(log: Path, folder: Path) -> Path:
    """A copy to work on, already on disk so that no measured fsync waits for it."""
    path = Path(shutil.copy(log, folder / "tasks.db"))
    with path.open("rb") as file:
        os.fsync(file.fileno())
    return path


def nth_task(log: Path, n: int) -> str:
    with Log(log) as opened:
        return opened.reader.rows("SELECT id FROM tasks ORDER BY id LIMIT ?", [n])[-1][0]


def _tasks(finished: int, parked: int) -> Iterator[Append]:
    questions = {key: Json(encode(request)) for key, request in QUESTIONS.items()}
    for n in range(finished):
        yield _task("noop", {"n": n}, c.Complete(1, Json(encode(n))))
    for _ in range(parked):
        yield _task("ask", {}, c.Ask(1, questions))


def _task(name: str, arguments: dict[str, int], then: c.Command) -> Append:
    """A task's whole history as one decision. It never expires, however long it is cached."""
    spec = Created(
        name=name,
        arguments=Json(encode(arguments)),
        timeout=None,
        ttl=CENTURY,
        grace=30.0,
        resume=name == "ask",
        holder=DEAD_HOLDER,
    )
    first = decide(State(new_task_id()), c.Create(spec, start=True), time.time(), "operator")
    last = decide(first.state, then, time.time(), "handler")
    return Append(first.records + last.records, last.state)
