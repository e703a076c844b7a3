"""Scripted models, and a board with one handler."""

import contextlib

from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

from callboard import Board, TaskConfig, TaskContext
from callboard.pydantic_ai import CallboardDurability
from callboard.testing import Sandbox


def call(tool, id="c1", **arguments):
    return ToolCallPart(tool, arguments, tool_call_id=id)


def results_in(messages):
    parts = (part for message in messages for part in message.parts)
    return [part.content for part in parts if isinstance(part, ToolReturnPart)]


def scripted(*turns, seen=None):
    """Makes each turn's calls, and then answers with the tools' results."""

    async def respond(messages, info):
        if seen is not None:
            seen.append(results_in(messages))
        turn = sum(isinstance(each, ModelResponse) for each in messages)
        if turn < len(turns):
            return ModelResponse(parts=turns[turn])
        return ModelResponse(parts=[TextPart(" | ".join(map(str, results_in(messages))) or "-")])

    return FunctionModel(respond)


def agent_of(*turns, name="support", seen=None, repeatable=(), capabilities=(), **options):
    capabilities = [*capabilities, CallboardDurability(repeatable=repeatable)]
    return Agent(scripted(*turns, seen=seen), name=name, capabilities=capabilities, **options)


class Rig:
    def __init__(self, board, sandbox, id):
        self.board, self.sandbox, self.id = board, sandbox, id

    async def crash(self):
        await self.sandbox.restart(crash=True)

    async def question(self):
        task = await self.board.wait(self.id, until="input_required")
        assert task.questions, task
        [(key, request), *_] = task.questions.items()
        return key, request["params"]["message"]

    async def answer(self, value):
        key, _ = await self.question()
        await self.board.answer(self.id, {key: value})

    async def result(self):
        return await self.board.result(self.id)

    async def steps(self):
        history = await self.board.history(self.id)
        recorded = (each.data for each in history if each.kind == "step_recorded")
        return [" > ".join([*each.get("inside", ()), each["name"]]) for each in recorded]


@contextlib.asynccontextmanager
async def running(work):
    board = Board("never-opened.db")

    @board.task(config=TaskConfig(resume=True))
    async def handler(task: TaskContext):
        return await work(task)

    async with Sandbox(board) as sandbox:
        yield Rig(board, sandbox, (await board.start(handler)).id)


def output_of(agent, prompt="go", **options):
    async def work(task):
        return (await agent.run(prompt, **options)).output

    return work


async def replayed(work):
    """What `work` gives in a first run, and again after a crash at its end."""
    outputs = []

    async def then_wait(task):
        outputs.append(await work(task))
        await task.ask("End?", bool, key="end")

    async with running(then_wait) as rig:
        await rig.question()
        await rig.crash()
        await rig.answer(True)
        await rig.result()
        return *outputs, await rig.steps()
