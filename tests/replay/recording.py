"""Making the records that the tests rerun."""

from callboard._api.board import parts_of
from callboard._debug.exports import lines_of
from callboard._debug.rerun.runner import rerun
from callboard._debug.rerun.script import script_of
from callboard._debug.sources import open_source


def accept(value):
    return {"action": "accept", "content": {"value": value}}


def form(message):
    schema = {"type": "object", "properties": {"value": {"type": "string"}}}
    return {
        "method": "elicitation/create",
        "params": {"message": message, "requestedSchema": schema},
    }


async def answer(board, task, **values):
    async for now in board.watch(task.id):
        if values.keys() <= now.questions.keys():
            break
    await board.answer(task.id, {key: accept(value) for key, value in values.items()})


def export(board, path, *tasks):
    reader = parts_of(board).store.log.reader
    lines = [line for task in tasks for line in lines_of(reader.records(task.id))]
    path.write_text("\n".join(lines))


async def report_on(board, path, task=None, **options):
    with open_source(path) as source:
        script = script_of(source, source.resolve(task))
    return await rerun(board, script, **options)
