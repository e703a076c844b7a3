"""An order that waits for a payment webhook, and refunds the payment if it cannot be shipped.

    pip install fastapi
    uvicorn order_webhook:app

    curl localhost:8000/orders --json '{"order": "A-17", "cents": 2500}'
    curl localhost:8000/webhook --json '{"event": "evt_1", "order": "A-17", "charge": "ch_1"}'
    curl localhost:8000/orders/A-17/packed -X POST      # or /cancel, which refunds
    curl localhost:8000/orders/A-17

The webhook may come twice, or before the order waits for it. A real one also checks its signature.
"""

import contextlib
from collections.abc import AsyncIterator
from datetime import timedelta
from functools import partial
from typing import Annotated

from fastapi import Body, Depends, FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from callboard import (
    Board,
    CallboardError,
    InvalidInput,
    Task,
    TaskCancelled,
    TaskConfig,
    TaskContext,
)

board = Board("orders.db")


class Payment(BaseModel):
    event: str
    order: str
    charge: str


# With "unwind", a cancel is raised in the handler as TaskCancelled, also after a restart.
@board.task(config=TaskConfig(on_cancel="unwind", timeout=timedelta(days=30)))
async def fulfil(order: str, cents: int, task: TaskContext) -> str:
    paid = None
    try:
        paid = await task.receive("paid", Payment, timeout=timedelta(days=2))
        await task.receive("packed", bool, timeout=timedelta(days=5))
        return await task.step("ship", ship, order, retries=5, retry_on=ConnectionError)
    except (TaskCancelled, TimeoutError, ConnectionError):
        with contextlib.suppress(TimeoutError):  # a payment may have come just before the cancel
            paid = paid or await task.receive("paid", Payment, timeout=0)
        if paid is not None:
            await task.step("refund", refund, paid.value.charge, cents, task.first_id, retries=5)
        raise


async def ship(order: str) -> str:
    """Your carrier goes here."""
    return f"shipped {order}"


async def refund(charge: str, cents: int, idempotency_key: str) -> str:
    """Your payment provider goes here. A step that a crash cuts short runs again, hence the key."""
    return f"refunded {cents} cents of {charge}"


@contextlib.asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with board:
        yield


app = FastAPI(lifespan=lifespan)


async def task_for(order: str) -> Task:
    """The start key finds it. A retry takes over the key, so the last is the one that counts."""
    if not (tasks := await board.list(name="fulfil", key=order)):
        raise HTTPException(404, "There is no such order.")
    return tasks[-1]


Order = Annotated[Task, Depends(task_for)]


@app.post("/orders", status_code=202)
async def place(order: Annotated[str, Body()], cents: Annotated[int, Body(gt=0)]) -> Task:
    return await board.start(partial(fulfil, order, cents), key=order)


@app.post("/webhook", status_code=204)
async def webhook(payment: Payment) -> None:
    task = await task_for(payment.order)
    await board.send(task.id, "paid", payment, key=payment.event, by="bank")


@app.post("/orders/{order}/packed", status_code=202)
async def packed(task: Order) -> Task:
    return await board.send(task.id, "packed", True, key="packed", by="warehouse")


@app.post("/orders/{order}/cancel", status_code=202)
async def cancel(task: Order) -> Task:
    return await board.cancel(task.id)


@app.get("/orders/{order}")
async def get(task: Order) -> Task:
    return task


@app.exception_handler(CallboardError)
async def explain(request: Request, error: CallboardError) -> JSONResponse:
    if isinstance(error, InvalidInput):  # such as a payment for an order that has ended
        return JSONResponse({"detail": str(error)}, 409)
    return JSONResponse({"detail": "Try again later."}, 503)
