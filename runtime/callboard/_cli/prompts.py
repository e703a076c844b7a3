"""Putting a question to the person at the terminal. Prompts go to standard error."""

import json
from typing import Any

import click

from callboard_statemachine.events import Json

from .._config import Limits
from .._errors import InvalidInput, quoted
from .._text import escaped
from .._values import check_response, from_json, kind_of, schema_problem
from .terminal import FAINT, say

_TYPES = {"boolean": click.BOOL, "integer": click.INT, "number": click.FLOAT}
_SKIPPED = object()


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
        response = {"action": "accept", "content": _content(params["requestedSchema"])}
        try:
            check_response(key, request, response, Limits())
        except InvalidInput as error:
            say((str(error), "red"), err=True)
        else:
            return response


def _content(schema: dict[str, Any]) -> dict[str, Any]:
    if not schema["properties"]:
        click.confirm("Accept?", abort=True, err=True)
    required = schema.get("required") or ()
    values = {
        name: _field(name, field if isinstance(field, dict) else {}, name in required)
        for name, field in schema["properties"].items()
    }
    return {name: value for name, value in values.items() if value is not _SKIPPED}


def _field(name: str, field: dict[str, Any], required: bool) -> Any:
    many = field.get("type") == "array"
    choices = _choices((field.get("items") or {}) if many else field)
    kind = "" if choices else str(field.get("type", "string"))
    hint = {"boolean": "y/n", "string": ""}.get(kind, kind) or ", ".join(choices)
    hints = [
        hint,
        "any, with commas" * many,
        "optional" * (not required and "default" not in field),
    ]
    label = str(field.get("title", name))
    label += f" ({'; '.join(filter(None, hints))})" if any(hints) else ""
    label += f" [{_spelled(field['default'])}]" if "default" in field else ""
    if "description" in field:
        say((str(field["description"]), FAINT), err=True)

    def convert(text: str) -> Any:
        value = parse(text)
        alone = {"type": "object", "properties": {name: field}}
        if value is not _SKIPPED and (problem := schema_problem(alone, {name: value})):
            raise click.BadParameter(escaped(f"{problem}."))
        return value

    def parse(text: str) -> Any:
        if not text.strip():
            if "default" in field or not required:
                return field.get("default", _SKIPPED)
            if many or kind == "string":
                return [] if many else text
            raise click.BadParameter("This field needs a value.")
        if many:
            return [_chosen(each.strip(), choices) for each in text.split(",")]
        if choices:
            return _chosen(text.strip(), choices)
        return _TYPES[kind].convert(text, None, None) if kind in _TYPES else text

    return click.prompt(
        escaped(label), default="", show_default=False, value_proc=convert, err=True
    )


def _choices(field: dict[str, Any]) -> dict[str, Any]:
    """The values to choose from, by how they are typed. MCP has two ways to list them."""
    options = field.get("oneOf") or field.get("anyOf") or []
    constants = [each["const"] for each in options if isinstance(each, dict) and "const" in each]
    return {_spelled(value): value for value in field.get("enum") or constants}


def _chosen(text: str, choices: dict[str, Any]) -> Any:
    if choices and text not in choices:
        raise click.BadParameter(escaped(f"{quoted(text)} is not one of {', '.join(choices)}."))
    return choices.get(text, text)


def _spelled(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
