"""`python -m tests.agents.openai_agents_victim FOLDER [N before|after]`: runs an agent to its end.

It kills itself at the commit of event N. What happens goes to FOLDER/notes, a line at a time.
"""

import asyncio
import json
import os
import signal
import sys
from pathlib import Path

from agents import Agent, RunContextWrapper, SQLiteSession, function_tool, handoff

from callboard.openai_agents import DurableRunner
from callboard_storage.sqlite.store import SQLiteStore

from .openai_agents_kit import Script, board_for


def note(kind, value):
    with (Path(sys.argv[1]) / "notes").open("a") as notes:
        print(json.dumps([kind, value]), file=notes)


def die_at(number, when):
    append = SQLiteStore.append

    async def fatal(store, appends, cursors=()):
        due = any(record.seq >= number for each in appends for record in each.records)
        losers = None if due and when == "before" else await append(store, appends, cursors)
        if due:
            os.kill(os.getpid(), signal.SIGKILL)
        return losers

    SQLiteStore.append = fatal


def model(*replies):
    return Script(*replies, saw=lambda input: note("saw", input))


@function_tool
async def reserve(context: RunContextWrapper[dict], item: str):
    note("effect", f"reserve {item}")
    context.context[item] = True
    return f"reserved {item}"


@function_tool
def look_up(order: int):
    note("effect", "look_up")
    return "paid"


@function_tool(needs_approval=True)
async def refund(order: int):
    note("effect", "refund")
    return "refunded"


@function_tool
async def research(context: RunContextWrapper[dict]):
    clerk = Agent("clerk", model=model([("look_up", {"order": 1})], "{results}"), tools=[look_up])
    result = await DurableRunner.run(clerk, "Order 1?", context=context.context)
    context.usage.add(result.context_wrapper.usage)
    return result.final_output


async def job():
    script = model(
        [("reserve", {"item": "tea"}), ("research", {}), ("reserve", {"item": "jam"})],
        [("transfer_to_billing", {})],
        [("refund", {"order": 1})],
        "{results}",
    )
    billing = Agent("billing", model=script, tools=[refund])
    to_billing = handoff(billing, on_handoff=lambda context: context.context.update(billed=True))
    agent = Agent("support", model=script, tools=[reserve, research], handoffs=[to_billing])
    session, cart = SQLiteSession("chat", Path(sys.argv[1]) / "session.db"), {}
    result = await DurableRunner.run(
        agent, "Help.", context=cart, session=session, repeatable={"research"}
    )
    tokens = result.context_wrapper.usage.total_tokens
    return [result.final_output, tokens, await session.get_items()], cart


async def main(folder, number=None, when=None):
    if number:
        die_at(int(number), when)
    async with board_for(Path(folder) / "tasks.db", job) as board:
        id = (await board.start("job", key="the one")).id
        while (task := await board.wait(id, until="input_required")).questions:
            await board.answer(id, dict.fromkeys(task.questions, True))
        note("ended", [task.status, task.result, len(await board.history(id))])


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
