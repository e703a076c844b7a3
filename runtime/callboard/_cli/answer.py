"""`callboard answer`"""

from pathlib import Path
from typing import Any

import click

from callboard_statemachine.state import State

from .._api.board import Board
from .._debug.sources import open_log
from .._debug.timeline import short_id
from .._errors import InvalidInput, quoted
from .._snapshots import Task
from .acting import given_json, on_board
from .parameters import by_option, json_option, log_argument
from .prompts import fill_in
from .terminal import is_interactive, say, say_json


@click.command()
@log_argument
@click.argument("task")
@click.argument("responses", required=False)
@by_option
@json_option
def answer(log: Path, task: str, responses: str | None, by: str | None, as_json: bool) -> None:
    """Answer a task's questions, whether or not a server is running.

    It asks them at the terminal. A script gives RESPONSES instead, or - to read them from standard
    input: a JSON object from each question's key, which `show` prints, to its answer: a plain
    value, a form's fields, or a whole response.

    \b
    {"KEY": true}
    {"KEY": {"city": "Oslo", "nights": 2}}
    {"KEY": {"action": "decline"}}
    """
    with open_log(log) as source:
        state = source.state(source.resolve(task))
    name = f"Task {short_id(state.id)}"
    if not state.open:
        raise InvalidInput(f"{name} has no open question: it is {state.status}.")
    given = _ask(state) if responses is None else _parse(responses, state)

    async def send(board: Board) -> tuple[list[str], Task]:
        return await board.answer(state.id, given, by=by), await board.get(state.id)

    accepted, after = on_board(log, send)
    ignored = [key for key in given if key not in accepted]
    if not accepted:
        why = after.error.message if after.error else f"Not open: {_keys(ignored)}."
        raise InvalidInput(f"{name} took no answer: it is {after.status}. {why}")
    if as_json:
        say_json({"accepted": accepted, "ignored": ignored})
    else:
        say(f"{name} took the answer to {_keys(accepted)}.")
        if ignored:
            say(f"Ignored, as not open: {_keys(ignored)}.", err=True)


def _ask(state: State) -> dict[str, Any]:
    if not is_interactive():  # piped JSON must never be taken for the text of an answer
        raise InvalidInput(
            "There is no terminal to ask at. Give RESPONSES, or - to read them from standard input."
        )
    return {key: fill_in(key, state.questions[key].request) for key in state.open}


def _parse(responses: str, state: State) -> dict[str, Any]:
    given = given_json(responses, "RESPONSES")
    if not isinstance(given, dict) or given.keys().isdisjoint(state.open):
        raise InvalidInput(
            "RESPONSES must be an object from a question's key to its response."
            f" Open now: {_keys(list(state.open))}."
        )
    return given


def _keys(keys: list[str] | tuple[str, ...]) -> str:
    return ", ".join(map(quoted, keys[:20])) + ", ..." * (len(keys) > 20)
