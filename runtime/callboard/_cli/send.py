"""`callboard send`"""

import dataclasses
from pathlib import Path

import click

from .._debug.sources import open_log
from .acting import given_json, operator
from .parameters import by_option, json_option, log_argument
from .terminal import say_json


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
    after = operator(log, by, as_json).send(before, name, given, key)
    if as_json:
        say_json(dataclasses.asdict(after))
