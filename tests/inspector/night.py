"""A night's work on a deployment server, run on real boards with a clock that can jump.

`python -m tests.inspector.night LOG` writes it to a log, for a look at the inspector.
"""

import sys
import time
from typing import Literal

import anyio

from callboard import Board, TaskConfig, TaskContext, TaskFailed
from tests.builders import accept
from tests.internals import in_world

HOUR = 3600


class Clock:
    def __init__(self, behind):
        self.behind = behind

    def __call__(self):
        return time.time() - self.behind

    async def spend(self, seconds, result=None):
        self.behind -= seconds
        return result


def on_clock(board, clock):
    return in_world(board, now=clock)


def new_board(log, clock):
    board = on_clock(Board(log, shutdown_grace=0), clock)

    @board.task(config=TaskConfig(resume=True))
    async def deploy(service: str, version: str, task: TaskContext) -> dict:
        image = await task.step("build", clock.spend, 41.3, f"{service}:{version}")
        await task.step("test", clock.spend, 27.8, {"passed": 412, "failed": 0})
        if not await task.ask(f"Roll out {image} to production?", bool, key="approval"):
            return {"skipped": True}
        await task.step("migrate", clock.spend, 12.4, {"applied": ["0042_refunds"]}, once=True)
        await task.working("Rolling out to 2 regions")
        for region in ("eu-west", "us-east"):
            await task.step(f"roll out {region}", roll_out, region)
        return {"image": image, "regions": 2}

    async def roll_out(region: str) -> str:
        child = await board.start("health_check", {"region": region})
        await board.wait(child.id)
        return await clock.spend(16.5, "healthy")

    @board.task()
    async def health_check(region: str) -> dict:
        return await clock.spend(3.1, {"region": region, "p99_ms": 38})

    @board.task()
    async def export_invoices(month: str, task: TaskContext) -> int:
        rows = await task.step("query", clock.spend, 8.2, [{"total": 120}, {"sum": 80}])
        await task.working(f"Adding up {len(rows)} invoices")
        return sum(row["total"] for row in rows)

    @board.task()
    async def rotate_keys(vault: str) -> None:
        await clock.spend(1.9)
        raise TaskFailed(f"The vault {vault!r} is sealed.", code=423)

    @board.task(config=TaskConfig(resume=True))
    async def restore(database: str, task: TaskContext) -> str:
        await task.step("list backups", clock.spend, 2.6, ["monday", "tuesday"])
        return await task.ask(f"Which backup of {database}?", Literal["monday", "tuesday"])

    @board.task(config=TaskConfig(resume=True))
    async def reindex(index: str, task: TaskContext) -> None:
        await task.working("Waiting for the quiet hours")
        await task.sleep("quiet hours", 20 * HOUR)

    return board


async def write_night(log):
    """Write the log, and return the ids of its tasks by a word for each."""
    clock, ids = Clock(behind=8.4 * HOUR), {}

    async def run(word, name, owner, **arguments):
        task = await board.start(name, arguments, owner=owner)
        ids[word] = (await board.wait(task.id, until="input_required")).id

    async with new_board(log, clock) as board:
        await run("declined", "deploy", "release-bot", service="search", version="1.9.0")
        await clock.spend(95)
        await board.answer(ids["declined"], {"approval": accept(False)}, by="on-call")
        await board.wait(ids["declined"])
        await run("bug", "export_invoices", "finance", month="2026-11")
        await run("refused", "rotate_keys", "security", vault="payments")
        await run("cancelled", "restore", "support", database="orders")
        await clock.spend(610)
        await board.cancel(ids["cancelled"], by="on-call")
        await board.wait(ids["cancelled"])
        await run("deploy", "deploy", "release-bot", service="checkout", version="2.14.0")
        await clock.spend(3 * HOUR)

    await clock.spend(14)
    async with new_board(log, clock) as board:
        async for _ in board.watch(ids["deploy"]):
            if any(e.data.get("attempt") == 2 for e in await board.history(ids["deploy"])):
                break
        await clock.spend(4.7 * HOUR)
        await board.answer(ids["deploy"], {"approval": accept(True)}, by="on-call")
        await board.wait(ids["deploy"])
        await run("asking", "restore", "support", database="customers")
        ids["sleeping"] = (await board.start("reindex", {"index": "products"})).id
        async for _ in board.watch(ids["sleeping"]):
            if (await board.history(ids["sleeping"]))[-1].kind == "sleep_begun":
                break
    return ids


if __name__ == "__main__":
    print(anyio.run(write_night, sys.argv[1]))
