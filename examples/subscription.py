"""A subscription that lives for years: a trial, a monthly charge, reminders, plans and a refund.

    python subscription.py ann      # prints the task's ID; stop it and run it again at will

    callboard send subscriptions.db ID plan '"pro"'     # holds from the next charge
    callboard cancel subscriptions.db ID                # refunds the days that are left

To see the years pass, run it in a `Sandbox`, as tests/examples/test_subscription.py does.
"""

import asyncio
import contextlib
import sys
from datetime import datetime, timedelta
from typing import Any, Literal

from callboard import Board, Continue, TaskCancelled, TaskConfig, TaskContext, current_task

board = Board("subscriptions.db")

Plan = Literal["basic", "pro"]
PRICES = {"basic": 900, "pro": 2900}  # cents a month
TRIAL, GRACE = timedelta(days=14), timedelta(days=2)
PATIENT: dict[str, Any] = {"retries": 24, "retry_on": ConnectionError, "backoff": 3600}


class CardDeclined(Exception):
    pass


# With "unwind", a cancel is raised in the handler as TaskCancelled, also after a restart.
@board.task(config=TaskConfig(on_cancel="unwind"))
async def subscription(
    customer: str, task: TaskContext, plan: Plan = "basic", due: datetime | None = None
) -> Continue | str:
    """One round is one month, so the task's record stays short however long it lives."""
    if due is None:
        due = task.now() + TRIAL
        await task.publish({"plan": "trial", "until": due})
        await task.step("welcome", mail, customer, "Welcome", **PATIENT)
        await task.sleep("trial", due)

    with contextlib.suppress(TimeoutError):  # messages wait until they are read; the last counts
        while True:
            plan = (await task.receive("plan", Plan, timeout=0)).value

    paid = await collect(task, customer, PRICES[plan])
    if paid is None:
        return "lapsed"

    until = month_after(due)
    try:
        await task.publish({"plan": plan, "until": until})
        await task.step("receipt", mail, customer, f"You paid {paid} cents", **PATIENT)
        await task.sleep("month", until)
    except TaskCancelled:
        if (days_left := (until - task.now()).days) > 0:
            cents = paid * days_left // (until - due).days
            await task.step("refund", refund, customer, cents, **PATIENT)
        raise
    return Continue({"customer": customer, "plan": plan, "due": until})


async def collect(task: TaskContext, customer: str, cents: int) -> int | None:
    """Each try is a step with a key of its own, or the provider would only repeat its refusal."""
    for n in 1, 2, 3:
        try:
            return await task.step(f"charge {n}", charge, customer, cents, **PATIENT)
        except CardDeclined:
            await task.step(f"reminder {n}", mail, customer, f"Card declined ({n} of 3)", **PATIENT)
        if n < 3:
            await task.sleep(f"grace {n}", GRACE)
    return None


def month_after(day: datetime) -> datetime:
    return (day.replace(day=1) + timedelta(days=32)).replace(day=min(day.day, 28))


# Your vendors go here. A step that a crash cuts short runs again, so give them its key.


async def charge(customer: str, cents: int) -> int:
    print(f"Charge {customer} {cents} cents, with the key {current_task().idempotency_key}")
    return cents


async def refund(customer: str, cents: int) -> None:
    print(f"Refund {customer} {cents} cents, with the key {current_task().idempotency_key}")


async def mail(customer: str, text: str) -> None:
    print(f"Mail {customer} {text!r}, with the key {current_task().idempotency_key}")


async def main(customer: str) -> None:
    async with board:
        arguments = {"customer": customer}
        started = await board.start(subscription, arguments, key=customer, if_exists="join_live")
        async for task in board.watch(started.id):
            print(task.id, task.status, task.published or "")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
