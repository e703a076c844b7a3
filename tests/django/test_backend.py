"""Django's task API, with a real worker."""

import contextlib
import signal
import subprocess
import sys
from datetime import timedelta

import pytest
from asgiref.sync import async_to_sync
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError, call_command
from django.db import connection, transaction
from django.tasks import default_task_backend
from django.tasks.exceptions import TaskResultDoesNotExist
from django.tasks.signals import task_enqueued
from django.test import override_settings
from django.utils import timezone

import callboard.django
from callboard import Board, LimitExceeded, TaskCancelled, TaskConfig
from callboard.django import Backend
from tests.docs.pages import blocks
from tests.postgres.processes.killing import assert_rows_match_tasks
from tests.processes.process import ROOT, eventually

from .depot import aside, settings, tasks
from .depot.models import Parcel

on_file = pytest.mark.parametrize("site", ["file"], indirect=True)
in_database = pytest.mark.parametrize("site", ["same database"], indirect=True)


def finished(result):
    eventually(lambda: result.refresh() or result.is_finished)
    return result


@pytest.fixture
def operator(site):
    with Board(site, run=False).blocking as board:
        yield board


def test_results_say_what_became_of_each_task(worker, operator):
    packed = tasks.pack.enqueue("books", times=2)
    assert (tasks.pack.get_result(packed.id).status, packed.attempts) == ("READY", 0)
    assert operator.get(packed.id).name == "tests.django.depot.tasks.pack"
    running = worker()
    assert finished(packed).return_value == ["books", "books"]
    assert packed.started_at == packed.last_attempted_at < packed.finished_at
    again = default_task_backend.get_result(packed.id)
    assert (again.task, again.args, again.kwargs) == (tasks.pack, ["books"], {"times": 2})
    assert again.worker_ids[0].startswith(f"{running.pid}-")

    counted, asked = async_to_sync(tasks.count.aenqueue)(), tasks.ask.enqueue()
    found, lost, unfit = tasks.lose.enqueue(1), tasks.lose.enqueue(2), tasks.unfit.enqueue()
    assert finished(counted).return_value == 1
    operator.wait(asked.id, until="input_required")
    operator.answer(asked.id, {"q1": "Ada"})
    assert finished(asked).return_value == "Ada"
    assert finished(found).return_value == [2, "RUNNING", 1]
    assert [error.exception_class for error in finished(lost).errors] == [tasks.Lost] * 2
    assert "raise Lost(" in lost.errors[-1].traceback
    assert (finished(unfit).status, unfit.errors[0].exception_class) == ("FAILED", TypeError)
    for id in finished(tasks.forward.enqueue("on")).return_value:
        assert finished(tasks.pack.get_result(id)).return_value == ["on"]

    running.signal(signal.SIGTERM)
    assert running.wait() == 0
    said = [line for line in running.stderr.splitlines() if f" {lost.id} " in line]
    assert [line.replace(lost.id, "it") for line in said if line.startswith(("st", "fi"))] == [
        *["started it RUNNING RUNNING"] * 2,
        "finished it FAILED FAILED",
    ]


@on_file
def test_worker_keeps_to_queues_priorities_and_times(worker, operator):
    single, later = tasks.pack.using(queue_name="single"), timezone.now() + timedelta(hours=1)
    elsewhere, deferred = tasks.pack.enqueue("x"), single.using(run_after=later).enqueue("y")
    lowest, *_ = [single.using(priority=each).enqueue(str(each)) for each in (-5, 100, 0)]
    worker("--queue", "single")
    assert single.get_result(finished(lowest).id).task == single.using(priority=-5)
    assert [parcel.label for parcel in Parcel.objects.order_by("id")] == ["100", "0", "-5"]
    assert single.get_result(deferred.id).task.run_after == later
    assert tasks.pack.get_result(elsewhere.id).status == "READY"
    operator.cancel(deferred.id)
    assert finished(deferred).errors[0].exception_class is TaskCancelled


@on_file
def test_worker_finds_a_task_in_any_module_also_after_a_restart(site, worker):
    first = worker()
    finished(tasks.pack.enqueue("so it is up"))
    assert finished(aside.weigh.enqueue()).return_value == 3
    first.kill()
    gone = Board(site, run=False)
    gone.task(name="callboard.django.notice")(lambda: None)
    with gone.blocking as board:
        board.start("callboard.django.notice", key="callboard.django.notice", owner="gone.task")
    result, second = aside.weigh.enqueue(), worker()
    assert finished(result).return_value == 3
    eventually(lambda: "cannot run gone.task: The task gone.task cannot be imp" in second.stderr)


@on_file
def test_any_queue_is_run_where_the_settings_list_none(site, worker, monkeypatch):
    monkeypatch.setenv("DEPOT_QUEUES", "")
    with override_settings(TASKS=settings.tasks_in(site)):
        worker()
        assert finished(tasks.pack.using(queue_name="odd").enqueue("x")).return_value == ["x"]


@on_file
def test_task_that_ends_during_a_shutdown_is_still_announced(worker):
    running, result = worker(), tasks.slow.enqueue()
    eventually(lambda: f"started {result.id}" in running.stderr)
    running.signal(signal.SIGINT)
    assert running.wait() == 0
    assert f"finished {result.id} SUCCESSFUL SUCCESSFUL" in running.stderr


@pytest.mark.parametrize("site", ["file", "same database", "other database"], indirect=True)
def test_task_enqueued_in_atomic_exists_only_if_that_commits(operator):
    announced = []

    def note(task_result, **_):
        announced.append(task_result.id)

    task_enqueued.connect(note)
    with contextlib.suppress(tasks.Lost), transaction.atomic():
        undone = tasks.pack.enqueue("undone")
        raise tasks.Lost
    with transaction.atomic():
        kept = tasks.pack.enqueue("kept")
        with transaction.atomic():
            tasks.pack.enqueue("in a savepoint")
            transaction.set_rollback(True)
        assert operator.list() == []
    assert (len(operator.list()), tasks.pack.get_result(kept.id).args) == (1, ["kept"])
    assert (tasks.pack.get_result(kept.id).id, announced.count(kept.id)) == (kept.id, 1)
    with pytest.raises(TaskResultDoesNotExist):
        undone.refresh()


def test_bad_arguments_are_refused_before_the_commit(site):
    nested = []
    for _ in range(150):
        nested = [nested]
    with transaction.atomic():
        with pytest.raises(TypeError):
            tasks.pack.enqueue(object())
        with pytest.raises(LimitExceeded):
            tasks.pack.enqueue(nested)


@in_database
def test_any_board_takes_djangos_connection(site):
    board = Board(site)
    board.task(name="ping")(lambda: "pong")
    with board.blocking:
        with transaction.atomic():
            task = board.blocking.start("ping", connection=connection)
            assert board.blocking.list() == []
        assert board.blocking.result(task) == "pong"


@in_database
@pytest.mark.parametrize(
    "kills", [6, pytest.param(200, marks=[pytest.mark.soak, pytest.mark.timeout(900)])]
)
def test_killed_site_has_no_row_without_its_task(
    site, database, schema, monkeypatch, environment, kills
):
    monkeypatch.setenv("PYTHONPATH", environment["PYTHONPATH"])
    killed = [sys.executable, "-m", "tests.django.depot.killed", str(kills)]
    subprocess.run(killed, cwd=ROOT, check=True)
    assert_rows_match_tasks(database.query, "parcels", schema, "args,0")


@on_file
def test_times_are_naive_where_the_sites_are(site):
    with override_settings(USE_TZ=False, TIME_ZONE="Asia/Tokyo"):
        later = timezone.now() + timedelta(hours=1)
        result = tasks.pack.get_result(tasks.pack.using(run_after=later).enqueue("x").id)
        assert result.task.run_after == later
        assert abs(result.enqueued_at - timezone.now()) < timedelta(minutes=5)


@on_file
def test_unknown_id_and_another_programs_task_have_no_result(site):
    board = Board(site, run=False)
    board.task(name="ping")(lambda: "pong")
    with board.blocking:
        for id in board.blocking.start("ping").id, "", "on-commit-0", "\0", 7:
            with pytest.raises(TaskResultDoesNotExist):
                default_task_backend.get_result(id)


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({}, "takes 'log'"),
        ({"log": "a.db", "LOG": "b.db"}, "It has .*'LOG'"),
        ({"log": "mysql://db/shop"}, "other than PostgreSQL or SQLite"),
        ({"log": "a.db", "config": {"default": {"retries": 1}}}, "is a TaskConfig"),
        ({"log": "a.db", "config": {"mail": TaskConfig()}}, "names 'mail', but QUEUES does not"),
    ],
)
def test_bad_settings_are_named(options, why):
    with pytest.raises(ImproperlyConfigured, match=why):
        Backend("default", {"OPTIONS": options})


def test_manuals_examples_make_a_backend_and_a_task(tmp_path):
    names = {"__name__": __name__, "INSTALLED_APPS": [], "BASE_DIR": tmp_path}
    for block in blocks(ROOT / "docs" / "django.md"):
        if block.language == "python3":
            exec(block.text, names)
    Backend("default", names["TASKS"]["default"]).validate_task(names["refund"].using(priority=1))
    assert callboard.django.__all__ == ["Backend"]


@pytest.mark.parametrize("option", ["--backend=other", "--queue=other", "--concurrency=0"])
def test_worker_refuses_a_bad_option(option):
    with pytest.raises(CommandError, match=r"'other'|at least 1"):
        call_command("callboard_worker", option)
