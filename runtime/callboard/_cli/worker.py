"""`callboard worker`"""

import contextlib
import logging
from contextlib import AbstractAsyncContextManager
from typing import cast

import anyio
import click

from .._api.board import Board, setup_of, tasks_of
from .._debug.scratch import board_of, extension_of
from .._engine.loops.collector import collecting_rarely
from .._engine.telemetry import logger
from .apps import load_app


@click.command()
@click.argument("app", metavar="MODULE:OBJECT")
@click.option("--trio", "on_trio", is_flag=True, help="Run the handlers under trio, not asyncio.")
def worker(app: str, on_trio: bool) -> None:
    """Run the tasks and schedules of a Board, a TaskServer or a FastMCP server.

    It runs them even if the board says run=False, so a web process can share the module. On
    SIGTERM or Ctrl-C, handlers get the board's shutdown_grace, as they do in a server.
    """
    found = load_app(app, "MODULE:OBJECT")
    board = board_of(found)
    setup_of(board).run = True
    opened = board if found is board else _lifespan(found, board)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    with collecting_rarely(), contextlib.suppress(KeyboardInterrupt):
        anyio.run(_work, opened, board, backend="trio" if on_trio else "asyncio")


def _lifespan(app: object, board: Board) -> AbstractAsyncContextManager[object]:
    """A server's tools may need what its lifespan sets up."""
    from ..mcp import TaskServer

    if extension := extension_of(app):
        return cast(AbstractAsyncContextManager[object], extension.server.lifespan_context())
    if isinstance(app, TaskServer) and app.settings.lifespan is not None:
        return app.settings.lifespan(app)
    return board


async def _work(opened: AbstractAsyncContextManager[object], board: Board) -> None:
    async with opened:
        tasks = tasks_of(board)
        logger.info("Running the tasks of %r: %s.", board, ", ".join(tasks.handlers) or "none")
        await tasks.shutdown.drained.wait()
