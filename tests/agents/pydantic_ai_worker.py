"""`python -m tests.agents.pydantic_ai_worker FOLDER [before|after SEQ]`: runs one task to its end.

It kills itself just before or after the commit of that event. What its tools do and its models see
goes to FOLDER/trace.
"""

import asyncio
import json
import os
import signal
import sys
from pathlib import Path

from pydantic_ai import RunContext, Tool

from callboard import Board, TaskConfig
from callboard_storage.sqlite.store import SQLiteStore

from .pydantic_ai_rig import agent_of, call


class Trace:
    def __init__(self, folder, who):
        self._path, self._who = folder / "trace", who

    def append(self, what):
        with self._path.open("a") as file:
            print(json.dumps([self._who, what]), file=file)


def die_at(when, seq):
    append = SQLiteStore.append

    async def dying(store, appends, cursors=()):
        is_due = any(record.seq == seq for each in appends for record in each.records)
        if is_due and when == "before":
            os.kill(os.getpid(), signal.SIGKILL)
        losers = await append(store, appends, cursors)
        if is_due:
            os.kill(os.getpid(), signal.SIGKILL)
        return losers

    SQLiteStore.append = dying


def support_agent(folder):
    effects = Trace(folder, "effect")

    async def notify(who: str) -> str:
        effects.append(f"notified {who}")
        return f"notified {who}"

    def refund(order: int) -> str:
        effects.append(f"refunded {order}")
        return f"refunded {order}"

    async def delegate(ctx: RunContext) -> str:
        return (await clerk.run("Tell the depot.", usage=ctx.usage)).output

    clerk = agent_of(
        [call("notify", who="depot")], name="clerk", tools=[notify], seen=Trace(folder, "clerk")
    )
    return agent_of(
        [call("notify", "c1", who="ada"), call("delegate", "c2"), call("notify", "c3", who="bob")],
        [call("refund", "c4", order=7)],
        tools=[notify, delegate, Tool(refund, requires_approval=True)],
        repeatable={"delegate"},
        seen=Trace(folder, "support"),
    )


async def main(folder):
    board, agent = Board(folder / "tasks.db"), support_agent(folder)

    @board.task(config=TaskConfig(resume=True))
    async def support() -> list:
        result = await agent.run("Refund order 7.")
        return [result.output, result.usage.requests]

    async with board:
        task = await board.start(support, key="the one")
        async for task in board.watch(task.id):  # noqa: B020
            if task.questions:
                Trace(folder, "effect").append("asked")
                await board.answer(task.id, dict.fromkeys(task.questions, True))
        events = [[each.kind, each.data] for each in await board.history(task.id)]
        (folder / "end").write_text(json.dumps([await board.result(task), events]))


if __name__ == "__main__":
    if sys.argv[2:]:
        die_at(sys.argv[2], int(sys.argv[3]))
    asyncio.run(main(Path(sys.argv[1])))
