"""`python -m tests.format.pin` writes the log for a new format: a task in every phase.

Run it once, in the change that raises the format. A pinned log is never written again.
"""

import os
import sqlite3
import subprocess
import sys
import tempfile
import traceback
from contextlib import closing
from pathlib import Path

import anyio
from mcp import Client

from callboard.mcp import TasksClient
from callboard_storage.sqlite.schema import FORMAT
from tests.format.shop import open_shop
from tests.format.workshop import add_workshop

YES = {"ship": {"action": "accept", "content": {"value": True}}}


async def until(board, id, happened):
    while happened not in [event.kind for event in await board.history(id)]:
        await anyio.sleep(0.01)


async def first_life(server, start):
    await start("resumed", "order", {"cents": 300}, "asked")


async def second_life(server, start):
    board = server.board
    await until(board, (await board.list())[0].id, "caught_up")
    completed = await start("completed", "order", {"cents": 100}, "asked")
    await board.answer(completed, YES, by="the till")
    await board.wait(completed)
    await start("failed", "refund", {}, "failed")
    await start("timed out", "survey", {}, "failed")
    await board.cancel(await start("cancelled", "deliver", {}, "status_set"), grace=0)

    await workshop(board, start)
    await start("asking", "order", {"cents": 200}, "asked", owner="till 2")
    await start("suspended", "engrave", {}, "suspended")
    await start("running", "pack", {"forever": True}, "status_set")
    await start("queued", "pack", {"forever": False}, "created")
    await board.cancel(await start("stopping", "deliver", {}, "status_set"))

    async def never(context, question):
        await anyio.sleep_forever()

    async with Client(server, extensions=[TasksClient()], elicitation_callback=never) as client:
        tool = await client.extension(TasksClient).start("paint", {"thing": "door"})
        await until(board, tool.id, "asked")


async def workshop(board, start):
    mending = await start("mending", "mend", {}, "woke")
    await until(board, mending, "joined")
    await board.send(mending, "size", 3)
    await until(board, mending, "received")
    lent = await start("unwound", "lend", {}, "waiting")
    await board.cancel(lent)
    await board.wait(lent)
    await start("delayed", "sweep", {}, "completed", at=0.05)
    retry = await board.retry(await start("commission", "commission", {}, "failed"))
    await until(board, (await board.list(name="fire"))[0].id, "adopted")
    await until(board, retry.id, "started")
    await start("in line", "fire", {}, "created")


async def live_and_die(path, life):
    server, _ = open_shop(path)
    add_workshop(server.board, [])
    traceback.StackSummary.format = lambda *_, **__: []  # frames would name this checkout's folder

    async def start(label, name, arguments, happened, **options):
        meta = {"label": label}
        task = await server.board.start(name, arguments, key=label, meta=meta, **options)
        await until(server.board, task.id, happened)
        return task.id

    async with server.board:
        await globals()[life](server, start)
        os._exit(0)


def main():
    pinned = Path(__file__).with_name(f"format-{FORMAT}.db")
    if pinned.exists():
        sys.exit(f"{pinned.name} is pinned already.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "tasks.db")
        for life in ("first_life", "second_life"):
            subprocess.run([sys.executable, "-m", __spec__.name, path, life], check=True)
        with closing(sqlite3.connect(path)) as log:
            log.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        pinned.write_bytes(path.read_bytes())


if __name__ == "__main__":
    anyio.run(live_and_die, *sys.argv[1:]) if sys.argv[1:] else main()
