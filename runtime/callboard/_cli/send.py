"""`callboard send`"""

import dataclasses
from pathlib import Path

import click

from .._api.board import Board
from .._debug.sources import open_log
from .._debug.timeline import call_text, short_id
from .._snapshots import Task
from .acting import given_json, on_board
from .parameters import by_option, json_option, log_argument
from .terminal import say, say_json


@click.command()
@log_argument
@click.argument("task")
@click.argument("name")
@click.argument("value")
@click.option("--key", help="Deliver it once, however often it is sent with this key.")
@by_option
@json_option
def send(
    log: Path, task: str, name: str, value: str, key: str | None, by: str | None, as_json: bool
) -> None:
    """Send a task a message, whether or not a server is running.

    NAME is what the handler passes to `task.receive`. VALUE is JSON, or - to read that from
    standard input.
    """
    with open_log(log) as source:
        before = source.state(source.resolve(task))
    given = given_json(value, "VALUE", hint="""Text needs quotes of its own, as in '"paid"'.""")

    async def deliver(board: Board) -> Task:
        return await board.send(before.id, name, given, key=key, by=by)

    after = on_board(log, deliver)
    whose = f"Task {short_id(after.id)}"
    if as_json:
        return say_json(dataclasses.asdict(after))
    if key in before.inbox.keys:
        return say(f"{whose} has had a message with the key {key!r}, so this one was not sent.")
    say(f"{whose} has the message {name!r}.")
    awaited = [call for call in before.waits if call.kind == "message"]
    if awaited and not any(call.name == name for call in awaited):
        say(f"It waits for {call_text(awaited[0])}, and keeps this one for later.", err=True)
    return None
