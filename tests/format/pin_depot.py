"""`python -m tests.format.pin_depot NAME` writes the logs NAME.db and NAME.sql.

Run it once for a release, with that release on `PYTHONPATH`. A pinned log is never written again.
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
from pydantic import SecretStr

from callboard.mcp import TasksClient
from tests.builders import accept
from tests.format.depot import open_depot
from tests.format.shop import A_CENTURY
from tests.format.tenancy import add_tenancy
from tests.postgres.servers import Postgres, installed


async def fill(server):
    board = server.board

    async def until(id, kind, **fields):
        def matches(event):
            return event.kind == kind and fields.items() <= event.data.items()

        while not any(map(matches, await board.history(id))):
            await anyio.sleep(0.01)
        return id

    async def start(name, arguments=None, *, key=None, **options):
        return (await board.start(name, arguments, key=key or name, **options)).id

    async def at_go(id):
        return await until(id, "waiting", call=["message", ["go"], 1])

    while not await board.list(name="stocktake", status="completed"):
        await anyio.sleep(0.5)

    await until(await start("mid_step"), "step_recorded")
    await until(await start("mid_once"), "step_begun")
    await until(await start("asleep", {"seconds": A_CENTURY / 2}, key="hibernating"), "sleep_begun")

    id = await until(await start("asking", owner="ann"), "asked")
    await board.answer(id, {"q1": 4})
    await board.wait(id, until="input_required")
    await board.answer(id, {"left": accept(False)})

    id = await start("listening")
    for number in (1, 2, 3):
        await board.send(id, "note", number, key=f"note {number}", by="the yard")
    await at_go(id)

    await board.send(await at_go(await start("gave_up")), "late", "too late")
    await at_go(await start("fallback"))
    await at_go(await start("second_attempt"))
    await board.cancel(id := await at_go(await start("unwinding")))
    await until(id, "step_begun", name="apologise")

    id = await start("branches")
    for name in "ca":
        await board.send(id, name, "")
        await until(id, "step_recorded", name=name)

    for name in ("keyed_parent", "unkeyed_parent"):
        id = await start(name)
        while len(children := await board.list(parent=id)) < 2:
            await anyio.sleep(0.01)
        await board.wait(children[0].id)
        await at_go(children[1].id)

    id = await until(await start("retried"), "asked")
    await board.answer(id, {"q1": True})
    await board.send(id, "terms", "net 30")
    for _ in range(2):
        await board.wait(id)
        id = (await board.retry(id)).id
    await at_go(id)

    await at_go(await start("unload", {"lorry": "first", "waits": True}, key="first lorry"))
    await start("unload", {"lorry": "slow", "waits": False}, key="slow lorry")
    await start("unload", {"lorry": "urgent", "waits": False}, key="urgent lorry", priority=5)
    await start("delayed", key="far off", at=A_CENTURY / 2)
    await until(await at_go(await start("emitting")), "emitted", first=3)

    id = await until(await start("rounds"), "suspended")
    await board.answer(id, {"first": accept("one")})
    await board.wait(id, until="input_required")

    id = await start("secrets", {"token": SecretStr("hush-argument")})
    await board.send(id, "pin", SecretStr("hush-message"))
    await at_go(id)

    async def never(context, question):
        await anyio.sleep_forever()

    async with Client(server, extensions=[TasksClient()], elicitation_callback=never) as client:
        await until(
            (await client.extension(TasksClient).start("ship", {"item": "tea"})).id, "asked"
        )

    id = await start("tenancy")
    await board.send(id, "rent", "first")
    await until(id, "step_recorded", result="bill 2")

    # Last, since these would soon go on.
    await until(await start("asleep", {"seconds": 5}), "sleep_begun")
    await start("delayed", at=5)
    await until(await start("between_tries"), "step_failed")


async def live_and_die(log):
    server, _ = open_depot(log, pinning=True)
    add_tenancy(server.board)
    traceback.StackSummary.format = lambda *_, **__: []  # frames would name this checkout's folder
    async with server.board:
        with anyio.fail_after(100):
            await fill(server)
        os._exit(0)


def main(name):
    file, dump = (Path(__file__).with_name(f"{name}.{suffix}") for suffix in ("db", "sql"))
    if file.exists() or dump.exists():
        sys.exit(f"{name} is pinned already.")
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres:
        path = Path(folder, "tasks.db")
        logs = [path, postgres.url(schema="pinned_log", lease=1)]
        lives = [subprocess.Popen([sys.executable, "-m", __spec__.name, "-", log]) for log in logs]
        if any([life.wait() for life in lives]):  # noqa: C419 - it waits for both
            sys.exit(1)
        with closing(sqlite3.connect(path)) as log:
            log.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        file.write_bytes(path.read_bytes())
        options = ["--schema=pinned_log", "--no-owner", "--inserts", f"--file={dump}"]
        subprocess.run([installed("pg_dump"), *options, postgres.url()], check=True)


if __name__ == "__main__":
    anyio.run(live_and_die, sys.argv[2]) if sys.argv[1] == "-" else main(sys.argv[1])
