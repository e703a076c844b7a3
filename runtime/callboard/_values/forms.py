"""Forms: a Python type as a question, and the answer as a value of that type."""

import dataclasses
import enum
import functools
import inspect
import json
import typing
from collections.abc import Mapping
from typing import Any

import attrs
import msgspec

from callboard_statemachine.events import Json

from .._config import Limits
from .._errors import Declined, InvalidInput
from .codec import codec_for, refuse_loss, to_json
from .questions import kind_of
from .reading import convert, from_json, needs_pydantic
from .records import Layout, fields_of, layout_of
from .secrets import WHOLE, secret_keys

_EXAMPLES = {
    "decimal": "A number, such as 12.50.",
    "duration": "A duration, such as PT1H30M or P2D.",
    "time": "A time, such as 14:30:00.",
    "uuid": "A UUID.",
}


class Rejected(InvalidInput):
    """An answer fits its form, but the type's own validation turns it down."""


@attrs.frozen
class Form:
    """The schema to ask with. A single value gets one field, named `value`."""

    annotation: Any
    schema: dict[str, Any]
    single: bool
    nullable: frozenset[str]  # the fields for which null is a value, and not a blank

    def request(self, message: str) -> dict[str, Any]:
        params = {"mode": "form", "message": message, "requestedSchema": self.schema}
        return {"method": "elicitation/create", "params": params}

    def value(self, response: dict[str, Any]) -> Any:
        if response["action"] != "accept":
            raise Declined(response["action"])
        content = {
            # JSON Schema takes 3.0 for an integer, so the converter must too.
            name: int(value) if type(value) is float and self._type_of(name) == "integer" else value
            for name, value in (response.get("content") or {}).items()
            if value is not None or name in self.nullable
        }
        try:
            return convert(self.annotation, content["value"] if self.single else content)
        except ValueError as error:
            raise Rejected(str(error)) from None

    def _type_of(self, name: str) -> Any:
        return self.schema["properties"].get(name, {}).get("type")


def form_for(annotation: Any) -> Form:
    """The form for a bool, string, number, choice, or flat record of those."""
    try:
        # Two `Literal`s in different orders are equal, so the spelling is part of the cache's key.
        return _form_for(annotation, repr(annotation))
    except (TypeError, RuntimeError) as error:
        raise InvalidInput(f"{annotation!r} cannot be asked in a form: {error}") from None


@functools.lru_cache(maxsize=256, typed=True)
def _form_for(annotation: Any, spelling: str) -> Form:
    schema_of = _pydantic_schema if needs_pydantic(annotation) else msgspec.json.schema
    document = schema_of(annotation)
    definitions = document.pop("$defs", {})
    root = _inline(document, definitions)
    single = "properties" not in root and not dataclasses.is_dataclass(annotation)
    fields = {"value": root} if single else root.get("properties", {})
    schema: dict[str, Any] = {
        "type": "object",
        "properties": {name: _field(name, field, definitions) for name, field in fields.items()},
        "required": ["value"] if single else root.get("required", []),
    }
    if not needs_pydantic(annotation):
        _unsort_choices(schema, {"value": annotation} if single else _hints(annotation))
    for name, field in schema["properties"].items():
        _move_forbidden(field)
        if (WHOLE if single else name) in secret_keys(annotation):
            field["writeOnly"] = True  # by which whatever shows the answer masks it
    nullable = (name for name, each in fields.items() if {"type": "null"} in each.get("anyOf", ()))
    return Form(annotation, schema, single, frozenset(nullable))


def _pydantic_schema(annotation: Any) -> dict[str, Any]:
    from pydantic import TypeAdapter
    from pydantic.json_schema import GenerateJsonSchema

    class ForForms(GenerateJsonSchema):
        def decimal_schema(self, schema: Any) -> dict[str, Any]:
            return {"type": "string", "format": "decimal"}  # a form has no "number or string"

    return TypeAdapter(annotation).json_schema(schema_generator=ForForms)


def _move_forbidden(field: dict[str, Any]) -> None:
    """MCP allows four formats, and choices only among strings. Clients refuse any other form.

    What is moved is told to the person in words, and is still checked when they answer.
    """
    if field.get("format", "date") not in ("date", "date-time", "email", "uri"):
        field["x-format"] = kind = field.pop("format")
        if kind in _EXAMPLES:
            _add_to_description(field, _EXAMPLES[kind])
    if "enum" in field and field["type"] != "string":
        field["x-enum"] = choices = field.pop("enum")
        if field["type"] != "boolean":
            field |= {"minimum": min(choices), "maximum": max(choices)}
        _add_to_description(field, f"One of {', '.join(map(json.dumps, choices))}.")


def _add_to_description(field: dict[str, Any], sentence: str) -> None:
    field["description"] = f"{field.get('description', '')} {sentence}".lstrip()


def _hints(record: Any) -> dict[str, Any]:
    return typing.get_type_hints(record) if inspect.isclass(record) else {}


def _unsort_choices(schema: dict[str, Any], hints: dict[str, Any]) -> None:
    """msgspec sorts choices, but "low, medium, high" must reach the person as it was written."""
    for name, field in schema["properties"].items():
        holder = field.get("items", field)
        if "enum" in holder:
            holder["enum"] = list(dict.fromkeys(_choices(hints.get(name)))) or holder["enum"]


def _choices(annotation: Any) -> list[Any]:
    if typing.get_origin(annotation) is typing.Literal:
        return [each for each in typing.get_args(annotation) if each is not None]
    if isinstance(annotation, type) and issubclass(annotation, enum.Enum):
        return [member.value for member in annotation]
    return [choice for each in typing.get_args(annotation) for choice in _choices(each)]


def _inline(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Spell a schema the one way that MCP's forms allow: no references, nulls or constants."""
    schema = {key: value for key, value in schema.items() if value is not None}
    options = [each for each in schema.get("anyOf", []) if each != {"type": "null"}]
    if len(options) == 1:
        del schema["anyOf"]
        schema = {**options[0], **schema}
    if "$ref" in schema:
        schema = {**definitions[schema.pop("$ref").rpartition("/")[2]], **schema}
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    if "enum" in schema:
        schema.setdefault("type", _type_of_choices(schema["enum"]))
    return schema


def _type_of_choices(choices: list[Any]) -> str | None:
    kinds = {type(choice) for choice in choices}
    return "string" if kinds == {str} else "integer" if kinds == {int} else None


def _field(name: str, schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    field = _inline(schema, definitions)
    if field.get("type") in ("boolean", "string", "integer", "number"):
        return field
    if field.get("type") == "array":
        items = _inline(field.get("items") or {}, definitions)
        if items.get("type") == "string" and "enum" in items:
            return {**field, "items": {"type": "string", "enum": items["enum"]}}
    raise InvalidInput(
        f"The field {name!r} cannot be asked in a form. A form holds booleans, strings, numbers,"
        " choices and lists of choices, and nothing nested."
    )


def as_response(request: Json, value: Any) -> Any:
    """A plain value as the answer that accepts a form. A whole response is left as it is."""
    question = from_json(request)
    if kind_of(question) != "form" or _is_response(value):
        return value
    fields = list(question["params"]["requestedSchema"]["properties"])
    if isinstance(value, Mapping):
        content: Any = dict(value)
    elif layout := layout_of(type(value)):
        content = _content_of(value, layout, fields)
    elif len(fields) == 1:
        content = {fields[0]: value}
    else:
        return value
    return {"action": "accept", "content": content}


def _is_response(value: Any) -> bool:
    if isinstance(value, Mapping):
        return "action" in value
    return any(cls.__name__ == "ElicitResult" for cls in type(value).__mro__)


def _content_of(record: Any, layout: Layout, fields: list[str]) -> Any:
    """The handler makes its own instance from these, so refuse a record if that would differ."""
    what, cls = "The answer", type(record)
    json = to_json(record, what, Limits(), to_rebuild=True)
    made, invalid = codec_for(cls).read(json)
    if not invalid:
        ours, theirs = fields_of(record, layout), fields_of(made, layout)
        changed = [name for name in layout.keys if ours.get(name) != theirs.get(name)]
        refuse_loss(what, [f"{cls.__name__}.{name}" for name in changed])
    content = from_json(json)
    return content if isinstance(content, dict) or len(fields) != 1 else {fields[0]: content}
