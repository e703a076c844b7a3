"""A board in the lifespan of a Starlette app under uvicorn."""

import contextlib
import sys

import uvicorn
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse, StreamingResponse
from starlette.routing import Route

from callboard import BoardClosed

from .board_server import make_board

board = make_board(sys.argv[1], shutdown_grace=0.1)


@contextlib.asynccontextmanager
async def lifespan(app):
    async with board:
        yield


async def start(request):
    return PlainTextResponse((await board.start(request.path_params["name"])).id)


async def watch(request):
    async def statuses():
        try:
            async for task in board.watch(request.path_params["id"]):
                yield f"{task.status}\n"
        except BoardClosed:
            yield "closed\n"

    return StreamingResponse(statuses())


routes = [Route("/start/{name}", start, methods=["POST"]), Route("/watch/{id}", watch)]
uvicorn.run(Starlette(routes=routes, lifespan=lifespan), port=int(sys.argv[2]), log_level="error")
