"""A task in `release-2.0.*` with what format 3 added: rounds, steps in steps, and markers."""

from callboard import Continue, TaskConfig, TaskContext


def add_tenancy(board):
    """Returns the names of the steps that it runs."""
    ran = []

    async def do(what: str) -> str:
        ran.append(what)
        return what

    @board.task(config=TaskConfig(resume=True))
    async def tenancy(task: TaskContext, month: int = 1) -> Continue | list[str]:
        async def collect() -> list[str]:
            bill = await task.step("bill", do, f"bill {month}")
            return [bill, (await task.receive("rent", str)).value]

        await task.publish({"month": month})
        notice = "notice" if await task.patched("notice") else "none"
        collected = await task.step("collect", collect)
        return Continue({"month": 2}) if month == 1 else [notice, *collected]

    return ran
