"""`callboard demo`"""

from __future__ import annotations

import contextlib
import importlib
import io
import shlex
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .replay import replay
from .terminal import is_interactive

if TYPE_CHECKING:
    from .._demo.narrator import Narrator


@click.command()
@click.option("--serve", is_flag=True, help="Only serve the demo's tool, for your own MCP client.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    help="With --serve, the port to listen on. By default, any that is free.",
)
def demo(serve: bool, port: int | None) -> None:
    """Watch a task outlive its server.

    Starts an MCP server, calls a tool that checksums and archives some files, kills the server
    while the tool waits for an answer, and finishes the same task on a new one. On a terminal the
    question is yours to answer. The files and the log are left in a new temporary folder.
    """
    if port is not None and not serve:
        raise click.UsageError("--port goes with --serve.")
    try:  # here, because `--help` should not wait for the SDK
        importlib.import_module("callboard.mcp")
    except ImportError as error:
        raise click.ClickException(f"The demo is an MCP server. {error}") from None
    from .._demo.narrator import Narrator

    if serve:
        _serve(Narrator(), port or 0)
    else:
        _tour(Narrator())


def _tour(narrator: Narrator) -> None:
    from .._demo.tour import tour
    from .._demo.workspace import Workspace

    def decide(question: str) -> bool:
        if is_interactive() and sys.stdout.isatty():
            return narrator.confirm(question)
        narrator.fact("answer", "yes (on a terminal, you would be asked)", "yellow")
        return True

    narrator.title("Callboard", "a task that outlives its server")
    workspace = Workspace.create()
    try:
        task = tour(workspace, narrator, decide)
    except (KeyboardInterrupt, click.Abort):
        shutil.rmtree(workspace.root, ignore_errors=True)
        raise
    narrator.heading("Every change was committed before anyone saw it. This is the task's log:\n")
    narrator.quote(_timeline(workspace.log, task))
    narrator.heading(f"The log is {workspace.log}")
    narrator.command(_command("replay", workspace.log), "the events above")
    narrator.command(_command("ui", workspace.log), "the same in a browser")
    narrator.command(f"{_program()} demo --serve", "this server, for your own client")


def _serve(narrator: Narrator, port: int) -> None:
    from .._demo.serving import listen, serve, url_of
    from .._demo.workspace import Workspace

    with listen(port) as listener, contextlib.suppress(KeyboardInterrupt):
        workspace = Workspace.create()
        narrator.title("Callboard", "the demo's MCP server. Press Ctrl-C to stop.")
        narrator.fact("streamable HTTP", url_of(listener))
        narrator.fact("tool", "backup, with no arguments")
        narrator.fact("log", str(workspace.log))
        narrator.command(_command("tail", workspace.log), "its events, as they happen")
        serve(workspace, listener)


def _timeline(log: Path, task: str) -> str:
    """What `callboard replay` prints, with its colours."""
    with (
        click.Context(replay, color=True) as context,
        contextlib.redirect_stdout(io.StringIO()) as output,
    ):
        context.invoke(replay, log=log, task=task)
    return output.getvalue()


def _command(name: str, log: Path) -> str:
    return f"{_program()} {name} {shlex.quote(str(log))}"


def _program() -> str:
    """How to call this program again, which need not be on the PATH."""
    if shutil.which("callboard"):
        return "callboard"
    if Path(sys.argv[0]).stem == "callboard":
        return shlex.quote(sys.argv[0])
    return f"{shlex.quote(sys.executable)} -m callboard"
