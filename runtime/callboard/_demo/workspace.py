"""The demo's folder: files to back up, and beside them the log and the archives."""

import random
import tempfile
from pathlib import Path
from typing import Self

import attrs

CITIES = ("cairo", "lima", "oslo", "perth")
READINGS = 20_000


@attrs.frozen
class Workspace:
    root: Path

    @classmethod
    def create(cls) -> Self:
        """A new temporary folder, with made-up temperatures in it."""
        workspace = cls(Path(tempfile.mkdtemp(prefix="callboard-demo-")))
        (workspace.root / "readings").mkdir()
        for city, file in zip(CITIES, workspace.files, strict=True):
            weather = random.Random(city)
            rows = (f"{minute},{weather.gauss(18, 6):.2f}\n" for minute in range(READINGS))
            file.write_text("minute,celsius\n" + "".join(rows))
        return workspace

    @property
    def files(self) -> list[Path]:
        return [self.root / "readings" / f"{city}.csv" for city in CITIES]

    @property
    def log(self) -> Path:
        return self.root / "tasks.db"

    @property
    def server_output(self) -> Path:
        return self.root / "server.txt"

    # Each step signs in when it runs. That is evidence which does not rest on the log.

    def sign_in(self, step: str, pid: int) -> None:
        with (self.root / "runs.txt").open("a") as runs:
            runs.write(f"{step} {pid}\n")

    def runs_of(self, step: str) -> list[int]:
        """The process that ran the step, for each time that it ran."""
        runs = (line.split() for line in (self.root / "runs.txt").read_text().splitlines())
        return [int(pid) for name, pid in runs if name == step]
