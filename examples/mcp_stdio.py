"""An MCP server whose one tool can wait days for an answer, across any number of restarts.

To use it, paste this into your MCP client's configuration, with your own two paths:

    {
      "mcpServers": {
        "duplicates": {
          "command": "/path/to/.venv/bin/python",
          "args": ["/path/to/examples/mcp_stdio.py"]
        }
      }
    }

Each editor window starts a process of its own, and they all share the log beside this file.
"""

import hashlib
from pathlib import Path

from mcp.server.mcpserver.exceptions import ToolError

from callboard import TaskConfig, TaskContext
from callboard.mcp import TaskServer

server = TaskServer("duplicates", board=Path(__file__).with_name("duplicates.db"))


@server.tool(task=TaskConfig(resume=True))
async def set_aside_duplicates(folder: Path, task: TaskContext) -> str:
    """Find files with the same content and, if the user agrees, move the copies to a subfolder."""
    if not folder.is_dir():
        raise ToolError(f"{folder} is not a folder.")
    # A step's result is recorded. After a restart it comes from the log, so the question below
    # is still about the same files.
    copies = await task.step("scan", find_copies, folder, task)
    if not copies:
        return "There are no duplicates."
    if not await task.ask(f"Set aside {', '.join(copy.name for copy in copies)}?", bool):
        return "Nothing was moved."
    aside = folder / f"duplicates-{task.id[-8:]}"
    await task.step("move", move, copies, aside)
    return f"Moved {len(copies)} to {aside}."


def find_copies(folder: Path, task: TaskContext) -> list[Path]:
    """A sync step runs in a thread, and reaches its task through `task.blocking`."""
    originals: dict[bytes, Path] = {}
    copies = []
    for path in sorted(filter(Path.is_file, folder.iterdir())):
        task.blocking.working(f"reading {path.name}")
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").digest()
        if originals.setdefault(digest, path) != path:
            copies.append(path)
    return copies


def move(files: list[Path], folder: Path) -> None:
    """A step that a crash cuts short runs again, so this one skips what it has done."""
    folder.mkdir(exist_ok=True)
    for file in filter(Path.exists, files):
        file.rename(folder / file.name)


if __name__ == "__main__":
    server.run()
