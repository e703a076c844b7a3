"""A mixed load: handlers of every kind, each of which returns `n` and the answers that it got."""

import anyio

from callboard import InputRequired, TaskConfig, TaskContext, TaskFailed

KINDS = ("plain", "plain_question", "steps", "threaded", "once", "suspending", "parent", "failing")
NOT_RESUMABLE = {"plain", "plain_question", "suspending", "failing"}
QUESTIONS = {"plain_question": 1, "steps": 2, "threaded": 1, "suspending": 1}
MESSAGES = 3  # that a conversation takes. It is no kind, since it needs a client of its own

FORM = {
    "method": "elicitation/create",
    "params": {
        "message": "A number?",
        "requestedSchema": {"type": "object", "properties": {"value": {"type": "integer"}}},
    },
}


def add_workload(board, note):
    resume = TaskConfig(resume=True)

    async def effect(task, step):
        note(task, "step", step=step)
        await anyio.sleep(0.01)
        return task.attempt

    async def step(task, name, once=False):
        got = await task.step(name, effect, task, name, once=once)
        note(task, "got", step=name, value=got)

    @board.task(config=TaskConfig(max_running=2))
    async def plain(n: int, task: TaskContext):
        note(task, "began")
        await task.working("working")
        await anyio.sleep(0.01)
        return [n]

    @board.task()
    async def plain_question(n: int, task: TaskContext):
        note(task, "began")
        return [n, await task.ask("A number?", int)]

    @board.task(config=resume)
    async def steps(n: int, task: TaskContext):
        note(task, "began")
        await step(task, "first")
        one = await task.ask("A number?", int)
        await task.sleep("pause", 0.02)
        await step(task, "second")
        return [n, one, await task.ask("Another?", int)]

    @board.task(config=resume)
    def threaded(n: int, task: TaskContext):
        note(task, "began")
        got = task.blocking.step("first", effect, task, "first")
        note(task, "got", step="first", value=got)
        return [n, task.blocking.ask("A number?", int)]

    @board.task(config=resume)
    async def once(n: int, task: TaskContext):
        note(task, "began")
        await step(task, "once", once=True)
        await step(task, "after")
        return [n]

    @board.task()
    async def suspending(n: int, task: TaskContext):
        note(task, "began again" if task.answers else "began")
        if not task.answers:
            return InputRequired({"q1": FORM})
        return [n, task.answers["q1"]["content"]["value"]]

    @board.task(config=resume)
    async def parent(n: int, task: TaskContext):
        note(task, "began")
        await step(task, "first")
        child = await board.start("once", {"n": n}, key="only child")
        await board.wait(child.id)
        return [n]

    async def say(task, turn):
        note(task, "step", step=f"say {turn}")
        for word in "one", "two", "three":
            await task.emit(word)
            await anyio.sleep(0.01)
        return task.attempt

    @board.task(config=resume)
    async def conversation(n: int, task: TaskContext):
        note(task, "began")
        got = []
        for turn in range(MESSAGES):
            got.append((await task.receive("number", int)).value)
            await task.step(f"say {turn}", say, task, turn)
            await task.emit(["said", got[-1]])
            if turn == n % MESSAGES and task.id == task.first_id:
                raise TaskFailed("As planned.", data={"reason": "planned"})
        return [n, *got]

    @board.task()
    async def failing(n: int, task: TaskContext):
        note(task, "began")
        raise TaskFailed("As planned.", data={"reason": "planned"})
