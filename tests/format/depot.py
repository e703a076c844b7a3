"""The program that wrote `release-*`, with a live task of every kind. Public names only.

Its tasks are on record, so a handler here never changes.
"""

import dataclasses
from datetime import date

import anyio
from mcp.server.mcpserver import Context
from pydantic import BaseModel, SecretStr

from callboard import Board, InputRequired, Queue, TaskCancelled, TaskConfig, TaskContext
from callboard.mcp import TaskServer
from tests.builders import form
from tests.format.shop import A_CENTURY, KEPT

RESUMES = TaskConfig(resume=True, **KEPT)


class Size(BaseModel):
    boxes: int


class Login(BaseModel):
    user: str
    password: SecretStr


@dataclasses.dataclass
class Crate:
    label: str
    packed: date


class OutOfStock(Exception):
    pass


def open_depot(log, *, pinning=False):
    """The server, and the names of the steps that it runs. While `pinning`, some never end."""
    board, ran = Board(log, shutdown_grace=0), []
    server = TaskServer("depot", board=board)

    async def do(what: str) -> str:
        ran.append(what)
        return what

    async def hang(what: str) -> str:
        await do(what)
        if pinning:
            await anyio.sleep_forever()
        return what

    async def refuse(what: str) -> str:
        await do(what)
        if pinning:
            raise OutOfStock(what, 3)
        return what

    async def go_on(task):
        return (await task.receive("go", str)).value

    @board.task(config=RESUMES)
    async def mid_step(task: TaskContext):
        return [await task.step("pick", do, "pick"), await task.step("wrap", hang, "wrap")]

    @board.task(config=RESUMES)
    async def mid_once(task: TaskContext):
        return await task.step("pay", hang, "pay", once=True)

    @board.task(config=RESUMES)
    async def asleep(seconds: float, task: TaskContext):
        await task.step("before", do, "before")
        await task.working("resting")
        await task.sleep("rest", seconds)
        return await task.step("after", do, "after")

    @board.task(config=RESUMES)
    async def asking(task: TaskContext):
        count = await task.ask("How many?", int)
        both = await task.require_input({"left": form("Left?"), "right": form("Right?")})
        sure = await task.ask("Sure?", bool)
        return [count, both["left"]["content"], both["right"]["content"], sure]

    @board.task(config=RESUMES)
    async def listening(task: TaskContext):
        first = await task.receive("note", int)
        word = await go_on(task)
        rest = [(await task.receive("note", int)).value for _ in range(3)]
        return [first.value, first.by, word, *rest]

    @board.task(config=RESUMES)
    async def gave_up(task: TaskContext):
        seen = []
        with anyio.move_on_after(0.2):
            seen.append((await task.receive("late", str)).value)
        with anyio.move_on_after(0.2):
            seen.append(await task.ask("Anyone?", bool, key="anyone"))
        with anyio.move_on_after(0.2):
            await task.sleep("long", 3600)
            seen.append("woke")
        with anyio.move_on_after(0.2):
            seen.append(await task.step("slow", hang, "slow"))
        try:
            seen.append((await task.receive("never", str, timeout=0.05)).value)
        except TimeoutError:
            seen.append("no message")
        try:
            seen.append(await task.ask("Still there?", bool, key="there", timeout=0.05))
        except TimeoutError:
            seen.append("no answer")
        await task.step("move on", do, "move on")
        return [*seen, await go_on(task), (await task.receive("late", str)).value]

    @board.task(config=RESUMES)
    async def fallback(task: TaskContext):
        try:
            how = [await task.step("own stock", refuse, "own stock")]
        except OutOfStock as error:
            how = [*error.args, await task.step("supplier", do, "supplier")]
        return [*how, await go_on(task)]

    @board.task(config=RESUMES)
    async def between_tries(task: TaskContext):
        return await task.step("book", refuse, "book", retries=5)

    @board.task(config=TaskConfig(retries=3, **KEPT))
    async def second_attempt(task: TaskContext):
        await task.step("weigh", do, "weigh")
        if task.attempt == 1:
            await task.step("stamp", refuse, "stamp")
        return [await go_on(task), await task.step("stamp", do, "stamp")]

    @board.task(config=TaskConfig(on_cancel="unwind", cancel_grace=A_CENTURY, **KEPT))
    async def unwinding(task: TaskContext):
        await task.step("reserve", do, "reserve")
        try:
            return await go_on(task)
        except TaskCancelled:
            await task.step("release", do, "release")
            await task.step("apologise", hang, "apologise")
            raise

    @board.task(config=RESUMES)
    async def branches(task: TaskContext):
        order = []

        async def branch(name):
            await task.receive(name, str)
            order.append(await task.step(name, do, name))

        async with anyio.create_task_group() as group:
            for name in "abc":
                group.start_soon(branch, name)
        return order

    @board.task(config=RESUMES)
    async def part(name: str, waits: bool, task: TaskContext):
        return [await task.step("make", do, name), waits and await go_on(task)]

    @board.task(config=RESUMES)
    async def keyed_parent(task: TaskContext):
        done = await board.start(part, {"name": "lid", "waits": False}, key="lid")
        live = await board.start(part, {"name": "box", "waits": True}, key="box")
        return [await board.result(done), await board.result(live)]

    @board.task(config=RESUMES)
    async def unkeyed_parent(task: TaskContext):
        done = await board.start(part, {"name": "nut", "waits": False})
        first = await board.result(done)
        live = await board.start(part, {"name": "bolt", "waits": True})
        return [first, await board.result(live)]

    @board.task(config=RESUMES)
    async def retried(task: TaskContext):
        done = [await task.step("quote", do, "quote"), await task.ask("Agreed?", bool)]
        child = await board.start(part, {"name": "hinge", "waits": False}, key="hinge")
        done += [await board.result(child), (await task.receive("terms", str)).value]
        if len(await board.list(name="retried")) < 3:
            raise ConnectionError("the carrier is away")
        return [*done, await go_on(task), task.first_id]

    @board.task(config=TaskConfig(resume=True, queue=Queue("dock", concurrency=1), **KEPT))
    async def unload(lorry: str, waits: bool, task: TaskContext):
        return [waits and await go_on(task), await task.step("unload", do, lorry)]

    @board.task(config=RESUMES)
    async def delayed():
        return "on time"

    @board.task(config=RESUMES)
    async def stocktake():
        return "counted"

    board.schedule(stocktake, "* * * * *")

    @board.task(config=RESUMES)
    async def emitting(task: TaskContext):
        async def inside():
            await task.emit({"in": "step"})

        await task.emit("one")
        await task.step("inside", inside)
        await task.emit("two")
        await task.emit(await go_on(task))

    @board.task(config=TaskConfig(**KEPT))
    async def rounds(task: TaskContext):
        for key in ("first", "second"):
            if key not in task.answers:
                return InputRequired({key: form(f"The {key}?", value="string")})
        return [answer["content"]["value"] for _, answer in sorted(task.answers.items())]

    @board.task(config=RESUMES)
    async def secrets(token: SecretStr, task: TaskContext):
        async def log_in() -> Login:
            return Login(user=await do("log in"), password="hush-step")

        async def pack() -> Crate:
            return Crate(await do("pack"), date(2020, 2, 29))

        login, crate = await task.step("log in", log_in), await task.step("pack", pack)
        pin = (await task.receive("pin", SecretStr)).value
        await go_on(task)
        hidden = [token, login.password, pin]
        return [[each.get_secret_value()[5:] for each in hidden], crate.packed.year]

    @server.tool(task=RESUMES)
    async def ship(item: str, ctx: Context, task: TaskContext) -> str:
        label = await task.step("label", do, f"label {item}")
        answer = await ctx.elicit("How many boxes?", Size)
        return f"{label}: {answer.data.boxes} boxes"

    return server, ran
