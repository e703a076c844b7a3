"""A FastMCP server whose tool asks from inside a task, and goes on after a restart.

pip install 'callboard[fastmcp]'
python examples/fastmcp_server.py    # serves over stdio, with its log beside this file
"""

import gzip
import shutil
from pathlib import Path

from fastmcp import Context, FastMCP

from callboard import TaskContext
from callboard.fastmcp import CurrentTask, TaskConfig, TasksExtension

mcp = FastMCP("logs")
mcp.add_extension(TasksExtension(Path(__file__).with_name("logs.db")))


@mcp.tool(task=TaskConfig(resume=True))
async def compress_logs(folder: Path, ctx: Context, task: TaskContext = CurrentTask()) -> str:
    """Replace each .log file in a folder with a .log.gz, if the user agrees."""
    files = await task.step("find", find_logs, folder)
    # In a task, FastMCP's own elicit is a durable question, under every revision of MCP.
    answer = await ctx.elicit(f"Compress {', '.join(file.name for file in files)}?", bool)
    if answer.action != "accept" or not answer.data:
        return "Nothing was changed."
    for done, file in enumerate(files):
        await ctx.report_progress(done, len(files), f"compressing {file.name}")
        await task.step(f"compress {file.name}", compress, file)
    return f"Compressed {len(files)}."


def find_logs(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.log"))


def compress(file: Path) -> None:
    """A step that a crash cuts short runs again, so the original goes last."""
    if file.exists():
        with file.open("rb") as plain, gzip.open(f"{file}.gz", "wb") as packed:
            shutil.copyfileobj(plain, packed)
        file.unlink()


if __name__ == "__main__":
    mcp.run(show_banner=False)
