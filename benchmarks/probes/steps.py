"""Callboard's tasks of ten steps, with its default settings."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import anyio
from pydantic import BaseModel

from callboard import Board, TaskConfig, TaskContext

from .load import STEPS, Spans, all_on_tasks, expect, now

CHILDREN = 5
PLACED = datetime(2026, 1, 1, tzinfo=UTC)


class Line(BaseModel):
    product: str
    quantity: int
    price: float


class Order(BaseModel):
    number: int
    placed: datetime
    tags: list[str]
    lines: list[Line]


LINES = [Line(product=f"product {n}", quantity=n, price=n + 0.5) for n in range(10)]


async def add_one(n: int) -> int:
    return n + 1


def add_one_blocking(n: int) -> int:
    return n + 1


async def next_order(n: int) -> Order:
    return Order(number=n + 1, placed=PLACED, tags=["gift", "express"], lines=LINES)


def new_board(log: str | Path) -> Board:
    board, resumes = Board(log), TaskConfig(resume=True)

    @board.task(name="async", config=resumes)
    async def async_steps(n: int, task: TaskContext) -> int:
        for step in range(STEPS):
            n = await task.step(f"step {step}", add_one, n)
        return n

    @board.task(name="sync", config=resumes)
    async def sync_steps(n: int, task: TaskContext) -> int:
        for step in range(STEPS):
            n = await task.step(f"step {step}", add_one_blocking, n)
        return n

    @board.task(config=resumes)
    async def structured(n: int, task: TaskContext) -> int:
        for step in range(STEPS):
            n = (await task.step(f"step {step}", next_order, n)).number
        return n

    @board.task(config=resumes)
    async def child() -> int:
        return STEPS // CHILDREN

    @board.task(config=resumes)
    async def parent(n: int) -> int:
        children = [await board.start(child) for _ in range(CHILDREN)]
        return n + sum([await board.result(each) for each in children])

    return board


def loads(
    folder: str, host: str, handler: str, loads: list[dict[str, Any]], url: str | None = None
) -> Any:
    board = new_board(url or Path(folder, "tasks.db"))

    async def run(n: int, due: float) -> Spans:
        expect(await board.result(await board.start(handler, {"n": n})), n + STEPS)
        return {"result": now() - due}

    async def main() -> Any:
        async with board:
            return await all_on_tasks({"run": run}, loads)

    return anyio.run(main, backend=host)
