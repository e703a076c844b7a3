"""The demo's MCP server. Its one tool checksums some files, asks, and archives them."""

import hashlib
import os
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .. import TaskConfig, TaskContext
from ..mcp import TaskServer
from .workspace import Workspace

PACE = 0.3  # seconds for each file, so that a person can follow


def backup_server(workspace: Workspace) -> TaskServer[Any]:
    server: TaskServer[Any] = TaskServer("callboard-demo", board=workspace.log, log_level=None)

    @server.tool(task=TaskConfig(resume=True, poll_interval=0.1))
    async def backup(task: TaskContext) -> str:
        """Checksum the demo's files and, if the user agrees, archive them."""
        digest = await task.step("checksum", checksum, workspace, task)
        if not await task.ask(f"Archive {len(workspace.files)} files?", bool):
            return f"Nothing was archived. The checksum is {digest}."
        name = await task.step("archive", archive, workspace, task)
        return f"Wrote {name}, checksum {digest}."

    return server


def checksum(workspace: Workspace, task: TaskContext) -> str:
    workspace.sign_in("checksum", os.getpid())
    digest = hashlib.blake2b(digest_size=6)
    for file in _with_progress("checksum", workspace.files, task):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def archive(workspace: Workspace, task: TaskContext) -> str:
    workspace.sign_in("archive", os.getpid())
    path = workspace.root / f"backup-{task.id[-6:]}.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as zipped:
        for file in _with_progress("archive", workspace.files, task):
            zipped.write(file, file.name)
    return path.name


def _with_progress(verb: str, files: list[Path], task: TaskContext) -> Iterator[Path]:
    for number, file in enumerate(files, 1):
        task.blocking.working(f"{verb} {number}/{len(files)}: {file.name}")
        yield file
        time.sleep(PACE)
