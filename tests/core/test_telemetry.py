"""What an application's own logging and tracing see of its tasks."""

import logging

import anyio
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from callboard import TaskCancelled, TaskConfig, TaskContext, TaskFailed
from tests.core.rig import HOUR, accept, asked, finish, launch, logged, until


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


async def test_endings_that_a_handler_chose_log_no_warning(board, caplog):
    @board.task()
    async def job(case: int):
        if case:
            raise [TaskFailed, TaskCancelled][case - 1]("No.")

    for case in range(3):
        await board.wait((await board.start("job", {"case": case})).id)
    assert caplog.records == []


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
