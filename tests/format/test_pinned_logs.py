"""Logs that earlier releases wrote, each left behind by a process that died."""

import shutil
from pathlib import Path

import pytest
from mcp import Client
from mcp.types import ElicitResult

from callboard._debug.sources import open_source
from callboard._debug.verify import verify
from callboard.mcp import TasksClient
from callboard_statemachine.fold import fold
from callboard_statemachine.state import Phase
from tests.builders import accept
from tests.format.shop import open_shop
from tests.format.workshop import add_workshop


@pytest.fixture(params=[1, 2], ids="format-{}".format)
def log(request, tmp_path):
    return shutil.copy(Path(__file__).with_name(f"format-{request.param}.db"), tmp_path / "old.db")


async def by_label(board):
    return {task.meta["label"] if task.meta else task.name: task for task in await board.list()}


def problems(log):
    with open_source(log) as source:
        return verify(source).problems


def test_log_is_sound(log):
    assert problems(log) == []


@pytest.mark.parametrize(("log", "events"), [(1, 20), (2, 33)], indirect=["log"])
def test_log_has_every_phase_and_every_kind_of_event_of_its_format(log, events):
    with open_source(log) as source:
        ids = [task.id for task in source.tasks()]
        histories = {task: source.reader.records(task) for task in ids}

    assert {fold(*each).phase for each in histories.items()} == set(Phase) - {Phase.NEW}
    kinds = {type(record.event) for history in histories.values() for record in history}
    assert len(kinds) == events


async def test_finished_tasks_read_as_they_ended(log):
    server, _ = open_shop(log)
    async with server.board as board:
        tasks = await by_label(board)
        again = await board.start("order", {"cents": 100}, key="completed")

    assert tasks["completed"].result == {"receipt": "receipt for 100", "shipped": True}
    assert tasks["completed"].result_meta == {"shop/till": 1}
    assert again == tasks["completed"]
    error = tasks["failed"].error
    assert (error.code, error.message, error.data) == (4001, "No refunds.", {"policy": 7})
    assert tasks["timed out"].error.data["reason"] == "timeout"
    assert tasks["cancelled"].status == "cancelled"


async def test_live_tasks_go_on(log):
    server, steps = open_shop(log)
    async with server.board as board:
        ids = {label: task.id for label, task in (await by_label(board)).items()}
        await board.answer(ids["asking"], {"ship": accept(False)}, owner="till 2")
        await board.answer(ids["resumed"], {"ship": accept(True)})
        await board.answer(ids["suspended"], {"text": accept("Für immer")})
        labels = ["asking", "resumed", "suspended", "queued", "running", "stopping"]
        ends = {label: await board.wait(ids[label]) for label in labels}

    assert ends["asking"].result == {"receipt": "receipt for 200", "shipped": False}
    assert ends["resumed"].result == {"receipt": "receipt for 300", "shipped": True}
    assert steps == []
    assert ends["suspended"].result == "Für immer"
    assert ends["queued"].result == "packed"
    assert ends["running"].error.data["reason"] == "interrupted"
    assert ends["stopping"].status == "cancelled"
    assert problems(log) == []


@pytest.mark.parametrize("log", [2], indirect=True)
async def test_tasks_that_wait_for_messages_and_turns_go_on(log):
    server, steps = open_shop(log)
    add_workshop(server.board, steps)
    async with server.board as board:
        tasks = await by_label(board)
        await board.send(tasks["mending"].id, "paid", True)
        await board.send(tasks["in line"].id, "cooled", "vase")
        await board.send(tasks["fire"].id, "cooled", "pot")
        ends = [await board.wait(tasks[each].id) for each in ("mending", "commission", "in line")]

    assert [end.result for end in ends] == [["nailed", 3, True], "pot", "vase"]
    assert (steps, problems(log)) == ([], [])


async def test_parked_tool_goes_on_for_its_client(log):
    async def choose(context, question):
        return ElicitResult(action="accept", content={"name": "green"})

    server, _ = open_shop(log)
    async with Client(server, extensions=[TasksClient()], elicitation_callback=choose) as client:
        task = (await by_label(server.board))["paint"]
        result = await client.extension(TasksClient).wait(task.id)

    assert result.content[0].text == "a green door"
