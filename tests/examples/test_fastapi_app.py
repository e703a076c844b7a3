import os
import signal

import httpx2

from callboard_storage.sqlite.locks import pid_of
from tests.processes.events import interruptions, kinds, query
from tests.processes.process import (
    PATIENCE,
    ROOT,
    TWO_WORKERS,
    Process,
    eventually,
    free_port,
    listening,
)


def test_refunds_are_started_answered_and_cancelled_across_two_workers(own, tmp_path):
    port, log = free_port(), tmp_path / "refunds.db"
    options = [*TWO_WORKERS, "--port", port, "--app-dir", ROOT / "examples"]
    uvicorn = own(Process("-m", "uvicorn", "fastapi_app:app", *options, cwd=tmp_path))
    eventually(lambda: uvicorn.stderr.count("Application startup complete") == 2)

    def request(method, path, **body):
        """On a new connection, which either worker may take."""
        url = f"http://127.0.0.1:{port}/refunds{path}"
        options = {"timeout": PATIENCE, "trust_env": False, "verify": False}
        return httpx2.request(method, url, json=body or None, **options)

    def reach(id, status):
        eventually(lambda: request("GET", f"/{id}").json()["status"] == status)
        return request("GET", f"/{id}").json()

    eventually(lambda: listening(port))
    paid, dropped, left = (request("POST", "", order=n, cents=250).json()["id"] for n in "ABC")
    assert request("POST", "", order="A", cents=250).json()["id"] == paid
    assert request("POST", "", order="A", cents=999).status_code == 422
    assert request("GET", "/nothing").status_code == 404
    assert reach(paid, "input_required")["message"] == "Refund 2.50 for order A?"

    [(holder,)] = query(log, "SELECT holder FROM tasks WHERE id = ?", paid)
    os.kill(pid_of(holder), signal.SIGKILL)
    eventually(lambda: interruptions(log, paid))

    assert request("POST", f"/{paid}/answer", approve=True, by="finance").json() is True
    assert request("POST", f"/{paid}/answer", approve=False, by="sales").json() is False
    assert reach(paid, "completed")["result"] == "paid 250 cents for A"
    assert request("POST", f"/{dropped}/cancel").json()["cancel_requested"]
    reach(dropped, "cancelled")

    eventually(lambda: uvicorn.stderr.count("Application startup complete") == 3)
    eventually(lambda: kinds(log, left)[-1] in ("asked", "caught_up"))
    uvicorn.signal(signal.SIGTERM)
    assert uvicorn.wait() == 0
    assert interruptions(log, left)[-1] == "shutdown"
    assert "Traceback" not in uvicorn.stderr
