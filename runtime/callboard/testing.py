"""For tests of your own handlers, under trio or asyncio. Nothing here touches a board's own log."""

import contextlib
import itertools
import os
from typing import Self

import attrs

from callboard_statemachine.events import Record
from callboard_storage.store import Selection

from ._api.board import parts_of, setup_of, users_of
from ._config import Duration, seconds
from ._debug.rerun import runner
from ._debug.rerun.script import script_of
from ._debug.scratch import App, Clock, board_of, cut_off, planted, prepared
from ._debug.settling import Settler
from ._debug.sources import open_source
from ._errors import InvalidInput
from ._snapshots import Task

__all__ = ["Sandbox", "rerun"]

_ALL = 2**31


class Sandbox:
    """Opens a `Board`, or that of a `TaskServer` or FastMCP server, on a throwaway log.

    Inside `async with`, use the board or the server as usual. Leaving interrupts whatever still
    runs, deletes the log, and gives the board its own path and clock back.
    """

    def __init__(self, app: App) -> None:
        self._app, self._board = app, board_of(app)
        self._crashes = itertools.count(1)

    async def __aenter__(self) -> Self:
        async with contextlib.AsyncExitStack() as undo:
            self._clock = Clock()
            self._folder = await undo.enter_async_context(prepared(self._app, self._clock))
            await self._board.__aenter__()
            self._undo = undo.pop_all()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        async with self._undo:
            if users_of(self._board):  # a restart that failed has left it closed
                cut_off(self._board)
                await self._board.__aexit__()

    async def restart(self, *, crash: bool = False) -> None:
        """Close the board and open it again, as a new process would.

        Handlers first get as far as they can, and so do the resumed ones before this returns. With
        `crash`, the new board finds the log as a killed process would have left it.
        """
        board = self._board
        await Settler(parts_of(board)).settle()
        if users_of(board) > 1:
            raise InvalidInput(
                "Something else keeps the board open, such as a connected client. Leave its"
                " `async with` before the restart, which would have disconnected it."
            )
        if crash:
            await self._move_to_a_copy_of_the_log()
            cut_off(board)
        await board.__aexit__()
        await board.__aenter__()
        parts, live = parts_of(board), Selection(statuses=["working", "input_required"])
        for task in await parts.store.page(live, None, _ALL):
            await board.get(task)  # which takes it over
        await Settler(parts).settle()

    async def advance(self, duration: Duration) -> None:
        """Move the board's clock forward: sleeps, timeouts, queues, schedules and ttls all feel it.

        The clock stops at each deadline on the way, until the handlers have got as far as they can.
        """
        parts, left = parts_of(self._board), seconds(duration)
        settler = Settler(parts)
        await settler.settle()
        while left > 0:
            jump = min(left, max(settler.next_deadline() - parts.deadlines.now(), 0.001))
            self._clock.ahead += jump
            left -= jump
            parts.look_soon()
            await settler.settle()

    async def _move_to_a_copy_of_the_log(self) -> None:
        """What the old handlers do as they unwind then goes to a log that no one reads again."""
        setup, parts = setup_of(self._board), parts_of(self._board)
        tasks = await parts.store.page(Selection(), None, _ALL)
        loaded = await parts.store.load(dict.fromkeys(tasks, 0))
        histories = [each for each in loaded.values() if isinstance(each, list)]
        setup.path = self._folder / f"after-crash-{next(self._crashes)}.db"
        queues = {each.config.queue.name for each in setup.handlers.values() if each.config.queue}
        names = [f"queue:{name}" for name in queues] + [f"schedule:{n}" for n in setup.schedules]
        cursors = [await parts.store.cursor(name) for name in names]

        def once(holder: str) -> list[list[Record]]:
            """Later restarts find them in the file."""
            return [histories.pop() for _ in range(len(histories))]

        opener = planted(once, parts.store.secret, cursors)
        setup.world = attrs.evolve(setup.world, open_store=opener)


async def rerun(
    app: App, path: str | os.PathLike[str], task: str | None = None, *, run_steps: bool = False
) -> Task:
    """Run today's handler against a recorded task, and return the task as that run left it.

    It returns if the run matches the record, or gets past the record's failure. If the handler
    raises an unexpected exception, so does this. If the run departs from the record, or stops
    short of where the record ends, this raises `AssertionError`.

    Args:
        app: The `Board`, `TaskServer` or FastMCP server that has the handler. It must not be open.
        path: A file from `callboard export`, or a log.
        task: An id or a unique prefix, if there are several tasks.
        run_steps: Whether to run steps that are not on record, rather than stop before the first.
    """
    __tracebackhide__ = True
    with open_source(path) as source:
        script = script_of(source, source.resolve(task))
    async with prepared(app, Clock()):
        report = await runner.rerun(board_of(app), script, run_steps=run_steps)
    if report.verdict in ("reproduces", "raises") and report.error is not None:
        report.error.add_note(report.summary)
        raise report.error
    if not report.passed:
        raise AssertionError(" ".join(filter(None, [report.summary, report.where])))
    return report.task
