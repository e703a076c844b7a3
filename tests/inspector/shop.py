"""A shop's server that stays open. Each handler is there twice: plain, and as an MCP tool.

`python -m tests.inspector.shop LOG` fills a log and keeps it open, for a look at the inspector.
"""

import collections
import contextlib
import functools
import sys
import threading

import anyio
import anyio.from_thread
import attrs
from mcp.server.mcpserver.exceptions import ToolError

from callboard import Board, Continue, Queue, TaskConfig, TaskContext, TaskFailed
from callboard.mcp import RemoteTasks, TasksClient, TaskServer
from tests.mcp.clients import connect, never_answers

KINDS = ["plain", "mcp"]
REFUSALS = ["Out of stock", "The card was declined", "No courier goes there"]
MESSAGES, CHUNKS = 40, 2000


def named(kind, name):
    """What the shop calls a handler, a queue or a key of that kind."""
    return name if kind == "plain" else f"mcp_{name}"


def declare(server, kind):
    board, calls = server.board, collections.Counter()

    def task(**config):
        def add(fn):
            name, full = named(kind, fn.__name__), TaskConfig(timeout=None, **config)
            if kind == "plain":
                return board.task(name=name, config=full)(fn)
            return server.tool(name=name, task=full)(fn)

        return add

    @task()
    async def ship(order: int, customer: str = "Ada") -> str:
        return f"Parcel {order} is on its way"

    @task()
    async def reserve(order: int) -> str:
        raise TaskFailed(REFUSALS[order % 3])

    @task(resume=True)
    async def approve(order: int, task: TaskContext) -> bool:
        return await task.ask(f"Refund order {order}?", bool, key="refund")

    @task(resume=True)
    async def pack(order: int, task: TaskContext) -> str:
        await task.working("Waiting for a box")
        if (box := (await task.receive("box", str)).value) == "torn":
            raise OSError("The box is torn")
        return box

    @task(resume=True, queue=Queue(named(kind, "vendor"), concurrency=1))
    async def call_vendor(order: int, task: TaskContext) -> str:
        return (await task.receive("reply", str)).value

    @task(queue=Queue(named(kind, "printer")))
    async def print_label(order: int) -> int:
        return order

    @task(resume=True)
    async def invoice(order: int, task: TaskContext) -> int:
        """It fails the first time, after it has started two children."""
        for parcel in (1, 2):
            await board.wait((await board.start("weigh", {"parcel": parcel})).id)
        calls["invoice", order] += 1
        if calls["invoice", order] == 1:
            raise ConnectionError("The ledger is down")
        return order

    async def take_money(order):
        calls["pay", order] += 1
        if calls["pay", order] == 1:
            raise ConnectionResetError("The bank hung up")
        if calls["pay", order] == 2:
            raise TimeoutError("The bank is slow")
        return "paid"

    @task(resume=True)
    async def pay(order: int, task: TaskContext) -> str:
        return await task.step("charge", take_money, order, retries=2, backoff=0.001)

    async def send_mail(address):
        return {}[address]

    @task()
    async def notify() -> None:
        async with anyio.create_task_group() as group:
            group.start_soon(send_mail, "ada")
            group.start_soon(send_mail, "bob")

    @task(resume=True)
    async def chat(task: TaskContext) -> None:
        for n in range(1, CHUNKS + 1):
            await task.emit(f"word{n}" + (" " if n % 20 else "\n"))
        await task.receive("bye", str)

    @task(resume=True)
    async def subscription(task: TaskContext, months: int = 0) -> str:
        async def bill():
            await task.step("price", lambda: 12)
            return await task.step("charge", lambda: f"receipt {months}")

        await task.step("bill", bill)
        await task.publish({"months": months})
        if months < 2:
            return Continue({"months": months + 1})
        return (await task.receive("notice", str)).value

    @task(resume=True)
    async def support(task: TaskContext) -> None:
        """Steps as an agent's adapter names and records them."""
        call = {"part_kind": "tool-call", "tool_name": "find", "args": {"order": 7}}
        await task.step("clerk/turn 1", lambda: {"parts": [call]})
        await task.step("clerk/tool find call_9f2c", lambda: {"outcome": {"result": "lost"}})
        await task.ask("Allow refund(order=7)?", bool, key="clerk/approve refund call_51aa")

    @task()
    async def sweep() -> None: ...

    @task()
    async def look_up(order: int) -> str:
        raise ToolError(f"There is no order {order}")


def new_server(log):
    board = Board(log, shutdown_grace=0, on_error=lambda error, task: None)
    server = TaskServer("shop", board=board, log_level="CRITICAL")
    for kind in KINDS:
        declare(server, kind)

    @board.task()
    async def weigh(parcel: int) -> int:
        return 100 * parcel

    @board.task(config=TaskConfig(resume=True, timeout=None))
    async def reconcile(task: TaskContext) -> str:
        return (await task.receive("statement", str)).value

    board.schedule(reconcile, "0 2 29 2 *", timezone="Asia/Tokyo", name="leap")
    return server


@attrs.frozen
class Shop:
    """`call(board.method, ...)` runs on the board's loop. `ids[kind][word]` are seeded tasks."""

    log: object
    board: Board
    call: object
    remote: RemoteTasks
    ids: dict = attrs.Factory(lambda: collections.defaultdict(dict))

    def start(self, kind, name, key=None, **arguments):
        start = self.board.start if kind == "plain" else self.remote.start
        return self.call(start, named(kind, name), arguments, key=key).id

    def run(self, kind, name, key=None, **arguments):
        """Start a task, and wait until it has ended, or waits for something."""
        return self.settled(self.start(kind, name, key, **arguments))

    def settled(self, id):
        async def watch():
            async with contextlib.aclosing(self.board.watch(id)) as changes:
                async for task in changes:
                    if any(
                        each in (task.waiting_for or "") for each in ("answer", "message", "queue")
                    ):
                        break

        self.call(watch)
        return id

    def ended(self, id):
        return self.call(self.board.wait, id).id


@contextlib.contextmanager
def open_shop(log, declare_more=lambda server: None):
    """With no task yet."""
    declare_more(server := new_server(log))

    def call(fn, *arguments, **options):
        return portal.call(functools.partial(fn, *arguments, **options))

    with (
        anyio.from_thread.start_blocking_portal() as portal,
        portal.wrap_async_context_manager(server.board),
        portal.wrap_async_context_manager(
            connect(server, elicitation_callback=never_answers)
        ) as client,
    ):
        yield Shop(log, server.board, call, client.extension(TasksClient))


def seed(shop):
    board, call = shop.board, shop.call
    for kind in KINDS:
        ids, run = shop.ids[kind], functools.partial(shop.run, kind)
        ids["failed last"] = run("pack", order=1)
        for order in (1041, 1042, 10420):
            ids[order] = run("ship", named(kind, f"order-{order}"), order=order)
        for order in range(12):
            ids["refused"] = run("reserve", order=order)
        ids["asking"] = run("approve", order=7)
        ids["packing"] = run("pack", order=8)
        ids["in the way"] = shop.start(kind, "call_vendor", order=1)
        ids["in line"] = run("call_vendor", order=2)
        call(board.pause, queue=named(kind, "printer"))
        ids["paused"] = run("print_label", order=3)
        ids["retried"] = shop.ended(shop.start(kind, "invoice", order=9))
        ids["retry"] = shop.ended(call(board.retry, ids["retried"]).id)
        ids["third try"] = shop.ended(shop.start(kind, "pay", order=10))
        ids["group"] = run("notify")
        ids["chat"] = run("chat")
        for n in range(1, MESSAGES + 1):
            call(board.send, ids["chat"], "note", f"note {n} of a customer who has much to say")
        ids["rounds"] = run("subscription")
        call(board.send, ids["failed last"], "box", "torn")
        shop.ended(ids["failed last"])
    shop.ids["mcp"]["tool error"] = shop.run("mcp", "look_up", order=404)
    shop.ids["plain"]["tick"] = shop.settled(call(board.trigger, "leap").id)


if __name__ == "__main__":
    with open_shop(sys.argv[1]) as shop:
        seed(shop)
        print(dict(shop.ids), flush=True)
        threading.Event().wait()
