"""Refunds that wait for someone's approval, in a FastAPI app with any number of workers.

    pip install fastapi
    uvicorn fastapi_app:app --workers 2

    curl localhost:8000/refunds --json '{"order": "A-17", "cents": 25000}'
    curl localhost:8000/refunds/ID
    curl localhost:8000/refunds/ID/answer --json '{"approve": true, "by": "finance"}'
    curl localhost:8000/refunds/ID/cancel -X POST

Any worker serves any refund, and if the one that runs it dies, another takes it over. There is no
sign-in here. With one, pass the caller to each of the board's calls as `owner=`.
"""

import contextlib
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Body, FastAPI, Request
from fastapi.responses import JSONResponse

from callboard import (
    Board,
    CallboardError,
    InvalidInput,
    Task,
    TaskConfig,
    TaskContext,
    UnknownTask,
)

board = Board("refunds.db")


@board.task(config=TaskConfig(resume=True))
async def refund(order: str, cents: int, task: TaskContext) -> str:
    if not await task.ask(f"Refund {cents / 100:.2f} for order {order}?", bool, key="approval"):
        return "refused"
    # With `once`, a crash in the middle of the payment fails the task rather than pay twice.
    return await task.step("pay", pay, order, cents, once=True)


async def pay(order: str, cents: int) -> str:
    """Your payment provider goes here."""
    return f"paid {cents} cents for {order}"


@contextlib.asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with board:
        yield


app = FastAPI(lifespan=lifespan)


@app.post("/refunds", status_code=202)
async def start(order: Annotated[str, Body()], cents: Annotated[int, Body(gt=0)]) -> Task:
    # The key makes it safe to send again: the same order gets the same task.
    return await board.start("refund", {"order": order, "cents": cents}, key=order)


@app.get("/refunds/{id}")
async def get(id: str) -> Task:
    return await board.get(id)


@app.post("/refunds/{id}/answer")
async def answer(id: str, approve: Annotated[bool, Body()], by: Annotated[str, Body()]) -> bool:
    """False if the question is not open: someone else may have answered first."""
    response = {"action": "accept", "content": {"value": approve}}
    return bool(await board.answer(id, {"approval": response}, by=by))


@app.post("/refunds/{id}/cancel", status_code=202)
async def cancel(id: str) -> Task:
    return await board.cancel(id)


@app.exception_handler(CallboardError)
async def explain(request: Request, error: CallboardError) -> JSONResponse:
    match error:
        case UnknownTask():
            return JSONResponse({"detail": str(error)}, 404)
        case InvalidInput():
            return JSONResponse({"detail": str(error)}, 422)
    return JSONResponse({"detail": "Try again later."}, 503)  # overloaded, or shutting down
