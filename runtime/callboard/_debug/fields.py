"""The fields of a question's form, and reading what a person types in them."""

import json
from collections.abc import Sequence
from typing import Any

import attrs
import click

from callboard_statemachine.events import Json

from .._errors import InvalidInput, quoted
from .._values import from_json, schema_problem, secret_fields

_PARSERS = {"boolean": click.BOOL, "integer": click.INT, "number": click.FLOAT}


@attrs.frozen
class Field:
    name: str
    schema: dict[str, Any]
    required: bool
    secret: bool

    @property
    def label(self) -> str:
        return str(self.schema.get("title", self.name))

    @property
    def kind(self) -> str:
        """Its JSON type. Other servers spell an optional one as a choice between it and null."""
        options = [self.schema, *_options(self.schema)]
        types = [each.get("type") for each in options]
        names = (name for each in types for name in (each if isinstance(each, list) else [each]))
        return next((str(name) for name in names if name not in (None, "null")), "string")

    @property
    def choices(self) -> dict[str, tuple[Any, str]]:
        """By how each is typed, its value and its title. MCP has three ways to list them."""
        holder = self.schema.get("items") if self.kind == "array" else self.schema
        if not isinstance(holder, dict):
            return {}
        pairs = [(each["const"], each.get("title")) for each in _options(holder) if "const" in each]
        if values := holder.get("enum") or holder.get("x-enum"):
            titles = dict(enumerate(holder.get("enumNames") or ()))
            pairs = [(value, titles.get(n)) for n, value in enumerate(values)]
        return {spelled(value): (value, str(title or spelled(value))) for value, title in pairs}

    def read(self, texts: Sequence[str]) -> dict[str, Any]:
        """What it adds to the form's content. Raises `InvalidInput`, which quotes no secret.

        A list has a text for each item. Any other field has one, or none if it was left blank.
        """
        if texts:
            values = [self._parse(text) for text in texts]
            return self.checked(values if self.kind == "array" else values[0])
        if "default" in self.schema:
            return {self.name: self.schema["default"]}
        if self.required and self.kind != "array":
            raise InvalidInput("This field needs a value.")
        return self.checked([]) if self.required else {}

    def checked(self, value: Any) -> dict[str, Any]:
        alone = {"type": "object", "properties": {self.name: self.schema}}
        if "$ref" not in self.schema and (problem := schema_problem(alone, {self.name: value})):
            problem = problem.removeprefix(f"{self.name}: ")
            raise InvalidInput(f"{problem[:1].upper()}{problem[1:]}.")
        return {self.name: value}

    def _parse(self, text: str) -> Any:
        shown, choices = "That" if self.secret else quoted(text), self.choices
        if choices:
            if (chosen := choices.get(text) or choices.get(text.strip())) is None:
                raise InvalidInput(f"{shown} is not one of {', '.join(choices)}.")
            return chosen[0]
        if self.kind in _PARSERS:
            try:
                return _PARSERS[self.kind].convert(text, None, None)
            except click.BadParameter:
                raise InvalidInput(f"{shown} is not a valid {self.kind}.") from None
        has_format = "format" in self.schema or "x-format" in self.schema
        return text.strip() if self.kind == "array" or (has_format and not self.secret) else text


def fields_of(request: Json) -> list[Field]:
    """Of a question that is a form."""
    schema, secrets = from_json(request)["params"]["requestedSchema"], secret_fields(request)
    required = schema.get("required") or ()
    return [
        Field(name, field if isinstance(field, dict) else {}, name in required, name in secrets)
        for name, field in schema["properties"].items()
    ]


def spelled(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _options(schema: dict[str, Any]) -> list[dict[str, Any]]:
    options = schema.get("oneOf") or schema.get("anyOf") or []
    return [each for each in options if isinstance(each, dict)]
