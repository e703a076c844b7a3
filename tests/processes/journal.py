"""What handlers really did, kept outside the log so that the log can be checked against it."""

import json
import os
from pathlib import Path


class Journal:
    def __init__(self, log):
        self._folder = Path(log).parent
        self._path = self._folder / "journal"

    def note(self, task, what, **details):
        """One appending write, so notes from all processes are whole and in their true order."""
        note = {"task": task.id, "attempt": task.attempt, "pid": os.getpid(), "what": what}
        fd = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        os.write(fd, b"\n" + json.dumps(note | details).encode())
        os.close(fd)

    def notes(self, task=None, what=None):
        lines = self._path.read_text().splitlines() if self._path.exists() else []
        notes = [json.loads(line) for line in lines if line.endswith("}")]
        return [n for n in notes if task in (None, n["task"]) and what in (None, n["what"])]

    def story(self, task):
        return [note["what"] for note in self.notes(task)]

    def release(self):
        """Let the handlers that wait for the test go on."""
        (self._folder / "released").touch()

    def released(self):
        return (self._folder / "released").exists()
