"""What an application's own logging, tracing and metrics see of its tasks."""

import logging

import anyio
import pytest
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from callboard import LogError, Queue, TaskCancelled, TaskConfig, TaskContext, TaskFailed
from tests.builders import accept
from tests.core.rig import HOUR, asked, confirm, finish, launch, logged, settle, until
from tests.internals import store_of


@pytest.fixture
def spans(monkeypatch):
    """Returns the finished spans. A global provider could be set only once in a process."""
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return exporter.get_finished_spans


def span(name):
    return trace.get_tracer("app").start_as_current_span(name)


def statuses(spans):
    return [(each.name, each.status.status_code.name) for each in spans()]


async def test_records_carry_the_tasks_id_and_name(rig, board, caplog):
    async def flaky(task: TaskContext):
        if task.attempt == 1:
            raise ConnectionError("refused")

    caplog.set_level(logging.DEBUG, "callboard")
    id = await launch(board, flaky, retries=1)
    await logged(board, id, "attempt_failed")
    rig.jump(HOUR)
    await until(lambda: "completed" in caplog.text)
    assert [(record.levelname, record.getMessage()) for record in caplog.records][:3] == [
        ("ERROR", f"Task {id} ('flaky') raised an unexpected exception."),
        ("INFO", f"Task {id} ('flaky') begins attempt 2."),
        ("DEBUG", f"Task {id} ('flaky') is completed."),
    ]
    assert {(r.name, r.task_id, r.task_name) for r in caplog.records} == {
        ("callboard", id, "flaky")
    }
    assert caplog.records[0].exc_info[0] is ConnectionError


async def test_of_the_endings_that_a_handler_chose_only_a_failure_is_a_warning(board, caplog):
    @board.task()
    async def job(case: int):
        if case:
            raise [TaskFailed, TaskCancelled][case - 1]("No.")

    for case in range(3):
        await board.wait((await board.start("job", {"case": case})).id)
    assert said(caplog) == [("WARNING", "failed: No.")]


def said(caplog):
    return [(each.levelname, each.getMessage().partition("') ")[2]) for each in caplog.records]


async def test_exception_that_fails_a_task_is_logged_once_with_its_traceback(rig, caplog):
    async def flaky():
        raise ConnectionError("refused")

    async with rig.board() as board, rig.board(run=False) as other:
        id = await launch(board, flaky, retries=1)
        await logged(board, id, "attempt_failed")
        rig.jump(HOUR)
        await other.wait(id)
    assert said(caplog) == [
        ("ERROR", "raised an unexpected exception."),
        ("ERROR", "failed: ConnectionError: refused"),
    ]
    last = caplog.records[-1]
    assert (last.task_id, last.task_name, last.exc_info[0]) == (id, "flaky", ConnectionError)
    assert "in flaky" in last.exc_text


async def test_timeout_is_logged_once_however_many_boards_see_it(rig, caplog):
    async with rig.board() as board, rig.board() as other:
        id = await launch(board, confirm, timeout=60)
        rig.jump(HOUR)
        await other.wait(id)
    cause = "The task did not finish within its timeout of 60 s."
    assert said(caplog) == [("WARNING", f"failed: {cause}")]


async def test_task_that_a_crash_failed_is_logged_by_the_board_that_finds_it(rig, caplog):
    async with rig.board() as board:
        id = (await asked(board, await launch(board, confirm))).id
        rig.crash()
    assert "its process shut down" in caplog.text
    caplog.clear()
    async with rig.board(confirm) as board:
        await board.wait(id)
    cause = "The task was interrupted: its process died, and it is not set to resume."
    assert said(caplog) == [("WARNING", f"failed: {cause}")]


@pytest.mark.parametrize("happened", [False, True])
async def test_failure_whose_commit_reported_an_error_is_logged_once(board, caplog, happened):
    store = store_of(board)
    append = store.append

    async def doubtful(*arguments):
        store.append = append
        if happened:
            await append(*arguments)
        raise LogError("Disk I/O error.")

    async def job():
        store.append = doubtful
        raise TaskFailed("No.")

    await finish(board, job)
    await until(lambda: not board.statistics().held)
    assert [each for each in said(caplog) if each[1]] == [("WARNING", "failed: No.")]


async def test_exception_of_an_abandoned_handler_is_still_logged(board, caplog):
    async def job(task: TaskContext):
        try:
            await anyio.sleep_forever()
        finally:
            raise KeyError("late")

    id = await launch(board, job)
    await board.cancel(id, grace=0)
    await until(lambda: caplog.records)
    await settle()
    assert said(caplog) == [("ERROR", "raised an unexpected exception.")]


async def test_cause_of_a_failure_is_one_short_line(board, caplog):
    async def job():
        raise TaskFailed("é\n\x1b[2J" + "x" * 5000)

    await finish(board, job)
    assert said(caplog) == [("WARNING", "failed: é\\n\\x1b[2J" + "x" * 494 + "…")]


@pytest.mark.parametrize("kind", ["async", "sync step", "sync handler"])
async def test_spans_nest_from_the_attempt_through_the_step_to_the_apps_own(board, spans, kind):
    def query():
        with span("query"):
            pass

    async def query_async():
        query()

    async def job(task: TaskContext):
        await task.step("load", query_async if kind == "async" else query)

    def sync_job(task: TaskContext):
        task.blocking.step("load", query)

    board.task(name="job")(sync_job if kind == "sync handler" else job)
    task = await board.wait((await board.start("job")).id)
    own, step, attempt = spans()
    assert statuses(spans) == [("query", "UNSET"), ("step load", "UNSET"), ("task job", "UNSET")]
    assert (own.parent, step.parent, attempt.parent) == (step.context, attempt.context, None)
    assert (
        step.attributes
        == attempt.attributes
        == {
            "callboard.task.id": task.id,
            "callboard.task.name": "job",
            "callboard.task.attempt": 1,
        }
    )
    assert not attempt.links


async def test_each_attempt_is_a_trace_linked_to_the_request_also_after_a_restart(rig, spans):
    async def job(task: TaskContext):
        await task.step("once", int)
        await task.ask("Go on?", bool)

    async with rig.board(job, config=TaskConfig(resume=True)) as board:
        with span("request") as request:
            id = (await board.start("job")).id
        await asked(board, id)
    with span("start-up"):
        async with board:
            await board.answer(id, {"q1": accept()})
            await board.wait(id)
    attempts = [each for each in spans() if each.name == "task job"]
    assert [each.attributes["callboard.task.attempt"] for each in attempts] == [1, 2]
    for attempt in attempts:
        [link] = attempt.links
        assert attempt.parent is None
        assert link.context[:2] == request.get_span_context()[:2]  # its trace and its span
    assert [each for each in statuses(spans) if each[0] == "step once"] == [("step once", "UNSET")]
    assert {status for _, status in statuses(spans)} == {"UNSET"}


async def test_childs_attempt_is_linked_to_its_parents(board, spans):
    @board.task()
    async def child(): ...

    async def parent():
        await board.wait((await board.start("child")).id)

    await finish(board, parent)
    of_child, of_parent = spans()
    assert [link.context.span_id for link in of_child.links] == [of_parent.context.span_id]


async def test_exception_marks_its_step_and_attempt_as_errors(board, spans):
    async def job(task: TaskContext):
        async with anyio.create_task_group() as group:
            group.start_soon(task.step, "parse", int, "x")

    await finish(board, job)
    assert statuses(spans) == [("step parse", "ERROR"), ("task job", "ERROR")]
    for each in spans():
        assert [event.attributes["exception.type"] for event in each.events] == ["ValueError"]


async def test_exception_that_cannot_be_printed_is_still_the_tasks_cause(board, spans):
    class Mute(Exception):
        def __str__(self):
            raise RuntimeError("no text")

    async def job():
        raise Mute

    task = await finish(board, job)
    assert statuses(spans) == [("task job", "ERROR")]
    assert "RuntimeError" not in (await board.history(task.id))[-1].data["traceback"]


@pytest.mark.parametrize("on_cancel", ["interrupt", "notify"])
async def test_cancel_is_not_an_error(board, spans, on_cancel):
    async def job(task: TaskContext):
        await task.sleep("nap", HOUR)

    id = await launch(board, job, on_cancel=on_cancel)
    await board.cancel(id)
    await board.wait(id)
    assert statuses(spans) == [("task job", "UNSET")]


async def test_no_tracer_is_asked_for_until_the_application_sets_a_provider(board, monkeypatch):
    asked_for = []
    monkeypatch.setattr(trace, "get_tracer_provider", trace.ProxyTracerProvider)
    monkeypatch.setattr(trace, "get_tracer", asked_for.append)

    async def job(task: TaskContext):
        return await task.step("step", int)

    assert ((await finish(board, job)).result, asked_for) == (0, [])


# Metrics


@pytest.fixture
def measured(monkeypatch):
    """Returns a metric's points, by the values of their attributes."""
    reader = InMemoryMetricReader()
    provider = MeterProvider(metric_readers=[reader], shutdown_on_exit=False)
    monkeypatch.setattr(metrics, "get_meter_provider", lambda: provider)

    def points(name):
        data = reader.get_metrics_data()
        return {
            tuple(point.attributes.values()): getattr(point, "value", point)
            for resource in (data.resource_metrics if data else ())
            for scope in resource.scope_metrics
            for metric in scope.metrics
            if metric.name == f"callboard.{name}"
            for point in metric.data.data_points
        }

    return points


async def test_tasks_are_counted_once_by_handler_and_outcome(rig, measured):
    async def job(case: int):
        if case == 1:
            raise TaskCancelled
        if case > 1:
            raise TaskFailed("No.", data={"reason": f"order {case}"})  # which makes no label

    async with rig.board(job) as board, rig.board(run=False) as other:
        for case in range(4):
            await other.wait((await board.start("job", {"case": case})).id)
        id = await launch(board, confirm, timeout=60)
        rig.jump(HOUR)
        await other.wait(id)
    commits = measured("commit.duration")[()]
    assert commits.count >= 10
    assert commits.sum > 0
    assert measured("task.created") == {("job",): 4, ("confirm",): 1}
    assert measured("task.ended") == {
        ("job", "completed"): 1,
        ("job", "cancelled"): 1,
        ("job", "failed", "_OTHER"): 2,
        ("confirm", "failed", "timeout"): 1,
    }
    assert measured("task.duration")["confirm", "failed", "timeout"].sum // HOUR == 1


async def test_wait_is_counted_from_when_a_task_was_due(rig, measured):
    async def job(): ...

    async with rig.board(job) as board:
        task = await board.start("job", at=2 * HOUR)
        rig.jump(5 * HOUR)
        await board.wait(task.id)
    assert round(measured("task.wait.duration")["job",].sum / HOUR) == 3


async def test_queued_tasks_and_open_questions_rise_and_fall(rig, measured):
    go = anyio.Event()

    async def job():
        await go.wait()

    async with rig.board(confirm, job, config=TaskConfig(max_running=1)) as board:
        asking = await asked(board, (await board.start("confirm")).id)
        jobs = [await board.start("job") for _ in range(3)]
        assert measured("task.queued") == {("confirm",): 0, ("job",): 2}
        assert measured("question.open") == {("confirm",): 1, ("job",): 0}
        go.set()
        await board.answer(asking.id, {"q1": accept()})
        for task in asking, *jobs:
            await board.wait(task.id)
        assert not any([*measured("task.queued").values(), *measured("question.open").values()])
    assert measured("question.open") == {}


async def test_backlog_is_that_of_the_whole_log(rig, measured):
    async with rig.board(confirm, config=TaskConfig(queue=Queue("line")), run=False) as board:
        for _ in range(3):
            await board.start("confirm")
    async with rig.board():
        await until(lambda: measured("log.backlog"))
        assert list(measured("log.backlog").values()) == [3]


async def test_no_meter_is_asked_for_until_the_application_sets_a_provider(board, monkeypatch):
    asked_for = []
    stand_in = type(metrics.get_meter_provider())
    monkeypatch.setattr(stand_in, "get_meter", lambda *arguments, **_: asked_for.append(arguments))
    provider = stand_in()
    monkeypatch.setattr(metrics, "get_meter_provider", lambda: provider)

    async def job(): ...

    assert ((await finish(board, job)).status, asked_for) == ("completed", [])
