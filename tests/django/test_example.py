"""examples/django_site, under each server and on each database."""

import contextlib
import http.client
import json
import shutil

import pytest

from tests.postgres.servers import Postgres
from tests.processes.process import ROOT, Process, eventually, free_port, listening

from .conftest import variables_of

SERVERS = {
    "gunicorn": "-m gunicorn --workers 2 --preload --bind 127.0.0.1:{port} shop.wsgi",
    "uvicorn": "-m uvicorn --port {port} shop.asgi:application",
}


@pytest.fixture(params=["SQLite", "PostgreSQL"])
def own_database(request):
    with Postgres(fsync="off") if request.param == "PostgreSQL" else contextlib.nullcontext() as it:
        yield it


@pytest.mark.parametrize("server", SERVERS)
def test_orders_outlive_the_worker_and_the_database(
    own_database, own, environment, tmp_path, server
):
    folder = shutil.copytree(
        ROOT / "examples" / "django_site", tmp_path / "site", ignore=shutil.ignore_patterns("*.db*")
    )
    environment |= {"DJANGO_SETTINGS_MODULE": "shop.settings", "HOME": str(tmp_path)}
    if own_database:
        environment |= variables_of(own_database)
        environment["DJANGO_SETTINGS_MODULE"] += "_postgres"
    port = free_port()

    def run(command):
        return own(Process(*command.split(), cwd=folder, env=environment))

    def request(method, path):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as web:
            web.request(method, path)
            reply = web.getresponse()
            return json.load(reply) if reply.status < 300 else {}

    def order():
        id = eventually(lambda: request("POST", "/orders"))["id"]
        eventually(lambda: request("GET", f"/results/{id}").get("status") == "RUNNING")
        return id

    def shipped(id):
        return eventually(lambda: request("GET", f"/results/{id}").get("order"))

    assert run("manage.py migrate --run-syncdb").wait() == 0
    worker = run("manage.py callboard_worker")
    run(SERVERS[server].format(port=port))
    eventually(lambda: listening(port))

    first = order()
    worker.kill()
    run("manage.py callboard_worker")
    assert shipped(first)["shipped"]
    assert request("GET", f"/results/{first}")["attempts"] == 2
    if own_database:
        second = order()
        own_database.kill()
        own_database.start()
        assert shipped(second)["shipped"]
        assert shipped(order()) == {"item": "kettle", "charges": 1, "shipped": True}
