"""One agent of pydantic-ai's, alone and under two adapters. Each turn is a request and a tool call.

A process ends abruptly when the model is asked for the turn after the last. With `resume`, a second
one takes up the log, and is timed until the model is asked for that turn again. The floor for
that is the time that pydantic-ai alone takes over the same turns. Imports are timed apart.
"""

import asyncio
import contextlib
import json
import os
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pydantic_ai import Agent, ModelMessage, ModelResponse, RequestUsage, ToolCallPart, UsageLimits
from pydantic_ai.models.function import FunctionModel

from .load import expect, now

NO_LIMIT = UsageLimits(request_limit=None)


class Script:
    def __init__(self, turns: int, resume: bool) -> None:
        self.turns, self.resume = turns, resume
        self.began, self.figures = 0.0, dict[str, float]()
        self.requests = self.calls = 0

    @contextlib.contextmanager
    def importing(self) -> Iterator[None]:
        began = now()
        yield
        self.figures["import"] = now() - began

    def agent(self, capabilities: list[Any], step: Callable[[Any], Any] = lambda fn: fn) -> Agent:
        async def look_up(n: int) -> str:
            self.calls += 1
            return f"{n:200}"

        model = FunctionModel(self.respond)
        return Agent(model, name="bench", tools=[step(look_up)], capabilities=capabilities)

    async def respond(self, messages: list[ModelMessage], info: object) -> ModelResponse:
        turn = len(messages) // 2
        if turn == 0:  # what comes before is no turn's cost
            self.began = now()
        if turn == self.turns:
            self.end(now() - self.began)
        self.requests += 1
        call = ToolCallPart("look_up", {"n": turn}, f"call_{turn}")
        # With no usage, FunctionModel would estimate it from the whole conversation.
        return ModelResponse(parts=[call], usage=RequestUsage(input_tokens=1))

    def end(self, took: float) -> None:
        try:
            expect((self.requests, self.calls), (0, 0) if self.resume else (self.turns,) * 2)
            figure = {"resume": took} if self.resume else {"turn": took / self.turns}
            if "import" not in self.figures:  # the floor, which has no log to resume from
                figure["resume"] = took
            print(json.dumps(self.figures | figure), flush=True)
            os._exit(0)
        finally:
            os._exit(1)


def plain(folder: str, turns: int, resume: bool) -> None:
    asyncio.run(Script(turns, resume).agent([]).run("go", usage_limits=NO_LIMIT))


def callboard(folder: str, turns: int, resume: bool) -> None:
    with (script := Script(turns, resume)).importing():
        from callboard import Board, TaskConfig
        from callboard.pydantic_ai import CallboardDurability

    board = Board(Path(folder, "tasks.db"))
    agent = script.agent([CallboardDurability()])

    @board.task(config=TaskConfig(resume=True))
    async def run() -> None:
        await agent.run("go", usage_limits=NO_LIMIT)

    async def main() -> None:
        script.began = now()
        async with board:
            await board.result(await board.start(run, key="the one"))

    asyncio.run(main())


def dbos(folder: str, turns: int, resume: bool) -> None:
    with (script := Script(turns, resume)).importing():
        from dbos import DBOS
        from pydantic_ai.durable_exec.dbos import DBOSDurability

    path = Path(folder, "dbos.db")
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA journal_mode = WAL")
    url = f"sqlite:///{path}"
    DBOS(config={"name": "bench", "system_database_url": url, "log_level": "WARNING"})
    agent = script.agent([DBOSDurability()], DBOS.step())  # the adapter records no function tool

    @DBOS.workflow()
    async def run() -> None:
        await agent.run("go", usage_limits=NO_LIMIT)

    async def main() -> None:
        script.began = now()
        DBOS.launch()
        await (asyncio.Event().wait() if resume else run())

    asyncio.run(main())
