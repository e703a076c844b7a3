"""`callboard proxy`"""

import contextlib
import logging
from pathlib import Path

import anyio
import click

from .._engine.loops.collector import collecting_rarely
from .._engine.telemetry import logger
from .parameters import duration, log_argument


@click.command()
@log_argument
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="Serve HTTP at 127.0.0.1:N/mcp, not stdio.",
)
@click.option(
    "--approve",
    multiple=True,
    metavar="GLOB",
    help="Tools whose calls wait for a yes from `callboard answer`. May be repeated.",
)
@click.option(
    "--repeatable",
    multiple=True,
    metavar="GLOB",
    help="Tools that are safe to call again after a crash. May be repeated.",
)
@click.option(
    "--fallback-after",
    type=duration,
    metavar="SECONDS",
    help="How long a client with no Tasks support waits before it gets a task's id instead.",
)
def proxy(
    log: Path,
    command: tuple[str, ...],
    port: int | None,
    approve: tuple[str, ...],
    repeatable: tuple[str, ...],
    fallback_after: float | None,
) -> None:
    """Run each tool call of any MCP server as a durable task.

    COMMAND starts the server, or is its URL. All but tool calls passes through. A call that a
    crash cuts short is sent again only if its tool is read-only, idempotent or --repeatable.
    """
    # Imported here because `callboard --help` loads every command, and needs no SDK.
    from ..mcp._proxy.calls import Rules
    from ..mcp._proxy.serving import serve

    logging.basicConfig(level=logging.WARNING, format="callboard: %(message)s")
    logger.setLevel(logging.INFO)
    with collecting_rarely(), contextlib.suppress(KeyboardInterrupt):
        anyio.run(serve, log, command, Rules(approve, repeatable), port, fallback_after)
