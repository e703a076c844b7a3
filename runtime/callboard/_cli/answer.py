"""`callboard answer`"""

from pathlib import Path
from typing import Any

import click

from callboard_statemachine.state import State

from .._debug.actions import listed, named
from .._debug.sources import open_log
from .._errors import InvalidInput
from .acting import given_json, operator
from .parameters import by_option, json_option, log_argument
from .prompts import fill_in
from .terminal import is_interactive, say_json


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
    if not state.open:
        raise InvalidInput(f"{named(state.id)} has no open question: it is {state.status}.")
    given = _ask(state) if responses is None else _parse(responses, state)
    accepted = operator(log, by, as_json).answer(state, given)
    if as_json:
        say_json({"accepted": accepted, "ignored": [key for key in given if key not in accepted]})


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
            f" Open now: {listed(state.open)}."
        )
    return given
