"""Temporal's workflow of ten activities, with its worker in the callers' process."""

import uuid
from datetime import timedelta
from typing import Any

import uvloop
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from .load import STEPS, Spans, all_on_tasks, expect, now

QUEUE, TIMEOUT = "bench", timedelta(minutes=1)


@activity.defn
async def add_one(n: int) -> int:
    return n + 1


@workflow.defn
class Steps:
    @workflow.run
    async def run(self, n: int, local: bool) -> int:
        execute = workflow.execute_local_activity if local else workflow.execute_activity
        for _ in range(STEPS):
            n = await execute(add_one, n, start_to_close_timeout=TIMEOUT)
        return n


def loads(port: int, local: bool, eager: bool, loads: list[dict[str, Any]]) -> Any:
    async def main() -> Any:
        async def run(n: int, due: float) -> Spans:
            options = {"id": uuid.uuid4().hex, "task_queue": QUEUE, "request_eager_start": eager}
            expect(await client.execute_workflow(Steps.run, args=[n, local], **options), n + STEPS)
            return {"result": now() - due}

        client = await Client.connect(f"127.0.0.1:{port}")
        async with Worker(
            client,
            task_queue=QUEUE,
            workflows=[Steps],
            activities=[add_one],
            workflow_runner=UnsandboxedWorkflowRunner(),
            disable_eager_activity_execution=not eager,
        ):
            await run(0, now())
            return await all_on_tasks({"run": run}, loads)

    return uvloop.run(main())
