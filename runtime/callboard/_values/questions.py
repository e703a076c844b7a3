"""Checking questions and answers, which have the shapes of MCP's input requests and responses."""

import functools
import itertools
from collections.abc import Collection, Iterator, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import msgspec

from callboard_statemachine.events import Json

from .._config import Limits
from .._errors import Declined, InvalidInput, quoted
from .codec import to_json
from .reading import from_json
from .text import brief, to_name, too_much

_METHODS = {"sampling/createMessage": "sampling", "roots/list": "roots"}
_FORMATS = {
    "date": date,
    "date-time": datetime,
    "time": time,
    "duration": timedelta,
    "decimal": Decimal,
    "uuid": UUID,
}


class Unaskable(InvalidInput):
    """No question of this kind can reach the task's caller."""


class Refused(Declined):
    """The client replied to a question with a JSON-RPC error, which is in `error`."""

    def __init__(self, error: dict[str, Any]) -> None:
        super().__init__("cancel")  # it may not have been a person's choice
        self.error = error
        self.message = f"The client refused the question: {error['message']}"
        self.args = (error,)


def refusal_in(response: Any) -> dict[str, Any] | None:
    """The error that stands in place of an answer. `check_response` lets no one pass it as one."""
    match response:
        case {"error": dict(error), **others} if not others:
            return error
    return None


def spellings(key: str) -> Iterator[str]:
    """The keys for a question that is asked again and again, since the log uses each only once."""
    return itertools.chain([key], (f"{key}~{n}" for n in itertools.count(2)))


def kind_of(request: Any) -> str:
    """What a client must have declared to be asked this. Raises ValueError for a non-question."""
    match request:
        case {"method": "elicitation/create", "params": {"mode": "url", "url": str()}}:
            return "url"
        case {
            "method": "elicitation/create",
            "params": {"message": str(), "requestedSchema": {"properties": dict()}},
        }:
            return "form"
        case {"method": "elicitation/create"}:
            raise ValueError("it needs a message and a requestedSchema, or mode 'url' and a url")
        case {"method": "sampling/createMessage", "params": {"tools": list()}}:
            return "sampling with tools"
        case {"method": str(method)} if method in _METHODS:
            return _METHODS[method]
    raise ValueError("its method must be elicitation/create, sampling/createMessage or roots/list")


def _wire_form(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True, exclude_none=True)
    return value


def check_requests(
    requests: Mapping[str, Any], accepts: Collection[str] | None, limits: Limits
) -> dict[str, Json]:
    """Encode questions, and refuse any that the task's caller could never answer."""
    if not isinstance(requests, Mapping):
        raise InvalidInput("Questions are a mapping from key to request.")
    checked = {}
    for key, request in requests.items():
        what = f"The question {quoted(to_name(key, 'A key', limits))}"
        checked[key] = to_json(_wire_form(request), what, limits)
        try:
            kind = kind_of(from_json(checked[key]))
        except ValueError as error:
            raise Unaskable(f"{what} is not an input request: {error}.") from None
        if accepts is not None and kind not in accepts:
            raise Unaskable(
                f"{what} cannot be asked: the client did not declare that it can answer"
                f" questions of the kind '{kind}'."
            )
    if (size := sum(map(len, checked.values()))) > limits.value_size:
        raise too_much(f"The questions take {size} bytes together", limits)
    return checked


def check_response(key: str, request: Json, response: object, limits: Limits) -> Json:
    """Encode an answer. Raises `InvalidInput` if it does not fit its question."""
    what = f"The answer to {key!r}"
    encoded = to_json(_wire_form(response), what, limits)
    if problem := _problem(from_json(request), from_json(encoded)):
        raise InvalidInput(f"{what} does not fit its question: {problem}.")
    return encoded


def _problem(request: Any, response: Any) -> str | None:
    match kind_of(request), response:
        case "form", {"action": "accept"}:
            content = response.get("content")
            schema = request["params"]["requestedSchema"]
            return schema_problem(schema, {} if content is None else content)
        case "form" | "url", {"action": "accept" | "decline" | "cancel"}:
            return None
        case "form" | "url", _:
            return 'it needs an "action" of "accept", "decline" or "cancel"'
        case "roots", {"roots": list(roots)} if all(
            isinstance(root, dict) and isinstance(root.get("uri"), str) for root in roots
        ):
            return None
        case "roots", _:
            return 'it needs "roots", a list of objects that each have a "uri"'
        case _, {"role": "user" | "assistant", "content": dict() | list(), "model": str()}:
            return None
    return 'it needs a "role", "content" and a "model"'


def schema_problem(schema: dict[str, Any], content: object) -> str | None:
    if not isinstance(content, dict):
        return 'its "content" must be an object'
    # Imported here: they are slow to load, and many programs never get an answer.
    from jsonschema import Draft202012Validator, FormatChecker
    from referencing import Registry

    # A mistyped date must be refused now, while the person can still mend it.
    formats = FormatChecker(["email"])
    for name, kind in _FORMATS.items():
        formats.checks(name, raises=msgspec.ValidationError)(functools.partial(_parses_as, kind))
    fields = schema.get("properties", {})
    schema = {**schema, "properties": {name: _in_full(field) for name, field in fields.items()}}
    # An empty registry, so that a $ref can never make the server fetch a URL.
    validator = Draft202012Validator(schema, registry=Registry(), format_checker=formats)
    try:
        error = next(validator.iter_errors(filled_in(content)), None)
    except Exception as broken:  # jsonschema raises almost anything for a schema that is wrong
        return f"the question's schema cannot be applied ({brief(broken)})"
    if error is None:
        return None
    said = error.message
    if error.path and error.path[0] in _secret_fields(schema):
        said = f"it does not meet {error.validator!r} of {error.validator_value!r}"
    return brief(": ".join([*map(str, error.path), said]), 500)


def secret_fields(request: Json) -> list[str]:
    """The fields of a form that take secrets, as a `SecretStr` does."""
    match from_json(request):
        case {"params": {"requestedSchema": {"properties": dict()} as schema}}:
            return _secret_fields(schema)
    return []


def _secret_fields(schema: dict[str, Any]) -> list[str]:
    fields = ((name, _in_full(field)) for name, field in schema.get("properties", {}).items())
    return [
        name
        for name, field in fields
        if isinstance(field, dict) and (field.get("writeOnly") or field.get("format") == "password")
    ]


def _in_full(field: Any) -> Any:
    """A field's schema, with the keywords that MCP's forms forbid back under their own names."""
    if not isinstance(field, dict):
        return field
    return field | {key: field[f"x-{key}"] for key in ("format", "enum") if f"x-{key}" in field}


def filled_in(content: dict[str, Any]) -> dict[str, Any]:
    """A form has no null, so that is how a program leaves an optional field empty."""
    return {name: value for name, value in content.items() if value is not None}


def _parses_as(kind: type, value: object) -> bool:
    return not isinstance(value, str) or msgspec.convert(value, kind) is not None
