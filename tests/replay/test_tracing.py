"""From a tool's task back to its request. Spans on a plain board are tested in tests/core."""

import pytest
from mcp import Client
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from callboard import TaskConfig, TaskContext
from callboard.mcp import TasksClient, TaskServer
from callboard.testing import Sandbox


@pytest.fixture
def spans(monkeypatch):
    # The API lets a process set its provider only once, and other tests must find none.
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return exporter.get_finished_spans


async def test_each_attempt_of_a_tool_is_linked_to_the_clients_trace(log, spans):
    server = TaskServer("ops", board=log)

    @server.tool(task=TaskConfig(resume=True))
    async def bake(task: TaskContext) -> None:
        await task.sleep("oven", 60)

    async with Sandbox(server) as sandbox:
        async with Client(server, extensions=[TasksClient()]) as client:
            with trace.get_tracer("client").start_as_current_span("order") as request:
                task = await client.extension(TasksClient).start("bake", {})
        await sandbox.restart()
        await sandbox.advance(60)
        await server.board.wait(task.id)
    attempts = [span for span in spans() if span.name == "task bake"]
    linked = [link.context.trace_id for attempt in attempts for link in attempt.links]
    assert linked == [request.get_span_context().trace_id] * 2
