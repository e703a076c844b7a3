"""A shop's bad day, run on a real board with a clock that can jump.

`python -m tests.inspector.mess LOG` writes it to a log, for a look at the inspector.
"""

import json
import sys

import anyio

from callboard import Board, InputRequired, TaskConfig, TaskContext, TaskFailed
from tests.builders import accept, form
from tests.inspector.night import HOUR, Clock, on_clock

JAPANESE = (
    "注文1042 の返金を承認しますか。"
    + "商品が破損していたとの連絡があり、写真も届いています。" * 24
)
URL = "https://bank.example/consent?state=7f3a"
PAGES = 60
BROKEN_PAGE = 7


def connect(depth):
    if depth:
        return reconnect(depth - 1)
    raise ConnectionRefusedError("warehouse:5432 refused the connection")


def reconnect(depth):
    return connect(depth)


def new_board(log, clock):
    board = on_clock(Board(log, shutdown_grace=0, on_error=lambda error, task: None), clock)
    patient = TaskConfig(resume=True, timeout=None)

    @board.task()
    async def charge(order: int) -> None:
        await clock.spend(order % 7 / 3)
        if order % 4 == 1:
            raise ConnectionError(f"The gateway dropped order {order}")
        if order % 12 == 2:
            json.loads("<html>Bad gateway</html>")

    @board.task()
    async def sync_stock() -> None:
        try:
            connect(14)
        except OSError as error:
            raise RuntimeError("The stock could not be read") from error

    @board.task()
    async def import_feed(separator: str) -> None:
        raise ValueError(f"The feed is not valid: {f'<item>a hat</item>{separator}' * 1800}")

    @board.task()
    async def notify() -> None:
        async def send():
            raise LookupError("no address")

        async with anyio.create_task_group() as group:
            group.start_soon(send)
            group.start_soon(send)

    @board.task()
    async def close_books() -> None:
        raise TaskFailed("December is still open.")

    @board.task(config=TaskConfig(timeout=0.01))
    async def ping_vendor() -> None:
        await anyio.sleep_forever()

    @board.task()
    async def render_page(page: int) -> float:
        return 1 / (page - BROKEN_PAGE)

    @board.task()
    async def catalogue() -> None:
        pages = [await board.start("render_page", {"page": page}) for page in range(PAGES)]
        for page in pages:
            await board.wait(page.id)

    @board.task(config=patient)
    async def contract(task: TaskContext) -> None:
        await task.ask("Does legal agree?", bool, key="legal")
        await task.ask("Does finance agree?", bool, key="finance")

    @board.task(config=patient)
    async def require(requests: dict, task: TaskContext) -> None:
        await task.require_input(requests)

    @board.task(config=patient)
    async def rename() -> InputRequired:
        return InputRequired({"name": form("Keep the old name?")})

    return board


async def write_mess(log):
    """Write the log, and return the ids of its tasks by a word for each."""
    clock, ids = Clock(behind=30 * HOUR), {}

    async def run(word, name, owner=None, **arguments):
        task = await board.start(name, arguments, owner=owner)
        ids[word] = (await board.wait(task.id, until="input_required")).id

    async with new_board(log, clock) as board:
        await run("yesterday", "close_books", "finance")
        await clock.spend(10 * HOUR)
        await run("second question", "contract", "sales")
        for order in range(24):
            await run("charge", "charge", "checkout", order=order)
            await clock.spend(HOUR / 2)
        await run("japanese", "require", "サポート", requests={"refund": form(JAPANESE)})
        await run("chained", "sync_stock", "warehouse")
        await run("one long line", "import_feed", separator=" ")
        await run("many lines", "import_feed", separator="\n")
        await run("group", "notify")
        await run("timeout", "ping_vendor")
        await clock.spend(3 * HOUR)
        await run("parent", "catalogue", "marketing")
        await clock.spend(2 * HOUR)
        await run("twelve", "require", requests={f"k{n}": form(f"Line {n}?") for n in range(12)})
        await clock.spend(HOUR)
        params = {"mode": "url", "message": "Connect your bank", "url": URL}
        request = {"method": "elicitation/create", "params": params}
        await run("url", "require", requests={"consent": request})
        await run("returned", "rename")
        await clock.spend(clock.behind - 60)
        await board.answer(ids["second question"], {"legal": accept(True)})
        async for task in board.watch(ids["second question"]):
            if "finance" in task.questions:
                break
    return ids


if __name__ == "__main__":
    print(anyio.run(write_mess, sys.argv[1]))
