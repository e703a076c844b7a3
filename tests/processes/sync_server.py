"""Sync programs that reach their board only through `board.blocking`.

`python -m tests.processes.sync_server LOG HOW [PORT]`. `working` ends once LOG.go exists.
"""

import os
import signal
import sys
import threading
import time

from callboard import Board, TaskConfig, TaskContext

log, how, *port = sys.argv[1:]
board = Board(log, shutdown_grace=3600)


@board.task(config=TaskConfig(resume=True))
async def parked(task: TaskContext) -> None:
    await task.receive("never", int)


@board.task
def working() -> None:
    while not os.path.exists(f"{log}.go"):
        time.sleep(0.01)


def start() -> str:
    board.blocking.start(working)
    return board.blocking.start(parked).id


def ready() -> None:
    print("ready", file=sys.stderr, flush=True)


def app(environ, start_response):
    if environ["PATH_INFO"] == "/start":
        start()
    start_response("200 OK", [])
    return []


def stop_in_its_own_way(number, frame):
    assert signal.getsignal(signal.SIGTERM) is stop_in_its_own_way
    board.blocking.start(working)  # so the shutdown has not begun
    sys.exit(7)


match how:
    case "waiting":
        task = start()
        ready()
        board.blocking.result(task)
    case "in a block":
        with board.blocking:
            start()
            ready()
            time.sleep(3600)
    case "from a thread":
        (thread := threading.Thread(target=start)).start()
        thread.join()
        ready()
        threading.Event().wait()
    case "own handler":
        signal.signal(signal.SIGTERM, stop_in_its_own_way)
        start()
        ready()
        time.sleep(3600)
    case "closed again":
        with board.blocking:
            pass
        sys.exit(signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL)
    case "uvicorn":
        import uvicorn

        uvicorn.run(app, port=int(*port), interface="wsgi", log_level="critical")
    case "werkzeug":
        from werkzeug.serving import run_simple

        run_simple("127.0.0.1", int(*port), app, threaded=True)
