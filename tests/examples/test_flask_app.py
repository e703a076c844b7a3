import os
import signal

import pytest

from callboard_storage.sqlite.locks import pid_of
from tests.examples.web import Site
from tests.processes.events import interruptions, query
from tests.processes.process import eventually

HOOK = ["--config", "python:flask_app"]


@pytest.mark.parametrize("options", [[], ["--preload", *HOOK]], ids=["plain", "preload"])
def test_report_outlives_a_killed_worker_and_a_graceful_stop(own, tmp_path, options):
    site = Site(own, tmp_path, "gunicorn", "flask_app:app", "--workers", 2, *options)
    gunicorn, log = site.start(), tmp_path / "reports.db"

    def start(month):
        return site.http.post("/reports", json={"month": month}).json()["id"]

    id = start("2030-01")
    [(holder,)] = query(log, "SELECT holder FROM tasks WHERE id = ?", id)
    assert pid_of(holder) != gunicorn.pid
    os.kill(pid_of(holder), signal.SIGKILL)
    if options:  # with no request
        eventually(lambda: interruptions(log, id))
    eventually(lambda: gunicorn.stderr.count("Booting worker") == 3)
    assert len(site.http.get(f"/reports/{id}/rows").text.splitlines()) == 4
    assert site.http.get(f"/reports/{id}").json() == {"status": "completed", "total": 18}
    assert (start("2030-01"), interruptions(log, id)) == (id, ["crash"])
    assert site.http.get("/reports/nothing/rows").status_code == 404
    assert site.http.post("/reports", json=[]).status_code == 422

    last = start("2030-02")
    gunicorn.signal(signal.SIGTERM)
    assert gunicorn.wait() == 0
    assert query(log, "SELECT status FROM tasks WHERE id = ?", last) == [("completed",)]
    assert "Traceback" not in gunicorn.stderr
