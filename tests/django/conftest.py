"""These need Django 6, and so have an environment of their own: `make test-django`."""

import contextlib
import importlib.util
import os

import pytest

from tests.processes.process import Process

PYTHONPATH = os.environ.get("PYTHONPATH", "")  # before the suite puts its own there

if importlib.util.find_spec("django") and importlib.util.find_spec("django.tasks"):
    import django
    from django.db import connections
    from django.test import override_settings

    from .depot import settings

    os.environ["DJANGO_SETTINGS_MODULE"] = settings.__name__
    django.setup()
else:
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture
def anyio_backend():
    return "asyncio"


def variables_of(server):
    return {
        "PGHOST": "127.0.0.1",
        "PGPORT": str(server.port),
        "PGUSER": "postgres",
        "PGPASSWORD": server.password,
        "PGDATABASE": "postgres",
    }


@pytest.fixture
def database(postgres, monkeypatch):
    """The site's own, with no parcels in it."""
    for name, value in variables_of(postgres).items():
        monkeypatch.setenv(name, value)
    postgres.query("DROP TABLE IF EXISTS parcels; CREATE TABLE parcels (id serial, label text)")
    yield postgres
    connections.close_all()


@pytest.fixture(params=["file", "same database"])
def site(request, database, tmp_path, url, schema, monkeypatch):
    """Gives the site a log of its own, and returns where that is."""
    log = str(tmp_path / "tasks.db") if request.param == "file" else url
    if request.param == "other database":
        database.query(f"CREATE DATABASE {schema}")
        log = database.url(dbname=schema)
    monkeypatch.setenv("DEPOT_LOG", log)
    with override_settings(TASKS=settings.tasks_in(log)):
        from django.tasks import default_task_backend

        with default_task_backend._board.blocking:  # or it would stay open until the exit
            yield log


@pytest.fixture
def own():
    """Takes a process, and ends it after the test."""
    with contextlib.ExitStack() as stack:

        def own(process):
            stack.callback(lambda: print(process.close()))
            return process

        yield own


@pytest.fixture
def environment():
    """For a process, which must find the source as this one does."""
    return {"PYTHONPATH": PYTHONPATH}


@pytest.fixture
def worker(site, own, environment):
    return lambda *options: own(
        Process("-m", "django", "callboard_worker", *options, env=environment)
    )
