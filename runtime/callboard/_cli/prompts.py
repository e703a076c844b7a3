"""Putting a question to the person at the terminal. Prompts go to standard error."""

from typing import Any

import click

from callboard_statemachine.events import Json

from .._config import Limits
from .._debug.fields import Field, fields_of, spelled
from .._errors import InvalidInput
from .._text import escaped
from .._values import check_response, from_json, kind_of
from .terminal import FAINT, say


def fill_in(key: str, request: Json) -> dict[str, Any]:
    """Ask until the response fits the question."""
    question = from_json(request)
    kind = kind_of(question)
    if kind not in ("form", "url"):
        raise InvalidInput(
            f"The question {key!r} is a {kind} request, not a form. Give its response as JSON."
        )
    params = question["params"]
    for line in str(params.get("message", "")).splitlines():
        say((line, "yellow"), err=True)
    if kind == "url":
        say("Open ", params["url"], err=True)
        actions = click.Choice(["accept", "decline", "cancel"])
        return {"action": click.prompt("Then", type=actions, err=True)}
    while True:
        response = {"action": "accept", "content": _content(fields_of(request))}
        try:
            check_response(key, request, response, Limits())
        except InvalidInput as error:
            say((str(error), "red"), err=True)
        else:
            return response


def _content(fields: list[Field]) -> dict[str, Any]:
    if not fields:
        click.confirm("Accept?", abort=True, err=True)
    return {name: value for field in fields for name, value in _ask(field).items()}


def _ask(field: Field) -> dict[str, Any]:
    schema, many = field.schema, field.kind == "array"
    hints = [
        ", ".join(field.choices) or {"boolean": "y/n", "string": ""}.get(field.kind, field.kind),
        "any, with commas" * many,
        "optional" * (not field.required and "default" not in schema),
    ]
    label = field.label + (f" ({'; '.join(filter(None, hints))})" if any(hints) else "")
    label += f" [{spelled(schema['default'])}]" if "default" in schema and not field.secret else ""
    if "description" in schema:
        say((str(schema["description"]), FAINT), err=True)
    while True:
        text = click.prompt(
            escaped(label), default="", show_default=False, hide_input=field.secret, err=True
        )
        try:
            if field.required and field.kind == "string" and not (text or "default" in schema):
                return field.checked("")
            return field.read((text.split(",") if many else [text]) if text.strip() else [])
        except InvalidInput as error:
            say((str(error), "red"), err=True)
