"""A web process that only starts tasks, two workers, a vendor's rate limit and a nightly job.

    pip install fastapi
    uvicorn workers:app
    callboard worker workers:board      # in two more terminals

    curl localhost:8000/parcels --json '{"shop": "north", "order": "A-17"}'
    curl localhost:8000/parcels/ID
    callboard stats parcels.db

The carrier's limits hold for all the workers together, and shops take turns. There is no sign-in
here. With one, the shop would come from it.
"""

import contextlib
from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated

import anyio
from fastapi import Body, FastAPI, HTTPException

from callboard import Board, Queue, Task, TaskConfig, TaskContext, UnknownTask

board = Board("parcels.db", run=False)  # `callboard worker` runs it all the same

carrier = Queue("carrier", concurrency=2, rate=(5, 1))


@board.task(config=TaskConfig(queue=carrier, resume=True))
async def book(order: str, task: TaskContext) -> str:
    return await task.step("label", buy_label, order)


async def buy_label(order: str) -> str:
    """Your carrier's API goes here."""
    await anyio.sleep(0.1)
    return f"label for {order}"


@board.task(config=TaskConfig(queue=carrier, resume=True))
async def reconcile() -> str:
    """Check the carrier's invoice here."""
    return "the invoice is right"


board.schedule(reconcile, "0 2 * * *", timezone="Europe/Oslo")


@contextlib.asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with board:
        yield


app = FastAPI(lifespan=lifespan)

Name = Annotated[str, Body(min_length=1, max_length=100)]


@app.post("/parcels", status_code=202)
async def start(shop: Name, order: Name) -> Task:
    return await board.start(partial(book, order), owner=shop, key=order)


@app.get("/parcels/{id}")
async def get(id: str) -> Task:
    try:
        return await board.get(id)
    except UnknownTask as error:
        raise HTTPException(404, str(error)) from None
