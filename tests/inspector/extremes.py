"""Logs that are hard to show: one with markup wherever text can go, and one with a lot in it."""

import anyio

from callboard import Board, TaskContext

MARKUP = (
    "\"'></title></pre></svg><script data-planted>document.title = 'planted'</script>"
    '<img data-planted src=planted onerror=alert(1)>" data-planted="{{ 7 * 191 }}&lt;'
)
UNSEEN = "\x1b[2J\u202egnp.exe"
CHILDREN = 60


async def write_hostile(log):
    text = MARKUP + UNSEEN
    board = Board(log, on_error=lambda error, task: None)

    @board.task(name=text)
    async def handler(value: dict, task: TaskContext) -> None:
        if not value:
            return
        ids["child"] = (await board.wait((await board.start(text, {"value": {}})).id)).id
        await task.working(text)
        await task.step(text, dict, value)
        await task.sleep(text, 0)
        await task.ask(text, str, key=text)
        raise ValueError(text)

    ids = {}
    async with board:
        task = await board.start(text, {"value": {text: text}}, owner=text, meta={text: text})
        await board.wait(task.id, until="input_required")
        answer = {"action": "accept", "content": {"value": text}}
        await board.answer(task.id, {text: answer}, by=text)
        ids["parent"] = (await board.wait(task.id)).id
    return ids


async def write_crowd(log):
    board = Board(log)

    @board.task()
    async def leaf(n: int) -> int:
        return n

    @board.task()
    async def fan_out() -> None:
        async def run_child(n):
            await board.wait((await board.start("leaf", {"n": n})).id)

        async with anyio.create_task_group() as group:
            for n in range(CHILDREN):
                group.start_soon(run_child, n)

    async def echo(n: int) -> int:
        return n

    @board.task()
    async def many_steps(task: TaskContext) -> str:
        async with anyio.create_task_group() as group:
            for n in range(220):
                group.start_soon(task.step, f"step {n}", echo, n)
        return "x" * 100_000

    async with board:
        names = ("fan_out", "many_steps")
        return {name: (await board.wait((await board.start(name)).id)).id for name in names}
