"""Reports in the background of a Flask app, with no event loop of your own and no worker to run.

    pip install flask gunicorn
    gunicorn flask_app:app --workers 2 --config python:flask_app

    curl localhost:8000/reports --json '{"month": "2030-01"}'
    curl localhost:8000/reports/ID
    curl localhost:8000/reports/ID/rows

Each worker opens the board on a thread of its own. `--preload` works too, as long as any call at
import time is inside `with board.blocking:`, which closes the board again before the fork.
"""

import json
import time
from functools import partial

from flask import Flask, Response, request
from flask.typing import ResponseReturnValue

from callboard import Board, CallboardError, InvalidInput, TaskConfig, TaskContext, UnknownTask

app = Flask(__name__)
board = Board("reports.db")


@board.task(config=TaskConfig(resume=True))
def report(month: str, task: TaskContext) -> int:
    total = 0
    for region in "north", "south", "east", "west":
        sales = task.blocking.step(region, count_sales, month, region)
        task.blocking.emit({"region": region, "sales": sales})
        total += sales
    return total


def count_sales(month: str, region: str) -> int:
    """Your slow query goes here."""
    time.sleep(0.2)
    return len(region)


def post_worker_init(worker: object) -> None:
    """Gunicorn's hook. Any call opens the board, so reports resume without waiting for a visit."""
    board.blocking.statistics()


@app.post("/reports")
def start() -> ResponseReturnValue:
    month = request.json.get("month") if isinstance(request.json, dict) else None
    if not isinstance(month, str):
        return {"detail": 'Send {"month": "2030-01"}.'}, 422
    return {"id": board.blocking.start(partial(report, month), key=month).id}, 202


@app.get("/reports/<id>")
def get(id: str) -> ResponseReturnValue:
    task = board.blocking.get(id)
    return {"status": task.status, "total": task.result}


@app.get("/reports/<id>/rows")
def rows(id: str) -> ResponseReturnValue:
    chunks = board.blocking.stream(board.blocking.get(id).id)  # `get` raises in time for a 404
    return Response((json.dumps(c.value) + "\n" for c in chunks), mimetype="application/jsonl")


@app.errorhandler(CallboardError)
def explain(error: CallboardError) -> ResponseReturnValue:
    match error:
        case UnknownTask():
            return {"detail": str(error)}, 404
        case InvalidInput():
            return {"detail": str(error)}, 422
    return {"detail": "Try again later."}, 503  # overloaded, or shutting down
