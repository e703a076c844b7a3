"""pydantic-ai's own suite for engines. No option is off, and every cell runs as `supported`."""

import itertools

import attrs
import pytest
from pydantic_ai.durable_exec.conformance import DurableEngineSuite, EngineRun

from callboard import Board, TaskConfig
from callboard._api.board import parts_of, setup_of
from callboard._debug.scratch import planted
from callboard.pydantic_ai import CallboardDurability
from callboard_statemachine.events import StepRecorded


class Engine:
    """A recovery is a new board's, on a log that ends where a crash would have left it."""

    name = "Callboard"
    durability = CallboardDurability

    def __init__(self, folder):
        self._logs = (folder / f"{n}.db" for n in itertools.count())

    def _board(self):
        async def handler() -> str:
            return (await self._agent.run(self._prompt)).output

        board = Board(next(self._logs))
        board.task(name="agent", config=TaskConfig(resume=True))(handler)
        return board

    async def run(self, agent, prompt):
        self._agent, self._prompt = agent, prompt
        async with self._board() as board:
            run = await ending(board, (await board.start("agent")).id)
            self._records = (await parts_of(board).store.load({run.id: 0}))[run.id]
        return run

    async def recover(self, run, *, after=None):
        steps = [each.seq for each in self._records if isinstance(each.event, StepRecorded)]
        kept = self._records[: steps[:after][-1]]
        setup = setup_of(board := self._board())
        setup.world = attrs.evolve(setup.world, open_store=planted(lambda holder: [kept]))
        async with board:
            return await ending(board, run.id)


async def ending(board, id):
    output = await board.result(id)
    history = await board.history(id)
    units, failed = (
        [each.data["name"] for each in history if each.kind == kind]
        for kind in ("step_recorded", "step_failed")
    )
    return EngineRun(id, output, units, failed=failed)


class TestCallboard(DurableEngineSuite):
    @pytest.fixture
    def anyio_backend(self):
        return "asyncio"  # as pydantic-ai needs

    @pytest.fixture
    def engine(self, tmp_path, monkeypatch):
        monkeypatch.setenv("PYDANTIC_AI_REQUIRE_CONFORMANCE_EXTRAS", "1")  # so none is skipped
        return Engine(tmp_path)
